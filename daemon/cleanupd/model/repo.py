"""Describes a repo as it was read at one moment: its worktrees, refs and remotes, and cleanupd's notes in it."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from cleanupd.config.settings import RepoSettings

if TYPE_CHECKING:
    from cleanupd.model.questions import RepoName

ARCHIVE_BRANCH = "cleanupd/archive-lineage"


class Move(Struct, frozen=True, omit_defaults=True):
    """Records the move of a tracked lineage folder. It is kept for good, as git can put the folder back at any time."""

    checkout: str  # relative to the git directory
    source: str  # relative to the checkout, as is `destination`
    destination: str
    state: Literal["moved", "committing", "committed"] = "moved"
    released: bool = False  # `release` has allowed a folder at the old place to move again
    summaries: tuple[str, ...] = ()  # the names of the summary files that cleanupd wrote
    screened: bool = True  # ignored files were kept out of the summary, which version 0.1 did not do


class Proposal(Struct, frozen=True):
    """Describes one folder's move within the commit on the archive branch."""

    source: str
    destination: str
    tree: str  # the id of the folder's git tree when it was summarised
    summaries: dict[str, str]  # the blob id of each summary file, by its name
    duplicate: bool = False  # the destination already has every file


class ArchiveCommit(Struct, frozen=True):
    parent: str
    proposals: tuple[Proposal, ...]


class Notes(Struct, frozen=True, omit_defaults=True):
    """Holds what cleanupd stores in a repo besides trash entries. `trash/notes.py` reads and writes it."""

    held_branches: tuple[str, ...] = ()
    held_by_undo: dict[str, tuple[str, ...]] = {}  # those of `held_branches` that an undo held, with their commits
    held_folders: tuple[str, ...] = ()  # relative to the git directory
    moves: dict[str, Move] = {}  # by destination
    archive_commits: dict[str, ArchiveCommit] = {}  # by id: the latest, and its predecessor while the branch moves


@dataclass(frozen=True)
class RepoLocation:
    """Says where a repo is, and which settings apply to it."""

    path: Path  # its name in reports: the primary checkout, or the git directory of a bare repo
    git_dir: Path  # the common git directory, which all worktrees share
    settings: RepoSettings
    found_at: Path


class Worktree(Struct, frozen=True):
    path: Path
    admin: Path  # its admin directory, or the common git directory for the primary checkout
    tip: str | None  # None before the first commit
    branch: str | None
    lock: str | None
    born_ns: int  # when it was added, which also tells it from a later worktree at the same path


class Remote(Struct, frozen=True):
    name: str
    repo: "RepoName"
    on_known_forge: bool
    pull_refs: str  # PR N is at `{pull_refs}/N/head`


@dataclass(frozen=True)
class Repo(RepoLocation):
    primary: Worktree | None
    linked: tuple[Worktree, ...]  # without the primary checkout
    refs: Mapping[str, str]  # branches and remote-tracking branches, by full name
    default_branches: frozenset[str]
    remotes: tuple[Remote, ...]
    git_config: Mapping[str, tuple[str, ...]]
    lineage_home: Path | None  # the `done` directory that lineage can be archived in
    bare_worktrees: tuple[Path, ...] = ()  # in a bare repo with no primary checkout, its worktrees, oldest first
    is_bare: bool = False
    notes: Notes = field(default_factory=Notes)

    def is_trunk(self, branch: str) -> bool:
        return branch in self.default_branches or matches(branch, self.settings.trunks)

    def setting(self, key: str) -> str | None:
        """Returns the value of a key in git's config."""
        return self.git_config[key][-1] if key in self.git_config else None

    @property
    def checkouts(self) -> tuple[Worktree, ...]:
        return (self.primary, *self.linked) if self.primary else self.linked

    @cached_property
    def shared_branches(self) -> frozenset[str]:
        """Returns the branches that more than one checkout is on."""
        checkouts = Counter(tree.branch for tree in self.checkouts)
        return frozenset(name for name, number in checkouts.items() if name and number > 1)

    @cached_property
    def forge_repos(self) -> tuple["RepoName", ...]:
        return tuple(dict.fromkeys(remote.repo for remote in self.remotes if remote.on_known_forge))

    @cached_property
    def branches(self) -> Mapping[str, str]:
        return _refs_under("refs/heads/", self.refs)

    @property
    def forge_is_unknown(self) -> bool:
        """Tells whether the repo is hosted only on unknown forges, which may have open PRs that cleanupd cannot see."""
        hosted = any(remote.repo.host for remote in self.remotes)
        return hosted and not self.forge_repos and self.settings.proof != "git"

    @property
    def asks_no_forge(self) -> bool:
        hosted = any(remote.repo.host for remote in self.remotes)
        return self.settings.proof == "git" or (self.settings.proof == "any" and not hosted)

    @cached_property
    def remote_branches(self) -> Mapping[str, str]:
        return _refs_under("refs/remotes/", self.refs)

    @cached_property
    def remote_state(self) -> str:
        """Returns a digest that changes whenever a remote-tracking branch does."""
        return hashlib.sha256(ascii(self.remote_branches).encode()).hexdigest()

    @cached_property
    def remote_trunks(self) -> Mapping[str, str]:
        return {name: tip for name, tip in self.remote_branches.items() if self.is_trunk(self.name_on_its_remote(name))}

    def name_on_its_remote(self, remote_branch: str) -> str:
        return remote_branch.partition("/")[2]

    @cached_property
    def base_candidates(self) -> tuple[str, ...]:
        """Returns the refs that may be the main trunk, likeliest first. Remote refs come before local ones."""
        names = [*sorted(self.default_branches), *(name for name in self.settings.trunks if "*" not in name)]
        others = sorted({name.partition("/")[0] for name in self.remote_trunks})
        remote = (f"refs/remotes/{remote}/{name}" for remote in ("upstream", "origin", *others) for name in names)
        return tuple(dict.fromkeys((*remote, *(f"refs/heads/{name}" for name in names))))

    @cached_property
    def all_trunks(self) -> tuple[tuple[str, str], ...]:
        """Returns the name and tip of each trunk, local ones first. Each tip is listed only once."""
        local = [(name, tip) for name, tip in self.branches.items() if self.is_trunk(name)]
        names: dict[str, str] = {}
        for name, tip in (*local, *self.remote_trunks.items()):
            names.setdefault(tip, name)
        return tuple((name, tip) for tip, name in names.items())

    @cached_property
    def lasting_tips(self) -> list[str]:
        """Returns the tips of the remote trunks, or else of the local ones. Their history needs no copy elsewhere."""
        return list(self.remote_trunks.values()) or [tip for _, tip in self.all_trunks]


def repo_path(git_dir: Path) -> Path:
    return git_dir.parent if git_dir.name == ".git" else git_dir


def matches(name: str, globs: Iterable[str]) -> bool:
    return any(name == glob or fnmatchcase(name, glob) for glob in globs)


def _refs_under(prefix: str, refs: Mapping[str, str]) -> dict[str, str]:
    return {name.removeprefix(prefix): tip for name, tip in refs.items() if name.startswith(prefix)}
