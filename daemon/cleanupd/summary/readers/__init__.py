"""Parses the artifacts of a lineage folder, in bounded memory and linear time.

Start with `folder.py`, through which every file is read. `verdicts.py` reads reviews, and `runs/` reads test output.
"""
