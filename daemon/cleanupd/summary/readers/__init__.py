"""Turns artifacts into facts, in bounded memory and linear time."""
