"""Marks log lines with a priority for systemd's journal, which otherwise gives every line the same one."""

import os

_PRIORITIES = {"critical": 2, "error": 3, "warning": 4, "debug": 7}
_INFO = 6


def stderr_is_the_journal() -> bool:
    """Tells whether stderr goes to the journal.

    JOURNAL_STREAM being set proves nothing: children inherit the variable, wherever their output goes.
    """
    try:
        stream = os.fstat(2)
    except OSError:
        return False
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"


def prefix(level: str) -> str:
    """Returns the prefix for a log level, such as `<4>`, or an empty string if stderr is not the journal."""
    return f"<{_PRIORITIES.get(level, _INFO)}>" if stderr_is_the_journal() else ""
