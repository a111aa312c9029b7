"""Whose caches are deleted."""

from collections.abc import Iterable
from dataclasses import dataclass

from cleanupd.model.facts import Candidate
from cleanupd.model.report import Ground, Item, Outcome, Reason
from cleanupd.policy.grounds import obstacle_on
from cleanupd.policy.idle import has_been_idle
from cleanupd.text import size, some, span


@dataclass(frozen=True, slots=True)
class Trim:
    subject: Candidate
    item: Item  # `planned` or `kept`
    cause: str = ""
    for_room: bool = False  # then it is done only while its filesystem has less than `min_free`

    @property
    def goes(self) -> bool:
        return self.item.outcome == "planned"

    @property
    def min_free(self) -> int:
        return self.subject.repo.settings.idle.min_free


def decide_trims(candidates: Iterable[Candidate], now: float) -> list[Trim]:
    """The longest idle first. A policy passes over what it may not trim, without a word."""
    trims = []
    for it in sorted(candidates, key=lambda it: it.last_active):
        idle = f"idle for {span(now - it.last_active)}"
        settings = it.repo.settings.idle
        if it.trimmed_by_hand:
            trim = decide_trim(it, f"by hand, {idle}", False, now)
        elif has_been_idle(it, settings.trim, now):
            trim = decide_trim(it, idle, False, now)
        else:
            trim = decide_trim(it, f"{idle}, with under {size(settings.min_free)} free", True, now)
        if trim and (trim.goes or it.trimmed_by_hand):
            trims.append(trim)
    return trims


def decide_trim(it: Candidate, cause: str, for_room: bool, now: float) -> Trim | None:
    """None if it has no cache."""
    if obstacle := obstacle_on(Ground.TRIMMED, it, now):
        return Trim(it, _item(it, "kept", obstacle.reason, obstacle.detail))
    if it.moved_since:
        return Trim(it, _item(it, "kept", Reason.RECENT, it.moved_since))
    if it.caches is None and it.missing_since is None:
        return Trim(it, _item(it, "kept", Reason.UNREADABLE, _why_caches_are_unknown(it)))
    if not (it.caches and it.caches.paths):
        return None
    if it.users is None:
        return Trim(it, _item(it, "kept", Reason.UNREADABLE, "its processes were not looked for"))
    nearest = sorted(it.caches.paths, key=lambda path: (path.endswith(("__pycache__", ".pyc")), path.count("/")))
    left = f"; what a person put in {some(it.caches.in_parts)} stays" if it.caches.in_parts else ""
    return Trim(it, _item(it, "planned", Reason.TRIMMED, f"{some(nearest)}{left}; {cause}"), cause, for_room)


def _why_caches_are_unknown(it: Candidate) -> str:
    causes: list[str] = []
    if it.contents:
        causes += it.contents.immovable
    if it.interior:
        causes += it.interior.mounts
    return some(causes) or "it is no longer the checkout that git knows"


def _item(it: Candidate, outcome: Outcome, reason: Reason, detail: str) -> Item:
    return Item(str(it.repo.path), "caches", it.target, outcome, str(reason), detail)
