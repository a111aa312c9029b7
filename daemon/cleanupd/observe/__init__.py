"""Gathers immutable facts about repos, worktrees, lineage folders and processes. Nothing here changes a repo.

Read `gather.py` first: its `observe` calls the other modules in order, cheapest first. `policy` decides on the facts.
"""
