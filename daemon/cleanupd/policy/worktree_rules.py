"""What keeps a worktree or branch. A new reason is one more rule here."""

import re

from cleanupd.model.facts import Candidate
from cleanupd.model.repo import Repo, Worktree, matches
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
from cleanupd.text import ago, count, some, span

# Protected, though no trunks: a merge into one proves nothing.
LONG_LIVED = frozenset(
    {"main", "master", "trunk", "develop", "dev", "devel", "development", "integration", "next", "nightly"}
    | {"qa", "uat", "stage", "staging", "preprod", "pre-production", "prod", "production"}
    | {"beta", "canary", "stable", "release", "gh-pages"}
)
_VERSIONED = re.compile(r"(releases?|stable)[-/]v?[0-9][0-9.x]*", re.IGNORECASE)


_LEFT_ALONE = "Sweeps leave it alone. See `trunks`, `protect` and `prune_branches` in the config."


@rule(Reason.PROTECTED, "", _LEFT_ALONE)
def on_trunk(it: Candidate, now: float) -> str | None:
    return f"{it.branch} is a trunk" if it.on_trunk else None


@rule(Reason.PROTECTED, "no trunk, and not protected", _LEFT_ALONE)
def protected(it: Candidate, now: float) -> str | None:
    if it.branch and matches(it.branch, it.repo.settings.protect):
        return f"{it.branch} matches `protect`"
    if (
        it.branch
        and not it.on_trunk
        and (it.branch.lower().removeprefix("env/") in LONG_LIVED or _VERSIONED.fullmatch(it.branch))
    ):
        return f"{it.branch} is the name of a long-lived branch"
    if it.worktree and (it.last_to_stay or it.repo.only_checkouts == (it.worktree.path,)):
        return "it is the last worktree of its bare repo"
    return it.proof.detail if it.proof and it.proof.reason == Reason.PROTECTED else None


@rule(Reason.PROTECTED, "", _LEFT_ALONE)
def branch_alone(it: Candidate, now: float) -> str | None:
    if it.worktree is None and not it.repo.settings.prune_branches:
        return "it has no worktree, and `prune_branches` is off"
    return None


@rule(Reason.PROTECTED, "", _LEFT_ALONE)
def trunks_directory(it: Candidate, now: float) -> str | None:
    name = it.worktree and _named_like_a_trunk(it.repo, it.worktree)
    return f"its directory is named like the trunk {name}" if name else None


def _named_like_a_trunk(repo: Repo, worktree: Worktree) -> str | None:
    name = worktree.path.name
    with_parent = f"{worktree.path.parent.name}/{worktree.path.name}"
    if repo.is_trunk(name):
        return name
    # Only a glob with a slash, as `*` matches one too: `main*` must not take all that lies in `main-worktrees/`.
    grouped = [glob for glob in (*repo.settings.trunks, *repo.default_branches) if "/" in glob]
    return with_parent if matches(with_parent, grouped) else None


@rule(Reason.LOCKED, "not locked", "`git worktree unlock` frees it.")
def locked(it: Candidate, now: float) -> str | None:
    if it.worktree and it.worktree.lock not in (None, it.dead_lock):
        return f"locked: {it.worktree.lock or 'no reason given'}"
    return None


@rule(
    Reason.CLAIMED,
    "nobody has asked to keep it",
    "Delete that file or unpin that thread. `park`, `discard` and `trim` still take it by name.",
)
def claimed(it: Candidate, now: float) -> str | None:
    return it.claim


@rule(Reason.BUSY, "no git operation is paused", "Finish or abort the git operation.")
def busy(it: Candidate, now: float) -> str | None:
    return it.operation


# Whether `park` or `discard` would work depends on the item, so `policy.advice` puts those in its detail.
pr_open = unproved(Reason.PR_OPEN, "It goes once the PR is merged.")
no_pr = unproved(Reason.NO_PR, "It goes once it has a merged PR.")
pr_closed = unproved(Reason.PR_CLOSED, "It goes if the PR is reopened and merged.", needs_person=True)
unmerged_commits = unproved(Reason.UNMERGED_COMMITS, "It goes once those commits are merged.", needs_person=True)
not_on_trunk = unproved(
    Reason.NOT_ON_TRUNK, "It goes once its stack has taken it into a trunk. If that has happened, fetch."
)


@rule(Reason.NO_PR, "", "")
def unborn(it: Candidate, now: float) -> str | None:
    return None if it.tip else "it has no commit to keep it by. Make one, if only with `git commit --allow-empty`"


@rule(Reason.UNMERGED_COMMITS, "", "")
def moved(it: Candidate, now: float) -> str | None:
    return it.moved_since


@rule(Reason.MISSING, "not waiting for a missing directory", "If it was moved, run `git worktree repair` there.")
def missing(it: Candidate, now: float) -> str | None:
    if it.missing_since is not None and it.missing_grace and now - it.missing_since < it.missing_grace:
        return f"its directory went missing {ago(it.missing_since, now)}; it goes after {span(it.missing_grace)}"
    return None


@rule(Reason.RECENT, "quiet for the whole grace", "It goes once it has been quiet for the grace.")
def recent(it: Candidate, now: float) -> str | None:
    if not (it.proof and it.proof.finished):
        return None
    events = [(it.proof.at or 0, "merged"), (it.last_moved, "last git activity")]
    if it.worktree:
        events.append((it.worktree.born_ns / 1e9, "created"))
    if it.contents and it.contents.newest:
        events.append((it.contents.newest[0], f"{it.contents.newest[1]} was written"))
    return within_grace(events, it.grace, now)


@rule(
    Reason.IN_USE,
    "no process is using it",
    "Close those processes. If it is merged, `cleanupd sweep --once TARGET --stop-processes` ends those running there.",
    needs_person=True,
)
def in_use(it: Candidate, now: float) -> str | None:
    return describe_processes(it.users)


@rule(
    Reason.NEEDED,
    "no other checkout, hook, service or link depends on it",
    "Point that file elsewhere, or reinstall there. It goes once nothing that stays leads into it.",
    needs_person=True,
)
def needed(it: Candidate, now: float) -> str | None:
    return f"it is needed by {some([str(dependent) for dependent in it.dependents])}" if it.dependents else None


@rule(
    Reason.NESTED_REPO,
    "no other repo lies inside",
    "Move that repo out or delete it; if it is a worktree, park it.",
    needs_person=True,
)
def nested_repo(it: Candidate, now: float) -> str | None:
    return describe_repos(it.interior)


@rule(Reason.MOUNT, "no mount lies inside", "Unmount it.", needs_person=True)
def mount(it: Candidate, now: float) -> str | None:
    return describe_mounts(it.interior)


@rule(Reason.DIRTY, "no uncommitted work", "It goes once nothing in it would be lost.", needs_person=True)
def dirty(it: Candidate, now: float) -> str | None:
    findings = []
    if it.contents:
        for noun, paths in (("modified file", it.contents.changed), ("untracked file", it.contents.untracked)):
            if paths:
                findings.append(f"it has {count(len(paths), noun)}: {some(paths)}")
        findings += it.contents.faults
    if it.interior and it.interior.unreadable:
        findings.append(f"{some(it.interior.unreadable)} cannot be read")
    return "; ".join(findings) or None


@rule(Reason.DIRTY, "", "")
def not_empty(it: Candidate, now: float) -> str | None:
    """Names the work that git cannot see, in a worktree that git takes for empty."""
    if not (it.proof and it.proof.work == "none"):
        return None
    if it.ignored_work:
        return f"it has ignored work: {some(it.ignored_work)}"
    return f"it has {it.agent_session}" if it.agent_session else None


@rule(Reason.DIRTY, "", "")
def immovable(it: Candidate, now: float) -> str | None:
    return "; ".join(it.contents.immovable) if it.contents else None


@rule(Reason.DIRTY, "", "")
def edited(it: Candidate, now: float) -> str | None:
    if it.first_fingerprint and it.contents and it.contents.fingerprint != it.first_fingerprint:
        return "its files have changed since the first check"
    return None


@rule(
    Reason.UNSAVED_LINEAGE,
    "no lineage would be lost",
    "Add a worktree on the repo's HEAD branch to save it in, or move the lineage out.",
    needs_person=True,
)
def unsaved_lineage(it: Candidate, now: float) -> str | None:
    if it.contents and it.contents.lineage and it.repo.lineage_home is None:
        return f"no primary checkout can take {some(it.contents.lineage)}"
    return None


@rule(Reason.HOOK_FAILED, "", "Run the `before_remove` hook there to see why.", needs_person=True)
def hook_failed(it: Candidate, now: float) -> str | None:
    return it.hook_refusal


# In the order in which they are reported, and by the facts that they need.
CHEAP: tuple[Rule[Candidate], ...] = (
    HELD,
    on_trunk,
    protected,
    trunks_directory,
    branch_alone,
    locked,
    claimed,
    busy,
    UNREADABLE,
)
PROOF: tuple[Rule[Candidate], ...] = (
    FORGE_UNKNOWN,
    pr_open,
    no_pr,
    pr_closed,
    unmerged_commits,
    not_on_trunk,
    unborn,
    moved,
)
ACTIVITY = (missing, recent, in_use)
CONTENTS = (needed, nested_repo, mount, dirty, not_empty, immovable, edited, unsaved_lineage, hook_failed)
BEFORE_CONTENTS = (*CHEAP, *PROOF, *ACTIVITY)
RULES = (*BEFORE_CONTENTS, *CONTENTS)
