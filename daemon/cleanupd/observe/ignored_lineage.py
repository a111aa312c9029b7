"""Protects ignored files in lineage: they stay ignored in `done`, and no summary that git can see quotes them."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from cleanupd.git.ignores import exclude_pattern, ignored_files, would_ignore
from cleanupd.git.layout import Checkout, find_checkout
from cleanupd.git.run import Git
from cleanupd.summary.artifacts import SUMMARY_STEM
from cleanupd.system.disk import walk

_SUMMARIES = (f"{SUMMARY_STEM}.md", f"{SUMMARY_STEM}.json")


class IgnorePlan(Struct, frozen=True):
    withheld: tuple[str, ...] = ()  # files that the summary must not quote, relative to the folder
    rules: tuple[str, ...] = ()  # exclude patterns that keep the files ignored at the destination


def ignored_files_by_folder(git: Git, checkout: Checkout, folders: Sequence[Path]) -> dict[Path, list[str]]:
    """Returns the ignored files of each folder, relative to that folder."""
    prefixes = {folder: f"{checkout.name_of(folder)}/" for folder in folders}
    paths = ignored_files(git.at(checkout.admin, checkout.top), *prefixes.values()) if folders else []
    return {
        folder: [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]
        for folder, prefix in prefixes.items()
    }


def plan_ignore_rules(
    git: Git, checkout: Checkout, destinations: Mapping[Path, Path], ignored: Mapping[Path, Collection[str]]
) -> dict[Path, IgnorePlan]:
    """Plans how to protect each folder's ignored files once it is moved or copied to its destination in `checkout`."""
    names = {folder: checkout.name_of(destinations[folder]) for folder in destinations if ignored[folder]}
    asked = [f"{name}/{file}" for folder, name in names.items() for file in (*ignored[folder], *_SUMMARIES)]
    hidden = would_ignore(git.at(checkout.admin, checkout.top), asked)
    plans = dict.fromkeys(destinations, IgnorePlan())
    for folder, name in names.items():
        exposed = [f"{name}/{file}" for file in ignored[folder] if f"{name}/{file}" not in hidden]
        summary_is_hidden = all(f"{name}/{file}" in hidden for file in _SUMMARIES)
        if (exposed or not summary_is_hidden) and _has_only(folder, ignored[folder]):
            exposed = [f"{name}/"]
        withheld = () if summary_is_hidden else tuple(ignored[folder])
        plans[folder] = IgnorePlan(withheld, tuple(map(exclude_pattern, exposed)))
    return plans


def withheld_from_summary(git: Git, folder: Path, ignored_before: Collection[str] = ()) -> tuple[str, ...]:
    """Lists the files that a summary written here now must not quote. `ignored_before` were ignored before a move."""
    checkout = find_checkout(folder)
    if checkout is None:
        return tuple(ignored_before)
    summaries = [os.path.normpath(f"{checkout.name_of(folder)}/{file}") for file in _SUMMARIES]
    if len(would_ignore(git.at(checkout.admin, checkout.top), summaries)) == len(summaries):
        return ()
    return (*ignored_before, *ignored_files(git.within(folder)))


def _has_only(folder: Path, files: Collection[str]) -> bool:
    return {path for path, entry in walk(folder) if entry.is_symlink() or entry.is_file()} <= set(files)
