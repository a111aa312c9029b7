"""Patterns across archived lineage folders."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import get_args

from msgspec import Struct

from cleanupd.errors import UsageError
from cleanupd.summary.lessons import patterns
from cleanupd.summary.lessons.digest import Digest
from cleanupd.summary.lessons.index import Index, consult
from cleanupd.summary.lessons.search import Finder, Match, rank
from cleanupd.summary.model import Ending

_MOST_WORDS = 100


@dataclass(frozen=True, slots=True)
class SearchResult:
    """With words, the folders that match, the best first. Otherwise all, by archive and issue."""

    words: list[str]
    digests: dict[str, Digest]
    missing_words: dict[str, list[str]]
    notes: list[str]

    @property
    def archives(self) -> list[str]:
        return list(dict.fromkeys(map(os.path.dirname, self.digests)))

    def best(self, limit: int | None) -> list[Match]:
        finder = Finder(self.words)
        best = list(self.missing_words.items())[:limit]
        return [finder.match(folder, self.digests[folder], missing) for folder, missing in best]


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


def select(archives: Sequence[Path], words: Sequence[str] = (), cache: Path | None = None) -> SearchResult:
    """`archives` are the `done` directories."""
    if not all(word.strip() for word in words):
        raise UsageError("a search word is empty. Give a word, or none to see every folder.")
    if (number := sum(len(word.split()) for word in words)) > _MOST_WORDS:
        raise UsageError(f"{number} words are too many to search for. Give the {_MOST_WORDS} or fewer that matter.")
    return consult(archives, cache, partial(_select, words=list(words)))


def learn(result: SearchResult, limit: int | None = None) -> Learnings:
    """`limit` cuts the list of matches, and no figure."""
    digests = result.digests
    outcomes = Counter(digest.outcome for digest in digests.values())
    known = outcomes["SUCCESS"] + outcomes["FAILURE"]
    reached = [AtIteration(folder, one.first_at_target) for folder, one in digests.items() if one.first_at_target]
    return Learnings(
        archives=result.archives,
        words=result.words,
        folders=len(digests),
        outcomes={outcome: outcomes[outcome] for outcome in get_args(Ending)},
        success_rate=round(outcomes["SUCCESS"] / known, 4) if known else None,
        median_iterations_to_target=median(one.iteration for one in reached) if reached else None,
        reached_target=reached,
        stalls=[AtIteration(folder, one.stall_iteration) for folder, one in digests.items() if one.stall_iteration],
        recurring_failures=_recurring(patterns.failures(digests)),
        recurring_objections=_recurring(patterns.recurring_objections(digests)),
        matches=result.best(limit),
        notes=result.notes,
    )


def _select(index: Index, words: list[str]) -> SearchResult:
    ranked = rank(index, words) if words else {}
    digests = {index.paths[key]: digest for key, digest in index.digests(ranked if words else index.paths).items()}
    notes = [*index.notes, *(digest.note for digest in digests.values() if digest.note)]
    return SearchResult(words, digests, {index.paths[key]: missing for key, missing in ranked.items()}, notes)


def _recurring(lessons: list[patterns.Lesson]) -> list[Pattern]:
    found = [Pattern(lesson.text, list(lesson.seen)) for lesson in lessons if len(lesson.seen) > 1]
    return sorted(found, key=lambda pattern: -len(pattern.folders))
