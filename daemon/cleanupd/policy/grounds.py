"""The grounds on which a worktree or branch may go, and the rules that each waives."""

from collections.abc import Sequence

from cleanupd.model.facts import Candidate
from cleanupd.model.report import Ground
from cleanupd.policy import worktree_rules as rules
from cleanupd.policy.idle import due_times, is_due
from cleanupd.policy.rules import FORGE_UNKNOWN, Obstacle, Rule, first_obstacle

_UNFINISHED = {rules.no_pr, rules.pr_closed, rules.unmerged_commits, rules.not_on_trunk}
_BY_HAND = {*_UNFINISHED, FORGE_UNKNOWN, rules.pr_open, rules.missing, rules.recent, rules.dirty, rules.not_empty}
_PROTECTED = {rules.on_trunk, rules.protected, rules.trunks_directory, rules.branch_alone}
# What stands in the way of moving the whole worktree. A cache with a repo or a mount in it is no cache.
_ONLY_FOR_A_MOVE = {rules.nested_repo, rules.mount, rules.immovable, rules.unsaved_lineage, rules.hook_failed}

# A rule that is not named here keeps on every ground.
WAIVES: dict[Ground, set[Rule[Candidate]]] = {
    Ground.MERGED: {rules.not_empty},
    Ground.EMPTY: _UNFINISHED,
    Ground.IDLE: {*_UNFINISHED, rules.dirty, rules.not_empty},
    Ground.PARKED: _BY_HAND,
    Ground.DISCARDED: {*_BY_HAND, rules.branch_alone},
    Ground.TRIMMED: {*_BY_HAND, *_PROTECTED, *_ONLY_FOR_A_MOVE, rules.unborn, rules.moved, rules.edited},
}


def grounds_for(it: Candidate, now: float) -> list[Ground]:
    """Those that the facts so far leave open, the strictest first."""
    if it.ground:
        return [it.ground]
    return [Ground.MERGED, *(ground for ground, moment in due_times(it).items() if is_due(moment, it, now))]


def waived_by(ground: Ground, it: Candidate) -> set[Rule[Candidate]]:
    by_name = it.named and (ground.by_hand or it.trimmed_by_hand)
    return WAIVES[ground] | _waived_on_a_trunk(ground, it) | ({rules.claimed} if by_name else set())


def obstacle_on(
    ground: Ground, it: Candidate, now: float, among: Sequence[Rule[Candidate]] = rules.RULES
) -> Obstacle | None:
    waived = waived_by(ground, it)
    return first_obstacle((rule for rule in among if rule not in waived), it, now)


def may_go(it: Candidate, now: float, among: Sequence[Rule[Candidate]] = rules.RULES) -> bool:
    """As far as these rules and the facts so far tell. If not, no further fact need be gathered."""
    return any(obstacle_on(ground, it, now, among) is None for ground in grounds_for(it, now))


def _waived_on_a_trunk(ground: Ground, it: Candidate) -> set[Rule[Candidate]]:
    """Only its worktree goes: the branch stays."""
    if not (it.worktree and it.on_trunk):
        return set()
    if ground.by_hand and it.named:
        return {rules.on_trunk, rules.trunks_directory}
    return {rules.on_trunk} if ground is Ground.EMPTY and it.left_on_trunk and not it.repo.is_bare else set()
