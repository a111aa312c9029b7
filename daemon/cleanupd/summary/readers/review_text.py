"""A review written in Markdown: its decision and its objections."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from cleanupd.summary.model import Decision
from cleanupd.summary.phrases import LONGEST_QUOTE

MOST_OBJECTIONS = 50

_DECISION = re.compile(r"[\W_]*+(?:(APPROVED?)|REVISE|BLOCK(?:ED)?|REJECT(?:ED)?|DISCUSS)(?![^\W_]| ?[/|])", re.I)
_VERDICT_LINE = re.compile(r"[#*_ ]*+Verdict[*_ ]*+:(.*)", re.I)
_VERDICT_TITLE = re.compile(r"#.{0,80}?\bVerdict[*_ ]*+:(.*)", re.I)
_RATIONALE = re.compile(r"[*_]*+Rationale[*_]*+:(.*)", re.I)
_HEADING = re.compile(r"(#{1,6}) ?(?!#)[\W\d_]*+(.*)")
_TICKED = re.compile(r"(?:[-*+] )?[*_]*+\[ ?[xX✓✔] ?\](.*)")
_SECTIONS = (
    (re.compile(r"(?:final )?verdict[\W_]*$", re.I), _TICKED),
    (re.compile(r"tier [12]\b", re.I), re.compile(r"[-*+] \[ ?\] (.*)")),
    (re.compile(r"required changes\b", re.I), re.compile(r"[0-9]{1,4}[.)] (.*)")),
    (re.compile(r"feedback items\b", re.I), re.compile(r"[-*+•] (?:\[ ?\] )?(.*)")),
)
_BULLET = re.compile(r"^[-*+•] ")
_FILLER = re.compile(
    r"(?:[^:]{1,60}:)?[\W_]*+(?:(?:none|n/a)(?: found| required| identified)?[\W_]*$"
    r"|no (?:[\w-]+ ){0,2}(?:issues?|changes?|concerns?|feedback)(?: found| identified| required| needed|[\W_]*$))",
    re.I,
)


@dataclass(slots=True)
class Review:
    decision: Decision | None = None
    objections: list[str] = field(default_factory=list)  # one more than the most, if there were more
    rationale: str = ""
    doubt: str = "holds no verdict that can be read"


@dataclass(slots=True)
class _Scan:
    review: Review = field(default_factory=Review)
    ticked: set[Decision] = field(default_factory=set)
    last_statement: str = ""
    item: re.Pattern[str] | None = None  # what an entry of the current section looks like
    level: int = 0
    indent: int | None = None  # of the objection that deeper lines continue


def decision(text: str) -> Decision | None:
    word = _DECISION.match(text)
    return None if word is None else "APPROVED" if word[1] else "BLOCKED"


def is_filler(objection: str) -> bool:
    return not objection.strip("-*_ ") or _FILLER.match(objection) is not None


def read_review(lines: Iterable[str], *, skip_code: bool) -> Review:
    scan, opening, in_code = _Scan(), None, False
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
    objections = scan.review.objections
    if statement := _VERDICT_LINE.match(line):
        scan.last_statement = statement[1]
    if rationale := _RATIONALE.match(line):
        scan.review.rationale = rationale[1]
    if heading := _HEADING.match(line):
        _enter_section(scan, len(heading[1]), heading[2])
    elif scan.indent is not None and indent > scan.indent:
        if len(objections[-1]) < LONGEST_QUOTE:
            objections[-1] += " " + _BULLET.sub("", line)
    else:
        scan.indent = None
        entry = scan.item.match(line) if scan.item else None
        if entry and scan.item is _TICKED:
            scan.ticked.update(filter(None, [decision(entry[1])]))
        elif entry and len(objections) <= MOST_OBJECTIONS and not is_filler(entry[1]):
            objections.append(entry[1])
            scan.indent = indent


def _enter_section(scan: _Scan, level: int, title: str) -> None:
    scan.indent = None
    item = next((item for heading, item in _SECTIONS if heading.match(title)), None)
    if item is _TICKED and level <= 2:
        scan.ticked = set()
    if item or level <= scan.level:
        scan.item, scan.level = item, level


def _conclude(scan: _Scan, opening: str) -> Review:
    review = scan.review
    if not decision(opening) and scan.ticked:
        if len(scan.ticked) == 1:
            review.decision = scan.ticked.pop()
        else:
            review.doubt = "has boxes ticked both to approve and to block"
        return review
    statement = opening if decision(opening) else scan.last_statement
    review.decision = decision(statement)
    review.rationale = review.rationale or _DECISION.sub("", statement, count=1).strip("*_-:.\u2013\u2014 ")
    return review
