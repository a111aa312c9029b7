"""What git has to say about moving complete lineage folders."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import structs

from cleanupd.git.commits import tracked_files
from cleanupd.git.layout import Checkout, checkout_around, paused_operation
from cleanupd.git.run import Git
from cleanupd.model.facts import Folder
from cleanupd.model.repo import Worktree
from cleanupd.observe.archive_branch import read_outlook
from cleanupd.observe.moves import put_back_by_git


def tracked_names(git: Git, worktree: Worktree, active: Path) -> set[str]:
    """The names in `active` below which git tracks a file."""
    checkout = checkout_around(active, within=worktree)
    prefix = checkout.name_of(active)
    has_head = checkout == Checkout.of(worktree) and worktree.tip is not None
    paths = tracked_files(git.at(checkout.admin, checkout.top), prefix, has_head=has_head)
    return {path.removeprefix(f"{prefix}/").partition("/")[0] for path in paths}


def add_tracking(git: Git, folders: Sequence[Folder], warnings: list[str]) -> list[Folder]:
    """For folders of one directory."""
    repo = folders[0].repo
    worktree = folders[0].checkout
    active = folders[0].path.parent
    names = tracked_names(git, worktree, active)
    tracked = [structs.replace(folder, tracked=True) for folder in folders if folder.path.name in names]
    checkout = checkout_around(active, within=worktree)
    # A folder in a linked worktree is only copied, which disturbs no checkout.
    if tracked and worktree == repo.primary and repo.settings.lineage.tracked != "skip":
        if checkout != Checkout.of(worktree):
            tracked = [
                structs.replace(it, objection=f"it belongs to the inner repo {checkout.top.name}") for it in tracked
            ]
        elif repo.settings.lineage.tracked == "branch":
            tracked = _for_the_branch(git, checkout, tracked, warnings)
        else:
            tracked = _for_a_move(git, checkout, tracked)
    return [*tracked, *(folder for folder in folders if folder.path.name not in names)]


def _for_a_move(git: Git, checkout: Checkout, folders: list[Folder]) -> list[Folder]:
    sources = {checkout.name_of(folder.path) for folder in folders}
    earlier = [move for move in folders[0].repo.notes.moves.values() if move.source in sources and not move.released]
    has_head = folders[0].checkout.tip is not None
    back = put_back_by_git(git.at(checkout.admin, checkout.top), earlier) if earlier and has_head else set()
    operation = paused_operation(git, checkout.admin)
    return [
        structs.replace(it, operation=operation, returned_by_git=checkout.name_of(it.path) in back) for it in folders
    ]


def _for_the_branch(git: Git, checkout: Checkout, folders: list[Folder], warnings: list[str]) -> list[Folder]:
    repo = folders[0].repo
    outlook = read_outlook(git, repo, checkout)
    if outlook is None:
        return [structs.replace(folder, objection="the repo has no trunk to build on") for folder in folders]
    found = []
    for folder in folders:
        source = checkout.name_of(folder.path)
        awaiting = outlook.awaiting(source)
        found.append(
            structs.replace(folder, awaiting=awaiting, objection=None if awaiting else outlook.objection(source))
        )
    if outlook.branch.objection and any(it.objection == outlook.branch.objection for it in found):
        warnings.append(f"in {repo.path}, {outlook.branch.objection}.")
    return found
