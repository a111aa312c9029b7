"""Runs cleanupd as a daemon, and installs that daemon under systemd or launchd.

Read `daemon.py` first: it follows `schedule.py`, and runs each sweep in a process of its own, `child.py`.
For installing, start with `manager.py`.
"""
