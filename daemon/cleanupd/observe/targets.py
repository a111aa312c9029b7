"""What a TARGET on the command line names: a path, a branch, or the end of a worktree's or lineage folder's path."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from cleanupd.errors import UsageError
from cleanupd.locations import spellings
from cleanupd.model.repo import Repo, Worktree
from cleanupd.observe.lineage import active_folders
from cleanupd.observe.sites import top_around
from cleanupd.text import some


class UnknownTarget(UsageError):
    def __init__(self, text: str) -> None:
        super().__init__(
            f"no worktree, branch or lineage folder is named {text}. See `cleanupd status` and `cleanupd trash list`."
        )


@dataclass(frozen=True, slots=True)
class Target:
    repo: Repo
    kind: Literal["worktree", "branch", "lineage"]
    name: str
    worktree: Worktree | None = None

    @property
    def key(self) -> tuple[str, str, str]:
        return str(self.repo.path), self.kind, self.name


def resolve_target(text: str, repos: Sequence[Repo]) -> Target:
    everything = [target for repo in repos for target in targets_in(repo)]
    paths = spellings(text) if text else []
    is_primary = any(repo.primary and str(repo.primary.path) in paths for repo in repos)
    matches = (
        [t for path in paths for t in everything if t.kind != "branch" and t.name == path][:1]
        or [t for t in everything if text == (t.worktree.branch if t.worktree else t.name)]
        or [t for t in everything if t.kind != "branch" and t.name.endswith(f"/{text.rstrip('/')}") and not is_primary]
    )
    if len(matches) > 1:
        places = [target.name if target.kind != "branch" else f"{text} in {target.repo.path}" for target in matches]
        raise UsageError(f"{text} could mean {some(places)}. Give the path, or name the repo with --repo.")
    if matches:
        return matches[0]
    if is_primary or any(repo.primary and repo.primary.branch == text for repo in repos):
        raise UsageError(f"{text} is a primary checkout, which is never removed. Name one of its worktrees.")
    top = top_around(text)
    if any(target.name == str(top) for target in everything):
        raise UsageError(f"{text} is only a part of a worktree. Name {top}.")
    raise UnknownTarget(text)


def targets_in(repo: Repo) -> Iterator[Target]:
    yield from (Target(repo, "worktree", str(tree.path), tree) for tree in repo.linked)
    with suppress(OSError):  # a sweep reports lineage that it cannot list
        yield from (Target(repo, "lineage", str(folder)) for folder in active_folders(repo))
    checked_out = {tree.branch for tree in repo.checkouts}
    yield from (Target(repo, "branch", name) for name in repo.branches if name not in checked_out)
