"""The config file: what it may hold, and reading it."""
