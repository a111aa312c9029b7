"""Parses a review written in Markdown into its decision and its objections."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum

from cleanupd.summary.model import ReviewDecision
from cleanupd.summary.readers.review_items import ListedAs, Review, has_pass_mark, is_all_clear
from cleanupd.summary.readers.review_prose import complaints
from cleanupd.summary.readers.stream import MAX_LINE_LENGTH
from cleanupd.summary.remedies import awaits_remedy, split_remedy, starts_with_remedy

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
_BOLD = re.compile(r"(?<![\w*])\*\*(?=\S)([^*]+)\*\*")
_BOLD_HEADING = re.compile(r"\*\*([^*]{1,80}?):?\*\*:?")
_BULLET = re.compile(r"^[-*+•] ")
_MISSING = re.compile(r"(?:#+ \W*|\*\*|(?=.{16,76}:))Missing Required[^:]{0,60}(?::[*_ ]*+(.*))?", re.I)
_MAX_ITEMS = MAX_OBJECTIONS * 4


class _Section(Enum):
    """Names the sections of a review. Each value is the pattern of the section's heading."""

    VERDICT = r"(?:final )?verdict[\W_]*$"
    BLOCKERS = r"tier 1\b|required changes|(?:(?:blocking|critical) \w+s|blocking|blockers?|must fix)[\W_]*$"
    CHECKLIST = r"tier 2\b"
    CONCERNS = r"feedback items|(?:major )?(?:issues|concerns|problems)[\W_]*$"
    MISSING = r"missing required\b"
    ASIDE = r"tier 3\b|suggestions?\b|identity\b|strengths\b|open questions\b|nice to have"  # never a reason to block


_LISTINGS = {
    _Section.BLOCKERS: ListedAs.BLOCKER,
    _Section.MISSING: ListedAs.BLOCKER,
    _Section.CONCERNS: ListedAs.CONCERN,
    _Section.CHECKLIST: ListedAs.CHECK,
}


@dataclass(slots=True)
class _Item:
    text: str
    section: _Section
    is_cleared: bool  # the item is ticked, or its section opens with "No issues found"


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
    section_lines: int = 0  # how many lines have followed that heading
    is_all_clear: bool = False
    last_item: _Item | None = None  # the last item below the latest heading
    is_below_item_heading: bool = False
    table_rows: int = 0
    indent: int | None = None  # the indent of the last item; lines that are indented deeper continue that item


def parse_decision(text: str) -> ReviewDecision | None:
    word = _DECISION.match(text)
    if word is None:
        return None
    return "APPROVED" if word[1] else "BLOCKED"


def without_bold(text: str) -> str:
    return _BOLD.sub(r"\1", text)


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
    item = _ITEM.match(line)
    scan.section_lines += 1
    if scan.section_lines == 1 and not item and not heading:
        scan.is_all_clear = is_all_clear(line)
    if statement := _VERDICT_LINE.match(line):
        scan.last_verdict_line = statement[1]
    if rationale := _RATIONALE.match(line):
        scan.rationale = rationale[1]
    if missing := _MISSING.fullmatch(line):
        _enter_section(scan, len(heading[1]) if heading else 6, "missing required")
        if missing[1]:
            _add_item(scan, missing[1], indent)
    elif heading:
        _enter_section(scan, len(heading[1]), heading[2])
        is_subheading = len(heading[1]) > scan.level
        if is_subheading and scan.section in _LISTINGS and (item_heading := _ITEM_HEADING.fullmatch(line)):
            _add_item(scan, item_heading[1], None)
            scan.is_below_item_heading = True
    elif scan.last_item and _is_remedy_of(scan.last_item, item[3] if item else line):
        _continue_item(scan.last_item, item[3] if item else line)
        scan.indent = indent if scan.indent is None else scan.indent
    elif scan.last_item and scan.indent is not None and indent > scan.indent:
        _continue_item(scan.last_item, line)
    elif scan.is_below_item_heading and not statement:
        scan.indent = None  # the text below an item's heading is only evidence
    elif line.startswith("|") and scan.section in (_Section.BLOCKERS, _Section.CONCERNS):
        _add_row(scan, [cell.strip() for cell in line.split("|")])
    elif (bold := _BOLD_HEADING.fullmatch(line)) and _section_of(bold[1]) and not statement:
        _enter_section(scan, 6, bold[1])
    elif scan.section is _Section.VERDICT and (box := _TICKED.match(line)):
        if ticked_decision := parse_decision(box[1]):
            scan.ticked.add(ticked_decision)
    elif item and scan.section in _LISTINGS:
        _add_item(scan, item[3], indent, is_ticked=bool(item[1] or item[2]))
    else:
        scan.indent = None
        if not statement and scan.section is not _Section.ASIDE and not (item and parse_decision(item[3])):
            if rationale:
                _add_prose(scan, rationale[1], is_new=True)
            elif item:
                _add_prose(scan, item[3], is_new=True)
            else:
                _add_prose(scan, line, is_new=False)


def _is_remedy_of(item: _Item, line: str) -> bool:
    """Tells whether the line starts the item's remedy, which reviewers do not always indent."""
    if starts_with_remedy(line):
        return not (split_remedy(item.text)[1] or has_pass_mark(item.text))
    return awaits_remedy(item.text)


def _continue_item(item: _Item, line: str) -> None:
    if len(item.text) < MAX_LINE_LENGTH * 2:
        is_next_bullet = _BULLET.match(line) and not item.text.rstrip("*_").endswith(tuple(":;,.!?"))
        item.text += ("; " if is_next_bullet else " ") + _BULLET.sub("", line)


def _section_of(title: str) -> _Section | None:
    return next((section for section in _Section if re.match(section.value, title, re.I)), None)


def _enter_section(scan: _ScanState, level: int, title: str) -> None:
    _end_paragraph(scan)
    scan.last_item, scan.is_below_item_heading, scan.table_rows = None, False, 0
    section = _section_of(title)
    if section is _Section.VERDICT and level <= 2:
        scan.ticked = set()
    if section or level <= scan.level:
        scan.section, scan.level = section, level
        scan.section_lines, scan.is_all_clear = 0, False


def _add_item(scan: _ScanState, text: str, indent: int | None, *, is_ticked: bool = False) -> None:
    scan.last_item, scan.indent = None, indent
    if scan.section and len(scan.items) < _MAX_ITEMS:
        scan.last_item = _Item(text, scan.section, is_ticked or scan.is_all_clear)
        scan.items.append(scan.last_item)


def _add_row(scan: _ScanState, cells: list[str]) -> None:
    scan.table_rows += 1
    if scan.table_rows > 2 and not any(map(_MINOR.fullmatch, cells)):  # rows 1 and 2 are the header
        _add_item(scan, max(cells, key=len), None)


def _add_prose(scan: _ScanState, line: str, *, is_new: bool) -> None:
    """Adds a line to the current paragraph, since a sentence may wrap. Tables and quotations are skipped."""
    is_next_sentence = not line[:1].islower() and scan.paragraph.endswith((".", "!", "?", ":", "*"))
    if (is_new or is_next_sentence) and not awaits_remedy(scan.paragraph):
        _end_paragraph(scan)
    if not line.startswith(("|", ">", "<", "---")) and len(scan.paragraph) < MAX_LINE_LENGTH:
        scan.paragraph += f" {line}"


def _end_paragraph(scan: _ScanState) -> None:
    if scan.paragraph and len(scan.complaints) < _MAX_ITEMS:
        scan.complaints += complaints(without_bold(scan.paragraph).strip("*_ "))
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
        is_cleared = item.is_cleared or review.decision != "BLOCKED"
        names_a_gap = item.section is _Section.MISSING and not (is_cleared or has_pass_mark(item.text))
        text = f"Missing {item.text}" if names_a_gap and "missing" not in item.text.lower() else item.text
        review.add_item(text, ListedAs.CLEARED if is_cleared else _LISTINGS[item.section])
    review.add_prose(scan.complaints)
    return review
