"""Parses a review written in Markdown into its decision and its objections."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum

from cleanupd.summary.model import ReviewDecision
from cleanupd.summary.phrases import MAX_QUOTE_LENGTH
from cleanupd.summary.readers import sentiment
from cleanupd.summary.readers.stream import MAX_LINE_LENGTH

MAX_OBJECTIONS = 50

_DECISION = re.compile(r"[\W_]*+(?:(APPROVED?)|REVISE|BLOCK(?:ED)?|REJECT(?:ED)?|DISCUSS)(?![^\W_]| ?[/|])", re.I)
_VERDICT_LINE = re.compile(r"[#*_ ]*+Verdict[*_ ]*+:(.*)", re.I)
_VERDICT_TITLE = re.compile(r"#.{0,80}?\bVerdict[*_ ]*+:(.*)", re.I)
_RATIONALE = re.compile(r"[*_]*+Rationale[*_]*+:(.*)", re.I)
_HEADING = re.compile(r"(#{1,6}) ?(?!#)[\W\d_]*+(.*)")
_TICKED = re.compile(r"(?:[-*+] )?[*_]*+\[ ?[xX✓✔] ?\](.*)")
_ITEM = re.compile(r"(?:(?:[-*+•]|[0-9]{1,4}[.)]) (?:\[ ?([xX✓✔]?) ?\] )?|\[ ?([xX✓✔]?) ?\] )(.*)")
_ITEM_HEADING = re.compile(r"#+ (?:Issue )?#?[0-9]{1,3}[.):] (\S+ \S+ .+)", re.I)  # under 3 words is a category
_MINOR = re.compile(r"\W*+(?:suggestion|minor|low|nit|resolved|fixed|non-blocking)\W*", re.I)
_BOLD_HEADING = re.compile(r"\*\*([^*]{1,80}?):?\*\*:?")
_BULLET = re.compile(r"^[-*+•] ")
_MISSING = re.compile(r"(?:#+ \W*|\*\*|(?=.{16,76}:))Missing Required[^:]{0,60}(?::[*_ ]*+(.*))?", re.I)
_MAX_ITEMS = MAX_OBJECTIONS * 4


class _Section(Enum):
    """Names the sections of a review. Each value is the pattern of the section's heading."""

    VERDICT = r"(?:final )?verdict[\W_]*$"
    CHECKLIST = r"tier [12]\b"  # its items may be praise
    DEMANDS = r"required changes|feedback items|(?:blocking |critical |major )?(?:issues|concerns|problems)[\W_]*$"
    MISSING = r"missing required\b"
    ASIDE = r"tier 3\b|suggestions?\b|identity\b|strengths\b|open questions\b|nice to have"  # never a reason to block


_LIST_SECTIONS = (_Section.CHECKLIST, _Section.DEMANDS, _Section.MISSING)


@dataclass(slots=True)
class Review:
    decision: ReviewDecision | None = None
    objections: list[str] = field(default_factory=list)
    passes: list[str] = field(default_factory=list)
    unclear: list[str] = field(default_factory=list)  # the objections that may be praise
    rationale: str = ""
    why_undecided: str = "holds no verdict that can be read"  # the note to give if `decision` is None


@dataclass(slots=True)
class _Item:
    text: str
    section: _Section
    is_ticked: bool = False


@dataclass(slots=True)
class _ScanState:
    items: list[_Item] = field(default_factory=list)
    complaints: list[str] = field(default_factory=list)  # from the prose
    paragraph: str = ""
    rationale: str = ""
    ticked: set[ReviewDecision] = field(default_factory=set)
    last_verdict_line: str = ""
    section: _Section | None = None
    level: int = 0  # of the section's heading
    is_below_item_heading: bool = False
    table_rows: int = 0
    indent: int | None = None  # the indent of the last item; lines that are indented deeper continue that item


def parse_decision(text: str) -> ReviewDecision | None:
    word = _DECISION.match(text)
    if word is None:
        return None
    return "APPROVED" if word[1] else "BLOCKED"


def read_review(lines: Iterable[str], *, skip_code: bool) -> Review:
    """Parses a review. With `skip_code`, code blocks are ignored, and an unclosed block gives an empty review."""
    scan = _ScanState()
    opening_verdict = None
    in_code = False
    for raw_line in lines:
        line = " ".join(raw_line.split())
        if line.startswith(("```", "~~~")) and "```" not in line.lstrip("`"):
            in_code = skip_code and not in_code
        elif not in_code:
            if opening_verdict is None:
                first = _VERDICT_LINE.match(line) or _VERDICT_TITLE.match(line)
                opening_verdict = first[1] if first else ""
            _scan_line(scan, line, indent=len(raw_line) - len(raw_line.lstrip()))
    return Review() if in_code else _build_review(scan, opening_verdict or "")


def _scan_line(scan: _ScanState, line: str, indent: int) -> None:
    heading = _HEADING.match(line)
    if statement := _VERDICT_LINE.match(line):
        scan.last_verdict_line = statement[1]
    if rationale := _RATIONALE.match(line):
        scan.rationale = rationale[1]
    if missing := _MISSING.fullmatch(line):
        _enter_section(scan, len(heading[1]) if heading else 6, "missing required")
        if missing[1]:
            _add_item(scan, _Item(missing[1], _Section.MISSING), indent)
    elif heading:
        _enter_section(scan, len(heading[1]), heading[2])
        is_subheading = len(heading[1]) > scan.level
        if scan.section in _LIST_SECTIONS and is_subheading and (item_heading := _ITEM_HEADING.fullmatch(line)):
            _add_item(scan, _Item(item_heading[1], scan.section), None)
            scan.is_below_item_heading = True
    elif scan.is_below_item_heading and not statement:
        pass  # the text below an item's heading is only evidence and remedy
    elif line.startswith("|") and scan.section is _Section.DEMANDS:
        _add_row(scan, [cell.strip() for cell in line.split("|")])
    elif scan.indent is not None and indent > scan.indent:
        if len(scan.items[-1].text) < MAX_QUOTE_LENGTH * 2:
            is_next_bullet = _BULLET.match(line) and not scan.items[-1].text.rstrip("*_").endswith(tuple(":;,.!?"))
            scan.items[-1].text += ("; " if is_next_bullet else " ") + _BULLET.sub("", line)
    elif (bold := _BOLD_HEADING.fullmatch(line)) and _section_of(bold[1]) and not statement:
        _enter_section(scan, 6, bold[1])
    elif scan.section is _Section.VERDICT and (box := _TICKED.match(line)):
        if ticked_decision := parse_decision(box[1]):
            scan.ticked.add(ticked_decision)
    elif (item := _ITEM.match(line)) and scan.section in _LIST_SECTIONS:
        _add_item(scan, _Item(item[3], scan.section, bool(item[1] or item[2])), indent)
    else:
        scan.indent = None
        if not statement and scan.section is not _Section.ASIDE and not (item and parse_decision(item[3])):
            if rationale:
                _add_prose(scan, rationale[1], is_new=True)
            elif item:
                _add_prose(scan, item[3], is_new=True)
            else:
                _add_prose(scan, line, is_new=False)


def _section_of(title: str) -> _Section | None:
    return next((section for section in _Section if re.match(section.value, title, re.I)), None)


def _enter_section(scan: _ScanState, level: int, title: str) -> None:
    _end_paragraph(scan)
    scan.indent, scan.is_below_item_heading, scan.table_rows = None, False, 0
    section = _section_of(title)
    if section is _Section.VERDICT and level <= 2:
        scan.ticked = set()
    if section or level <= scan.level:
        scan.section = section
        scan.level = level


def _add_item(scan: _ScanState, item: _Item, indent: int | None) -> None:
    scan.indent = None
    if len(scan.items) < _MAX_ITEMS:
        scan.items.append(item)
        scan.indent = indent


def _add_row(scan: _ScanState, cells: list[str]) -> None:
    scan.table_rows += 1
    if scan.table_rows > 2 and not any(map(_MINOR.fullmatch, cells)):  # rows 1 and 2 are the header
        _add_item(scan, _Item(max(cells, key=len), _Section.DEMANDS), None)


def _add_prose(scan: _ScanState, line: str, *, is_new: bool) -> None:
    """Adds a line to the current paragraph, since a sentence may wrap. Tables and quotations are skipped."""
    if is_new or (not line[:1].islower() and scan.paragraph.endswith((".", "!", "?", ":", "*"))):
        _end_paragraph(scan)
    if not line.startswith(("|", ">", "<", "---")) and len(scan.paragraph) < MAX_LINE_LENGTH:
        scan.paragraph += f" {line}"


def _end_paragraph(scan: _ScanState) -> None:
    if scan.paragraph and len(scan.complaints) < _MAX_ITEMS:
        scan.complaints += sentiment.complaints(scan.paragraph.strip("*_ "))
    scan.paragraph = ""


def _build_review(scan: _ScanState, opening_verdict: str) -> Review:
    _end_paragraph(scan)
    review = Review(rationale=scan.rationale)
    if parse_decision(opening_verdict) or not scan.ticked:
        statement = opening_verdict if parse_decision(opening_verdict) else scan.last_verdict_line
        review.decision = parse_decision(statement)
        review.rationale = review.rationale or _DECISION.sub("", statement, count=1).strip("*_-:.\u2013\u2014 ")
    elif len(scan.ticked) == 1:
        review.decision = scan.ticked.pop()
    else:
        review.why_undecided = "has boxes ticked both to approve and to block"
    for item in scan.items:
        if sentiment.is_filler(item.text):
            continue
        if not _is_objection(item, review.decision):
            review.passes.append(item.text)
        elif item.section is _Section.MISSING and "missing" not in item.text.lower():
            review.objections.append(f"Missing {item.text}")
        else:
            review.objections.append(item.text)
            if item.section is _Section.CHECKLIST and not sentiment.finds_fault(item.text):
                review.unclear.append(item.text)
    if len(review.unclear) == len(review.objections) == 1:
        review.unclear = []  # the only objection must be what blocked
    if review.decision == "BLOCKED" and not review.objections:
        from_rationale = sentiment.substantive_sentences(scan.rationale)[: sentiment.MAX_SENTENCES]
        review.objections = sentiment.strongest(scan.complaints) or from_rationale
    return review


def _is_objection(item: _Item, verdict: ReviewDecision | None) -> bool:
    """Tells whether a listed item is an objection.

    An unticked item of a blocking review objects unless it praises. Any other item must criticise explicitly.
    """
    if item.is_ticked or verdict != "BLOCKED":
        return sentiment.finds_fault(item.text) and not sentiment.is_praise(item.text)
    if item.section is _Section.CHECKLIST:
        return not sentiment.is_praise(item.text)
    return not sentiment.is_compliment(item.text)
