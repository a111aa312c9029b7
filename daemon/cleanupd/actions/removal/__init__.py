"""Removing worktrees and branches, and bringing them back."""
