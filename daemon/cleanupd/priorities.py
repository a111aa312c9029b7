"""systemd's journal gives every line the same priority, unless the line starts with another."""

import os

_PRIORITIES = {"critical": 2, "error": 3, "warning": 4, "debug": 7}
_INFO = 6


def stderr_is_the_journal() -> bool:
    """The variable alone proves nothing: children inherit it, wherever their output goes."""
    try:
        stream = os.fstat(2)
    except OSError:
        return False
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"


def prefix(level: str) -> str:
    """Such as `<4>`. Empty if stderr is not the journal."""
    return f"<{_PRIORITIES.get(level, _INFO)}>" if stderr_is_the_journal() else ""
