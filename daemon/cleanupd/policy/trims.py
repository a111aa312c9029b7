"""Decides which caches and external output are deleted. A trim removes no worktree, so few of the rules apply."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from msgspec import Struct

from cleanupd.model.build_tools import BYTECODE
from cleanupd.model.facts import INDEX_IS_LOCKED, Candidate, Inspected
from cleanupd.model.report import Item, Outcome, Reason
from cleanupd.policy.idle import configured_trim_wait, describe_idleness, has_been_idle
from cleanupd.policy.rules import Obstacle, Verdict, apply_rules, describe_processes, rule
from cleanupd.policy.worktree_rules import busy, claimed, held, held_by_undo, in_use, locked, needed, unreadable
from cleanupd.text import format_list, format_size

if TYPE_CHECKING:
    from cleanupd.model.external import ExternalOutput


@rule(Reason.BUSY, "", "")
def _git_is_running(candidate: Candidate, now: float) -> Verdict:
    """Keeps the caches while git may be changing the files. A rebase or merge that is paused changes nothing."""
    return INDEX_IS_LOCKED if candidate.listed.operation == INDEX_IS_LOCKED else None


_RULES = (held, held_by_undo, locked, claimed, busy, unreadable, in_use, needed)
_RULES_BY_NAME = (held, locked, _git_is_running, unreadable, in_use, needed)


class Trim(Struct, frozen=True):
    """Holds the decision on one worktree's caches."""

    subject: Candidate
    item: Item  # its outcome is `planned` or `kept`
    cause: str = ""
    by_hand: bool = False
    for_low_disk: bool = False  # it is carried out only while its filesystem has less than `min_free`

    @property
    def goes(self) -> bool:
        return self.item.outcome == "planned"

    @property
    def min_free(self) -> int:
        return self.subject.repo.settings.idle.min_free


class OutputTrim(Struct, frozen=True):
    """Holds the decision on one directory of external output."""

    subject: "ExternalOutput"
    item: Item  # its outcome is `planned` or `kept`

    @property
    def goes(self) -> bool:
        return self.item.outcome == "planned"


def decide_output(output: "ExternalOutput") -> OutputTrim:
    """Decides on external output that has been inspected. For a live owner, the caller has asked `trim_obstacle`."""
    contents = output.contents
    assert contents and output.repo
    repos, mounts, dependents = contents.tree_scan.repos, contents.tree_scan.mounts, contents.dependents
    obstacles = {
        Reason.MISSING: output.doubt,
        Reason.UNREADABLE: contents.error,
        Reason.IN_USE: describe_processes(contents.processes),
        Reason.NEEDED: f"it is needed by {format_list([str(it) for it in dependents])}" if dependents else None,
        Reason.MOUNT: format_list(mounts),
        Reason.NESTED_REPO: f"a repo with work of its own lies inside: {format_list(repos)}" if repos else None,
    }
    outcome: Outcome = "planned"
    reason = Reason.EXTERNAL
    detail = f"what {output.tool} keeps for {output.owner}{'' if output.is_live else ', which is no longer there'}"
    if contents.in_parts:
        detail += "; what a person put in it stays"
    if obstacle := next(((why, text) for why, text in obstacles.items() if text), None):
        outcome, (reason, detail) = "kept", obstacle
    return OutputTrim(output, Item(str(output.repo.path), "caches", str(output.path), outcome, str(reason), detail))


def trim_obstacle(candidate: Candidate, now: float, by_hand: bool = False) -> Obstacle | None:
    """Returns what keeps a worktree's caches, as far as is known. Fewer rules apply to `trim TARGET`."""
    by_name = by_hand and candidate.requested.named
    return apply_rules(_RULES_BY_NAME if by_name else _RULES, candidate, now).obstacle


def decide_trims(candidates: Iterable[Candidate], now: float, by_hand: bool = False) -> list[Trim]:
    """Decides on each worktree, the longest idle first. Kept worktrees are reported only for a trim by hand."""
    trims = []
    for candidate in sorted(candidates, key=lambda it: it.last_active):
        idle = describe_idleness(candidate, now)
        settings = candidate.repo.settings.idle
        for_low_disk = not (by_hand or has_been_idle(candidate, configured_trim_wait(candidate), now))
        if by_hand:
            cause = f"by hand, {idle}"
        else:
            cause = f"{idle}, with under {format_size(settings.min_free)} free" if for_low_disk else idle
        item = trim_item(candidate, cause, by_hand, now)
        if item and (by_hand or item.outcome == "planned"):
            trims.append(Trim(candidate, item, cause, by_hand, for_low_disk))
    return trims


def trim_item(candidate: Candidate, cause: str, by_hand: bool, now: float) -> Item | None:
    """Returns the item that says whether a worktree's caches go or stay, or None if it has no caches."""
    inspected = candidate.inspected
    if obstacle := trim_obstacle(candidate, now, by_hand):
        return _item(candidate, "kept", obstacle.reason, obstacle.detail)
    if inspected.moved_since:
        return _item(candidate, "kept", Reason.RECENT, inspected.moved_since)
    if inspected.caches is None and not candidate.is_missing:
        return _item(candidate, "kept", Reason.UNREADABLE, _why_caches_are_unknown(inspected))
    if not (inspected.caches and inspected.caches.paths):
        return None
    if inspected.processes is None:
        return _item(candidate, "kept", Reason.UNREADABLE, "its processes were not looked for")
    main_first = sorted(inspected.caches.paths, key=lambda path: (path.endswith(BYTECODE), path.count("/")))
    note = f"; what a person put in {format_list(inspected.caches.in_parts)} stays" if inspected.caches.in_parts else ""
    return _item(candidate, "planned", Reason.TRIMMED, f"{format_list(main_first)}{note}; {cause}")


def _why_caches_are_unknown(found: Inspected) -> str:
    causes = [
        *(found.contents.immovable if found.contents else ()),
        *(found.tree_scan.mounts if found.tree_scan else ()),
    ]
    return format_list(causes) or "it is no longer the checkout that git knows"


def _item(candidate: Candidate, outcome: Outcome, reason: Reason, detail: str) -> Item:
    return Item(str(candidate.repo.path), "caches", candidate.target, outcome, str(reason), detail)
