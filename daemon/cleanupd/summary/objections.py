"""The distinct objections of a folder's reviews: which came back, which were cleared, and which are still open."""

from itertools import dropwhile, islice

from cleanupd.summary.model import SUGGESTION, Objection, Verdict
from cleanupd.summary.readers.stance import says_mended, says_repeated
from cleanupd.summary.recurrence import Topic, group_topics, heading_words, is_reworded

_Wording = tuple[str, str]  # a review's filename, and an item of it
_Passed = list[tuple[Verdict, set[frozenset[str]]]]  # each review, with the headings of what it praises


def objections(verdicts: list[Verdict], *, is_settled: bool) -> list[Objection]:
    """Open ones first, then the most often raised. Only what blocked can be open, or count as coming back."""
    blocker = verdicts[-1].filename if verdicts and not is_settled else None
    blocking = group_topics((issue, (one.filename, issue)) for one in verdicts for issue in blocking_issues(one))
    others = ((issue, one.filename) for one in verdicts for issue in one.issues if issue not in blocking_issues(one))
    passed = [(one, {heading_words(item) for item in one.passes}) for one in verdicts]
    unclear = {(one.filename, issue) for one in verdicts for issue in one.unclear}
    answered = {heading_words(item) for one in verdicts for item in one.passes if says_mended(item)}
    answered |= {heading_words(item) for one in verdicts for item in one.issues if says_repeated(item)}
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
    heading = heading_words(topic.text)
    # A later review that calls it mended, or still there, shows that the first remark found a fault.
    is_confirmed = says_repeated(plain[0][1]) if plain else bool(heading) and heading in answered
    return [first, *plain] if is_confirmed and first in unclear else plain


def blocking_issues(verdict: Verdict) -> list[str]:
    return [issue for issue in verdict.issues if verdict.verdict == "BLOCKED" and not issue.startswith(SUGGESTION)]


def _clearing(text: str, last_raised: str, passed: _Passed) -> str | None:
    heading = heading_words(text)
    since = dropwhile(lambda review: review[0].filename != last_raised, passed)
    for verdict, headings in islice(since, 1, None):
        if verdict.verdict == "APPROVED" or (heading and heading in headings):
            return verdict.filename
    return None
