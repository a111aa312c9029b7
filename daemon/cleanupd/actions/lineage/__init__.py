"""Holds the steps that archiving and rescuing lineage share: copying folders, writing summaries and committing moves.

Read `copies.py` first. Archiving itself is in `kinds/archive.py`.
"""
