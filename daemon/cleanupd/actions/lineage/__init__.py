"""Archiving, rescuing and committing lineage."""
