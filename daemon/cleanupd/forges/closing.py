"""The keywords by which a PR or a commit closes an issue."""

import re

MAY_CLOSE = "(clos|fix|resolv)[a-z]*:?[[:blank:]]+#[0-9]"  # for git to search by
_CLOSES = r"(?i)(?<![\w-])(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?[ \t]+#([0-9]{1,9})(?![\w-])"


def closed_issues(text: str) -> list[int]:
    return [int(number) for number in re.findall(_CLOSES, text)]
