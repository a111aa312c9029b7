"""Resolves a TARGET from the command line to a worktree, branch or lineage folder, a trash entry, or a ledger name."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypeVar

from msgspec import Struct

from cleanupd.errors import UsageError
from cleanupd.ledger.audit import recorded_targets_matching
from cleanupd.ledger.database import Ledger
from cleanupd.model.entry import Entry, VanishedEntry, WorktreeEntry
from cleanupd.model.repo import Repo, Worktree
from cleanupd.observe.locate import find_checkout_top
from cleanupd.observe.orphans import as_orphan
from cleanupd.observe.repos import active_folders
from cleanupd.paths import CaseInsensitiveSet, possible_paths
from cleanupd.text import format_list, shell_quote

T = TypeVar("T")
_ACTION_PREFIX = "action:"
Names = tuple[Sequence[str], str | None]  # the paths and the branch by which something can be named


class AmbiguousEntry(UsageError):
    """Is raised when a target could mean more than one trash entry."""


class UnknownTarget(UsageError):
    def __init__(self, text: str) -> None:
        super().__init__(
            f"no worktree, branch or lineage folder is named {text}. See `cleanupd status` and `cleanupd trash list`."
        )


class Target(Struct, frozen=True):
    repo: Repo
    kind: Literal["worktree", "branch", "lineage"]
    name: str
    worktree: Worktree | None = None

    @property
    def names(self) -> Names:
        if self.kind == "branch":
            return (), self.name
        return (self.name,), self.worktree.branch if self.worktree else None


def best_matches(text: str, things: Iterable[T], names: Callable[[T], Names]) -> list[T]:
    """Returns the things whose path is `text`, else those whose branch is `text`, else those whose path ends in it."""
    named = [(thing, *names(thing)) for thing in things]
    end = f"/{text.rstrip('/')}"
    paths_meant = possible_paths(text) if text else []
    for spelling in paths_meant:
        if exact := [thing for thing, paths, _ in named if spelling in paths]:
            return exact
    on_branch = [thing for thing, _, branch in named if branch == text.removeprefix("refs/heads/")]
    return on_branch or [thing for thing, paths, _ in named if any(path.endswith(end) for path in paths)]


def resolve_target(text: str, repos: Sequence[Repo], with_checkouts: bool = False) -> Target:
    everything = [target for repo in repos for target in targets_in(repo)]
    if with_checkouts:
        everything += [Target(it, "worktree", str(it.primary.path), it.primary) for it in repos if it.primary]
    paths = possible_paths(text) if text else []
    is_primary = any(repo.primary and str(repo.primary.path) in paths for repo in repos)
    matches = best_matches(text, everything, lambda target: target.names)
    if matches and matches[0].name in paths:
        return matches[0]
    if is_primary:  # Codex names its worktrees after the repo
        matches = [target for target in matches if target.names[1] == text]
    if len(matches) > 1:
        places = [target.name if target.kind != "branch" else f"{text} in {target.repo.path}" for target in matches]
        raise UsageError(f"{text} could mean {format_list(places)}. Give the path, or name the repo with --repo.")
    if matches:
        return matches[0]
    if is_primary or any(repo.primary and repo.primary.branch == text for repo in repos):
        raise UsageError(
            f"{text} is a primary checkout, which is never removed. Name one of its worktrees, or delete its caches "
            f"with `cleanupd trim --checkouts {shell_quote(text)}`."
        )
    if paths and as_orphan(Path(paths[0])):
        raise UsageError(f"{text} is an orphan: git has lost track of it. Look inside, and then delete it yourself.")
    top = find_checkout_top(text)
    if any(target.name == str(top) for target in everything):
        raise UsageError(f"{text} is only a part of a worktree. Name {top}.")
    raise UnknownTarget(text)


def resolve_entry(text: str, entries: Sequence[Entry]) -> Entry | None:
    """Finds a trash entry by its action number, or else a target's newest entry. `entries` must be oldest first."""
    numbered = [entry for entry in entries if entry.action == parse_action_number(text)]
    named = best_matches(text, entries, lambda entry: ((entry.target, entry.archived_to or ""), entry.on_branch))
    if numbered and (others := [entry for entry in named if entry not in numbered]):
        raise ambiguous_number_error(text, numbered[-1], others[-1].target)
    matches = numbered or named
    # Neither a trim nor the removal of a missing worktree may hide an entry that has the files.
    with_files = {entry.born_ns for entry in matches if isinstance(entry, VanishedEntry)}
    matches = [
        it for it in matches if not (isinstance(it, WorktreeEntry) and it.was_missing and it.born_ns in with_files)
    ]
    matches.sort(key=lambda entry: entry.kind != "caches")
    newest = {(entry.repo, entry.target): entry for entry in matches}
    if len(newest) > 1:
        choices = format_list([f"{entry.target} (action {entry.action})" for entry in newest.values()])
        raise AmbiguousEntry(f"{text} could mean {choices}. Give its action or its path, or the repo with --repo.")
    return matches[-1] if matches else None


def ambiguous_number_error(text: str, numbered: Entry, target: str) -> AmbiguousEntry:
    other = target if target.startswith("/") else f"refs/heads/{target}"
    return AmbiguousEntry(
        f"{text} is both an action and a name. Write {_ACTION_PREFIX}{text} for the action on {numbered.target}, or "
        f"{shell_quote(other)} for the other."
    )


def parse_action_number(text: str) -> int | None:
    """Returns the number in `57` or `action:57`."""
    digits = text.removeprefix(_ACTION_PREFIX)
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 16 else None


def targets_in(repo: Repo) -> Iterator[Target]:
    yield from (Target(repo, "worktree", str(tree.path), tree) for tree in repo.linked)
    with suppress(OSError):  # a sweep reports lineage that it cannot list
        yield from (Target(repo, "lineage", str(folder)) for folder in active_folders(repo))
    checked_out = CaseInsensitiveSet(tree.branch or "" for tree in repo.checkouts)
    yield from (Target(repo, "branch", name) for name in repo.branches if name not in checked_out)


def recorded_targets(ledger: Ledger, text: str) -> list[str]:
    """Returns every target in the ledger that `text` matches, or `text` itself if there is none."""
    recorded = recorded_targets_matching(ledger, text, possible_paths(text))
    return [target for target, _ in best_matches(text, recorded, lambda it: (it[:1], it[1]))] or [text]
