"""Learnings for a person to read."""

import os
from collections.abc import Callable, Iterator
from functools import partial

from cleanupd.summary.learnings import Learnings, Pattern
from cleanupd.text import count, some

_MOST_PATTERNS = 10
_MOST_FOLDERS = 8


def report_lines(learned: Learnings) -> Iterator[str]:
    if not learned.folders:
        if learned.words:
            yield f"No archived summary contains {' and '.join(map(repr, learned.words))}."
        else:
            yield "No lineage has been archived yet. `cleanupd sweep --once` archives what is complete."
    elif learned.words:
        yield from _matches(learned)
    else:
        yield from _overview(learned)


def _matches(learned: Learnings) -> Iterator[str]:
    for match in learned.matches:
        yield match.folder + (f": {match.title}" if match.title else "")
        yield f"  {match.outcome}. {match.outcome_reason}"
        yield from (f"  {excerpt}" for excerpt in match.excerpts)
        yield from (f"  Recommended: {advice}" for advice in match.recommendations)
        yield ""
    yield f"{count(learned.folders, 'folder')} matched."


def _overview(learned: Learnings) -> Iterator[str]:
    # A folder is named by as little of its path as tells the archives apart.
    name = partial(os.path.relpath, start=os.path.commonpath(learned.archives))
    succeeded, failed, unknown = (learned.outcomes[outcome] for outcome in ("SUCCESS", "FAILURE", "UNKNOWN"))
    yield f"{count(learned.folders, 'archived folder')}: {succeeded} succeeded, {failed} failed, {unknown} unknown."
    if learned.success_rate is not None:
        yield f"Success rate: {learned.success_rate:.0%} of the {succeeded + failed} with a known outcome."
    if learned.reached_target:
        slowest = max(learned.reached_target, key=lambda one: one.iteration)
        yield (
            f"Iterations to the coverage target: median {learned.median_iterations_to_target:g} in "
            f"{count(len(learned.reached_target), 'folder')}, at most {slowest.iteration} ({name(slowest.folder)})."
        )
    stalls = [f"{name(stall.folder)} (iteration {stall.iteration})" for stall in learned.stalls]
    yield f"Stalls: {some(stalls, _MOST_FOLDERS) or 'none'}."
    yield from _patterns("Failures", learned.recurring_failures, name)
    yield from _patterns("Objections", learned.recurring_objections, name)


def _patterns(what: str, patterns: list[Pattern], name: Callable[[str], str]) -> Iterator[str]:
    yield ""
    yield f"{what} in more than one folder:{'' if patterns else ' none.'}"
    for pattern in patterns[:_MOST_PATTERNS]:
        yield f"  {pattern.text}"
        yield f"    {len(pattern.folders)} folders: {some([name(one) for one in pattern.folders], _MOST_FOLDERS)}"
    if len(patterns) > _MOST_PATTERNS:
        yield f"  and {len(patterns) - _MOST_PATTERNS} more; --json has them all."
