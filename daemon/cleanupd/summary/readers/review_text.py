"""A review written in Markdown: its decision and its objections."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum

from cleanupd.summary.model import Ruling
from cleanupd.summary.phrases import LONGEST_QUOTE
from cleanupd.summary.readers import stance
from cleanupd.summary.readers.stream import LONGEST_LINE

MOST_OBJECTIONS = 50

_DECISION = re.compile(r"[\W_]*+(?:(APPROVED?)|REVISE|BLOCK(?:ED)?|REJECT(?:ED)?|DISCUSS)(?![^\W_]| ?[/|])", re.I)
_VERDICT_LINE = re.compile(r"[#*_ ]*+Verdict[*_ ]*+:(.*)", re.I)
_VERDICT_TITLE = re.compile(r"#.{0,80}?\bVerdict[*_ ]*+:(.*)", re.I)
_RATIONALE = re.compile(r"[*_]*+Rationale[*_]*+:(.*)", re.I)
_HEADING = re.compile(r"(#{1,6}) ?(?!#)[\W\d_]*+(.*)")
_TICKED = re.compile(r"(?:[-*+] )?[*_]*+\[ ?[xX✓✔] ?\](.*)")
_ITEM = re.compile(r"(?:(?:[-*+•]|[0-9]{1,4}[.)]) (?:\[ ?([xX✓✔]?) ?\] )?|\[ ?([xX✓✔]?) ?\] )(.*)")
_ITEM_HEADING = re.compile(r"#+ (?:Issue )?#?[0-9]{1,3}[.):] (\S+ \S+ .+)", re.I)  # fewer words name a category
_MINOR = re.compile(r"\W*+(?:suggestion|minor|low|nit|resolved|fixed|non-blocking)\W*", re.I)
_BOLD_HEADING = re.compile(r"\*\*([^*]{1,80}?):?\*\*:?")
_BULLET = re.compile(r"^[-*+•] ")
_MISSING = re.compile(r"(?:#+ \W*|\*\*|(?=.{16,76}:))Missing Required[^:]{0,60}(?::[*_ ]*+(.*))?", re.I)
_MOST_ITEMS = MOST_OBJECTIONS * 4
_MOST_SENTENCES = 3


class _Section(Enum):
    VERDICT = r"(?:final )?verdict[\W_]*$"
    CHECKLIST = r"tier [12]\b"  # its items may be praise
    DEMANDS = r"required changes|feedback items|(?:blocking |critical |major )?(?:issues|concerns|problems)[\W_]*$"
    MISSING = r"missing required\b"
    ASIDE = r"tier 3\b|suggestions?\b|identity\b|strengths\b|open questions\b|nice to have"  # never a reason to block


_LISTS = (_Section.CHECKLIST, _Section.DEMANDS, _Section.MISSING)


@dataclass(slots=True)
class Review:
    decision: Ruling | None = None
    objections: list[str] = field(default_factory=list)
    passes: list[str] = field(default_factory=list)
    unclear: list[str] = field(default_factory=list)  # of the objections
    rationale: str = ""
    doubt: str = "holds no verdict that can be read"


@dataclass(slots=True)
class _Item:
    text: str
    section: _Section
    is_ticked: bool


@dataclass(slots=True)
class _Scan:
    items: list[_Item] = field(default_factory=list)
    complaints: list[str] = field(default_factory=list)  # from the prose
    paragraph: str = ""
    rationale: str = ""
    ticked: set[Ruling] = field(default_factory=set)
    last_statement: str = ""
    section: _Section | None = None
    level: int = 0
    is_below_item_heading: bool = False
    table_rows: int = 0
    indent: int | None = None  # of the item that deeper lines continue


def decision(text: str) -> Ruling | None:
    word = _DECISION.match(text)
    if word is None:
        return None
    return "APPROVED" if word[1] else "BLOCKED"


def strongest(complaints: list[str]) -> list[str]:
    """In their own order."""
    chosen = sorted(complaints, key=lambda sentence: -stance.weight(sentence))[:_MOST_SENTENCES]
    return [sentence for sentence in complaints if sentence in chosen]


def read_review(lines: Iterable[str], *, skip_code: bool) -> Review:
    scan = _Scan()
    opening = None
    in_code = False
    for spaced in lines:
        line = " ".join(spaced.split())
        if line.startswith(("```", "~~~")) and "```" not in line.lstrip("`"):
            in_code = skip_code and not in_code
        elif not in_code:
            if opening is None:
                first = _VERDICT_LINE.match(line) or _VERDICT_TITLE.match(line)
                opening = first[1] if first else ""
            _scan_line(scan, line, indent=len(spaced) - len(spaced.lstrip()))
    return Review() if in_code else _conclude(scan, opening or "")


def _scan_line(scan: _Scan, line: str, indent: int) -> None:
    heading = _HEADING.match(line)
    if statement := _VERDICT_LINE.match(line):
        scan.last_statement = statement[1]
    if rationale := _RATIONALE.match(line):
        scan.rationale = rationale[1]
    if missing := _MISSING.fullmatch(line):
        _enter_section(scan, len(heading[1]) if heading else 6, "missing required")
        if missing[1]:
            _add_item(scan, _Item(missing[1], _Section.MISSING, False), indent)
    elif heading:
        _enter_section(scan, len(heading[1]), heading[2])
        if scan.section in _LISTS and len(heading[1]) > scan.level and (numbered := _ITEM_HEADING.fullmatch(line)):
            _add_item(scan, _Item(numbered[1], scan.section, False), None)
            scan.is_below_item_heading = True
    elif scan.is_below_item_heading and not statement:
        pass  # its evidence and remedy
    elif line.startswith("|") and scan.section is _Section.DEMANDS:
        _add_row(scan, [cell.strip() for cell in line.split("|")])
    elif scan.indent is not None and indent > scan.indent:
        if len(scan.items[-1].text) < LONGEST_QUOTE * 2:
            is_next_bullet = _BULLET.match(line) and not scan.items[-1].text.rstrip("*_").endswith(tuple(":;,.!?"))
            scan.items[-1].text += ("; " if is_next_bullet else " ") + _BULLET.sub("", line)
    elif (bold := _BOLD_HEADING.fullmatch(line)) and _section_of(bold[1]) and not statement:
        _enter_section(scan, 6, bold[1])
    elif scan.section is _Section.VERDICT and (box := _TICKED.match(line)):
        if ruling := decision(box[1]):
            scan.ticked.add(ruling)
    elif (item := _ITEM.match(line)) and scan.section in _LISTS:
        _add_item(scan, _Item(item[3], scan.section, bool(item[1] or item[2])), indent)
    else:
        scan.indent = None
        if not statement and scan.section is not _Section.ASIDE and not (item and decision(item[3])):
            if rationale:
                _add_prose(scan, rationale[1], is_new=True)
            elif item:
                _add_prose(scan, item[3], is_new=True)
            else:
                _add_prose(scan, line, is_new=False)


def _section_of(title: str) -> _Section | None:
    return next((section for section in _Section if re.match(section.value, title, re.I)), None)


def _enter_section(scan: _Scan, level: int, title: str) -> None:
    _end_paragraph(scan)
    scan.indent, scan.is_below_item_heading, scan.table_rows = None, False, 0
    section = _section_of(title)
    if section is _Section.VERDICT and level <= 2:
        scan.ticked = set()
    if section or level <= scan.level:
        scan.section = section
        scan.level = level


def _add_item(scan: _Scan, item: _Item, indent: int | None) -> None:
    scan.indent = None
    if len(scan.items) < _MOST_ITEMS:
        scan.items.append(item)
        scan.indent = indent


def _add_row(scan: _Scan, cells: list[str]) -> None:
    scan.table_rows += 1
    if scan.table_rows > 2 and not any(map(_MINOR.fullmatch, cells)):  # the first two are its head
        _add_item(scan, _Item(max(cells, key=len), _Section.DEMANDS, False), None)


def _add_prose(scan: _Scan, line: str, *, is_new: bool) -> None:
    """A sentence may be wrapped over several lines. Tables and quotations are not the reviewer's sentences."""
    if is_new or (not line[:1].islower() and scan.paragraph.endswith((".", "!", "?", ":", "*"))):
        _end_paragraph(scan)
    if not line.startswith(("|", ">", "<", "---")) and len(scan.paragraph) < LONGEST_LINE:
        scan.paragraph += f" {line}"


def _end_paragraph(scan: _Scan) -> None:
    if scan.paragraph and len(scan.complaints) < _MOST_ITEMS:
        scan.complaints += stance.complaints(scan.paragraph.strip("*_ "))
    scan.paragraph = ""


def _conclude(scan: _Scan, opening: str) -> Review:
    _end_paragraph(scan)
    review = Review(rationale=scan.rationale)
    if decision(opening) or not scan.ticked:
        statement = opening if decision(opening) else scan.last_statement
        review.decision = decision(statement)
        review.rationale = review.rationale or _DECISION.sub("", statement, count=1).strip("*_-:.\u2013\u2014 ")
    elif len(scan.ticked) == 1:
        review.decision = scan.ticked.pop()
    else:
        review.doubt = "has boxes ticked both to approve and to block"
    for item in scan.items:
        if stance.is_filler(item.text):
            continue
        if not _is_objection(item, review.decision):
            review.passes.append(item.text)
        elif item.section is _Section.MISSING and "missing" not in item.text.lower():
            review.objections.append(f"Missing {item.text}")
        else:
            review.objections.append(item.text)
            if item.section is _Section.CHECKLIST and not stance.objects(item.text):
                review.unclear.append(item.text)
    if len(review.unclear) == len(review.objections) == 1:
        review.unclear = []  # nothing else can have blocked
    if review.decision == "BLOCKED" and not review.objections:
        review.objections = strongest(scan.complaints) or stance.statements(scan.rationale)[:_MOST_SENTENCES]
    return review


def _is_objection(item: _Item, verdict: Ruling | None) -> bool:
    """A listed item of a blocking review objects unless it praises. Any other must find a fault in so many words."""
    if item.is_ticked or verdict != "BLOCKED":
        return stance.objects(item.text) and not stance.is_praise(item.text)
    if item.section is _Section.CHECKLIST:
        return not stance.is_praise(item.text)
    return not stance.is_compliment(item.text)
