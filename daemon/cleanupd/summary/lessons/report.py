"""Renders the result of `cleanupd learnings` as text for a person to read."""

import os
from collections.abc import Callable, Iterator
from functools import partial

from cleanupd.summary.lessons.learnings import Learnings, Pattern, SearchResult, compute_learnings
from cleanupd.summary.lessons.search import ENOUGH_MATCHES, significant_words
from cleanupd.text import count, format_list

_MAX_PATTERNS = 10
_MAX_FOLDERS = 8


def report_lines(result: SearchResult, limit: int | None = None) -> Iterator[str]:
    if not result.digests:
        yield nothing_found(result)
    elif result.words:
        yield from _match_lines(result, limit or ENOUGH_MATCHES)
    else:
        yield from _overview_lines(compute_learnings(result), limit or _MAX_PATTERNS)


def nothing_found(result: SearchResult) -> str:
    if result.words:
        return f"No archived summary contains {' or '.join(map(repr, significant_words(result.words)))}."
    return "No lineage has been archived yet. `cleanupd sweep --once` archives what is complete."


def _match_lines(result: SearchResult, limit: int) -> Iterator[str]:
    for match in result.best(limit):
        yield match.folder + (f": {match.title}" if match.title else "")
        if match.missing_words:
            yield f"  Without: {', '.join(match.missing_words)}"
        yield f"  {match.outcome}. {match.outcome_reason}"
        yield from (f"  {excerpt}" for excerpt in match.excerpts)
        yield from (f"  Recommended: {advice}" for advice in match.recommendations)
        yield ""
    matched = f"{count(len(result.digests), 'folder')} matched"
    if partly := sum(map(bool, result.missing_words.values())):
        matched += f", {partly} with only some of the words"
    yield f"{matched}." + (f" These are the best {limit}; --limit shows more." if len(result.digests) > limit else "")


def _overview_lines(learned: Learnings, limit: int) -> Iterator[str]:
    # Name each folder by its path below the directory that all archives share.
    name = partial(os.path.relpath, start=os.path.commonpath(learned.archives))
    succeeded, failed, unknown = (learned.outcomes[outcome] for outcome in ("SUCCESS", "FAILURE", "UNKNOWN"))
    yield f"{count(learned.folders, 'archived folder')}: {succeeded} succeeded, {failed} failed, {unknown} unknown."
    if learned.success_rate is not None:
        yield f"Success rate: {learned.success_rate:.0%} of the {succeeded + failed} with a known outcome."
    if learned.reached_target:
        slowest = max(learned.reached_target, key=lambda reached: reached.iteration)
        yield (
            f"Iterations to the coverage target: median {learned.median_iterations_to_target:g} in "
            f"{count(len(learned.reached_target), 'folder')}, at most {slowest.iteration} ({name(slowest.folder)})."
        )
    stalls = [f"{name(stall.folder)} (iteration {stall.iteration})" for stall in learned.stalls]
    yield f"Stalls: {format_list(stalls, _MAX_FOLDERS) or 'none'}."
    yield from _pattern_lines("Failures", learned.recurring_failures, name, limit)
    yield from _pattern_lines("Objections", learned.recurring_objections, name, limit)


def _pattern_lines(heading: str, patterns: list[Pattern], name: Callable[[str], str], limit: int) -> Iterator[str]:
    yield ""
    yield f"{heading} in more than one issue:{'' if patterns else ' none.'}"
    for pattern in patterns[:limit]:
        yield f"  {pattern.text}"
        names = [name(folder) for folder in pattern.folders]
        yield f"    {pattern.issues} issues: {format_list(names, _MAX_FOLDERS)}"
    if len(patterns) > limit:
        yield f"  and {len(patterns) - limit} more; --json has them all."
