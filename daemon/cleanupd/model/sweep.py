"""Defines what a sweep is asked to do, and all that it has observed."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from cleanupd.model.entry import Entry
from cleanupd.model.facts import Candidate, Folder, PullRef
from cleanupd.model.repo import Repo
from cleanupd.model.state import RepoMarks

if TYPE_CHECKING:
    from cleanupd.model.external import ExternalOutput


class Handover(Struct, frozen=True):
    """Holds a pipeline's notice that it has finished with an issue. No grace applies."""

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
    use_cwd: bool = True  # sweep the repo around the working directory if no repo is named or configured
    thorough: bool = False  # gather every fact, even about what is already known to stay
    handover: Handover | None = None

    @property
    def is_targeted(self) -> bool:
        return bool(self.targets or self.handover)


@dataclass(frozen=True, slots=True)
class Facts:
    now: float  # deciding uses this time too, or a grace could end for an item that was not fully observed
    repos: Sequence[Repo]
    marks: Mapping[Path, RepoMarks]
    candidates: Sequence[Candidate] = ()
    folders: Sequence[Folder] = ()
    entries: Sequence[Entry] = ()
    is_partial: bool = True  # only some targets were observed, and the trash was not
    being_compacted: Container[Path] = ()
    on_full_disks: Container[Path] = ()  # the entries whose filesystem has less than `min_free`
    to_park: Mapping[Path, str] = field(default_factory=dict)  # entries whose purge would lose work, and why
    unreported_work: Mapping[Path, tuple[str, ...]] = field(default_factory=dict)  # ignored work not yet reported
    uptime: tuple[str, float] | None = None  # the boot's id and the seconds since it
    to_trim: Sequence[Candidate] = ()  # the worktrees that were named, or that a trim policy has come due for
    checkouts: Sequence[Candidate] = ()  # the primary checkouts that `[idle] trim_checkouts` covers
    outputs: Sequence["ExternalOutput"] = ()  # the external output that goes with compacting
