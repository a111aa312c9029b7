"""Parses the command line and prints results. The work itself is in `operations/` and `sweeper.py`.

Read `main.py` first. It finds each command in the module of the same name; `context.py` and `output.py` are shared.
A command imports heavy modules only when it runs, so that `--help` is fast. Its docstring is its `--help` text.
"""
