"""Ranks the folders that have some words, and shows where they have them."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Struct

from cleanupd.summary.lessons.digest import Digest
from cleanupd.summary.lessons.index import Index, folded
from cleanupd.summary.model import Ending
from cleanupd.summary.recurrence import root

ENOUGH_MATCHES = 10

_MOST_EXCERPTS = 5
_SMALL_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about after again all am an and any are as at be been before being but by can could did do does for from
        get go goes had has have how i if in into is it its keep keeps me my no not of on or our out should so some than
        that the their then there these they this to up was we went were what when where which while who why will
        with would you""",
    )
)


class Match(Struct, frozen=True, kw_only=True):
    folder: str
    issue_number: int | None
    title: str | None
    outcome: Ending
    outcome_reason: str
    excerpts: list[str]
    recommendations: list[str]
    missing_words: list[str]


@dataclass(frozen=True, slots=True)
class _Hits:
    whole: set[int]
    whole_in_title: set[int]
    inside: dict[int, bool]  # and whether in the title

    def strength(self, key: int) -> float:
        if key in self.whole_in_title:
            return 2
        if key in self.whole:
            return 1
        return 0.5 if key in self.inside else 0


def rank(index: Index, words: Sequence[str]) -> dict[int, list[str]]:
    """The best first, each with the words that it lacks. A quoted phrase is one word, until matches are too few."""
    terms = telling_words(words)
    hits = {
        word: _Hits(index.with_word(word), index.with_word(word, in_title=True), index.with_text(word))
        for word in dict.fromkeys([*words, *terms])
    }
    complete = set(index.paths).intersection(*(hits[word].whole | hits[word].inside.keys() for word in words))
    relevance = index.relevance(terms)
    by_term = [hits[term] for term in terms]
    rarity = [math.log(1 + len(index.paths) / (1 + len(found.whole))) for found in by_term]

    def closeness(key: int) -> tuple[float, ...]:
        return (
            sum(key in found.whole for found in by_term),
            sum(key in found.whole_in_title for found in by_term),
            sum(found.inside.get(key, False) for found in by_term),
            relevance.get(key, 0),
        )

    def share(key: int) -> tuple[float, ...]:
        return sum(weight * found.strength(key) for weight, found in zip(rarity, by_term, strict=True)), relevance[key]

    # Of equals, the latest work comes first.
    latest_first = list(reversed(index.paths))
    ranked: dict[int, list[str]] = {
        key: [] for key in sorted(filter(complete.__contains__, latest_first), key=closeness, reverse=True)
    }
    partial = [key for key in latest_first if key in relevance and key not in complete]
    for key in sorted(partial, key=share, reverse=True)[: max(ENOUGH_MATCHES - len(complete), 0)]:
        # One that has them all lacks a small word, or has them out of their quoted order.
        ranked[key] = [term for term in terms if key not in hits[term].whole and key not in hits[term].inside]
    return ranked


def telling_words(words: Sequence[str]) -> list[str]:
    """Without a question's small words, unless it has no others."""
    single = list(dict.fromkeys(part.strip("?!,;") or part for word in words for part in word.split()))
    return [word for word in single if word.casefold() not in _SMALL_WORDS] or single


class Finder:
    """Tells how well a sentence fits the words."""

    def __init__(self, words: Sequence[str]) -> None:
        needles = dict.fromkeys(root(folded(word)) for word in telling_words(words))
        self._needles = [(needle, re.compile(rf"(?<![^\W_]){re.escape(needle)}")) for needle in needles]

    def score(self, sentence: str) -> int:
        text = folded(sentence)
        return sum(3 if start.search(text) else 1 for needle, start in self._needles if needle in text)

    def match(self, folder: str, digest: Digest, missing_words: list[str]) -> Match:
        scores = {statement: score for statement in digest.statements if (score := self.score(statement))}
        return Match(
            folder=folder,
            issue_number=digest.issue_number,
            title=digest.title,
            outcome=digest.outcome,
            outcome_reason=digest.outcome_reason,
            excerpts=sorted(scores, key=scores.__getitem__, reverse=True)[:_MOST_EXCERPTS],
            recommendations=digest.recommendations,
            missing_words=missing_words,
        )
