"""Draws `cleanupd browse` with Textual, which no other package imports.

Start at `app.py`. The picker has no rule of its own: `actions.py` calls the same operations as the commands do.
"""
