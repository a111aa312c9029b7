"""Deals with the operating system: files, processes, mounts, locks and signals.

Start with `durable.py`, which has the rule that lets changes survive a power cut. `disk.py` measures and deletes, and
`processes.py` finds who uses a directory. What differs between Linux and macOS is in `platforms/`.
"""
