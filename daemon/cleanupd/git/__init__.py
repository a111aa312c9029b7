"""Runs git and reads its files. No other package composes a git command.

Start with `run.py`, whose `Git` runs every command, and `layout.py`, which finds git's directories. In this package
`git_dir` is a repo's common git directory, and `admin` is the git directory of one checkout: `.git/worktrees/<id>` for
a linked worktree, and `git_dir` itself for the primary checkout.
"""
