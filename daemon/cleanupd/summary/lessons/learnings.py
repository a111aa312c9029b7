"""Searches the archived lineage folders, and works out their statistics and what recurs in them."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import get_args

from msgspec import Struct

from cleanupd.errors import UsageError
from cleanupd.summary.artifacts import issue_number
from cleanupd.summary.iterations import PROBLEM_LABELS
from cleanupd.summary.lessons.digest import Digest, Sighting
from cleanupd.summary.lessons.index import Index, query_index
from cleanupd.summary.lessons.search import Match, SentenceScorer, rank, rank_on_topic
from cleanupd.summary.model import PipelineOutcome
from cleanupd.summary.similarity import group_topics, is_reworded

_LABELS = PROBLEM_LABELS | {
    "placeholder-tests": "tests that are unwritten placeholders",
    "wrong-scope": "coverage of the wrong scope",
    "xfail": "failing tests marked XFAIL",
    "end-to-end": "a failed end-to-end run",
    "no-data": "no data was collected for coverage",
    "scope-change": "the measured scope changed",
}
_MAX_WORDS = 100
_RERUN_SUFFIX = re.compile(r"(?:-n[0-9]+|-[1-9])+$")  # an older attempt, or a name that was taken


@dataclass(frozen=True, slots=True)
class SearchResult:
    """Holds the folders that match the words, best first. With no words, holds all folders, by archive and issue."""

    words: list[str]
    digests: dict[str, Digest]
    missing_words: dict[str, list[str]]  # for each folder, the search words that it lacks; empty if there are no words
    on_topic: dict[str, Digest]  # the folders that are close enough to the words to learn from, closest first
    notes: list[str]

    @property
    def archives(self) -> list[str]:
        return list(dict.fromkeys(map(os.path.dirname, self.digests)))

    def best(self, limit: int | None) -> list[Match]:
        scorer = SentenceScorer(self.words)
        best = list(self.missing_words.items())[:limit]
        return [scorer.match(folder, self.digests[folder], missing) for folder, missing in best]


@dataclass(slots=True)
class Lesson:
    """Holds one failure or objection, with every folder in which it was seen."""

    kind: str
    text: str
    seen: dict[str, Sighting]  # by folder

    @property
    def issue_count(self) -> int:
        return len(one_folder_per_issue(self.seen))


class AtIteration(Struct, frozen=True):
    folder: str
    iteration: int


class Pattern(Struct, frozen=True):
    text: str
    folders: list[str]
    issues: int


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


def search_archives(archives: Sequence[Path], words: Sequence[str] = (), cache: Path | None = None) -> SearchResult:
    """Returns the folders in `archives`, the `done` directories, that match the words. With no words, all match."""
    if not all(word.strip() for word in words):
        raise UsageError("a search word is empty. Give a word, or none to see every folder.")
    if (number := sum(len(word.split()) for word in words)) > _MAX_WORDS:
        raise UsageError(f"{number} words are too many to search for. Give at most {_MAX_WORDS}.")
    return query_index(archives, cache, partial(_search_index, words=list(words)))


def compute_learnings(result: SearchResult, limit: int | None = None) -> Learnings:
    """Returns the statistics and patterns of the folders found. `limit` shortens only the list of matches."""
    digests = result.digests
    outcomes = Counter(digest.outcome for digest in digests.values())
    known = outcomes["SUCCESS"] + outcomes["FAILURE"]
    reached = [AtIteration(folder, it.first_at_target) for folder, it in digests.items() if it.first_at_target]
    return Learnings(
        archives=result.archives,
        words=result.words,
        folders=len(digests),
        outcomes={outcome: outcomes[outcome] for outcome in get_args(PipelineOutcome)},
        success_rate=round(outcomes["SUCCESS"] / known, 4) if known else None,
        median_iterations_to_target=median(entry.iteration for entry in reached) if reached else None,
        reached_target=reached,
        stalls=[AtIteration(folder, it.stall_iteration) for folder, it in digests.items() if it.stall_iteration],
        recurring_failures=_recurring(failure_lessons(digests)),
        recurring_objections=_recurring(objection_lessons(digests)),
        matches=result.best(limit),
        notes=result.notes,
    )


def one_folder_per_issue(folders: Iterable[str]) -> list[str]:
    """Returns the first folder of each issue of each archive. A folder with no number is known by its name."""
    first: dict[tuple[str, int | str], str] = {}
    for folder in folders:
        archive, name = os.path.split(folder)
        first.setdefault((archive, issue_number(name) or _RERUN_SUFFIX.sub("", name)), folder)
    return list(first.values())


def _search_index(index: Index, words: list[str]) -> SearchResult:
    ranked = rank(index, words) if words else {}
    matching, close = (list(ranked), rank_on_topic(index, words)) if words else (list(index.paths),) * 2
    known = index.digests({*matching, *close})
    digests, on_topic = ({index.paths[folder_id]: known[folder_id] for folder_id in ids} for ids in (matching, close))
    notes = [*index.notes, *(digest.note for digest in digests.values() if digest.note)]
    missing_words = {index.paths[folder_id]: missing for folder_id, missing in ranked.items()}
    return SearchResult(words, digests, missing_words, on_topic, notes)


def _recurring(lessons: list[Lesson]) -> list[Pattern]:
    found = [Pattern(lesson.text, list(lesson.seen), lesson.issue_count) for lesson in lessons]
    return sorted((pattern for pattern in found if pattern.issues > 1), key=lambda pattern: -pattern.issues)


def failure_lessons(digests: dict[str, Digest]) -> list[Lesson]:
    """Groups the folders' test failures and diagnoses. Single errors and tests come after the general kinds."""
    found: dict[tuple[str, str], Lesson] = {}
    for folder, digest in digests.items():
        for sighting in digest.sightings:
            if sighting.kind != "objection":
                key = (sighting.kind, sighting.key)
                if key not in found:
                    found[key] = Lesson(sighting.kind, _LABELS.get(sighting.kind, sighting.text), {})
                lesson = found[key]
                lesson.seen[folder] = sighting
                if sighting.kind == "error" and sighting.text != lesson.text:
                    lesson.text = sighting.key
    return sorted(found.values(), key=lambda lesson: lesson.kind not in _LABELS)


def objection_lessons(digests: dict[str, Digest]) -> list[Lesson]:
    raised = (
        (sighting.text, (folder, sighting))
        for folder, digest in digests.items()
        for sighting in digest.sightings
        if sighting.kind == "objection"
    )
    return [_objection_lesson(topic.text, dict(iter(topic.sources))) for topic in group_topics(raised)]


def _objection_lesson(text: str, seen: dict[str, Sighting]) -> Lesson:
    """Builds the lesson of an objection. If the folders share only its title, the text is marked as an example."""
    if len(seen) > 1 and not all(is_reworded(text, sighting.text) for sighting in seen.values()):
        text = text.replace(": ", ", for example: ", 1)
    return Lesson("objection", text, seen)
