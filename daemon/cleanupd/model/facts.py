"""Defines the facts that observing finds out about worktrees, branches and lineage folders.

Start at `Candidate`. The costly facts are gathered only when a rule asks for them.
"""

from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from msgspec import Struct, structs

from cleanupd.model.repo import Repo, Worktree
from cleanupd.model.report import Ground, Reason

if TYPE_CHECKING:
    from cleanupd.model.questions import RepoName


INDEX_IS_LOCKED = "index.lock exists"  # the one `Listed.operation` that is not a pause


class ReflogEntry(Struct, frozen=True):
    old: str
    new: str
    author: str
    time: int
    zone: str
    message: str


class PullRef(Struct, frozen=True):
    repo: "RepoName"
    number: int


class Process(Struct, frozen=True):
    pid: int
    name: str
    ours: bool = False  # cleanupd itself or an ancestor, such as the user's shell: never to be signalled
    how: str = ""  # how it uses the directory, unless by its working directory, its program or an open file
    stoppable: bool = True  # `--stop-processes` may end it
    forgotten: bool = False  # `[idle] stop` may end it; only `observe/forgotten.py` sets this

    @property
    def program(self) -> str:
        """Returns its name without any arguments, which some programs put in their name."""
        return self.name.partition(" ")[0]

    def __str__(self) -> str:
        if self.ours:
            return f"{self.name} (pid {self.pid}; cleanupd runs in it, so cd out first)"
        return f"{self.name} (pid {self.pid}, {self.how})" if self.how else f"{self.name} (pid {self.pid})"


class ProcessScan(Struct, frozen=True):
    """Holds the processes that use a directory."""

    processes: tuple[Process, ...] = ()
    incomplete: str = ""  # why processes could not be seen, if they could not

    @property
    def are_all_forgotten(self) -> bool:
        return bool(self.processes) and not self.incomplete and all(it.forgotten for it in self.processes)


class Dependent(Struct, frozen=True):
    """Describes a checkout, hook, service or link that would break if a worktree were removed."""

    owner: Path  # the checkout that has the file, or else the file itself
    file: str  # the file that points into the worktree
    kind: str  # in words, such as "symlink"

    def __str__(self) -> str:
        return f"the {self.kind} {self.file}"


class Proof(Struct, frozen=True):
    """Says whether work is finished, according to the forge or git's history, and why."""

    finished: bool
    reason: Reason
    detail: str
    pr: int | None = None
    at: float | None = None  # when it was merged or closed
    # What an unfinished branch holds. `none`: nothing, as its tip is in a trunk or a merged PR. `landed`: commits whose
    # changes git finds in a trunk. `own`: work that may exist nowhere else.
    work: Literal["none", "landed", "own"] = "own"
    under_review_in: int | None = None  # an open PR that contains the tip, but is not the branch's own
    found_in_trunk: tuple[str, ...] = ()  # the commits that only git's history, and no forge, shows to be merged


class Submodule(Struct, frozen=True):
    path: str  # relative to the worktree
    git_dir: Path


class Contents(Struct, frozen=True):
    """Holds what git says about the files of a worktree. Paths are relative to the worktree."""

    changed: tuple[str, ...] = ()
    untracked: tuple[str, ...] = ()  # without lineage and disposable files
    faults: tuple[str, ...] = ()  # describes other work that exists only here, such as a submodule's stash
    immovable: tuple[str, ...] = ()  # describes what moving the worktree would break
    lineage: tuple[str, ...] = ()  # the lineage folders that would be lost with the worktree
    ignored_lineage: tuple[str, ...] = ()  # the files in those folders that git ignores
    submodules: tuple[Submodule, ...] = ()
    newest: tuple[float, str] | None = None  # the last write to a file that is lineage or not ignored
    is_checkout: bool = True  # False if something else is at the worktree's path, so that git was not asked
    fingerprint: str = ""  # a digest of the index and of all that differs from the index


class TreeScan(Struct, frozen=True):
    """Holds what a walk through a whole directory finds, including its ignored parts."""

    repos: tuple[str, ...] = ()
    mounts: tuple[str, ...] = ()
    unreadable: tuple[str, ...] = ()
    clones: dict[str, str] = {}  # the repos that were only downloaded, and so are not in `repos`, with fingerprints


class Caches(Struct, frozen=True):
    """Lists the files and directories that a build can make again. Paths are relative to the worktree."""

    paths: tuple[str, ...] = ()
    in_parts: tuple[str, ...] = ()  # caches that a person added files to, so `paths` has only the tool's parts
    spared: tuple[str, ...] = ()  # describes each thing that looks like a cache but stays, and why


class Fact(Enum):
    """Names a costly fact, which a rule asks for when it cannot decide without it."""

    PROOF = auto()
    PROCESSES = auto()
    CONTENTS = auto()
    IGNORED_WORK = auto()
    TREE_SCAN = auto()
    DEPENDENTS = auto()
    WRITE_TIMES = auto()


class Requested(Struct, frozen=True):
    """Holds what the config and the user have asked for a candidate."""

    grace: float
    missing_grace: float
    named: bool = False  # by the user, on the command line
    ground: Ground | None = None  # the only basis for removal to try, once the user or the plan has chosen it


class Listed(Struct, frozen=True):
    """Holds the cheap facts, which are read for every candidate from git's metadata, the ledger and marker files.

    Here None always means that there is no such thing.
    """

    held: bool = False  # by `hold`
    held_by_undo: bool = False  # and nothing has been committed there since
    claim: str | None = None  # describes the file or pinned thread by which someone asks to keep the worktree
    agent_session: str | None = None  # describes a session that an app can still resume there
    is_done: bool = False  # by `done`, and nothing has been committed or edited there since
    registered: PullRef | None = None
    operation: str | None = None  # describes a paused merge, rebase or the like
    missing_since: float | None = None
    was_moved: bool = False  # it is missing, but was found nearby. That is only looked for if `empty` is on.
    has_snapshot: bool = False  # it is missing, and `undo` could bring it back
    reflog: tuple[ReflogEntry, ...] = ()  # the branch's, or HEAD's if detached; oldest first
    last_moved: float = 0  # the time of the newest entry in the branch's or HEAD's reflog
    last_active: float = 0
    dead_lock: str | None = None  # the text of a lock whose process has ended
    left_on_trunk: bool = False  # it was switched from its own branch to a trunk


class Inspected(Struct, frozen=True):
    """Holds the costly facts. Here None always means that the fact has not been gathered."""

    proof: Proof | None = None
    processes: ProcessScan | None = None
    contents: Contents | None = None
    ignored_work: tuple[str, ...] | None = None  # files that git ignores, and that nothing could make again
    tree_scan: TreeScan | None = None
    dependents: tuple[Dependent, ...] | None = None
    caches: Caches | None = None
    write_times_read: bool = False  # `last_active` includes the write time of every file
    last_active: float = 0
    last_written: float = 0  # the newest write that has been found so far
    error: str = ""  # why the candidate could not be read

    # The plan and the second check fill these in.
    last_to_stay: bool = False  # every other worktree of its bare repo is going
    first_fingerprint: str = ""  # `Contents.fingerprint` at the first check
    hook_refusal: str = ""
    moved_since: str = ""  # how its commits or its place have changed since the first check


class Candidate(Struct, frozen=True):
    """Stands for something that might be removed: a linked worktree, or a branch that has none.

    A primary checkout is a candidate too, but only for a trim.
    """

    repo: Repo
    worktree: Worktree | None
    branch: str | None
    tip: str | None
    requested: Requested
    listed: Listed = Listed()
    inspected: Inspected = Inspected()

    def with_requested(self, **changes: Any) -> Self:
        return structs.replace(self, requested=structs.replace(self.requested, **changes))

    def with_listed(self, **changes: Any) -> Self:
        return structs.replace(self, listed=structs.replace(self.listed, **changes))

    def with_inspected(self, **changes: Any) -> Self:
        return structs.replace(self, inspected=structs.replace(self.inspected, **changes))

    def as_unreadable(self, error: str) -> Self:
        return self.with_inspected(error=error)

    @property
    def kind(self) -> Literal["worktree", "branch"]:
        return "worktree" if self.worktree else "branch"

    @property
    def target(self) -> str:
        return str(self.worktree.path) if self.worktree else self.branch or ""

    @property
    def is_primary(self) -> bool:
        return bool(self.worktree and self.repo.primary and self.worktree.admin == self.repo.primary.admin)

    @property
    def on_trunk(self) -> bool:
        return self.branch is not None and self.repo.is_trunk(self.branch)

    @property
    def is_missing(self) -> bool:
        """Tells whether the worktree's directory has gone."""
        return self.listed.missing_since is not None

    @property
    def proof(self) -> Proof | None:
        return self.inspected.proof

    @property
    def last_active(self) -> float:
        """Returns the time of the newest sign of use that is known so far."""
        return max(self.listed.last_active, self.inspected.last_active)


class Folder(Struct, frozen=True):
    """Holds the facts about a lineage folder in `active`."""

    repo: Repo
    checkout: Worktree
    path: Path
    issue: int | None
    grace: float
    held: bool = False
    unreadable: str | None = None  # why its facts are incomplete
    finished: Proof | None = None  # set if its own files or its pipeline say so; no forge is asked then
    named_repo: "RepoName | None" = None  # the repo that its front matter names; the host may be empty
    registered: tuple[PullRef, ...] = ()
    handed_over: bool = False  # the pipeline node asked for it to be archived
    coverage_target: float | None = None
    proof: Proof | None = None
    processes: ProcessScan | None = None
    tree_scan: TreeScan | None = None
    newest: float = 0  # the time of the last write
    tracked: bool = False
    operation: str | None = None  # describes a git operation that is paused in its checkout
    returned_by_git: bool = False  # cleanupd moved it once, and a stash, reset or the like put it back
    objection: str | None = None  # any other reason why git's state forbids the move
    awaiting: str | None = None  # describes where its move is committed, while the checkout lacks that commit

    def as_unreadable(self, error: str) -> Self:
        return structs.replace(self, unreadable=error)

    @property
    def uses_archive_branch(self) -> bool:
        """Tells whether the folder is archived by a commit on the archive branch, and not by moving it."""
        return self.tracked and self.checkout == self.repo.primary and self.repo.settings.lineage.tracked == "branch"

    @property
    def kind(self) -> Literal["lineage"]:
        return "lineage"

    @property
    def target(self) -> str:
        return str(self.path)
