"""Ignored files in lineage. They stay ignored in `done`, and no summary that git can see takes text from them."""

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


class Screening(Struct, frozen=True):
    withheld: tuple[str, ...] = ()  # from the summary; relative to the folder
    rules: tuple[str, ...] = ()  # that keep them ignored at their new place


def ignored_in(git: Git, checkout: Checkout, folders: Sequence[Path]) -> dict[Path, list[str]]:
    """Relative to each folder."""
    prefixes = {folder: f"{checkout.name_of(folder)}/" for folder in folders}
    paths = ignored_files(git.at(checkout.admin, checkout.top), *prefixes.values()) if folders else []
    return {
        folder: [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]
        for folder, prefix in prefixes.items()
    }


def screen(
    git: Git, checkout: Checkout, destinations: Mapping[Path, Path], ignored: Mapping[Path, Collection[str]]
) -> dict[Path, Screening]:
    """For each folder that is about to be moved or copied to its destination in this checkout."""
    names = {folder: checkout.name_of(destinations[folder]) for folder in destinations if ignored[folder]}
    asked = [f"{name}/{file}" for folder, name in names.items() for file in (*ignored[folder], *_SUMMARIES)]
    hidden = would_ignore(git.at(checkout.admin, checkout.top), asked)
    screenings = dict.fromkeys(destinations, Screening())
    for folder, name in names.items():
        exposed = [f"{name}/{file}" for file in ignored[folder] if f"{name}/{file}" not in hidden]
        summary_is_hidden = all(f"{name}/{file}" in hidden for file in _SUMMARIES)
        if (exposed or not summary_is_hidden) and _is_all(folder, ignored[folder]):
            exposed = [f"{name}/"]
        withheld = () if summary_is_hidden else tuple(ignored[folder])
        screenings[folder] = Screening(withheld, tuple(map(exclude_pattern, exposed)))
    return screenings


def withheld_from_summary(git: Git, folder: Path, also: Collection[str] = ()) -> tuple[str, ...]:
    """For a summary that is to be written in this folder now. `also` were ignored at its old place."""
    checkout = find_checkout(folder)
    if checkout is None:
        return tuple(also)
    summaries = [os.path.normpath(f"{checkout.name_of(folder)}/{file}") for file in _SUMMARIES]
    if len(would_ignore(git.at(checkout.admin, checkout.top), summaries)) == len(summaries):
        return ()
    return (*also, *ignored_files(git.within(folder)))


def _is_all(folder: Path, files: Collection[str]) -> bool:
    return {path for path, found in walk(folder) if found.is_symlink() or found.is_file()} <= set(files)
