"""Answers from git's own history. They depend on commit ids alone, so each is worked out once."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from cleanupd.errors import describe
from cleanupd.forges.closing import MAY_CLOSE, closed_issues
from cleanupd.forges.landings import Landings
from cleanupd.git.landing import trunk_has_changes
from cleanupd.git.objects import find_messages, has_commits_beyond, remote_branches_with
from cleanupd.git.run import Git
from cleanupd.model.questions import (
    Answer,
    ChangesInTrunk,
    Found,
    HasCommitsBeyond,
    HistoryQuestion,
    IssuesClosedBy,
    RemoteBranchesWith,
    Unanswered,
    WhereLanded,
)
from cleanupd.model.state import Memos
from cleanupd.system.parallel import map_parallel

_Answers = dict[HistoryQuestion[Any], Answer]

# A memo has the digest of its question, and the answer.
_MEMO_TYPES: dict[type, Any] = {
    HasCommitsBeyond: tuple[str, bool],
    ChangesInTrunk: tuple[str, bool],
    RemoteBranchesWith: tuple[str, tuple[str, ...]],
    IssuesClosedBy: tuple[str, dict[int, float]],
}


def ask_history(git: Git, memos: Memos, questions: Sequence[HistoryQuestion[Any]]) -> _Answers:
    answers = _ask_where_landed(git, memos, [it for it in questions if isinstance(it, WhereLanded)])
    new = []
    for question in questions:
        if question not in answers:
            remembered = memos.get(_key(question), _MEMO_TYPES[type(question)])
            if remembered and remembered[0] == _digest(question):
                answers[question] = Found(remembered[1])
            else:
                new.append(question)

    fresh = _ask_for_remote_branches(git, [it for it in new if isinstance(it, RemoteBranchesWith)])
    others = [question for question in new if question not in fresh]
    fresh.update(zip(others, map_parallel(partial(_ask_alone, git), others), strict=True))
    for question, answer in fresh.items():
        if isinstance(answer, Found):
            memos.put(_key(question), (_digest(question), answer.value))
    return answers | fresh


def _ask_where_landed(git: Git, memos: Memos, questions: Sequence[WhereLanded]) -> _Answers:
    groups = defaultdict(list)
    for question in questions:
        groups[question.git_dir, question.trunks].append(question)
    answers: _Answers = {}
    for (git_dir, trunks), group in groups.items():
        tips = [question.tip for question in group]
        try:
            found = Landings(git.at(git_dir), git_dir, memos, trunks).of(tips)
        except Exception as error:
            found = dict.fromkeys(tips, error)
        for question in group:
            result = found[question.tip]
            answers[question] = _failed(git_dir, result) if isinstance(result, Exception) else Found(result)
    return answers


def _ask_for_remote_branches(git: Git, questions: Sequence[RemoteBranchesWith]) -> _Answers:
    groups = defaultdict(list)
    for question in questions:
        groups[question.git_dir, question.trunks].append(question)
    answers: _Answers = {}
    for (git_dir, trunks), group in groups.items():
        try:
            holders = remote_branches_with(git.at(git_dir), [question.commit for question in group], trunks)
        except Exception as error:
            answers.update(dict.fromkeys(group, _failed(git_dir, error)))
        else:
            answers.update({question: Found(holders[question.commit]) for question in group})
    return answers


def _ask_alone(git: Git, question: HistoryQuestion[Any]) -> Answer:
    git = git.at(question.git_dir)
    try:
        if isinstance(question, HasCommitsBeyond):
            return Found(has_commits_beyond(git, question.tip, question.known))
        if isinstance(question, ChangesInTrunk):
            return Found(trunk_has_changes(git, question))
        assert isinstance(question, IssuesClosedBy)
        return Found(_closing_times(git, question.commits))
    except Exception as error:
        return _failed(question.git_dir, error)


def _closing_times(git: Git, tips: Sequence[str]) -> dict[int, float]:
    closed: dict[int, float] = {}
    for time, message in find_messages(git, tips, MAY_CLOSE):
        for number in closed_issues(message):
            closed[number] = max(closed.get(number, 0), float(time))
    return closed


def _failed(git_dir: Path, error: Exception) -> Unanswered:
    return Unanswered(f"{git_dir}: {describe(error)}")


def _key(question: HistoryQuestion[Any]) -> str:
    """Without the trunks, so that their moving replaces a memo and does not add one."""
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
