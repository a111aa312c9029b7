"""Does the work of the commands other than `sweep`, and of the pipeline node. Arguments and printing are in `cli/`.

Most modules serve one command. Read `park.py` first for a command that changes things, or `status.py` for a report.
"""
