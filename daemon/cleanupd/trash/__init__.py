"""Manages the trash on disk, in `<common git dir>/cleanupd/`, where git's status, clean and gc do not reach.

Start at `store.py` for the life of an entry, and then read `directories.py` for how files get in and out.
"""
