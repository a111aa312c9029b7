"""Defines the rules that keep a worktree or branch, and which of them each ground waives.

A `Ground` is the basis for a removal: merged, empty, idle, parked or discarded. To add a reason to keep, write a rule
here and list it in `RULES`. `rules.py` says what a rule returns.
"""

import re
from collections.abc import Collection, Iterable

from cleanupd.model.facts import Candidate, Fact
from cleanupd.model.repo import Repo, Worktree, matches
from cleanupd.model.report import Ground, Reason
from cleanupd.policy.idle import due_times, is_due
from cleanupd.policy.rules import (
    FORGE_UNKNOWN,
    HAS_PROOF,
    HOLD_ADVICE,
    IS_FINISHED,
    UNREADABLE_ADVICE,
    Judgement,
    Rule,
    Verdict,
    apply_rules,
    check_mounts,
    check_nested_repos,
    check_processes,
    rule,
    unproved,
    within_grace,
)
from cleanupd.text import ago, count, format_duration, format_list

# Branches with these names are protected. They are not trunks, so a merge into them proves nothing.
LONG_LIVED = frozenset(
    {"main", "master", "trunk", "develop", "dev", "devel", "development", "integration", "next", "nightly"}
    | {"qa", "uat", "stage", "staging", "preprod", "pre-production", "prod", "production"}
    | {"beta", "canary", "stable", "release", "gh-pages"}
)
_VERSIONED = re.compile(r"(releases?|stable)[-/]v?[0-9][0-9.x]*", re.IGNORECASE)


_LEFT_ALONE = "Sweeps leave it alone. See `trunks`, `protect` and `prune_branches` in the config."


@rule(Reason.HELD, "not held", HOLD_ADVICE)
def held(candidate: Candidate, now: float) -> Verdict:
    return "held by `hold`" if candidate.listed.held else None


@rule(Reason.HELD, "", HOLD_ADVICE)
def held_by_undo(candidate: Candidate, now: float) -> Verdict:
    return "held by `undo`, until the next commit there" if candidate.listed.held_by_undo else None


@rule(Reason.UNREADABLE, "", UNREADABLE_ADVICE, needs_person=True)
def unreadable(candidate: Candidate, now: float) -> Verdict:
    return candidate.inspected.error or None


@rule(Reason.PROTECTED, "", _LEFT_ALONE)
def primary(candidate: Candidate, now: float) -> Verdict:
    return "it is a primary checkout" if candidate.is_primary else None


@rule(Reason.PROTECTED, "", _LEFT_ALONE)
def on_trunk(candidate: Candidate, now: float) -> Verdict:
    return f"{candidate.branch} is a trunk" if candidate.on_trunk else None


@rule(Reason.PROTECTED, "not a trunk, and not protected", _LEFT_ALONE)
def protected(candidate: Candidate, now: float) -> Verdict:
    branch, worktree, repo = candidate.branch, candidate.worktree, candidate.repo
    if branch and matches(branch, repo.settings.protect):
        return f"{branch} matches `protect`"
    is_long_lived = branch and (branch.lower().removeprefix("env/") in LONG_LIVED or _VERSIONED.fullmatch(branch))
    if is_long_lived and not candidate.on_trunk:
        return f"{branch} is the name of a long-lived branch"
    if worktree and (candidate.inspected.last_to_stay or repo.bare_worktrees == (worktree.path,)):
        return "it is the last worktree of its bare repo"
    return candidate.proof.detail if candidate.proof and candidate.proof.reason == Reason.PROTECTED else None


@rule(Reason.PROTECTED, "", _LEFT_ALONE)
def no_worktree(candidate: Candidate, now: float) -> Verdict:
    if candidate.worktree is None and not candidate.repo.settings.prune_branches:
        return "it has no worktree, and `prune_branches` is off"
    return None


@rule(Reason.PROTECTED, "", _LEFT_ALONE)
def trunk_named_directory(candidate: Candidate, now: float) -> Verdict:
    name = candidate.worktree and _named_like_a_trunk(candidate.repo, candidate.worktree)
    return f"its directory is named like the trunk {name}" if name else None


def _named_like_a_trunk(repo: Repo, worktree: Worktree) -> str | None:
    name = worktree.path.name
    with_parent = f"{worktree.path.parent.name}/{worktree.path.name}"
    if repo.is_trunk(name):
        return name
    # Only globs with a slash are tried. `*` matches a slash too, so `main*` would match all of `main-worktrees/`.
    grouped = [glob for glob in (*repo.settings.trunks, *repo.default_branches) if "/" in glob]
    return with_parent if matches(with_parent, grouped) else None


@rule(Reason.LOCKED, "not locked", "`git worktree unlock` frees it.")
def locked(candidate: Candidate, now: float) -> Verdict:
    if candidate.worktree and candidate.worktree.lock not in (None, candidate.listed.dead_lock):
        return f"locked: {candidate.worktree.lock or 'no reason given'}"
    return None


@rule(
    Reason.CLAIMED,
    "nobody has asked to keep it",
    "Delete that file or unpin that thread. `park`, `discard` and `trim` still take it by name.",
)
def claimed(candidate: Candidate, now: float) -> Verdict:
    return candidate.listed.claim


@rule(Reason.BUSY, "no git operation is paused", "Finish or abort the git operation.")
def busy(candidate: Candidate, now: float) -> Verdict:
    return candidate.listed.operation


# Whether `park` or `discard` would work depends on the item, so `policy.advice` puts those in its detail.
pr_open = unproved(Reason.PR_OPEN, "It goes once the PR is merged.")
no_pr = unproved(Reason.NO_PR, "It goes once it has a merged PR.")
pr_closed = unproved(Reason.PR_CLOSED, "It goes if the PR is reopened and merged.", needs_person=True)
unmerged_commits = unproved(Reason.UNMERGED_COMMITS, "It goes once those commits are merged.", needs_person=True)
not_on_trunk = unproved(
    Reason.NOT_ON_TRUNK, "It goes once its stack has taken it into a trunk. If that has happened, fetch."
)


@rule(Reason.NO_PR, "", "")
def unborn(candidate: Candidate, now: float) -> Verdict:
    if candidate.tip or (candidate.is_missing and candidate.repo.all_trunks):  # then a trunk's commit is pinned
        return None
    return "it has no commit yet, and the trash needs one. Make one, if only with `git commit --allow-empty`"


@rule(Reason.UNMERGED_COMMITS, "", "")
def moved_since_check(candidate: Candidate, now: float) -> Verdict:
    return candidate.inspected.moved_since or None


@rule(Reason.MISSING, "not waiting for a missing directory", "If it was moved, run `git worktree repair` there.")
def missing(candidate: Candidate, now: float) -> Verdict:
    since, grace = candidate.listed.missing_since, candidate.requested.missing_grace
    if since is not None and grace and now - since < grace:
        return f"its directory went missing {ago(since, now)}; it goes after {format_duration(grace)}"
    return None


@rule(Reason.RECENT, "quiet for the whole grace", "It goes once it has been quiet for the grace.")
def recent(candidate: Candidate, now: float) -> Verdict:
    if not (candidate.proof and candidate.proof.finished):
        return None
    contents = candidate.inspected.contents
    events = [(candidate.proof.at or 0, "merged"), (candidate.listed.last_moved, "last git activity")]
    if candidate.worktree:
        events.append((candidate.worktree.born_ns / 1e9, "created"))
    if contents and contents.newest:
        events.append((contents.newest[0], f"{contents.newest[1]} was written"))
    return within_grace(events, candidate.requested.grace, now) or (None if contents else Fact.CONTENTS)


@rule(
    Reason.IN_USE,
    "no process is using it",
    "Close those processes. If it is merged, `cleanupd sweep --once TARGET --stop-processes` ends those running there.",
    needs_person=True,
)
def in_use(candidate: Candidate, now: float) -> Verdict:
    return check_processes(candidate.inspected.processes)


@rule(
    Reason.NEEDED,
    "no other checkout, hook, service or link depends on it",
    "Point that file elsewhere, or reinstall there. It goes once nothing that stays leads into it.",
    needs_person=True,
)
def needed(candidate: Candidate, now: float) -> Verdict:
    dependents = candidate.inspected.dependents
    if dependents is None:
        return Fact.DEPENDENTS
    return f"it is needed by {format_list([str(dependent) for dependent in dependents])}" if dependents else None


@rule(
    Reason.NESTED_REPO,
    "no other repo lies inside",
    "Move that repo out or delete it; if it is a worktree, park it.",
    needs_person=True,
)
def nested_repo(candidate: Candidate, now: float) -> Verdict:
    return check_nested_repos(candidate.inspected.tree_scan)


@rule(Reason.MOUNT, "no mount lies inside", "Unmount it.", needs_person=True)
def mount(candidate: Candidate, now: float) -> Verdict:
    return check_mounts(candidate.inspected.tree_scan)


@rule(Reason.DIRTY, "no uncommitted work", "It goes once nothing in it would be lost.", needs_person=True)
def dirty(candidate: Candidate, now: float) -> Verdict:
    contents, scan = candidate.inspected.contents, candidate.inspected.tree_scan
    if contents is None:
        return Fact.CONTENTS
    findings = []
    for noun, paths in (("modified file", contents.changed), ("untracked file", contents.untracked)):
        if paths:
            findings.append(f"it has {count(len(paths), noun)}: {format_list(paths)}")
    findings += contents.faults
    if scan and scan.unreadable:
        findings.append(f"{format_list(scan.unreadable)} cannot be read")
    return "; ".join(findings) or (None if scan else Fact.TREE_SCAN)


@rule(Reason.DIRTY, "", "")
def not_empty(candidate: Candidate, now: float) -> Verdict:
    """Keeps a worktree that looks empty to git, but has ignored work or an agent's session."""
    if not (candidate.proof and candidate.proof.work == "none"):
        return None
    ignored_work = candidate.inspected.ignored_work
    if ignored_work:
        return f"it has ignored work: {format_list(ignored_work)}"
    if candidate.listed.agent_session:
        return f"it has {candidate.listed.agent_session}"
    return Fact.IGNORED_WORK if ignored_work is None else None


@rule(Reason.DIRTY, "", "")
def immovable(candidate: Candidate, now: float) -> Verdict:
    contents = candidate.inspected.contents
    return ("; ".join(contents.immovable) or None) if contents else Fact.CONTENTS


@rule(Reason.DIRTY, "", "")
def edited_since_check(candidate: Candidate, now: float) -> Verdict:
    before, contents = candidate.inspected.first_fingerprint, candidate.inspected.contents
    if contents is None:
        return Fact.CONTENTS
    return "its files have changed since the first check" if before and contents.fingerprint != before else None


@rule(
    Reason.UNSAVED_LINEAGE,
    "no lineage would be lost",
    "Add a worktree on the repo's HEAD branch to save it in, or move the lineage out.",
    needs_person=True,
)
def unsaved_lineage(candidate: Candidate, now: float) -> Verdict:
    contents = candidate.inspected.contents
    if contents is None:
        return Fact.CONTENTS
    if contents.lineage and candidate.repo.lineage_home is None:
        return f"no primary checkout can take {format_list(contents.lineage)}"
    return None


@rule(Reason.HOOK_FAILED, "", "Run the `before_remove` hook there to see why.", needs_person=True)
def hook_failed(candidate: Candidate, now: float) -> Verdict:
    return candidate.inspected.hook_refusal or None


@rule(Reason.RECENT, "", "")
def needs_write_times(candidate: Candidate, now: float) -> Verdict:
    """Asks for the time of every file before a worktree counts as idle. `open_grounds` then notices a recent write."""
    return None if candidate.inspected.write_times_read else Fact.WRITE_TIMES


# The first rule that keeps gives the reason. Cheap rules come first, so that costly facts are seldom needed.
RULES: tuple[Rule[Candidate], ...] = (
    *(held, held_by_undo, primary, on_trunk, protected, trunk_named_directory, no_worktree),
    *(locked, claimed, busy, unreadable),
    *(FORGE_UNKNOWN, HAS_PROOF, pr_open, no_pr, pr_closed, unmerged_commits, not_on_trunk, IS_FINISHED),
    *(unborn, moved_since_check, missing, recent, in_use, needed, nested_repo, mount),
    *(dirty, not_empty, immovable, edited_since_check, unsaved_lineage, hook_failed, needs_write_times),
)

_NEED_A_MERGE = {no_pr, pr_closed, unmerged_commits, not_on_trunk, IS_FINISHED}
_WAIVED_BY_HAND = {*_NEED_A_MERGE, FORGE_UNKNOWN, pr_open, missing, recent, dirty, not_empty, needs_write_times}
# A rule keeps on every ground, unless it is named here or `rules_for` waives it for one candidate.
_WAIVED: dict[Ground, set[Rule[Candidate]]] = {
    Ground.MERGED: {not_empty, needs_write_times},
    Ground.EMPTY: _NEED_A_MERGE,
    Ground.IDLE: {*_NEED_A_MERGE, dirty, not_empty},
    Ground.PARKED: _WAIVED_BY_HAND,
    Ground.DISCARDED: {*_WAIVED_BY_HAND, no_worktree},
}


def rules_for(ground: Ground, candidate: Candidate, ignoring: Iterable[Rule[Candidate]] = ()) -> list[Rule[Candidate]]:
    """Returns the rules that a candidate must pass to be removed on this ground."""
    waived = {*_WAIVED[ground], *ignoring}
    by_name = ground.by_hand and candidate.requested.named
    if by_name:
        waived |= {held_by_undo, claimed, HAS_PROOF}
    if candidate.worktree and candidate.on_trunk:  # only the worktree goes, and the trunk stays
        if by_name:
            waived |= {on_trunk, trunk_named_directory}
        elif ground is Ground.EMPTY and candidate.listed.left_on_trunk and not candidate.repo.is_bare:
            waived.add(on_trunk)
    if ground is Ground.MERGED and candidate.inspected.processes and candidate.inspected.processes.are_all_forgotten:
        waived.add(in_use)  # the plan ends them first
    return [each for each in RULES if each not in waived]


def judge_on(ground: Ground, candidate: Candidate, now: float, ignoring: Collection[Rule[Candidate]] = ()) -> Judgement:
    return apply_rules(rules_for(ground, candidate, ignoring), candidate, now)


def open_grounds(candidate: Candidate, now: float) -> list[Ground]:
    """Returns the grounds that the facts so far leave open, the strictest first."""
    if candidate.requested.ground:
        return [candidate.requested.ground]
    idle = (ground for ground, moment in due_times(candidate).items() if is_due(moment, candidate, now))
    return [Ground.MERGED, *idle]


def may_go(candidate: Candidate, now: float, ignoring: Collection[Rule[Candidate]] = ()) -> bool:
    """Tells whether there is a ground on which nothing that is known so far keeps the candidate."""
    return any(judge_on(ground, candidate, now, ignoring).obstacle is None for ground in open_grounds(candidate, now))


def needed_facts(candidate: Candidate, now: float, ignoring: Collection[Rule[Candidate]] = ()) -> set[Fact]:
    """Returns the facts that could still change whether the candidate goes, or the reason for which it stays."""
    needs: set[Fact] = set()
    for ground in open_grounds(candidate, now):
        judgement = judge_on(ground, candidate, now, ignoring)
        needs |= judgement.needs
        if judgement.obstacle is None:
            break
    return needs
