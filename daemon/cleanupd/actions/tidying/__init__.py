"""Freeing the disk that the trash holds."""
