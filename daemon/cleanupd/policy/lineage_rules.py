"""What keeps a lineage folder in `active`, in the order in which it is reported."""

from cleanupd.model.facts import Folder
from cleanupd.model.repo import Repo, Worktree
from cleanupd.policy.rules import Rules, describe_mounts, describe_repos, describe_users, within_grace

RULES = Rules[Folder]()


RULES.add_held()


RULES.add_unknowns()
RULES.add_unproved("no-issue", "Start its name with its issue's number, or move it yourself.")
RULES.add_unproved("pr-open", "It is archived once that PR is merged and the issue is done.")
RULES.add_unproved("issue-open", "It is archived once the issue is closed.")


@RULES.add("recent", "quiet for the whole grace", "It is archived once it has been quiet for the grace.")
def _recent(it: Folder, now: float) -> str | None:
    if not (it.proof and it.proof.finished):
        return None
    return within_grace([(it.proof.at or 0, "completed"), (it.newest, "last written")], it.grace, now)


@RULES.add("in-use", "no process is using it", "Close those processes.", needs_person=True)
def _in_use(it: Folder, now: float) -> str | None:
    return describe_users(it.users)


@RULES.add("nested-repo", "no worktree lies inside", "Move that worktree out.", needs_person=True)
def _nested_repo(it: Folder, now: float) -> str | None:
    return describe_repos(it.interior)


@RULES.add("mount", "no mount lies inside", "Unmount it.", needs_person=True)
def _mount(it: Folder, now: float) -> str | None:
    return describe_mounts(it.interior)


@RULES.add("awaiting-merge", "", "Push or merge the branch cleanupd/archive-lineage, and update the checkout.")
def _awaiting_merge(it: Folder, now: float) -> str | None:
    return it.awaiting


@RULES.add("tracked", "git is not in the way", "It moves once the cause is gone.")
def _tracked(it: Folder, now: float) -> str | None:
    if not it.tracked:
        return None
    if it.repo.settings.lineage.tracked == "skip":
        return 'git tracks it, and lineage.tracked is "skip"'
    if it.put_back:
        return "it is back after its move, as by a stash or reset; `cleanupd release TARGET...` lets it move again"
    # A folder in a linked worktree is only copied, and the branch disturbs no checkout either.
    moves = it.checkout == it.repo.primary and not it.goes_by_branch
    problem = it.objection or (moves and unsettled(it.repo, it.checkout, it.operation))
    return f"git tracks it, and {problem}" if problem else None


def unsettled(repo: Repo, checkout: Worktree, operation: str | None) -> str | None:
    """Why tracked files should not be moved or committed in this checkout now."""
    if operation:
        return operation
    return None if checkout.branch and repo.is_trunk(checkout.branch) else "the checkout is off its trunk"
