"""Answers from git's own history. They depend on commit ids alone, so each is worked out once."""

import hashlib
import os
from typing import Any

from cleanupd.errors import describe
from cleanupd.forges.closing import MAY_CLOSE, closed_issues
from cleanupd.git.history import find_messages, has_commits_beyond
from cleanupd.git.landing import find_landing, trunk_has_changes
from cleanupd.git.refs import remote_branches_with
from cleanupd.git.run import Git
from cleanupd.model.memos import Memos
from cleanupd.model.questions import (
    Answer,
    ChangesInTrunk,
    Found,
    HasCommitsBeyond,
    HistoryQuestion,
    IssuesClosedBy,
    Landing,
    RemoteBranchesWith,
    Unanswered,
    WhereLanded,
)

_ANSWER_TYPES: dict[type, Any] = {
    HasCommitsBeyond: tuple[bool],
    ChangesInTrunk: tuple[bool],
    RemoteBranchesWith: tuple[tuple[str, ...]],
    WhereLanded: tuple[Landing | None],
    IssuesClosedBy: tuple[dict[int, float]],
}


def ask_history(git: Git, memos: Memos, question: HistoryQuestion[Any]) -> Answer:
    key = f"history {hashlib.sha256(os.fsencode(repr(question))).hexdigest()[:32]}"
    if remembered := memos.get(key, _ANSWER_TYPES[type(question)]):
        return Found(remembered[0])
    try:
        value = _work_out(git.at(question.git_dir), question)
    except Exception as error:
        return Unanswered(f"{question.git_dir}: {describe(error)}")
    memos.put(key, (value,))
    return Found(value)


def _work_out(git: Git, question: HistoryQuestion[Any]) -> object:
    if isinstance(question, HasCommitsBeyond):
        return has_commits_beyond(git, question.tip, question.known)
    if isinstance(question, WhereLanded):
        return find_landing(git, question.git_dir, question.tip, question.trunks)
    if isinstance(question, RemoteBranchesWith):
        return remote_branches_with(git, question.commit)
    if isinstance(question, ChangesInTrunk):
        return trunk_has_changes(git, question)
    assert isinstance(question, IssuesClosedBy)
    closed: dict[int, float] = {}
    for time, message in find_messages(git, question.commits, MAY_CLOSE):
        for number in closed_issues(message):
            closed[number] = max(closed.get(number, 0), float(time))
    return closed
