"""Tells when two objections are the same one, reworded."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import dropwhile, islice
from typing import Generic, TypeVar

from cleanupd.summary.model import SUGGESTION, Objection, Verdict
from cleanupd.summary.readers.stance import says_mended, says_repeated

S = TypeVar("S", bound=Hashable)
_Wording = tuple[str, str]  # a review's filename, and an item of it
_Passed = list[tuple[Verdict, set[frozenset[str]]]]  # each review, with the headings of what it praises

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


def objections(verdicts: list[Verdict], *, is_settled: bool) -> list[Objection]:
    """Open ones first, then the most often raised. Only what blocked can be open, or count as coming back."""
    blocker = verdicts[-1].filename if verdicts and not is_settled else None
    blocking = group_topics((issue, (one.filename, issue)) for one in verdicts for issue in blocking_issues(one))
    others = ((issue, one.filename) for one in verdicts for issue in one.issues if issue not in blocking_issues(one))
    passed = [(one, {_heading(item) for item in one.passes}) for one in verdicts]
    unclear = {(one.filename, issue) for one in verdicts for issue in one.unclear}
    answered = {_heading(item) for one in verdicts for item in one.passes if says_mended(item)}
    answered |= {_heading(item) for one in verdicts for item in one.issues if says_repeated(item)}
    # An unclear item may be praise, so it is open only where nothing clearer explains the block.
    last = {raised for topic in blocking for raised in topic.sources if raised[0] == blocker}
    still_open = (last - unclear) or last
    found = []
    for topic in blocking:
        plain = _plain_wordings(topic, unclear, answered)
        sources = plain or list(topic.sources)
        found.append(
            _objection(dict(sources), passed, is_open=not still_open.isdisjoint(sources), is_unclear=not plain)
        )
        found += [
            Objection(text=remark, filenames=[filename], open=(filename, remark) in still_open, is_unclear=True)
            for filename, remark in topic.sources
            if plain and filename == blocker and (filename, remark) not in plain
        ]
    said = {objection.text for objection in found}
    found += [
        Objection(text=topic.text, filenames=list(topic.sources), open=False, blocked=False)
        for topic in group_topics(others)
        if topic.text not in said
    ]
    return sorted(found, key=lambda objection: (not objection.open, not objection.blocked, -len(objection.filenames)))


def _objection(wordings: dict[str, str], passed: _Passed, *, is_open: bool, is_unclear: bool) -> Objection:
    """`wordings` are by filename, oldest first."""
    filenames = list(wordings)
    text = wordings[filenames[0]]
    other = wordings[filenames[-1]]
    if is_open:  # a later wording may only say what is left to do. That matters while it is open, and teaches little.
        text, other = other, text
    return Objection(
        text=text,
        filenames=filenames,
        open=is_open,
        cleared_in=_clearing(text, filenames[-1], passed),
        is_unclear=is_unclear,
        other_text=None if is_reworded(text, other) else other,
    )


def _plain_wordings(topic: Topic[_Wording], unclear: set[_Wording], answered: set[frozenset[str]]) -> list[_Wording]:
    """Those that surely object. After one of them, a remark of the same title may well say that it is mended."""
    plain = [raised for raised in topic.sources if raised not in unclear]
    first = next(iter(topic.sources))
    heading = _heading(topic.text)
    # A later review that calls it mended, or still there, shows that the first remark found a fault.
    is_confirmed = says_repeated(plain[0][1]) if plain else bool(heading) and heading in answered
    return [first, *plain] if is_confirmed and first in unclear else plain


def blocking_issues(verdict: Verdict) -> list[str]:
    return [issue for issue in verdict.issues if verdict.verdict == "BLOCKED" and not issue.startswith(SUGGESTION)]


@lru_cache(1 << 14)
def root(word: str) -> str:
    """Enough of a stem for `retries` to meet `retry`."""
    return _ENDING.sub("", word)


def _clearing(text: str, last_raised: str, passed: _Passed) -> str | None:
    heading = _heading(text)
    since = dropwhile(lambda review: review[0].filename != last_raised, passed)
    for verdict, headings in islice(since, 1, None):
        if verdict.verdict == "APPROVED" or (heading and heading in headings):
            return verdict.filename
    return None


def is_reworded(text: str, other: str) -> bool:
    return _alike(_words(text), _words(other))


def _words(text: str) -> frozenset[str]:
    return frozenset(map(root, set(_WORD.findall(text.casefold())) - _EMPTY_WORDS))


def _heading(text: str) -> frozenset[str]:
    heading, colon, _ = text.partition(": ")
    return _words(heading) if colon else frozenset()


def _title(text: str) -> frozenset[str]:
    """Empty unless there is a heading that says more than a one-word category, such as `Security`."""
    words = _heading(text)
    return words if sum(map(str.isalpha, words)) >= 2 else frozenset()


def _alike(one: frozenset[str], other: frozenset[str]) -> bool:
    shared = len(one & other)
    return 3 * shared >= 2 * (len(one) + len(other) - shared)
