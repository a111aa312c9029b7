"""The grounds on which a worktree or branch may go, and the rules that each waives."""

from collections.abc import Sequence

from cleanupd.model.facts import Candidate
from cleanupd.model.reasons import Ground
from cleanupd.policy import worktree_rules as rules
from cleanupd.policy.rules import FORGE_UNKNOWN, Obstacle, Rule, first_obstacle

_UNFINISHED = {rules.no_pr, rules.pr_closed, rules.unmerged_commits, rules.not_on_trunk}
_BY_HAND = {*_UNFINISHED, FORGE_UNKNOWN, rules.pr_open, rules.missing, rules.recent, rules.dirty}

WAIVES: dict[Ground, set[Rule[Candidate]]] = {
    Ground.MERGED: set(),
    Ground.EMPTY: _UNFINISHED,
    Ground.IDLE: {*_UNFINISHED, rules.dirty},
    Ground.PARKED: _BY_HAND,
    Ground.DISCARDED: {*_BY_HAND, rules.branch_alone},
}


def grounds_for(it: Candidate, now: float) -> list[Ground]:
    """Those that the facts so far leave open, the strictest first."""
    return [it.ground or Ground.MERGED]


def obstacle_on(
    ground: Ground, it: Candidate, now: float, among: Sequence[Rule[Candidate]] = rules.RULES
) -> Obstacle | None:
    return first_obstacle((rule for rule in among if rule not in WAIVES[ground]), it, now)


def may_go(it: Candidate, now: float, among: Sequence[Rule[Candidate]] = rules.RULES) -> bool:
    """As far as these rules and the facts so far tell. If not, no further fact need be gathered."""
    return any(obstacle_on(ground, it, now, among) is None for ground in grounds_for(it, now))
