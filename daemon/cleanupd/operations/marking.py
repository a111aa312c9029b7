"""Sets and ends holds, which keep a target out of sweeps, and registrations, which tie a worktree to a PR."""

import os
from collections.abc import Sequence
from pathlib import Path

from cleanupd.actions.execute import migrate_ledger_holds
from cleanupd.actions.lineage.commit import release_moved_folder
from cleanupd.errors import CleanupdError, UsageError
from cleanupd.git.run import Git
from cleanupd.ledger.state import change_marks, read_marks, remember_repos
from cleanupd.model.facts import PullRef
from cleanupd.model.repo import Repo, Worktree
from cleanupd.model.state import Mark
from cleanupd.observe.candidates import marks_by_repo
from cleanupd.observe.locate import locate_repos
from cleanupd.observe.repos import observe_repos
from cleanupd.observe.targets import Target, UnknownTarget, resolve_target
from cleanupd.paths import possible_paths
from cleanupd.session import Session, lock_repo
from cleanupd.trash.notes import list_holds, set_hold


def find_target(session: Session, text: str, repos: tuple[str, ...] = ()) -> Target:
    return resolve_target(text, _read_repos(session, [text], repos))


def hold(session: Session, target: Target) -> None:
    with lock_repo(session, target.repo.git_dir):
        set_hold(target.repo.git_dir, target.kind, target.name, True)
    remember_repos(session.ledger, [target.repo])  # so that `status` finds the hold


def release(session: Session, text: str, repos: tuple[str, ...]) -> tuple[str, bool]:
    """Ends a target's hold. Returns the target's name, and whether there was anything to release.

    It also ends the hold on a worktree's branch. If a stash or reset has put an archived lineage folder back in
    `active`, sweeps leave that folder alone until it is released too.
    """
    found = _read_repos(session, [text], repos)
    for repo, marks in zip(found, marks_by_repo(session, found).values(), strict=True):
        if marks.holds:  # which version 0.1 kept in the ledger, not in the repo
            with lock_repo(session, repo.git_dir):
                migrate_ledger_holds(session, repo, marks)
    try:
        target = resolve_target(text, found)
        repo, kind, name = target.repo, str(target.kind), target.name
    except UnknownTarget:
        hold_on_missing = _find_hold(session.git, text, found)
        if hold_on_missing is None:
            raise
        repo, kind, name = hold_on_missing
    wanted = [(kind, name)]
    if kind == "worktree":
        wanted += [("branch", tree.branch) for tree in repo.linked if tree.branch and str(tree.path) == name]
    with lock_repo(session, repo.git_dir):
        ended = [held for held in list_holds(session.git, repo.git_dir) if held in wanted]
        for held in ended:
            set_hold(repo.git_dir, *held, False)
        was_put_back = kind == "lineage" and os.path.isdir(name) and release_moved_folder(repo.git_dir, Path(name))
    return name, bool(ended) or was_put_back


def _find_hold(git: Git, text: str, repos: list[Repo]) -> tuple[Repo, str, str] | None:
    """Finds a hold by name. A hold outlasts its branch or lineage folder, which a checkout may have taken away."""
    for repo in repos:
        for kind, name in list_holds(git, repo.git_dir):
            if name in (text, *possible_paths(text)):
                return repo, kind, name
    return None


def register(session: Session, text: str, url: str, issue: int | None) -> tuple[Target, PullRef]:
    pull = session.hosts.require_pull(url)
    target = find_target(session, text)
    if target.worktree is None:
        raise UsageError(f"{text} is not a worktree. Give the path of a linked worktree.")
    record_registration(session, target.repo, target.worktree, pull, issue)
    return target, pull


def unregister(session: Session, path: str) -> str:
    """Drops a repo's registrations, so that it is swept only if the config names it."""
    repos = _read_repos(session, [], [path])
    name = str(repos[0].path)
    registrations = [mark for mark in read_marks(session.ledger) if (mark.type, mark.repo) == ("registration", name)]
    change_marks(session.ledger, drop=registrations)
    remember_repos(session.ledger, repos, is_registered=False)
    return name


def record_registration(session: Session, repo: Repo, tree: Worktree, pull: PullRef, issue: int | None) -> None:
    """Ties a worktree to a PR in place of any earlier one, and adds its repo to the sweeps."""
    earlier = marks_by_repo(session, [repo])[repo.path].on("registration", "worktree", tree.path)
    mark = Mark("registration", str(repo.path), "worktree", str(tree.path), tree.born_ns, session.now(), pull, issue)
    remember_repos(session.ledger, [repo], is_registered=True)
    change_marks(session.ledger, add=[mark], drop=[earlier] if earlier else [])


def _read_repos(session: Session, targets: Sequence[str], paths: Sequence[str]) -> list[Repo]:
    repos = observe_repos(session, locate_repos(session, targets, paths), has_targets=bool(targets))
    if session.errors:
        raise CleanupdError(session.errors[0])
    return repos
