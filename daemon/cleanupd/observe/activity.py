"""When a worktree was last active. What is cheap to know gives the earliest that this can be.

Only once that is long enough ago are its files walked, and the newest write is then remembered. So a worktree that is
not idle yet is walked again only when it would be.
"""

import os
from dataclasses import replace

from cleanupd.model.facts import Candidate
from cleanupd.model.repo import Worktree
from cleanupd.model.state import Memos
from cleanupd.observe.agent_records import last_transcript_time
from cleanupd.system.usage import measure


def with_remembered_write(candidate: Candidate, memos: Memos) -> Candidate:
    written = memos.get(_key(candidate.worktree), float) if candidate.worktree else None
    return replace(candidate, last_active=max(candidate.last_active, written)) if written else candidate


def with_newest_write(candidate: Candidate, memos: Memos) -> Candidate:
    worktree = candidate.worktree
    if worktree and candidate.missing_since is None and not os.path.islink(worktree.path):
        memos.put(_key(worktree), max(measure(worktree.path).newest, last_transcript_time(worktree.path)))
    return replace(with_remembered_write(candidate, memos), files_dated=True)


def _key(worktree: Worktree) -> str:
    return f"written {worktree.admin} {worktree.born_ns}"
