"""Tells whether two objections are the same objection in other words, by comparing their word stems."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Generic, TypeVar

from cleanupd.summary.remedies import split_remedy

S = TypeVar("S", bound=Hashable)

_WORD = re.compile(r"\w+")
_WORD_SUFFIX = re.compile(r"(?<=\w{3})(?:ies|ied|ing|ed|es|(?<!s)s|e|y)$")
_STOP_WORDS = frozenset(
    {"a", "an", "the", "is", "are", "be", "of", "in", "on", "to", "for", "and", "it", "has", "or", "no", "not", "there"}
    | {"still", "again", "remains", "critical", "blocking", "high", "priority", "suggestion", "section", "issue"}
)


@dataclass(slots=True)
class Topic(Generic[S]):
    """Holds a group of texts that say the same thing, and where each text came from."""

    text: str  # the last wording
    words: frozenset[str]  # the stems of the first wording
    sources: dict[S, None]  # an ordered set


def group_topics(items: Iterable[tuple[str, S]]) -> list[Topic[S]]:
    """Groups (text, source) pairs that share a title of two words or more, or two thirds of their words."""
    topics: list[Topic[S]] = []
    by_title: dict[frozenset[str], Topic[S]] = {}
    by_word = defaultdict[str, set[int]](set)
    worded = [(text, source, _stems(text) or frozenset([text])) for text, source in items]
    uses = Counter(word for _, _, words in worded for word in words)
    rarity = {word: place for place, word in enumerate(sorted(sorted(uses), key=uses.__getitem__))}
    for text, source, words in worded:
        # Two similar sets share two of their first words in any fixed order, so indexing the rarest words is enough.
        keys = sorted(words, key=rarity.__getitem__)[: len(words) // 3 + 2]
        title = _specific_title(text)
        candidates = (topics[number] for number in sorted(_in_at_least_two([by_word[key] for key in keys])))
        topic = by_title.get(title) or next((known for known in candidates if _are_similar(words, known.words)), None)
        if topic is None:
            for key in keys:
                by_word[key].add(len(topics))
            topic = Topic(text, words, {})
            topics.append(topic)
        if title:
            by_title[title] = topic
        topic.text = text
        topic.sources[source] = None
    return topics


def _in_at_least_two(groups: list[set[int]]) -> set[int]:
    """Returns the members of at least two groups. If there is only one group, returns that group."""
    if len(groups) == 1:
        return groups[0]
    once = set[int]()
    twice = set[int]()
    for group in groups[:-1]:
        twice |= once & group
        once |= group
    return twice | (once & groups[-1])  # the last group is usually the largest, so it is not copied


@lru_cache(1 << 14)
def word_stem(word: str) -> str:
    """Returns a rough stem of the word, enough for `retries` to match `retry`."""
    return _WORD_SUFFIX.sub("", word)


def is_reworded(text: str, other: str) -> bool:
    return _are_similar(_stems(text), _stems(other))


def _stems(text: str) -> frozenset[str]:
    """Returns the stems of what the text objects to. The same fault may come with different remedies."""
    fault, remedy = split_remedy(text)
    return frozenset(map(word_stem, set(_WORD.findall((fault or remedy).casefold())) - _STOP_WORDS))


def heading_words(text: str) -> frozenset[str]:
    """Returns the stems of the words before the first colon, or an empty set if the text has no such heading."""
    heading, colon, _ = split_remedy(text)[0].partition(": ")
    return _stems(heading) if colon else frozenset()


def _specific_title(text: str) -> frozenset[str]:
    """Returns the stems of the heading, or an empty set if the heading is a one-word category such as `Security`."""
    words = heading_words(text)
    return words if sum(map(str.isalpha, words)) >= 2 else frozenset()


def _are_similar(first: frozenset[str], other: frozenset[str]) -> bool:
    """Tells whether the sets share at least two thirds of all their words."""
    shared = len(first & other)
    return 3 * shared >= 2 * (len(first) + len(other) - shared)
