"""What a sweep is asked to do."""

from dataclasses import dataclass
from pathlib import Path

from cleanupd.model.facts import PullRef
from cleanupd.model.report import Ground


@dataclass(frozen=True, slots=True)
class Handover:
    """A pipeline's word that it has finished with an issue. No grace applies."""

    checkout: Path
    folder_name: str
    worktree: Path | None
    pull: PullRef | None
    coverage_target: float | None


@dataclass(frozen=True, slots=True)
class Request:
    targets: tuple[str, ...] = ()
    repos: tuple[str, ...] = ()
    dry_run: bool = False
    stop_processes: bool = False
    use_cwd: bool = True  # if no repo is named or configured
    thorough: bool = False  # gather every fact, even about what is already known to stay
    handover: Handover | None = None
    ground: Ground | None = None  # the only one that counts
    among: frozenset[tuple[str, str]] | None = None  # only these, each a repo and a target
    idle: float | None = None  # only worktrees and branches that have been idle for so long

    @property
    def narrowed(self) -> bool:
        return bool(self.targets or self.handover or self.ground)
