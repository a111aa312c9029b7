"""Defines what a sweep is asked to do, and all that it has observed."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from cleanupd.model.entry import Entry
from cleanupd.model.facts import Candidate, Folder, PullRef
from cleanupd.model.repo import Repo
from cleanupd.model.state import RepoMarks


class Handover(Struct, frozen=True):
    """A pipeline's word that it has finished with an issue. No grace applies."""

    checkout: Path
    folder_name: str
    worktree: Path | None
    pull: PullRef | None
    coverage_target: float | None


class Request(Struct, frozen=True):
    targets: tuple[str, ...] = ()
    repos: tuple[str, ...] = ()
    dry_run: bool = False
    stop_processes: bool = False
    use_cwd: bool = True  # if no repo is named or configured
    thorough: bool = False  # gather every fact, even about what is already known to stay
    handover: Handover | None = None

    @property
    def narrowed(self) -> bool:
        return bool(self.targets or self.handover)


@dataclass(frozen=True, slots=True)
class Facts:
    now: float  # deciding uses this moment too, or a grace could end after observing has stopped for it
    repos: Sequence[Repo]
    marks: Mapping[Path, RepoMarks]
    candidates: Sequence[Candidate] = ()
    folders: Sequence[Folder] = ()
    entries: Sequence[Entry] = ()
    is_partial: bool = True  # it took in only some targets, and so not the trash
    being_compacted: Container[Path] = ()
    on_full_disks: Container[Path] = ()  # the entries whose filesystem has less than `min_free`
    to_park: Mapping[Path, str] = field(default_factory=dict)  # entries that a purge would lose work with, and why
    unannounced: Mapping[Path, tuple[str, ...]] = field(default_factory=dict)  # ignored work that no report has named
    uptime: tuple[str, float] | None = None  # the boot's id and the seconds since it
    to_trim: Sequence[Candidate] = ()  # those that were named, or that a policy has come due for
