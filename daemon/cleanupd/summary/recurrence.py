"""Tells when two objections are the same one, reworded."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from cleanupd.summary.model import Objection, Verdict

_WORD = re.compile(r"\w+")
_EMPTY_WORDS = frozenset(
    {"a", "an", "the", "is", "are", "be", "of", "in", "on", "to", "for", "and", "it", "has", "no", "not", "there"}
    | {"still", "again", "remains", "critical", "blocking", "high", "priority", "suggestion", "section", "issue"}
)


@dataclass(slots=True)
class Topic:
    text: str  # as last worded
    words: frozenset[str]  # as first worded
    sources: dict[str, None]  # an ordered set


def group_topics(raised: Iterable[tuple[str, str]]) -> list[Topic]:
    """Groups (text, source) pairs that share a title of two words or more, or two thirds of their words."""
    topics: list[Topic] = []
    by_title: dict[frozenset[str], Topic] = {}
    by_word: dict[str, list[Topic]] = {}
    for text, source in raised:
        words, title = _words(text) or frozenset([text]), _title(text)
        # Sets this alike share one of their first third in any fixed order, so only those words are indexed.
        keys = sorted(words, key=lambda word: (-len(word), word))[: len(words) // 3 + 1]
        alike = (known for key in keys for known in by_word.get(key, ()) if _alike(words, known.words))
        topic = by_title.get(title) or next(alike, None)
        if topic is None:
            topic = Topic(text, words, {})
            topics.append(topic)
            for key in keys:
                by_word.setdefault(key, []).append(topic)
        if title:
            by_title[title] = topic
        topic.text, topic.sources[source] = text, None
    return topics


def objections(verdicts: list[Verdict]) -> list[Objection]:
    """Open ones first, then the most often raised."""
    blocker = verdicts[-1].filename if verdicts and verdicts[-1].verdict == "BLOCKED" else None
    topics = group_topics((issue, verdict.filename) for verdict in verdicts for issue in verdict.issues)
    found = [Objection(text=one.text, filenames=list(one.sources), open=blocker in one.sources) for one in topics]
    return sorted(found, key=lambda objection: (not objection.open, -len(objection.filenames)))


def _words(text: str) -> frozenset[str]:
    return frozenset(word.removesuffix("s") for word in _WORD.findall(text.casefold()) if word not in _EMPTY_WORDS)


def _title(text: str) -> frozenset[str]:
    """Empty unless there is a title that says more than a one-word category, such as `Security`."""
    title, colon, _ = text.partition(": ")
    words = _words(title) if colon else frozenset()
    return words if sum(map(str.isalpha, words)) >= 2 else frozenset()


def _alike(one: frozenset[str], other: frozenset[str]) -> bool:
    shared = len(one & other)
    return 3 * shared >= 2 * (len(one) + len(other) - shared)
