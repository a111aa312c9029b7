"""Deals with the operating system: files, processes, mounts, locks and signals.

Start with `durable.py`, which has the rule that lets changes survive a power cut. `disk.py` walks and deletes,
`usage.py` measures, `filesystems.py` knows mounts and free space, and `processes.py` finds who uses a directory.
What differs between Linux and macOS is in `platforms/`.
"""
