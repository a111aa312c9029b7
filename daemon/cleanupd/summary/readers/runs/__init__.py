"""Parses the output of test runners into a `RunLog`, with a module for each runner.

Start with `read.py`, which picks the parsers. A runner's `SIGNATURE` matches lines that only that runner prints.
"""
