"""Removes merged git worktrees and archives finished lineage, reversibly."""

__version__ = "0.1.0"
