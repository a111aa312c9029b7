"""The troubles of many folders, with those that say the same thing joined."""

from dataclasses import dataclass

from cleanupd.summary.iterations import PROBLEMS
from cleanupd.summary.lessons.digest import Digest, Sighting
from cleanupd.summary.recurrence import group_topics, is_reworded

_NAMES = PROBLEMS | {
    "placeholder-tests": "tests that are unwritten placeholders",
    "wrong-scope": "coverage of the wrong scope",
    "xfail": "failing tests marked XFAIL",
    "end-to-end": "a failed end-to-end run",
    "no-data": "no data was collected for coverage",
    "scope-change": "the measured scope changed",
}


@dataclass(slots=True)
class Lesson:
    kind: str
    text: str
    seen: dict[str, Sighting]  # by folder


def failures(digests: dict[str, Digest]) -> list[Lesson]:
    found: dict[tuple[str, str], Lesson] = {}
    for folder, digest in digests.items():
        for one in digest.sightings:
            if one.kind != "objection":
                if (one.kind, one.key) not in found:
                    found[one.kind, one.key] = Lesson(one.kind, _NAMES.get(one.kind, one.text), {})
                lesson = found[one.kind, one.key]
                lesson.seen[folder] = one
                if one.kind == "error" and one.text != lesson.text:
                    lesson.text = one.key
    return sorted(found.values(), key=lambda lesson: lesson.kind not in _NAMES)


def recurring_objections(digests: dict[str, Digest]) -> list[Lesson]:
    raised = (
        (one.text, (folder, one))
        for folder, digest in digests.items()
        for one in digest.sightings
        if one.kind == "objection"
    )
    return [_objection(topic.text, dict(iter(topic.sources))) for topic in group_topics(raised)]


def _objection(text: str, seen: dict[str, Sighting]) -> Lesson:
    """Those that share only a title are not said to be the same."""
    if len(seen) > 1 and not all(is_reworded(text, one.text) for one in seen.values()):
        text = text.replace(": ", ", for example: ", 1)
    return Lesson("objection", text, seen)
