"""Implements `cleanupd learnings`, which searches archived lineage folders and finds what recurs in them.

Start with `learnings.py`. Each folder is reduced to a `Digest`, which `index.py` caches and `search.py` ranks.
"""
