"""Defines what the ledger remembers between runs, apart from its history.

A mark is a fact about one target, such as its registered PR. A memo is a cached result, which is safe to lose.
"""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from cleanupd.model.entry import Entry
from cleanupd.model.facts import PullRef
from cleanupd.model.repo import Repo, Worktree

# `missing` dates when a worktree's directory was first found gone, and `seen` when a process was last found using it.
# `filesystem` names a mount point, other than the repo's own, on which it has had a worktree.
MarkType = Literal["hold", "registration", "missing", "seen", "filesystem"]

T = TypeVar("T")
PARKED_KEY = "parked entries"


class Mark(Struct, frozen=True):
    type: MarkType
    repo: str
    kind: str
    target: str
    born_ns: int = 0  # ties a worktree's mark to that worktree, and not to a later one at its path
    time: float = 0
    pull: PullRef | None = None
    issue: int | None = None


class RepoMarks:
    """Looks up one repo's marks by their present target. `stale_marks` has the marks whose worktree is gone."""

    def __init__(self, repo: Repo, marks: Iterable[Mark]) -> None:
        self._on: dict[tuple[MarkType, str, str], Mark] = {}
        self._pulls: dict[int, dict[PullRef, None]] = defaultdict(dict)
        self.stale_marks: list[Mark] = []
        by_birth: dict[int, list[Worktree]] = defaultdict(list)
        for worktree in repo.checkouts:
            by_birth[worktree.born_ns].append(worktree)
        for mark in marks:
            if mark.pull and mark.issue:
                self._pulls[mark.issue][mark.pull] = None
            targets = [mark.target]
            if mark.kind == "worktree":
                # A mark follows its worktree through `git worktree move`.
                paths = [str(worktree.path) for worktree in by_birth[mark.born_ns]]
                targets = targets if mark.target in paths else paths
            self._on.update({(mark.type, mark.kind, target): mark for target in targets})
            if not targets:
                self.stale_marks.append(mark)

    def on(self, type_: MarkType, kind: str, target: object) -> Mark | None:
        return self._on.get((type_, kind, str(target)))

    @property
    def holds(self) -> list[tuple[str, Mark]]:
        """Returns each hold, after the present name of its target."""
        return [(target, mark) for (type_, _, target), mark in self._on.items() if type_ == "hold"]

    @property
    def filesystems(self) -> list[Mark]:
        return [mark for mark in self._on.values() if mark.type == "filesystem"]

    def pulls_for(self, issue: int | None) -> tuple[PullRef, ...]:
        return tuple(self._pulls.get(issue or 0, ()))


def merged_key(worktree: Worktree) -> str:
    """Returns the key of the memo that has the worktree's last tip whose work was found to be merged."""
    return f"merged {worktree.admin} {worktree.born_ns}"


def upcoming_key(repo: object) -> str:
    return f"upcoming {repo}"


@dataclass
class Memos:
    """Holds the memos during a run, and tracks which keys were read and written."""

    stored: dict[str, str] = field(default_factory=dict)  # as JSON
    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)

    def get(self, key: str, kind: type[T]) -> T | None:
        self.read.add(key)
        try:
            return msgspec.convert(json.loads(self.stored[key]), kind, str_keys=True)
        except (KeyError, ValueError):
            return None

    def put(self, key: str, value: object) -> None:
        text = json.dumps(msgspec.to_builtins(value), separators=(",", ":"))
        if self.stored.get(key) != text:
            self.stored[key] = text
            self.written.add(key)


class ParkedEntry(NamedTuple):
    """Is the memo of a parked trash entry, by which its loss is noticed even if its repo is deleted."""

    path: str
    repo: str
    target: str
    files: str | None  # the path of its files, if they are outside the repo


def remember_parked(memos: Memos, entries: Iterable[Entry]) -> dict[str, ParkedEntry]:
    """Adds those of the entries that are parked to the memo. Returns all that the memo has, by entry name."""
    known = memos.get(PARKED_KEY, dict[str, ParkedEntry]) or {}
    if parked := [entry for entry in entries if entry.is_parked]:
        for entry in parked:
            files = str(entry.tree) if entry.is_outside_repo else None
            known[entry.path.name] = ParkedEntry(str(entry.path), entry.repo, entry.target, files)
        memos.put(PARKED_KEY, known)
    return known
