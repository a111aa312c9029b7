"""The trash as one run has read it, so that a sweep reads each manifest once."""

from pathlib import Path

from cleanupd.model.entry import Entry
from cleanupd.trash.store import read_entries


class Snapshot:
    """For planning. An action loads its entry afresh, under the lock on the repo."""

    def __init__(self) -> None:
        self._read: dict[Path, tuple[list[Entry], list[str]]] = {}

    def entries(self, git_dir: Path, problems: list[str]) -> list[Entry]:
        """Oldest first."""
        if git_dir not in self._read:
            found: list[str] = []
            self._read[git_dir] = read_entries(git_dir, found), found
        entries, found = self._read[git_dir]
        problems += found
        return entries

    def forget(self, git_dir: Path) -> None:
        self._read.pop(git_dir, None)
