"""Observing: repos, worktrees, lineage folders and processes become immutable facts. Nothing here changes a repo."""
