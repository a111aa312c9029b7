"""Ranks the folders that contain the search words, and picks the sentences to show from each."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Struct

from cleanupd.summary.lessons.digest import Digest
from cleanupd.summary.lessons.index import Index, normalize
from cleanupd.summary.model import PipelineOutcome
from cleanupd.summary.similarity import word_stem

ENOUGH_MATCHES = 10

_MAX_EXCERPTS = 5
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about after again all am an and any are as at be been before being but by can could did do does for from
        get go goes had has have how i if in into is it its keep keeps me my no not of on or our out should so some than
        that the their then there these they this to up was we went were what when where which while who why will
        with would you""",
    )
)
# These say what kind of work it is, or are in any summary, and so say nothing about its topic.
_GENERAL_WORDS = """add allow better bug build change code create enable ensure feat feature fix handle implement
    implementation improve issue make need new refactor remove review support task test update use used using work"""
_GENERAL_STEMS = frozenset(map(word_stem, _GENERAL_WORDS.split()))
_MAX_POINTS_NEEDED = 3
_FEW_FOLDERS = 5


class Match(Struct, frozen=True, kw_only=True):
    folder: str
    issue_number: int | None
    title: str | None
    outcome: PipelineOutcome
    outcome_reason: str
    excerpts: list[str]
    recommendations: list[str]
    missing_words: list[str]


@dataclass(frozen=True, slots=True)
class _Hits:
    """Holds the ids of the folders that contain one search word."""

    whole: set[int]
    whole_in_title: set[int]
    substring: dict[int, bool]  # the value tells whether the match is in the title

    def strength(self, folder_id: int) -> float:
        if folder_id in self.whole_in_title:
            return 2
        if folder_id in self.whole:
            return 1
        return 0.5 if folder_id in self.substring else 0


def rank(index: Index, words: Sequence[str]) -> dict[int, list[str]]:
    """Returns the ids of the matching folders, best first, each with the words that the folder lacks.

    A quoted phrase counts as one word. If too few folders have every word, folders with only some words are added.
    """
    terms = significant_words(words)
    hits = {
        word: _Hits(index.ids_with_word(word), index.ids_with_word(word, in_title=True), index.ids_with_substring(word))
        for word in dict.fromkeys([*words, *terms])
    }
    complete = set(index.paths).intersection(*(hits[word].whole | hits[word].substring.keys() for word in words))
    relevance = index.relevance(terms)
    by_term = [hits[term] for term in terms]
    rarity = [math.log(1 + len(index.paths) / (1 + len(found.whole))) for found in by_term]

    def full_match_order(folder_id: int) -> tuple[float, ...]:
        return (
            sum(folder_id in found.whole for found in by_term),
            sum(folder_id in found.whole_in_title for found in by_term),
            sum(found.substring.get(folder_id, False) for found in by_term),
            relevance.get(folder_id, 0),
        )

    def partial_match_order(folder_id: int) -> tuple[float, ...]:
        score = sum(weight * found.strength(folder_id) for weight, found in zip(rarity, by_term, strict=True))
        return score, relevance[folder_id]

    # Among equally good matches, the latest work comes first.
    latest_first = list(reversed(index.paths))
    full = [folder_id for folder_id in latest_first if folder_id in complete]
    partial = [folder_id for folder_id in latest_first if folder_id in relevance and folder_id not in complete]
    ranked: dict[int, list[str]] = {folder_id: [] for folder_id in sorted(full, key=full_match_order, reverse=True)}
    for folder_id in sorted(partial, key=partial_match_order, reverse=True)[: max(ENOUGH_MATCHES - len(complete), 0)]:
        # The list is empty for a folder that lacks only a stop word, or has a phrase's words in another order.
        ranked[folder_id] = [term for term in terms if not hits[term].strength(folder_id)]
    return ranked


def rank_on_topic(index: Index, words: Sequence[str]) -> list[int]:
    """Returns the ids of the folders that are about the words, closest first. This is stricter than `rank`.

    Only whole words count, and not general ones such as `add`. A word earns a folder one point if it is in the title,
    and one if it is rare. A folder that lacks a word needs points for half of the words.
    """
    terms = significant_words(words)
    terms = [term for term in terms if word_stem(term.casefold().rstrip(":")) not in _GENERAL_STEMS] or terms
    shared, points = Counter[int](), Counter[int]()
    for term in terms:
        found = index.ids_with_word(term)
        shared.update(found)
        points.update(index.ids_with_word(term, in_title=True))
        if len(found) <= max(len(index.paths) / 4, _FEW_FOLDERS):
            points.update(found)
    needed = min(len(terms) / 2, _MAX_POINTS_NEEDED)
    close = [it for it in reversed(index.paths) if shared[it] == len(terms) or points[it] >= needed]
    relevance = index.relevance(terms)
    return sorted(close, key=lambda it: (shared[it], points[it], relevance[it]), reverse=True)


def significant_words(words: Sequence[str]) -> list[str]:
    """Splits the search into single words, and drops stop words such as `the` unless there are no other words."""
    single = list(dict.fromkeys(part.strip("?!,;") or part for word in words for part in word.split()))
    return [word for word in single if word.casefold() not in _STOP_WORDS] or single


class SentenceScorer:
    """Scores sentences by how well they match the search words."""

    def __init__(self, words: Sequence[str]) -> None:
        needles = dict.fromkeys(word_stem(normalize(word)) for word in significant_words(words))
        self._needles = [(needle, re.compile(rf"(?<![^\W_]){re.escape(needle)}")) for needle in needles]

    def score(self, sentence: str) -> int:
        text = normalize(sentence)
        return sum(3 if start.search(text) else 1 for needle, start in self._needles if needle in text)

    def match(self, folder: str, digest: Digest, missing_words: list[str]) -> Match:
        scores = {statement: score for statement in digest.statements if (score := self.score(statement))}
        return Match(
            folder=folder,
            issue_number=digest.issue_number,
            title=digest.title,
            outcome=digest.outcome,
            outcome_reason=digest.outcome_reason,
            excerpts=sorted(scores, key=scores.__getitem__, reverse=True)[:_MAX_EXCERPTS],
            recommendations=digest.recommendations,
            missing_words=missing_words,
        )
