"""Defines the config file and reads it.

Read `settings.py` first: it has every key with its default. `loading.py` reads and checks the file.
"""
