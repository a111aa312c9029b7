"""Defines the config file and reads it.

Read `schema.py` first: it has every key with its default. `load.py` reads the file and words its errors.
"""
