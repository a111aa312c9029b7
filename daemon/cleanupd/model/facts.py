"""What observing finds out. The costly facts are None until the cheaper ones have shown no reason to keep."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cleanupd.model.questions import RepoName
from cleanupd.model.repo import Repo, Worktree
from cleanupd.model.report import Ground, Reason


@dataclass(frozen=True, slots=True)
class ReflogEntry:
    old: str
    new: str
    author: str
    time: int
    zone: str
    message: str


@dataclass(frozen=True, slots=True)
class PullRef:
    repo: RepoName
    number: int


@dataclass(frozen=True, slots=True)
class Process:
    pid: int
    name: str
    ours: bool = False  # cleanupd itself or an ancestor, such as the user's shell: never to be signalled
    how: str = ""  # in words, unless it has its working directory, its program or an open file there
    stoppable: bool = True  # by `--stop-processes`

    def __str__(self) -> str:
        if self.ours:
            return f"{self.name} (pid {self.pid}; cleanupd runs in it, so cd out first)"
        return f"{self.name} (pid {self.pid}, {self.how})" if self.how else f"{self.name} (pid {self.pid})"


@dataclass(frozen=True, slots=True)
class ProcessScan:
    """The processes that use a directory."""

    processes: tuple[Process, ...] = ()
    incomplete: str = ""  # why they cannot be seen, if so


@dataclass(frozen=True, slots=True)
class Dependent:
    """A checkout, hook, service or link that would break if a worktree went."""

    owner: Path  # the checkout that has the file, or else the file itself
    file: str  # that leads into the worktree
    kind: str  # in words, such as "symlink"

    def __str__(self) -> str:
        return f"the {self.kind} {self.file}"


@dataclass(frozen=True, slots=True)
class Proof:
    """Whether work is finished, as the forge or git's history tells it."""

    finished: bool
    reason: Reason
    detail: str
    pr: int | None = None
    at: float | None = None  # when it was merged or closed
    # If not finished. `none`: HEAD is merged all the same. `landed`: git finds its changes in a trunk. `own`: neither.
    work: Literal["none", "landed", "own"] = "own"
    under_review_in: int | None = None  # an open PR that has its tip, but is not its own
    found_in_trunk: tuple[str, ...] = ()  # the commits that it rests on, if only git's history vouches for them


@dataclass(frozen=True, slots=True)
class Submodule:
    path: str  # relative to the worktree
    git_dir: Path


@dataclass(frozen=True, slots=True)
class Contents:
    """What git says about the files of a worktree. Paths are relative to it."""

    changed: tuple[str, ...] = ()
    untracked: tuple[str, ...] = ()  # without lineage and disposable files
    faults: tuple[str, ...] = ()  # other signs of work that exists only here, in words
    immovable: tuple[str, ...] = ()  # what a move would break, in words
    lineage: tuple[str, ...] = ()  # folders that would be lost with it
    ignored_lineage: tuple[str, ...] = ()  # the files in those that git ignores
    submodules: tuple[Submodule, ...] = ()
    newest: tuple[float, str] | None = None  # the last write to a file that is lineage or not ignored
    fingerprint: str = ""  # of the index and of all that differs from it


@dataclass(frozen=True, slots=True)
class TreeScan:
    """What a walk through a whole directory finds, ignored parts too."""

    repos: tuple[str, ...] = ()
    mounts: tuple[str, ...] = ()
    unreadable: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Caches:
    """What a build can make again. Paths are relative to the worktree."""

    paths: tuple[str, ...] = ()
    in_parts: tuple[str, ...] = ()  # the caches of which `paths` has only the tool's parts, as a person added to them
    spared: tuple[str, ...] = ()  # in words: what looks like one, and why it is not


@dataclass(frozen=True, slots=True)
class Candidate:
    """A linked worktree, or a branch that has none."""

    repo: Repo
    worktree: Worktree | None
    branch: str | None
    tip: str | None
    grace: float
    missing_grace: float
    held: bool = False
    claim: str | None = None  # in words: the file or pinned thread by which someone asks to keep it
    agent_session: str | None = None  # in words: one that an app can still resume there
    unreadable: str | None = None  # why its facts are incomplete
    registered: PullRef | None = None
    operation: str | None = None
    missing_since: float | None = None
    reflog: tuple[ReflogEntry, ...] = ()  # the branch's, or HEAD's if detached; oldest first
    last_moved: float = 0  # the newest entry of either
    last_active: float = 0  # the newest sign of life that is known so far
    files_dated: bool = False  # `last_active` takes in every file's time
    dead_lock: str | None = None  # a lock with this text keeps nothing
    left_on_trunk: bool = False
    named: bool = False  # by the user
    trimmed_by_hand: bool = False  # and not by a policy
    on_full_disk: bool = False  # its filesystem has less than `min_free`
    proof: Proof | None = None
    users: ProcessScan | None = None
    contents: Contents | None = None
    interior: TreeScan | None = None
    caches: Caches | None = None
    ignored_work: tuple[str, ...] | None = None  # files that git ignores, and that nothing could make again
    dependents: tuple[Dependent, ...] = ()
    last_to_stay: bool = False  # every other worktree of its bare repo is going
    hook_refusal: str | None = None
    ground: Ground | None = None  # once one is chosen, by the user or by the plan

    # For the second check
    moved_since: str | None = None  # how its commits or its place have changed
    first_fingerprint: str | None = None

    @property
    def on_trunk(self) -> bool:
        return self.branch is not None and self.repo.is_trunk(self.branch)

    @property
    def kind(self) -> Literal["worktree", "branch"]:
        return "worktree" if self.worktree else "branch"

    @property
    def target(self) -> str:
        return str(self.worktree.path) if self.worktree else self.branch or ""


@dataclass(frozen=True, slots=True)
class Folder:
    """A lineage folder in `active`."""

    repo: Repo
    checkout: Worktree
    path: Path
    issue: int | None
    grace: float
    held: bool = False
    unreadable: str | None = None  # why its facts are incomplete
    finished: Proof | None = None  # by its own artifacts, or by the word of its pipeline
    named_repo: RepoName | None = None  # by its front matter; the host may be empty
    registered: tuple[PullRef, ...] = ()
    handed_over: bool = False  # by its pipeline's last step
    coverage_target: float | None = None
    proof: Proof | None = None
    users: ProcessScan | None = None
    interior: TreeScan | None = None
    newest: float = 0
    tracked: bool = False
    operation: str | None = None  # paused in its checkout
    returned_by_git: bool = False  # after we had moved it
    objection: str | None = None  # anything else for which git is in the way
    awaiting: str | None = None  # where its move is, which the checkout does not have yet

    @property
    def goes_by_branch(self) -> bool:
        return self.tracked and self.checkout == self.repo.primary and self.repo.settings.lineage.tracked == "branch"

    @property
    def kind(self) -> Literal["lineage"]:
        return "lineage"

    @property
    def target(self) -> str:
        return str(self.path)
