"""Lists the work that only a live checkout holds, by the same rules as for a trash entry, and tells when it changes."""

import hashlib
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec import Struct, structs

from cleanupd.config.settings import TrashSettings
from cleanupd.errors import StepError
from cleanupd.git.files import status_with_ignored
from cleanupd.git.refs import read_head
from cleanupd.git.run import Git
from cleanupd.model.repo import Repo, Worktree
from cleanupd.observe.caches import each_ignored_file, each_ignored_work
from cleanupd.observe.contents import FileListing, is_dispensable, list_files
from cleanupd.system.concurrency import Deadline
from cleanupd.system.disk import parents_of, paths_except
from cleanupd.system.filesystems import paths_within, read_mounts

SETTLED_NS = 2 * 10**9  # on some filesystems, a second write this soon after the first leaves the same times

_MAX_IGNORED_FILES = 100_000
_FILES_BETWEEN_CHECKS = 1000
_ATTEMPTS = 3


class OwnWork(Struct, frozen=True):
    worktree: Worktree  # with the HEAD that the files were compared with
    listing: FileListing
    paths: list[str]  # changed, untracked and ignored work; those most likely to be a person's come first
    nested_repos: list[str]  # and submodules with commits of their own. Their files are not among `paths`.
    is_complete: bool  # false if there were too many ignored files, or too little time, to list them all


def list_own_work(
    git: Git,
    repo: Repo,
    worktree: Worktree,
    settings: TrashSettings,
    deadline: Deadline = Deadline(),  # noqa: B008
) -> OwnWork:
    worktree, listing = _list_at_one_head(git, worktree)
    tree = worktree.path
    others = {*_other_checkouts(repo, tree), *paths_within(tree, read_mounts())}
    repos = [path.rstrip("/") for path in listing.untracked if path.endswith("/")]  # git does not look into a repo

    def note_repo(path: str) -> bool:
        repos.append(path)
        return True

    found = each_ignored_work(tree, listing, {*others, *repos}, repo, settings, note_repo)
    ignored: list[str] = []
    while (more := list(islice(found, _FILES_BETWEEN_CHECKS))) and len(ignored) < _MAX_IGNORED_FILES:
        if ignored and deadline.passed:
            break
        ignored += more
    untracked = [path for path in listing.untracked if not path.endswith("/")]
    paths = dict.fromkeys((*listing.changed, *_loneliest_first([*untracked, *ignored], listing)))
    nested_repos = sorted({*repos, *listing.submodules_with_commits} - others)
    return OwnWork(worktree, listing, list(paths), nested_repos, is_complete=not more)


def _list_at_one_head(git: Git, worktree: Worktree) -> tuple[Worktree, FileListing]:
    """Lists a checkout's files, and lists them again if a commit was made meanwhile, whose files would be missed."""
    for _ in range(_ATTEMPTS):
        listing = list_files(git, worktree, worktree.path)
        tip, branch = read_head(git, worktree.admin)
        if (tip, branch) == (worktree.tip, worktree.branch):
            return worktree, listing
        worktree = structs.replace(worktree, tip=tip, branch=branch)
    raise StepError("its HEAD keeps moving")


def _other_checkouts(repo: Repo, tree: Path) -> list[str]:
    prefix = f"{tree}/"
    return [path.removeprefix(prefix) for it in repo.checkouts if (path := str(it.path)).startswith(prefix)]


def _loneliest_first(paths: list[str], listing: FileListing) -> list[str]:
    """Sorts files by how many share their topmost untracked directory. A crowd of files is likely a tool's."""
    tracked_directories = parents_of(listing.tracked if paths else ())
    crowds = {path: min(parents_of([path]) - tracked_directories, key=len, default=path) for path in paths}
    sizes = Counter(crowds.values())
    return sorted(paths, key=lambda path: (sizes[crowds[path]], path))


def digest_of_edits(git: Git, repo: Repo, worktree: Worktree, settings: TrashSettings) -> str:
    """Returns a digest that a commit or an edit changes, but not a build, a trim or a tool's stray file."""
    work = list_own_work(git, repo, worktree, settings)
    tree = worktree.path
    changed = set(work.listing.changed)
    edited = sorted(
        it for it in work.paths if it in changed or not is_dispensable(tree, it, repo.settings, settings.caches)
    )
    versions = [(file.removeprefix(str(tree)), *rest) for file, *rest in _versions(f"{tree}/{it}" for it in edited)]
    state = (work.worktree.tip, work.worktree.branch, work.listing.indexes, edited, versions)
    return hashlib.sha256(ascii(state).encode()).hexdigest()


def quick_fingerprint(git: Git, repo: Repo, worktree: Worktree, settings: TrashSettings) -> str | None:
    """Returns a digest that changes whenever a worktree's own work does, for the price of one `git status`.

    It returns None if a file is too new to trust its times. It is blind to all that makes `hides_changes` true.
    """
    tree = worktree.path
    lines = status_with_ignored(git, worktree.admin, tree)
    ignored = list(_ignored_files(repo, tree, [line[3:].rstrip("/") for line in lines if line[0] == "!"], settings))
    visible = [line for line in lines if line[0] != "!"]
    files = [f"{tree}/{path}" for path in (*(line[3:] for line in visible), *ignored)]
    copies = [f"{repo.primary.path}/{path}" for path in ignored] if repo.primary else []
    versions = list(_versions((str(worktree.admin / "index"), *files, *copies)))
    now = time.time_ns()
    if any(0 <= now - changed_at < SETTLED_NS for _, _, _, changed_at in versions):
        return None
    state = (str(tree), worktree.tip, worktree.branch, visible, versions, repo.settings, settings)
    return hashlib.sha256(ascii(state).encode()).hexdigest()


def _ignored_files(repo: Repo, tree: Path, matched: list[str], settings: TrashSettings) -> Iterator[str]:
    """Yields the files that may be ignored work, and looks only below the paths that git's rules have matched."""
    if not matched:
        return iter(())
    skip = (*paths_except(tree, matched), *_other_checkouts(repo, tree))
    found = each_ignored_file(tree, FileListing(tracked=parents_of(matched)), skip, repo, settings, lambda _: True)
    return islice(found, _MAX_IGNORED_FILES)


def _versions(files: Iterable[str]) -> Iterator[tuple[str, int, int, int]]:
    for file in files:
        with suppress(OSError):  # it was deleted
            info = os.lstat(file)
            yield file, info.st_ino, info.st_size, info.st_ctime_ns
