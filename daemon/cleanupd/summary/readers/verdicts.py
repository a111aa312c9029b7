"""The verdicts of a folder, in JSON or Markdown."""

import re

from cleanupd.summary.artifacts import Artifact
from cleanupd.summary.model import SUGGESTION, Verdict
from cleanupd.summary.phrases import quote
from cleanupd.summary.readers import stance
from cleanupd.summary.readers.folder import LARGEST_JSON, FolderReader, json_object
from cleanupd.summary.readers.review_text import MOST_OBJECTIONS, Review, decision, read_review, strongest
from cleanupd.summary.readers.stream import LONGEST_LINE
from cleanupd.text import printable

VERDICT_KINDS = ("verdict.md", "readiness-verdict.md")

_LEADING_VERDICT = re.compile(r'\{\s*"verdict"\s*:\s*"(\w+)"')
_BOLD = re.compile(r"(?<![\w*])\*\*(?=\S)([^*]+)\*\*")


def read_verdicts(folder: FolderReader) -> list[Verdict]:
    verdicts = []
    for artifact in folder.of_kind(*VERDICT_KINDS):
        review = _json_review(folder, artifact) or _markdown_review(folder, artifact)
        if review.decision is None:
            folder.note_misread(artifact, review.doubt)
            continue
        if review.decision == "BLOCKED" and not (review.objections or review.rationale):
            folder.note(artifact.path, "blocks, but gives no reason that can be read")
        if len(review.objections) > MOST_OBJECTIONS:
            folder.note(artifact.path, f"has more objections than the {MOST_OBJECTIONS} that are listed")
        verdicts.append(
            Verdict(
                filename=printable(artifact.path),
                verdict=review.decision,
                issues=list(dict.fromkeys(map(_plain, review.objections[:MOST_OBJECTIONS]))),
                passes=list(dict.fromkeys(map(_plain, review.passes[:MOST_OBJECTIONS]))),
                unclear=list(dict.fromkeys(map(_plain, review.unclear[:MOST_OBJECTIONS]))),
                rationale=_plain(review.rationale).lstrip("*_ ") or None,
            )
        )
    return verdicts


def _markdown_review(folder: FolderReader, artifact: Artifact) -> Review:
    review = read_review(folder.lines(artifact), skip_code=True)
    # Code blocks are quotations, unless a model fenced its whole answer or left a fence open.
    return review if review.decision else read_review(folder.lines(artifact), skip_code=False)


def _json_review(folder: FolderReader, artifact: Artifact) -> Review | None:
    text = folder.json_text(artifact)
    fields = json_object(text)
    if fields is not None and "verdict" in fields:
        return _from_fields(fields)
    if len(text) < LARGEST_JSON:
        return None
    folder.note(artifact.path, "is too large as JSON for its objections to be read")
    leading = _LEADING_VERDICT.match(text)
    return Review(decision(leading[1]) if leading else None)


def _from_fields(fields: dict[str, object]) -> Review:
    review = Review(decision(_string(fields["verdict"])), rationale=_string(fields.get("summary")))
    listed = fields.get("blocking_issues")
    for item in map(_objection, listed if isinstance(listed, list) else [listed]):
        if not stance.is_filler(item):
            (review.passes if stance.has_pass_mark(item) else review.objections).append(item)
    if review.decision == "BLOCKED" and all(item.startswith(SUGGESTION) for item in review.objections):
        prose = " ".join(review.rationale[:LONGEST_LINE].split())
        review.objections += strongest(stance.complaints(prose) or stance.statements(prose))
    return review


def _objection(entry: object) -> str:
    if not isinstance(entry, dict):
        return _string(entry)[:LONGEST_LINE]
    text = _string(entry.get("issue") or entry.get("description"))[:LONGEST_LINE]
    return SUGGESTION + text if text and _string(entry.get("severity")).upper() == "SUGGESTION" else text


def _string(value: object) -> str:
    return value if isinstance(value, str) else ""


def _plain(text: str) -> str:
    return quote(_BOLD.sub(r"\1", text))
