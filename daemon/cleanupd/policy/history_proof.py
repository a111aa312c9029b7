"""Proves from git's history alone that a branch is merged: it had commits of its own, and a trunk has them all."""

import re
from collections.abc import Sequence

from cleanupd.model.facts import Candidate, Proof, ReflogEntry
from cleanupd.model.history_questions import WhereLanded
from cleanupd.model.report import Reason
from cleanupd.policy.answers import Answers

# These match reflog messages. Merges and fast-forwards do not count as work of the branch's own.
_MADE_A_COMMIT = re.compile(r"commit\b(?! \(merge\))|cherry-pick\b(?!: fast-forward$)|(revert|am)\b")
_REBASED = re.compile(r"(rebase|pull)\b.*\(finish\)")


def prove_from_history(candidate: Candidate, tip: str, trunks: tuple[tuple[str, str], ...], answers: Answers) -> Proof:
    """Returns whether the branch was merged, squashed or rebased into one of `trunks`, each a name and a commit."""
    git_dir = candidate.repo.git_dir
    landing = answers.value(WhereLanded(git_dir, tip, trunks))
    if landing is None:
        return Proof(False, Reason.UNMERGED_COMMITS, f"commit {tip[:8]} is in no trunk")
    found: tuple[str, ...] = (tip,)
    if landing.by_ancestry:
        # The tip is a commit of the trunk. That is also true of a new branch, and of a branch that was reset to the
        # trunk and left its work behind. So the last commit that was made on the branch must have landed too.
        own = last_own_commit(candidate.listed.reflog)
        if own is None:
            return Proof(False, Reason.NO_PR, "it has no commits of its own", work="none", found_in_trunk=found)
        if (landing := answers.value(WhereLanded(git_dir, own, trunks))) is None:
            detail = f"commit {own[:8]} is in no trunk"
            return Proof(False, Reason.UNMERGED_COMMITS, detail, work="none", found_in_trunk=found)
        found = tuple(dict.fromkeys((tip, own)))
    how = "merged" if landing.by_ancestry else "squashed or rebased"
    return Proof(True, Reason.MERGED, f"{how} into {landing.trunk}", at=landing.at, found_in_trunk=found)


def last_own_commit(reflog: Sequence[ReflogEntry]) -> str | None:
    """Returns the last commit that was made on the branch, under its new id if it was rebased since."""
    return next(reversed(own_commits(reflog)), None)


def commits_made(reflog: Sequence[ReflogEntry]) -> list[str]:
    """Returns the commits that were made on the branch. A merge, a rebase or a reset makes none."""
    return [entry.new for entry in reflog if _MADE_A_COMMIT.match(entry.message)]


def own_commits(reflog: Sequence[ReflogEntry]) -> list[str]:
    """Returns the branch's tip after each commit that was made on it and after each later rebase, oldest first."""
    tips: list[str] = []
    for entry in reflog:
        # A rebase that ends on its new base has dropped every commit, whether or not that base has their changes.
        rebased = _REBASED.match(entry.message) and not entry.message.endswith(f" onto {entry.new}")
        if _MADE_A_COMMIT.match(entry.message) or (tips and rebased):
            tips.append(entry.new)
    return tips
