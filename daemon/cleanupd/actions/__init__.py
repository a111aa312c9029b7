"""Acting: the only code that changes a repo."""
