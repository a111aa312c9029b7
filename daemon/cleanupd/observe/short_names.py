"""Shortens the paths of targets for display. A name is unique among the targets, repos and entries that are given."""

import os
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from pathlib import Path, PurePosixPath

from cleanupd.model.entry import Entry
from cleanupd.model.repo import Repo
from cleanupd.observe.targets import targets_in
from cleanupd.paths import real_path
from cleanupd.text import with_tilde

_MOST_PARTS = 3


def short_names(
    targets: Iterable[str],
    repos: Sequence[Repo] = (),
    entries: Sequence[Entry] = (),
    searched_git_dirs: Container[Path] = (),
) -> dict[str, str]:
    """Maps each target to the shortest end of its path that is unique in the repos and the trash, else to its path.

    A worktree or folder of one of `repos` gets a short name only if that repo is among `searched_git_dirs`, the repos
    in which commands look names up.
    """
    wanted = set(targets)
    meanings = defaultdict[str, set[str]](set)
    named: list[tuple[str, str | None]] = [(target, None) for target in wanted]
    named += [(entry.target, entry.on_branch) for entry in entries]
    only_by_path = {
        it.name
        for repo in repos
        if repo.git_dir not in searched_git_dirs
        for it in targets_in(repo)
        if it.kind != "branch"
    }
    for repo in repos:
        named += [(it.name, it.worktree.branch if it.worktree else None) for it in targets_in(repo)]
        if repo.primary:
            named.append((str(repo.primary.path), repo.primary.branch))
    for target, branch in named:
        for name in filter(None, (*_path_suffixes(target), branch)):
            meanings[name].add(target)

    def means_only(name: str, target: str) -> bool:
        if target in only_by_path:
            return False
        is_another_path = os.path.lexists(name) and real_path(name) != real_path(target)
        # `undo` reads a number as an action, and a dash starts an option.
        return meanings[name] == {target} and not (name.isdigit() or name.startswith(("-", "~")) or is_another_path)

    return {it: next((name for name in _path_suffixes(it) if means_only(name, it)), with_tilde(it)) for it in wanted}


def _path_suffixes(target: str) -> list[str]:
    if not target.startswith("/"):
        return [target]  # a branch
    parts = PurePosixPath(target).parts[1:]
    return ["/".join(parts[-number:]) for number in range(1, min(len(parts), _MOST_PARTS) + 1)]


def entry_names(entries: Sequence[Entry]) -> dict[Path, str]:
    """Maps each entry's path to a name that `undo` and `trash` read as just that entry. They must be oldest first."""
    names = short_names((entry.target for entry in entries), entries=entries)
    entry_meant_by = {entry.target: entry for entry in sorted(entries, key=lambda entry: entry.kind != "caches")}
    taken = {name for entry in entries for name in (os.path.basename(entry.target), entry.on_branch)}

    def number_of(entry: Entry) -> str:
        return f"action:{entry.action}" if str(entry.action) in taken else str(entry.action)

    return {it.path: names[it.target] if entry_meant_by[it.target] is it else number_of(it) for it in entries}
