"""Patterns across archived lineage folders."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import get_args

from msgspec import Struct

from cleanupd.errors import UsageError, describe
from cleanupd.summary.analysis import summarise
from cleanupd.summary.files import load, stored_stems
from cleanupd.summary.iterations import PROBLEMS, is_scope_change
from cleanupd.summary.layout import issue_number
from cleanupd.summary.model import Outcome, Summary
from cleanupd.summary.recurrence import Topic, group_topics
from cleanupd.summary.search import Match, match

_NUMBER = re.compile(r"\b(?:0x[0-9a-fA-F]+|[0-9]+)\b")
_SAYS_NOTHING = re.compile(r"(?:AssertionError:? ?)?(?:assert [\W\d]*(?:False|None)?)?")


class AtIteration(Struct, frozen=True):
    folder: str
    iteration: int


class Pattern(Struct, frozen=True):
    text: str
    folders: list[str]


class Learnings(Struct, frozen=True, kw_only=True):
    archives: list[str]
    words: list[str]
    folders: int
    outcomes: dict[str, int]
    success_rate: float | None  # from 0 to 1, of the folders whose outcome is known
    median_iterations_to_target: float | None
    reached_target: list[AtIteration]
    stalls: list[AtIteration]
    recurring_failures: list[Pattern]
    recurring_objections: list[Pattern]
    matches: list[Match]
    notes: list[str]


def learn(archives: Sequence[Path], words: Sequence[str] = ()) -> Learnings:
    """`archives` are the `done` directories. With `words`, only the folders that match count."""
    if not all(word.strip() for word in words):
        raise UsageError("a search word is empty. Give a word, or none to see every folder.")
    notes: list[str] = []
    summaries = dict(_summaries(archives, notes))
    matches = []
    if words:
        found = (match(folder, os.path.basename(folder), summary, words) for folder, summary in summaries.items())
        matches = list(filter(None, found))
        summaries = {one.folder: summaries[one.folder] for one in matches}
    outcomes = Counter(summary.outcome for summary in summaries.values())
    known = outcomes["SUCCESS"] + outcomes["FAILURE"]
    reached = [AtIteration(folder, first) for folder, one in summaries.items() if (first := _first_at_target(one))]
    objections = ((issue, folder) for folder, one in summaries.items() for v in one.verdicts for issue in v.issues)
    return Learnings(
        archives=list(dict.fromkeys(map(os.path.dirname, summaries))),
        words=list(words),
        folders=len(summaries),
        outcomes={outcome: outcomes[outcome] for outcome in get_args(Outcome)},
        success_rate=round(outcomes["SUCCESS"] / known, 4) if known else None,
        median_iterations_to_target=median(one.iteration for one in reached) if reached else None,
        reached_target=reached,
        stalls=[AtIteration(folder, one.stall_iteration) for folder, one in summaries.items() if one.stall_iteration],
        recurring_failures=_recurring(_failure_topics(summaries)),
        recurring_objections=_recurring(group_topics(objections)),
        matches=matches,
        notes=notes,
    )


def _summaries(archives: Sequence[Path], notes: list[str]) -> Iterator[tuple[str, Summary]]:
    for archive in dict.fromkeys(archives):
        for folder in _folders(archive, notes):
            try:
                newest = stored_stems(folder)[:1]
            except OSError as error:
                notes.append(f"left out a folder. {describe(error)}")
                continue
            stored = load(folder, newest[0]) if newest else None
            if newest and stored is None:
                notes.append(f"{folder / newest[0]}.json cannot be used, so its folder was read instead.")
            yield str(folder), stored or summarise(folder)


def _folders(archive: Path, notes: list[str]) -> list[Path]:
    try:
        with os.scandir(archive) as listing:
            names = [entry.name for entry in listing if entry.is_dir(follow_symlinks=False) and entry.name[0] != "."]
    except FileNotFoundError:
        return []
    except OSError as error:
        notes.append(f"left out an archive. {describe(error)}")
        return []
    return [archive / name for name in sorted(names, key=lambda name: (issue_number(name) or 0, name))]


def _first_at_target(summary: Summary) -> int | None:
    target = summary.coverage_target
    return next((gap.iteration for gap in summary.coverage_gaps if target is not None and gap.coverage >= target), None)


def _failure_topics(summaries: dict[str, Summary]) -> list[Topic]:
    """Errors that differ only in their numbers are the same one."""
    topics: dict[str, Topic] = {}
    for folder, summary in summaries.items():
        for key, text in _failures(summary):
            topics.setdefault(key, Topic(text, frozenset(), {})).sources[folder] = None
    return list(topics.values())


def _failures(summary: Summary) -> Iterator[tuple[str, str]]:
    measured = [run for run in summary.test_runs if run.coverage is not None]
    names = [PROBLEMS[run.problem] for run in summary.test_runs if run.problem]
    names += ["no data was collected for coverage" for run in summary.test_runs if run.no_data]
    if any(a.run == b.run and is_scope_change(a.statements, b.statements) for a, b in pairwise(measured)):
        names.append("the measured scope changed")
    yield from ((name, name) for name in names)
    for run in summary.test_runs:
        for failure in run.failures:
            yield failure.test, f"{failure.test} failed"
            if failure.error and not _SAYS_NOTHING.fullmatch(failure.error):
                yield _NUMBER.sub("0", failure.error), failure.error


def _recurring(topics: list[Topic]) -> list[Pattern]:
    patterns = [Pattern(topic.text, list(topic.sources)) for topic in topics if len(topic.sources) > 1]
    return sorted(patterns, key=lambda pattern: -len(pattern.folders))
