"""Merges the issues of a folder's reviews into distinct objections, and tells which are cleared or still open."""

import re
from itertools import dropwhile, islice

from cleanupd.summary.model import Objection, Verdict
from cleanupd.summary.similarity import Topic, group_topics, heading_words, is_reworded

_SAYS_FIXED = re.compile(r": [\W_]*+(?:addressed|resolved|fixed)\b", re.IGNORECASE)
_SAYS_REPEATED = re.compile(r"\b(?:still|remains?|again|unchanged)\b", re.IGNORECASE)

_Wording = tuple[str, str]  # a review's filename, and the text of an item in that review
_PassedHeadings = list[tuple[Verdict, set[frozenset[str]]]]  # each review, with the headings of what it praises


def collect_objections(verdicts: list[Verdict], *, is_settled: bool) -> list[Objection]:
    """Returns the distinct objections: the open ones first, then the most often raised.

    Only an objection that blocked can be open or count as coming back. With `is_settled`, no objection is open.
    """
    last_review = verdicts[-1].filename if verdicts and not is_settled else None
    blocking = group_topics((issue, (it.filename, issue)) for it in verdicts for issue in it.blocking_issues)
    non_blocking = ((issue, it.filename) for it in verdicts for issue in it.issues if issue not in it.blocking_issues)
    passed = [(review, {heading_words(item) for item in review.passes}) for review in verdicts]
    unclear = {(review.filename, issue) for review in verdicts for issue in review.unclear}
    confirmed = {heading_words(item) for review in verdicts for item in review.passes if _SAYS_FIXED.search(item)}
    confirmed |= {heading_words(it) for review in verdicts for it in review.clear_blockers if _SAYS_REPEATED.search(it)}
    explained = {review.filename for review in verdicts if review.clear_blockers}
    found = []
    for topic in blocking:
        clear = _clear_wordings(topic, unclear, confirmed)
        # An unclear item may be praise, so it is listed only if nothing else explains why its review blocked.
        if wordings := dict(clear or (wording for wording in topic.sources if wording[0] not in explained)):
            found.append(_build_objection(wordings, passed, is_open=last_review in wordings, is_unclear=not clear))
    known_texts = {objection.text for objection in found}
    found += [
        Objection(text=topic.text, filenames=list(topic.sources), is_open=False, blocked=False)
        for topic in group_topics(non_blocking)
        if topic.text not in known_texts
    ]
    return sorted(found, key=lambda it: (not it.is_open, not it.blocked, -len(it.filenames)))


def _build_objection(
    wordings: dict[str, str], passed: _PassedHeadings, *, is_open: bool, is_unclear: bool
) -> Objection:
    """Builds an objection from its `wordings`, which are keyed by the review's filename, oldest first."""
    filenames = list(wordings)
    text, other = wordings[filenames[0]], wordings[filenames[-1]]
    if is_open:  # a later wording may say only what is left to do, which is useful only while the objection is open
        text, other = other, text
    return Objection(
        text=text,
        filenames=filenames,
        is_open=is_open,
        cleared_in=_review_that_cleared(text, filenames[-1], passed),
        is_unclear=is_unclear,
        other_text=None if is_reworded(text, other) else other,
    )


def _clear_wordings(topic: Topic[_Wording], unclear: set[_Wording], confirmed: set[frozenset[str]]) -> list[_Wording]:
    """Returns the wordings that certainly object. A later, unclear one may only report the fix."""
    clear = [wording for wording in topic.sources if wording not in unclear]
    first = next(iter(topic.sources))
    heading = heading_words(topic.text)
    # An unclear first remark was an objection after all if a later review calls it fixed, or still present.
    is_confirmed = _SAYS_REPEATED.search(clear[0][1]) if clear else heading and heading in confirmed
    return [first, *clear] if is_confirmed and first in unclear else clear


def _review_that_cleared(text: str, last_raised: str, passed: _PassedHeadings) -> str | None:
    heading = heading_words(text)
    since = dropwhile(lambda review: review[0].filename != last_raised, passed)
    for verdict, headings in islice(since, 1, None):
        if verdict.decision == "APPROVED" or (heading and heading in headings):
            return verdict.filename
    return None
