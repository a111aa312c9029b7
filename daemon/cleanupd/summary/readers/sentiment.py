"""Judges by its English words whether a reviewer's sentence praises or criticises.

Words are the last resort: `review_items.py` first goes by where an item is listed, and by its pass mark.
"""

import re
from enum import IntEnum

_PRAISE = re.compile(
    r"(?:^|[:.] |\b(?:is|are|looks?|and|an?) )(?:now )?(?:good|fine|excellent|solid|sound|tidy|sensible|thorough|well"
    r"|robust|correct|complete|adequate|appropriate|compliant|verified|validated|addressed|resolved|handled|covered)\b"
    r"|\b(?:correctly|properly|clearly) \w+(?:ed|s)\b|\bI like\b|\bas requested\b|\bnow tested\b|(?-i:\bPASS)"
    r"|\b(?:is|are) capped\b|\bstays? (?:inside|within)\b|\bresolves the previous\b"
    r"|\b(?:match(?:es)?|follows?) the (?:existing|project|repo)",
    re.IGNORECASE,
)
# These have a negative word but find no fault: "no security concerns", "the leak is fixed".
_REASSURANCE = re.compile(
    r"\b(?:no|without) (?:[\w-]+ ){0,2}(?<! of )(?:issues|concerns|problems|gaps|risks?|blockers|violations)\b"
    r"|\bno (?:hard-?coded|unbounded|destructive|PII|secrets|(?:new|external) (?:dependenc|librar|API|cost))"
    r"|\bno (?:[\w-]+ ){1,3}(?:is |are )?(?:needed|required)\b|\bnothing is missing\b"
    r"|(?:^|(?<=[.:] ))(?:the|both|all) (?:[\w-]+ ){1,4}(?:is|are|has been) (?:now )?(?:fixed|addressed|gone)\b",
    re.IGNORECASE,
)
# A condition or a consequence neither praises nor criticises: "when it is missing", "so it never spins".
_SIDE_CLAUSE = re.compile(r"(?<=[^.] )(?:if|when|unless|until|before|so)\b(?:(?! but )[^.,;])*", re.IGNORECASE)
_CONTRAST = re.compile(r"\b(?:but|however|except|although|though)\b", re.IGNORECASE)
_FAULT = re.compile(
    r"\b(?:no|not|cannot|never|nothing|none|nowhere|without|only|too|still|instead|would|could|wrong|vague|ambiguous"
    r"|absent|gaps?|risks?|fail(?:ed|s(?! closed| safe))|leaks?|omits?|conflicts?|contradicts?|exceeds?|ignores?"
    r"|breaks?|crash\w*|loses?|hangs|races?|hard-?coded|for ?ever|in(?:complete|correct|consistent|sufficient)\w*"
    r"|un(?:clear|safe|tested|defined|specified|bounded|handled|escaped|used))\b|n['\u2019]t\b",
    re.IGNORECASE,
)
_IMPERATIVE = re.compile(
    r"(?:add|ensure|specify|define|clarify|explain|provide|consider|remove|replace|please|use(?! of))\b"
    r"|(?:make|fix|update|move|change|include|state|document|check|verify|cap|write) (?:the|an?|it|them|each|sure)\b",
    re.IGNORECASE,
)
_DEMAND = re.compile(
    r"\b(?:must|should|needs?|missing|lack(?:s|ing)?|violat\w+|recommend(?:ations?)?|(?-i:BLOCK(?:ED)?|FAIL))\b|❌"
    rf"|(?:^|[.:;] | - |[\u2013\u2014] ?)(?:{_IMPERATIVE.pattern})",
    re.IGNORECASE,
)


class Tone(IntEnum):
    """Says how plainly a text criticises. A text that both praises and finds fault is neutral."""

    PRAISE = 0
    NEUTRAL = 1
    FAULT = 2
    DEMAND = 3


def tone(text: str) -> Tone:
    main_clauses = _SIDE_CLAUSE.sub("", text.replace("*", ""))
    rest, reassurances = _REASSURANCE.subn("", main_clauses)
    if _DEMAND.search(rest):
        return Tone.DEMAND
    if has_contrast(rest):
        return Tone.FAULT
    if _FAULT.search(rest):
        return Tone.NEUTRAL if _PRAISE.search(main_clauses) else Tone.FAULT
    return Tone.PRAISE if reassurances or _PRAISE.search(main_clauses) else Tone.NEUTRAL


def has_contrast(text: str) -> bool:
    return _CONTRAST.search(text) is not None


def is_imperative(sentence: str) -> bool:
    return _IMPERATIVE.match(sentence.lstrip("*_")) is not None
