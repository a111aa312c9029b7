"""Sorts the items that a review lists into objections and passes.

Structure decides first: an item with a pass mark never objects, and any other that is listed as blocking does. The
less an item's place says, the more plainly its words must criticise.
"""

import re
from dataclasses import dataclass, field
from enum import Enum

from cleanupd.summary.model import SUGGESTION_PREFIX, ReviewDecision
from cleanupd.summary.readers.review_prose import statements, strongest
from cleanupd.summary.readers.sentiment import Tone, has_contrast, tone
from cleanupd.summary.remedies import split_remedy

_TITLE = re.compile(r"\*\*[^*]{1,100}(?::\*\*|\*\* ?[:\u2013\u2014-])|[^:.]{1,60}:")
_NO_ISSUES = (
    r"no (?!other|further)(?:[\w-]+ ){0,3}(?<! of )(?<! for )(?:issues|concerns|problems|blockers)(?: were| are)?"
    r"(?: (?:found|identified|detected|noted|here|with|regarding)\b|(?![\w-]| \w))"
    r"|no (?:[\w-]+ ){0,2}(?:issue|changes?|feedback)(?: is| are)? (?:found|required|needed)\b"
)
_FILLER = re.compile(
    rf"[\W_]*+(?:(?:none|n/a|no changes|no feedback|{_NO_ISSUES})(?: found| required| identified)?[\W_]*)?", re.I
)
_OPENING_MARK = re.compile(
    rf"[\W_]*?[✅✓✔]|[\W_]*+(?:100(?:\.0+)? ?%[\w ]{{0,20}}?[\W_]*+)?(?:(?-i:PASS(?:ED)?)\b|{_NO_ISSUES}"
    r"|(?:pass(?:ed|es)?|ok(?:ay)?|good|excellent|fine|validated|verified|confirmed|addressed|resolved|fixed|correct"
    r"|satisfied|compliant|met|covered|complete|present|acceptable|adequate|clear|approved|n/a|not applicable)"
    r"[*_]*+(?:$|[.,;:!]| [(\u2013\u2014-]))|[\W_]*+100(?:\.0+)? ?%(?: cover\w+)?[*_]*+(?:$|[.;(]| \()",
    re.IGNORECASE,
)
# "Addressed by an allow-list" is a mark only if all the rest praises too.
_QUALIFIED_MARK = re.compile(
    r"\W*+(?:addressed|resolved|verified|validated|covered|compliant)\W++(?:by|via|with|against|that|in(?! part))\b",
    re.IGNORECASE,
)
_CLOSING_MARK = re.compile(rf"[.;\u2013\u2014-] [*_(]*(?:good|fine|ok|pass(?:ed)?|well done|{_NO_ISSUES})[\W_]*$", re.I)
_ALL_CLEAR = re.compile(r"[\W_]*+no [\w -]{0,20}issues(?: found| identified)?[*_]*+(?:\.|$)", re.IGNORECASE)
_FIRST_SENTENCE_AND_A_WORD = re.compile(r".*?(?:\. \S+|$)")


class ListedAs(Enum):
    """Says how a review lists an item. Each value is the mildest tone in which such an item still objects."""

    BLOCKER = Tone.PRAISE
    CONCERN = Tone.NEUTRAL
    CHECK = Tone.FAULT  # in a checklist that mixes findings with praise
    CLEARED = Tone.DEMAND  # ticked off, below "No issues found", or in the checklist of a review that approves


@dataclass(slots=True)
class Review:
    decision: ReviewDecision | None = None
    objections: list[str] = field(default_factory=list)
    passes: list[str] = field(default_factory=list)
    unclear: list[str] = field(default_factory=list)  # the objections that may be praise
    rationale: str = ""
    why_undecided: str = "holds no verdict that can be read"  # the note to give if `decision` is None

    def add_item(self, text: str, listing: ListedAs) -> None:
        """Records a listed item. In a blocking review, one whose tone is just too mild to object is unclear."""
        if is_filler(text):
            return
        item_tone = tone(text)
        is_unclear = self.decision == "BLOCKED" and Tone.PRAISE < item_tone == listing.value - 1
        if has_pass_mark(text) or (item_tone < listing.value and not is_unclear):
            self.passes.append(text)
            return
        self.objections.append(text)
        if is_unclear:
            self.unclear.append(text)

    def add_prose(self, complaints: list[str]) -> None:
        """Takes a blocking review's reason from its prose if no item gives one. A remedy there is always taken."""
        if self.decision != "BLOCKED":
            return
        listed = [item for item in self.objections if not item.startswith(SUGGESTION_PREFIX)]
        remedies = [complaint for complaint in complaints if split_remedy(complaint)[1]]
        if set(listed) <= set(self.unclear):
            if reasons := strongest([complaint for complaint in complaints if complaint not in remedies]):
                self.objections += reasons
            elif len(listed) == 1:
                self.unclear = []  # the only item must be what blocked
            elif not (listed or remedies):
                self.objections += strongest(statements(self.rationale))
        self.objections += remedies


def is_filler(item: str) -> bool:
    """Tells whether the item is blank, or only says something like `None`."""
    return any(_FILLER.fullmatch(text) for text in (item, _without_title(item) or item))


def is_all_clear(line: str) -> bool:
    """Tells whether a line declares its whole section free of issues, as `No blocking issues found.` does."""
    return _ALL_CLEAR.match(line) is not None and not has_contrast(line)


def has_pass_mark(item: str) -> bool:
    """Tells whether the item is marked as passed, as by `PASS (100%)`, `Validated.` or `No issues found`.

    A `but` in the mark's sentence, or one that opens the next sentence, takes the mark back.
    """
    for text in (_without_title(item), item):
        if _OPENING_MARK.match(text):
            return not has_contrast(_FIRST_SENTENCE_AND_A_WORD.findall(text)[0])
        if _QUALIFIED_MARK.match(text):
            return tone(text) is Tone.PRAISE
    if _CLOSING_MARK.search(item[-60:]):
        return tone(item) < Tone.DEMAND and not has_contrast(item)
    return is_filler(item)


def _without_title(item: str) -> str:
    title = _TITLE.match(item)
    return item[title.end() :].lstrip() if title else item
