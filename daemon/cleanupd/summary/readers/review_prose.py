"""Picks the sentences of a review's prose that say why the review blocked."""

import re

from cleanupd.summary.readers.sentiment import Tone, is_imperative, tone
from cleanupd.summary.remedies import split_remedy, starts_with_remedy

_MAX_SENTENCES = 3
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\be\.g\.)(?<!\bi\.e\.) (?=[A-Z*`])")
# A vague sentence says that something is wrong, but not what.
_VAGUE = re.compile(
    r"\b(?:issues?|concerns?|items?|problems?|points?|changes|gaps?|blockers?|following|these)\b[^.]{0,60}"
    r"\b(?:below|above|addressed|fixed|resolved|required|needed|remain|found|identified)\b[\w ]{0,40}\W*$"
    r"|^(?:this|that|it) (?:must|needs to|should) be (?:addressed|fixed|resolved|changed)\b[\w ]{0,40}\W*$"
    r"|\bre-?submit|\b(?:needs?|requires?) (?:\w+ )?(?:revisions?|work)\W*$"
    r"|\b(?:cannot|not) (?:be )?(?:approved?|ready)\b[\w ]{0,30}\W*$|:[*_ ]*+$",
    re.IGNORECASE,
)
_BARE_DECISION = re.compile(r"\W*+(?:revise|block|reject|approve)(?:e?d)?(?: and re-?submit)?\W*", re.IGNORECASE)


def statements(paragraph: str) -> list[str]:
    """Returns the sentences that are neither praise nor vague. A remedy is joined to the sentence before it."""
    found: list[str] = []
    for sentence in _SENTENCE_END.split(paragraph):
        remedy = split_remedy(sentence)[1]
        is_vague = _BARE_DECISION.fullmatch(remedy) if remedy else _VAGUE.search(sentence)
        if is_vague or not sentence:
            continue
        if found and (is_imperative(sentence) or starts_with_remedy(sentence) or split_remedy(found[-1])[1]):
            found[-1] += f" {sentence}"
        elif tone(sentence) > Tone.PRAISE:
            found.append(sentence)
    return found


def complaints(paragraph: str) -> list[str]:
    return [statement for statement in statements(paragraph) if tone(statement) >= Tone.FAULT]


def strongest(sentences: list[str]) -> list[str]:
    """Returns the few sentences that criticise most plainly, in their original order."""
    chosen = sorted(sentences, key=tone, reverse=True)[:_MAX_SENTENCES]
    return [sentence for sentence in sentences if sentence in chosen]
