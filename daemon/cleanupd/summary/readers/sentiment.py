"""Tells whether a reviewer's sentence criticises or praises, by its English words.

It is needed because reviews put praise and objections under the same headings.
"""

import re

MAX_SENTENCES = 3  # the most objections that are taken from a review's prose

# "**Security:**"
_TITLE = re.compile(r"\*\*[^*]{1,100}(?::\*\*|\*\* ?[:\u2013\u2014-])|[^:.]{1,60}:")
# "None", "No issues found"
_FILLER = re.compile(
    r"(?:[^:]{1,60}:)?[\W_]*+(?:(?:none|n/a)(?: found| required| identified)?[\W_]*$"
    r"|no (?:[\w-]+ ){0,2}(?:issues?|changes?|concerns?|feedback)"
    r"(?: (?:were |are )?(?:found|identified|required|needed|detected|noted)|[\W_]*$))",
    re.IGNORECASE,
)
# "PASS", "Verified: ..."
_PASS_MARK = re.compile(
    r"[\W_]*?[✅✓✔]|[\W_]*+(?:100(?:\.0+)? ?%[\w ]{0,20}?[\W_]*+)?(?:(?-i:PASS(?:ED)?)\b"
    r"|(?:pass(?:ed|es)?|ok(?:ay)?|good|excellent|fine|validated|verified|confirmed|addressed|resolved|fixed|correct"
    r"|satisfied|compliant|met|covered|complete|present|acceptable|adequate|clear|approved|n/a|not applicable|none)"
    r"[*_]*+(?:$|[.,;:!]| [(\u2013\u2014-]))|[\W_]*+100(?:\.0+)? ?%(?: cover\w+)?[*_]*+(?:$|[.;(]| \()",
    re.IGNORECASE,
)
# "... - good."
_CLOSING_MARK = re.compile(
    r"[.;\u2013\u2014-] [*_]*(?:good|fine|ok|pass|excellent|well done|nice)[\W_]*$", re.IGNORECASE
)
_COMPLIMENT = re.compile(
    r"\bI like\b|\b(?:is|are|looks?) (?:good|fine|sensible|sound|solid|excellent)\b", re.IGNORECASE
)
_CONTRAST = re.compile(r"\b(?:but|however|except|although|though)\b", re.IGNORECASE)
# "Thorough tests"
_PRAISE_WORD = re.compile(
    r"\b(?:(?-i:PASS)|good|excellent|well|solid|sound|tidy|sensible|reasonable|nice|capped"
    r"|now|no longer|thorough|comprehensive|robust|validated|verified|addressed"
    r"|resolved|handled|covered|satisfie[ds]|complian(?:t|ce with)|complies|meets|consistent with|aligns?|present"
    r"|complete|(?:correct|proper|adequate|appropriate|sufficient|clear|explicit)(?:ly)?|stays? (?:inside|within)"
    r"|(?:resolves|addresses|fixes) (?:the |my )?(?:previous|earlier|prior)|as (?:requested|asked|suggested|agreed)"
    r"|(?:match(?:es)?|follows?|conforms? to|respects?) (?:the )?(?:existing|established|project|repo\w*|standard))\b",
    re.IGNORECASE,
)
# "It must ...", "..., but ...": words that nearly always criticise
_DEMAND_WORD = re.compile(
    r"\b(?:must|missing|lack(?:s|ing)?|needs?|should|cannot|but|however|block(?:s|ed|ing|er)?|critical|violat\w+)\b",
    re.IGNORECASE,
)
_NOT_VERBS = (
    "for|from|with|within|without|into|inside|outside|under|over|about|through|throughout|between|per|via|like|unlike"
    "|when|once|after|before|since|while|until|because|although|though|where|whether|given|despite|and|but|that|what"
    "|all|both|half|such|quite|not|now|then|here|there|also|even|just|again|overall|otherwise|today|beyond|love|see"
)
# "Add a timeout"
_REMEDY = re.compile(
    r"[*_`]*+(?:add|ensure|specify|define|clarify|provide|explain|use(?! of)|make|consider|confirm|verify|fix|update"
    r"|remove|replace|move|state|document|include|change|cap|check|pick|choose|please"
    # Any other word is an imperative if an object follows: "Automate it", but not "Write access is limited".
    rf"|write with|(?!(?:{_NOT_VERBS}) )[a-z]{{3,20}}(?<!s)(?<!ed)(?<!ing)(?<!ly)"
    r"(?= (?:the|an?|it|them|each|every)\b))\b",
    re.IGNORECASE,
)
# "No retry", "Too slow": words that often criticise
_FAULT_WORD = re.compile(
    r"\b(?:no|not|never|nothing|none|nowhere|without|only|too|fail(?:s|ed)|wrong|vague|ambiguous|absent|gaps?|below"
    r"|risks?|leaks?|omit\w*|conflicts?|contradict\w*|mismatch\w*|exceeds?|ignores?|breaks?|crash\w*|swallows?"
    r"|hard-?coded|instead|yet|still|would|could|recommend\w*|in(?:complete|correct|consistent|sufficient|adequate|valid)\w*"
    r"|un(?:clear|safe|tested|defined|specified|bounded|handled|covered|addressed|resolved|validated|escaped|used))\b"
    r"|\b(?:whereas|lost|loses|stalls|hangs|deadlocks?|races?|corrupts?|for ?ever)\b|n['\u2019]t\b|❌"
    rf"|(?:^|[.:;] | - |[\u2013\u2014] ?){_REMEDY.pattern}",
    re.IGNORECASE,
)
# "No security concerns": a negative word that does not criticise
_REASSURANCE = re.compile(
    r"\b(?:no|without|not? any) (?:[\w-]+ ){0,3}?(?:issues?|concerns?|problems?|gaps?|risks?|blockers?|violations?"
    r"|conflicts?|objections?)\b|\bnon-blocking\b|\bno longer\b"
    r"|\bno (?:hard-?coded|unbounded|destructive|breaking|leaks?|injection|regressions?)\b|\bfails? (?:closed|safe)"
    r"|\bno (?:[\w-]+ ){1,3}(?:is|are) (?:needed|required|necessary)\b|\bnothing (?:is )?(?:missing|blocked|blocking)"
    r"|\bno (?:new|additional|extra|external|third-party|paid) (?:[\w-]+ )?(?:dependenc\w+|librar\w+|packages?|costs?)"
    r"|\bno (?:PII|secrets?|credentials?|(?:personal|sensitive) data)(?: or \w+)? (?:is |are )?"
    r"(?:logged|stored|exposed|printed|collected|committed|involved)",
    re.IGNORECASE,
)
# "So readers never see half a file" praises, and "so the tests never run" objects.
_CONSEQUENCE = re.compile(r"\bso (?:[\w'-]+ ){1,4}(?:cannot|never) (?!be )", re.IGNORECASE)
# "It correctly stops when the file is missing" names a fault only as a case that is handled.
_HANDLED_CASE = re.compile(
    r"(\b(?:correctly|properly|gracefully|fails? closed)\b[^.,;]{0,60}?) (?:when|if)\b(?:(?! but )[^.,;])*",
    re.IGNORECASE,
)
# "The injection risk is fixed" names a fault only as one that is gone.
_PAST_FAULT = re.compile(
    r"(?:^|(?<=[.:;] ))(?:the|my|all|both|that|those) "
    r"(?:(?!(?:until|unless|before|if|once|when|after|and|but|so) )[\w`'/-]+ ){1,8}"
    r"(?:is|are|was|were|has been|have been) (?:now )?(?:fixed|resolved|addressed|corrected|gone)(?: now)?(?=[.,;!]|$)",
    re.IGNORECASE,
)
# A positive word inside a condition, as in "until it is verified", is not praise.
_CONDITION = re.compile(r"\b(?:before|until|unless|whether|if)\b[^.,;]*", re.IGNORECASE)
_FIXED = re.compile(r"[\W_]*+(?:addressed|resolved|fixed)\b", re.IGNORECASE)
_REPEATED = re.compile(r"\b(?:still|remains?|again|unchanged)\b", re.IGNORECASE)
# A vague sentence says that something is wrong, but not what.
_VAGUE = re.compile(
    r"\b(?:issues?|concerns?|items?|problems?|points?|changes|gaps?|blockers?|following|these)\b[^.]{0,60}"
    r"\b(?:below|above|addressed|fixed|resolved|required|needed|remain|found|identified)\b[\w ]{0,40}\W*$"
    r"|^(?:this|that|it) (?:must|needs to|should) be (?:addressed|fixed|resolved|changed)\b[\w ]{0,40}\W*$"
    r"|\bre-?submit|\b(?:needs?|requires?) (?:\w+ )?(?:revisions?|work)\W*$"
    r"|\b(?:cannot|not) (?:be )?(?:approved?|ready)\b[\w ]{0,30}\W*$|:[*_ ]*+$",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\be\.g\.)(?<!\bi\.e\.) (?=[A-Z*`])")


def is_filler(item: str) -> bool:
    """Tells whether the item is blank, or only says something like `None` or `No issues found`."""
    return not item.strip("-*_ ") or (_FILLER.match(item) is not None and not _CONTRAST.search(item))


def has_pass_mark(item: str) -> bool:
    """Tells whether the item is marked as passed, as in `**Traceability:** PASS (100%)` or `**Layout:** Validated.`"""
    is_marked = any(_PASS_MARK.match(text) for text in (item, _without_title(item))) or _CLOSING_MARK.search(item[-40:])
    return bool(is_marked) and not _CONTRAST.search(item)


def is_compliment(item: str) -> bool:
    """Tells whether the item is outright praise. `is_praise` would also accept the demand `Escape labels properly`."""
    return has_pass_mark(item) or (_COMPLIMENT.search(item) is not None and not finds_fault(item))


def is_praise(item: str) -> bool:
    body = _without_title(item)
    has_praise_words = _PRAISE_WORD.search(_CONDITION.sub("", body)) or _REASSURANCE.search(body)
    return is_compliment(item) or (has_praise_words is not None and not finds_fault(body))


def says_fixed(item: str) -> bool:
    """Tells whether a listed item says that an earlier objection has been dealt with."""
    return _FIXED.match(_without_title(item)) is not None


def says_repeated(item: str) -> bool:
    """Tells whether an objection says that an earlier review raised it too."""
    return _REPEATED.search(item) is not None and finds_fault(item)


def finds_fault(text: str) -> bool:
    return _criticism_score(text) > 0 and not has_pass_mark(text)


def _criticism_score(text: str) -> int:
    """Scores how plainly the text criticises. Zero means not at all, and the surer words count double."""
    text = _PAST_FAULT.sub("", text)
    text = _HANDLED_CASE.sub(r"\1", text)
    text = _REASSURANCE.sub("", text)
    text = _CONSEQUENCE.sub("", text)
    return 2 * len(_DEMAND_WORD.findall(text)) + len(_FAULT_WORD.findall(text))


def complaints(prose: str) -> list[str]:
    """Returns the sentences that say what is wrong. A proposed remedy is joined to the sentence before it."""
    found: list[str] = []
    before = ""
    for sentence in substantive_sentences(prose):
        if before and _REMEDY.match(sentence):
            sentence = f"{found.pop() if found and found[-1].endswith(before) else before} {sentence}"
        if finds_fault(sentence):
            found.append(sentence)
        before = sentence
    return found


def strongest(sentences: list[str]) -> list[str]:
    """Returns the few sentences that criticise most plainly, in their original order."""
    chosen = sorted(sentences, key=lambda sentence: -_criticism_score(sentence))[:MAX_SENTENCES]
    return [sentence for sentence in sentences if sentence in chosen]


def substantive_sentences(prose: str) -> list[str]:
    """Returns the sentences that are neither praise nor vague."""
    return [text for text in _SENTENCE_END.split(prose) if text and not is_praise(text) and not _VAGUE.search(text)]


def _without_title(item: str) -> str:
    title = _TITLE.match(item)
    return item[title.end() :].lstrip() if title else item
