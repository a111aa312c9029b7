"""Holds one module for each kind of trash entry, with that kind's undo, recovery, compacting and purging.

Start at `base.py`, which lists what a kind must be able to do. `lookup.py` finds the handler for an entry.
"""
