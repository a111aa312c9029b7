"""Reads the reviews of a folder, whether they are written in JSON or in Markdown."""

import re
from itertools import islice

from cleanupd.summary.artifacts import FINAL_KINDS, Artifact
from cleanupd.summary.model import SUGGESTION_PREFIX, Verdict
from cleanupd.summary.phrases import quote, sanitize
from cleanupd.summary.readers.folder import MAX_JSON_LENGTH, FolderReader, json_object
from cleanupd.summary.readers.markdown_review import MAX_OBJECTIONS, parse_decision, read_review, without_bold
from cleanupd.summary.readers.review_items import ListedAs, Review
from cleanupd.summary.readers.review_prose import complaints
from cleanupd.summary.readers.stream import MAX_LINE_LENGTH
from cleanupd.summary.remedies import shorten_objection, split_remedy, with_remedy
from cleanupd.text import printable

VERDICT_KINDS = ("verdict.md", "readiness-verdict.md")

_STATUS_LINE = re.compile(r"[\W_]*+Status[*_ ]*+[:|](.*)", re.IGNORECASE)
_LEADING_VERDICT = re.compile(r'\{\s*"verdict"\s*:\s*"(\w+)"')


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
                rationale=quote(without_bold(review.rationale)).lstrip("*_ ") or None,
            )
        )
    return verdicts


def read_final_approval(folder: FolderReader) -> str | None:
    """Returns the path of the last final document, if it says `Status: APPROVED` and no review comes after it."""
    deciding = folder.of_kind(*FINAL_KINDS, *VERDICT_KINDS)
    if not deciding or deciding[-1].kind not in FINAL_KINDS:
        return None
    status = next(filter(None, map(_STATUS_LINE.match, islice(folder.lines(deciding[-1]), 30))), None)
    return printable(deciding[-1].path) if status and parse_decision(status[1].rstrip("| ")) == "APPROVED" else None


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
    review = Review(decision, rationale=" ".join(_string_or_empty(fields.get("summary"))[:MAX_LINE_LENGTH].split()))
    listed = fields.get("blocking_issues")
    for text in map(_objection_text, listed if isinstance(listed, list) else [listed]):
        is_blocker = decision == "BLOCKED" and not text.startswith(SUGGESTION_PREFIX)
        review.add_item(text, ListedAs.BLOCKER if is_blocker else ListedAs.CONCERN)
    review.add_prose(complaints(review.rationale))
    return review


def _objection_text(entry: object) -> str:
    fields = entry if isinstance(entry, dict) else {"issue": entry}
    fault, remedy = split_remedy(_string_or_empty(fields.get("issue") or fields.get("description")))
    remedy = remedy or _string_or_empty(fields.get("recommendation"))
    text = with_remedy(fault[:MAX_LINE_LENGTH], remedy[:MAX_LINE_LENGTH])
    severity = _string_or_empty(fields.get("severity")).upper()
    return SUGGESTION_PREFIX + text if text and severity == "SUGGESTION" else text


def _string_or_empty(value: object) -> str:
    return value if isinstance(value, str) else ""


def _distinct_items(items: list[str]) -> list[str]:
    return list(dict.fromkeys(shorten_objection(sanitize(without_bold(item))) for item in items[:MAX_OBJECTIONS]))
