"""Defines the plain data that the steps of a sweep hand to each other.

Start at `facts.py` for what a sweep observes, `report.py` for what it reports, and `entry.py` for what the trash keeps.
"""
