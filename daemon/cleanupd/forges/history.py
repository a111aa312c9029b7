"""Answers questions from git's own history, with no forge.

An answer depends only on its question, which names commits by their ids, so it is kept as a memo.
"""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from cleanupd.errors import ErrorBoundary
from cleanupd.git.objects import find_messages, has_commits_not_in, remote_branches_with
from cleanupd.git.run import Git
from cleanupd.model.history_questions import (
    ChangesInTrunk,
    HasCommitsBeyond,
    HistoryQuestion,
    IssuesClosedBy,
    RemoteBranchesWith,
    WhereLanded,
)
from cleanupd.model.questions import Answer, Found, Unanswered
from cleanupd.model.state import Memos
from cleanupd.system.concurrency import map_parallel

_Answers = dict[HistoryQuestion[Any], Answer]

# The keywords that close an issue, as in "Fixes #7". Git searches with the loose regex, and the exact one decides.
_CLOSES_LOOSE = "(clos|fix|resolv)[a-z]*:?[[:blank:]]+#[0-9]"
_CLOSES_EXACT = r"(?i)(?<![\w-])(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?[ \t]+#([0-9]{1,9})(?![\w-])"

# A memo holds the digest of its question, and the answer.
_MEMO_TYPES: dict[type, Any] = {
    HasCommitsBeyond: tuple[str, bool],
    ChangesInTrunk: tuple[str, bool],
    RemoteBranchesWith: tuple[str, tuple[str, ...]],
    IssuesClosedBy: tuple[str, dict[int, float]],
}


def ask_history(git: Git, memos: Memos, questions: Sequence[HistoryQuestion[Any]]) -> _Answers:
    """Answers each question from its memo, or else from git. A failure in git becomes an `Unanswered`."""
    answers: _Answers = {}
    batches: dict[object, list[HistoryQuestion[Any]]] = defaultdict(list)
    singles: list[list[HistoryQuestion[Any]]] = []
    for question in questions:
        if remembered := _recall(memos, question):
            answers[question] = remembered
        elif isinstance(question, WhereLanded | RemoteBranchesWith):
            batches[type(question), question.git_dir, question.trunks].append(question)
        else:
            singles.append([question])

    ask = partial(_ask_batch, git, memos)
    for fresh in [*map(ask, batches.values()), *map_parallel(ask, singles)]:
        answers.update(fresh)
        for question, answer in fresh.items():
            if type(question) in _MEMO_TYPES and isinstance(answer, Found):
                memos.put(_memo_key(question), (_digest(question), answer.value))
    return answers


def closed_issues(text: str) -> list[int]:
    """Returns the numbers of the issues that a commit message or a PR's text says it closes."""
    return [int(number) for number in re.findall(_CLOSES_EXACT, text)]


def _recall(memos: Memos, question: HistoryQuestion[Any]) -> Found[Any] | None:
    if isinstance(question, WhereLanded):  # `Landings` keeps its own memos
        return None
    memo = memos.get(_memo_key(question), _MEMO_TYPES[type(question)])
    return Found(memo[1]) if memo and memo[0] == _digest(question) else None


def _ask_batch(git: Git, memos: Memos, batch: Sequence[HistoryQuestion[Any]]) -> _Answers:
    """Answers questions of one type about one repo. An error leaves only this batch unanswered."""
    git_dir = batch[0].git_dir
    with ErrorBoundary() as boundary:
        return dict(zip(batch, _ask_git(git.at(git_dir), memos, batch), strict=True))
    return dict.fromkeys(batch, Unanswered(f"{git_dir}: {boundary.error}"))


def _ask_git(git: Git, memos: Memos, batch: Sequence[Any]) -> list[Answer]:
    """Returns the answers in order. Only the first two types of question come in batches of more than one."""
    match batch[0]:
        case WhereLanded(git_dir=git_dir, trunks=trunks):
            from cleanupd.forges.landings import Landings  # slow to import, and many sweeps need no search

            tips = [question.tip for question in batch]
            landings = Landings(git, git_dir, memos, trunks).of(tips)
            results = [landings[tip] for tip in tips]
            return [result if isinstance(result, Unanswered) else Found(result) for result in results]
        case RemoteBranchesWith(trunks=trunk_tips):
            commits = [question.commit for question in batch]
            branches = remote_branches_with(git, commits, trunk_tips)
            return [Found(branches[commit]) for commit in commits]
        case HasCommitsBeyond(tip=tip, known=known):
            return [Found(has_commits_not_in(git, tip, known))]
        case ChangesInTrunk() as question:
            from cleanupd.git.merge_detection import trunk_has_changes

            return [Found(trunk_has_changes(git, question))]
    assert isinstance(batch[0], IssuesClosedBy)
    return [Found(_closing_times(git, batch[0].commits))]


def _closing_times(git: Git, tips: Sequence[str]) -> dict[int, float]:
    """Returns, for each issue number, the time of the newest commit that closes the issue."""
    closed: dict[int, float] = {}
    for time, message in find_messages(git, tips, _CLOSES_LOOSE):
        for number in closed_issues(message):
            closed[number] = max(closed.get(number, 0), float(time))
    return closed


def _memo_key(question: HistoryQuestion[Any]) -> str:
    """Returns a question's memo key. The trunks are left out, so that a new trunk commit replaces the old memo."""
    subject: object = None
    if isinstance(question, HasCommitsBeyond):
        subject = question.tip, question.known[:1]
    elif isinstance(question, ChangesInTrunk):
        subject = question.tip, question.own, question.since
    elif isinstance(question, RemoteBranchesWith):
        subject = question.commit
    return f"history {_digest((type(question).__name__, question.git_dir, subject))}"


def _digest(value: object) -> str:
    return hashlib.sha256(os.fsencode(repr(value))).hexdigest()[:32]
