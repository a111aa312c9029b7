"""Keeps the ledger, the SQLite database that records what cleanupd did and kept.

Start at `schema.py` for the tables. `journal.py` writes the history, `audit.py` queries it, `state.py` has the rest.
"""
