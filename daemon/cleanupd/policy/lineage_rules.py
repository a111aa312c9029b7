"""What keeps a lineage folder in `active`."""

from cleanupd.model.facts import Folder
from cleanupd.model.repo import ARCHIVE_BRANCH, Repo, Worktree
from cleanupd.model.report import Reason
from cleanupd.policy.rules import (
    FORGE_UNKNOWN,
    HELD,
    UNREADABLE,
    Rule,
    describe_mounts,
    describe_processes,
    describe_repos,
    rule,
    unproved,
    within_grace,
)

no_issue = unproved(Reason.NO_ISSUE, "Start its name with its issue's number, or move it yourself.")
pr_open = unproved(Reason.PR_OPEN, "It is archived once that PR is merged and the issue is done.")
issue_open = unproved(Reason.ISSUE_OPEN, "It is archived once the issue is closed.")


@rule(Reason.RECENT, "quiet for the whole grace", "It is archived once it has been quiet for the grace.")
def recent(it: Folder, now: float) -> str | None:
    if not (it.proof and it.proof.finished):
        return None
    return within_grace([(it.proof.at or 0, "completed"), (it.newest, "last written")], it.grace, now)


@rule(Reason.IN_USE, "no process is using it", "Close those processes.", needs_person=True)
def in_use(it: Folder, now: float) -> str | None:
    return describe_processes(it.users)


@rule(Reason.NESTED_REPO, "no worktree lies inside", "Move that worktree out.", needs_person=True)
def nested_repo(it: Folder, now: float) -> str | None:
    return describe_repos(it.interior)


@rule(Reason.MOUNT, "no mount lies inside", "Unmount it.", needs_person=True)
def mount(it: Folder, now: float) -> str | None:
    return describe_mounts(it.interior)


@rule(Reason.AWAITING_MERGE, "", f"Push or merge the branch {ARCHIVE_BRANCH}, and update the checkout.")
def awaiting_merge(it: Folder, now: float) -> str | None:
    return it.awaiting


@rule(Reason.TRACKED, "git is not in the way", "It moves once the cause is gone.")
def tracked(it: Folder, now: float) -> str | None:
    if not it.tracked:
        return None
    if it.repo.settings.lineage.tracked == "skip":
        return 'git tracks it, and lineage.tracked is "skip"'
    if it.returned_by_git:
        return "it is back after its move, as by a stash or reset; `cleanupd release TARGET...` lets it move again"
    # A folder in a linked worktree is only copied, and the branch disturbs no checkout either.
    moves = it.checkout == it.repo.primary and not it.goes_by_branch
    problem = it.objection or (moves and why_not_movable(it.repo, it.checkout, it.operation))
    return f"git tracks it, and {problem}" if problem else None


# In the order in which they are reported, and by the facts that they need.
CHEAP: tuple[Rule[Folder], ...] = (HELD, UNREADABLE)
PROOF: tuple[Rule[Folder], ...] = (FORGE_UNKNOWN, no_issue, pr_open, issue_open)
CONTENTS = (recent, in_use, nested_repo, mount, awaiting_merge, tracked)
RULES = (*CHEAP, *PROOF, *CONTENTS)


def why_not_movable(repo: Repo, checkout: Worktree, operation: str | None) -> str | None:
    """Why tracked files should not be moved or committed in this checkout now."""
    if operation:
        return operation
    return None if checkout.branch and repo.is_trunk(checkout.branch) else "the checkout is off its trunk"
