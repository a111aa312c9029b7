"""Defines the config file and reads it.

Read `settings.py` first: it has every key with its default, and then the code that reads and checks the file.
"""
