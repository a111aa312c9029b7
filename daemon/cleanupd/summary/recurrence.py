"""Tells when two objections are the same one, reworded."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Generic, TypeVar

S = TypeVar("S", bound=Hashable)

_WORD = re.compile(r"\w+")
_ENDING = re.compile(r"(?<=\w{3})(?:ies|ied|ing|ed|es|(?<!s)s|e|y)$")
_EMPTY_WORDS = frozenset(
    {"a", "an", "the", "is", "are", "be", "of", "in", "on", "to", "for", "and", "it", "has", "or", "no", "not", "there"}
    | {"still", "again", "remains", "critical", "blocking", "high", "priority", "suggestion", "section", "issue"}
)


@dataclass(slots=True)
class Topic(Generic[S]):
    text: str  # as last worded
    words: frozenset[str]  # as first worded
    sources: dict[S, None]  # an ordered set


def group_topics(raised: Iterable[tuple[str, S]]) -> list[Topic[S]]:
    """Groups (text, source) pairs that share a title of two words or more, or two thirds of their words."""
    topics: list[Topic[S]] = []
    by_title: dict[frozenset[str], Topic[S]] = {}
    by_word = defaultdict[str, set[int]](set)
    worded = [(text, source, _words(text) or frozenset([text])) for text, source in raised]
    uses = Counter(word for _, _, words in worded for word in words)
    rarity = {word: place for place, word in enumerate(sorted(sorted(uses), key=uses.__getitem__))}
    for text, source, words in worded:
        # Sets this alike share two of the words that lead them in any fixed order, so only the rarest are indexed.
        keys = sorted(words, key=rarity.__getitem__)[: len(words) // 3 + 2]
        title = _title(text)
        close = (topics[number] for number in sorted(_in_two([by_word[key] for key in keys])))
        topic = by_title.get(title) or next((known for known in close if _alike(words, known.words)), None)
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


def _in_two(groups: list[set[int]]) -> set[int]:
    """What is in at least two of them, or in the only one."""
    if len(groups) == 1:
        return groups[0]
    once = set[int]()
    twice = set[int]()
    for group in groups[:-1]:
        twice |= once & group
        once |= group
    return twice | (once & groups[-1])  # the last is the largest, and need not be copied


@lru_cache(1 << 14)
def root(word: str) -> str:
    """Enough of a stem for `retries` to meet `retry`."""
    return _ENDING.sub("", word)


def is_reworded(text: str, other: str) -> bool:
    return _alike(_words(text), _words(other))


def _words(text: str) -> frozenset[str]:
    return frozenset(map(root, set(_WORD.findall(text.casefold())) - _EMPTY_WORDS))


def heading_words(text: str) -> frozenset[str]:
    heading, colon, _ = text.partition(": ")
    return _words(heading) if colon else frozenset()


def _title(text: str) -> frozenset[str]:
    """Empty unless there is a heading that says more than a one-word category, such as `Security`."""
    words = heading_words(text)
    return words if sum(map(str.isalpha, words)) >= 2 else frozenset()


def _alike(one: frozenset[str], other: frozenset[str]) -> bool:
    shared = len(one & other)
    return 3 * shared >= 2 * (len(one) + len(other) - shared)
