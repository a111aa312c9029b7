"""Reads the reviews of a folder, whether they are written in JSON or in Markdown."""

import re

from cleanupd.summary.artifacts import Artifact
from cleanupd.summary.model import SUGGESTION_PREFIX, Verdict
from cleanupd.summary.phrases import quote
from cleanupd.summary.readers import sentiment
from cleanupd.summary.readers.folder import MAX_JSON_LENGTH, FolderReader, json_object
from cleanupd.summary.readers.markdown_review import MAX_OBJECTIONS, Review, parse_decision, read_review
from cleanupd.summary.readers.stream import MAX_LINE_LENGTH
from cleanupd.text import printable

VERDICT_KINDS = ("verdict.md", "readiness-verdict.md")

_LEADING_VERDICT = re.compile(r'\{\s*"verdict"\s*:\s*"(\w+)"')
_BOLD = re.compile(r"(?<![\w*])\*\*(?=\S)([^*]+)\*\*")


def read_verdicts(folder: FolderReader) -> list[Verdict]:
    verdicts = []
    for artifact in folder.of_kind(*VERDICT_KINDS):
        review = _json_review(folder, artifact) or _markdown_review(folder, artifact)
        if review.decision is None:
            folder.note_misread(artifact, review.why_undecided)
            continue
        if review.decision == "BLOCKED" and not (review.objections or review.rationale):
            folder.note(artifact.path, "blocks, but gives no reason that can be read")
        if len(review.objections) > MAX_OBJECTIONS:
            folder.note(artifact.path, f"has more objections than the {MAX_OBJECTIONS} that are listed")
        verdicts.append(
            Verdict(
                filename=printable(artifact.path),
                decision=review.decision,
                issues=_distinct_items(review.objections),
                passes=_distinct_items(review.passes),
                unclear=_distinct_items(review.unclear),
                rationale=_plain_text(review.rationale).lstrip("*_ ") or None,
            )
        )
    return verdicts


def _markdown_review(folder: FolderReader, artifact: Artifact) -> Review:
    review = read_review(folder.lines(artifact), skip_code=True)
    # Code blocks are quotations, unless a model fenced its whole answer or left a fence open.
    return review if review.decision else read_review(folder.lines(artifact), skip_code=False)


def _json_review(folder: FolderReader, artifact: Artifact) -> Review | None:
    """Returns the review, or None if the artifact is not a JSON verdict."""
    text = folder.json_text(artifact)
    fields = json_object(text)
    if fields is not None and "verdict" in fields:
        return _from_fields(fields)
    if len(text) < MAX_JSON_LENGTH:
        return None
    folder.note(artifact.path, "is too large as JSON for its objections to be read")
    leading = _LEADING_VERDICT.match(text)
    return Review(parse_decision(leading[1]) if leading else None)


def _from_fields(fields: dict[str, object]) -> Review:
    decision = parse_decision(_string_or_empty(fields["verdict"]))
    review = Review(decision, rationale=_string_or_empty(fields.get("summary")))
    listed = fields.get("blocking_issues")
    for item in map(_objection_text, listed if isinstance(listed, list) else [listed]):
        if not sentiment.is_filler(item):
            (review.passes if sentiment.has_pass_mark(item) else review.objections).append(item)
    # A blocking review that lists nothing, or only suggestions, gives its objections in its prose.
    if review.decision == "BLOCKED" and all(item.startswith(SUGGESTION_PREFIX) for item in review.objections):
        prose = " ".join(review.rationale[:MAX_LINE_LENGTH].split())
        review.objections += sentiment.strongest(sentiment.complaints(prose) or sentiment.substantive_sentences(prose))
    return review


def _objection_text(entry: object) -> str:
    if not isinstance(entry, dict):
        return _string_or_empty(entry)[:MAX_LINE_LENGTH]
    text = _string_or_empty(entry.get("issue") or entry.get("description"))[:MAX_LINE_LENGTH]
    severity = _string_or_empty(entry.get("severity")).upper()
    return SUGGESTION_PREFIX + text if text and severity == "SUGGESTION" else text


def _string_or_empty(value: object) -> str:
    return value if isinstance(value, str) else ""


def _distinct_items(items: list[str]) -> list[str]:
    return list(dict.fromkeys(map(_plain_text, items[:MAX_OBJECTIONS])))


def _plain_text(text: str) -> str:
    return quote(_BOLD.sub(r"\1", text))
