"""Defines the rules that keep a lineage folder in `active`. `rules.py` says what a rule returns."""

from cleanupd.model.facts import Folder
from cleanupd.model.repo import ARCHIVE_BRANCH, Repo, Worktree
from cleanupd.model.report import Reason
from cleanupd.policy.rules import (
    FORGE_UNKNOWN,
    HOLD_ADVICE,
    IS_FINISHED,
    UNREADABLE_ADVICE,
    Rule,
    Verdict,
    check_mounts,
    check_nested_repos,
    check_processes,
    rule,
    unproved,
    within_grace,
)

no_issue = unproved(Reason.NO_ISSUE, "Start its name with its issue's number, or move it yourself.")
pr_open = unproved(Reason.PR_OPEN, "It is archived once that PR is merged and the issue is done.")
issue_open = unproved(Reason.ISSUE_OPEN, "It is archived once the issue is closed.")


@rule(Reason.HELD, "not held", HOLD_ADVICE)
def held(folder: Folder, now: float) -> Verdict:
    return "held by `hold` or `undo`" if folder.held else None


@rule(Reason.UNREADABLE, "", UNREADABLE_ADVICE, needs_person=True)
def unreadable(folder: Folder, now: float) -> Verdict:
    return folder.unreadable


@rule(Reason.RECENT, "quiet for the whole grace", "It is archived once it has been quiet for the grace.")
def recent(folder: Folder, now: float) -> Verdict:
    if not (folder.proof and folder.proof.finished):
        return None
    return within_grace([(folder.proof.at or 0, "completed"), (folder.newest, "last written")], folder.grace, now)


@rule(Reason.IN_USE, "no process is using it", "Close those processes.", needs_person=True)
def in_use(folder: Folder, now: float) -> Verdict:
    return check_processes(folder.processes)


@rule(Reason.NESTED_REPO, "no worktree lies inside", "Move that worktree out.", needs_person=True)
def nested_repo(folder: Folder, now: float) -> Verdict:
    return check_nested_repos(folder.tree_scan)


@rule(Reason.MOUNT, "no mount lies inside", "Unmount it.", needs_person=True)
def mount(folder: Folder, now: float) -> Verdict:
    return check_mounts(folder.tree_scan)


@rule(Reason.AWAITING_MERGE, "", f"Push or merge the branch {ARCHIVE_BRANCH}, and update the checkout.")
def awaiting_merge(folder: Folder, now: float) -> Verdict:
    return folder.awaiting


@rule(Reason.TRACKED, "git is not in the way", "It moves once the cause is gone.")
def tracked(folder: Folder, now: float) -> Verdict:
    if not folder.tracked:
        return None
    if folder.repo.settings.lineage.tracked == "skip":
        return 'git tracks it, and lineage.tracked is "skip"'
    if folder.returned_by_git:
        return "it is back after its move, as by a stash or reset; `cleanupd release TARGET...` lets it move again"
    # A folder in a linked worktree is only copied, and a commit on the archive branch changes no checkout.
    moves = folder.checkout == folder.repo.primary and not folder.uses_archive_branch
    problem = folder.objection or (moves and why_not_movable(folder.repo, folder.checkout, folder.operation))
    return f"git tracks it, and {problem}" if problem else None


# The first rule that keeps the folder gives the reason.
RULES: tuple[Rule[Folder], ...] = (
    *(held, unreadable),
    *(FORGE_UNKNOWN, no_issue, pr_open, issue_open, IS_FINISHED),
    *(recent, in_use, nested_repo, mount, awaiting_merge, tracked),
)


def why_not_movable(repo: Repo, checkout: Worktree, operation: str | None) -> str | None:
    """Returns why tracked files should not be moved or committed in this checkout now, or None if they may be."""
    if operation:
        return operation
    return None if checkout.branch and repo.is_trunk(checkout.branch) else "the checkout is off its trunk"
