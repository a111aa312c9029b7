"""Proof from git's history alone: the branch had commits of its own, and all of them are in a trunk."""

import re
from collections.abc import Sequence

from cleanupd.model.facts import Candidate, Proof, ReflogEntry
from cleanupd.model.questions import WhereLanded
from cleanupd.model.report import Reason
from cleanupd.policy.answers import Answers

_MADE_A_COMMIT = re.compile(r"commit\b(?! \(merge\))|cherry-pick\b(?!: fast-forward$)|(revert|am)\b")
_REBASED = re.compile(r"(rebase|pull)\b.*\(finish\)")


def own_tip(reflog: Sequence[ReflogEntry]) -> str | None:
    """The last commit that was made on this branch, as any later rebase left it."""
    tips = own_tips(reflog)
    return tips[-1] if tips else None


def own_tips(reflog: Sequence[ReflogEntry]) -> list[str]:
    tips: list[str] = []
    for entry in reflog:
        # A rebase that ends on its new base has dropped every commit, whether or not that base has their changes.
        rebased = _REBASED.match(entry.message) and not entry.message.endswith(f" onto {entry.new}")
        if _MADE_A_COMMIT.match(entry.message) or (tips and rebased):
            tips.append(entry.new)
    return tips


def prove_from_history(candidate: Candidate, tip: str, trunks: tuple[tuple[str, str], ...], answers: Answers) -> Proof:
    git_dir = candidate.repo.git_dir
    landing = answers.value(WhereLanded(git_dir, tip, trunks))
    if landing is None:
        return Proof(False, Reason.UNMERGED_COMMITS, f"commit {tip[:8]} is in no trunk")
    found: tuple[str, ...] = (tip,)
    if landing.by_ancestry:
        # So is a branch that was just created, and one that was reset to its trunk and left its work behind.
        own = own_tip(candidate.listed.reflog)
        if own is None:
            return Proof(False, Reason.NO_PR, "it has no commits of its own", work="none", found_in_trunk=found)
        if (landing := answers.value(WhereLanded(git_dir, own, trunks))) is None:
            detail = f"commit {own[:8]} is in no trunk"
            return Proof(False, Reason.UNMERGED_COMMITS, detail, work="none", found_in_trunk=found)
        found = tuple(dict.fromkeys((tip, own)))
    how = "merged" if landing.by_ancestry else "squashed or rebased"
    return Proof(True, Reason.MERGED, f"{how} into {landing.trunk}", at=landing.at, found_in_trunk=found)
