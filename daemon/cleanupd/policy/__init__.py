"""Deciding: facts and a clock in, a reason for every item out. Nothing here does I/O."""
