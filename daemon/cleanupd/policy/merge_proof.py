"""Proof that a worktree's commits are merged.

A name only nominates a PR. The proof is that the tip is the head, or one of the own commits, of a merged PR that
reached a trunk.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from cleanupd.model.facts import Candidate, Proof
from cleanupd.model.questions import (
    CommitsOfPull,
    ForgeQuestion,
    Found,
    HasCommitsBeyond,
    Pull,
    PullNumbered,
    PullsAtCommit,
    PullsOfBranch,
    RepoName,
)
from cleanupd.model.repo import Repo
from cleanupd.policy.answers import Answers, Untrustworthy, not_found
from cleanupd.policy.history_proof import own_tip, prove_from_history
from cleanupd.text import is_utf8

_Nomination = ForgeQuestion[tuple[Pull, ...]]


@dataclass(frozen=True, slots=True)
class _Nominee:
    pull: Pull
    repo: RepoName
    repo_id: str
    default_branch: str | None


def prove_merged(candidate: Candidate, answers: Answers) -> Proof:
    if candidate.tip is None:
        return Proof(False, "no-pr", "it has no commits")
    try:
        if candidate.repo.settings.proof == "git":
            return prove_from_history(candidate, candidate.tip, answers)
        return _prove_from_forge(candidate, candidate.tip, answers)
    except Untrustworthy as why:
        return Proof(False, "forge-unknown", str(why))


def _prove_from_forge(candidate: Candidate, tip: str, answers: Answers) -> Proof:
    questions = _nominations(candidate, tip)
    if not candidate.repo.forge_repos and not questions:
        return Proof(False, "no-pr", 'no remote is on a known forge; add a [[forge]], or set proof = "git"')
    answers.require(questions)
    replies = [(question, found) for question in questions if (found := answers.find(question))]
    if questions and not replies:
        raise Untrustworthy(not_found(*dict.fromkeys(question.repo for question in questions)))
    if any(found.default_branch == candidate.branch is not None for _, found in replies):
        return Proof(False, "protected", f"{candidate.branch} is a default branch")

    ours = {None, *(found.repo_id for _, found in replies)}
    # An upstream can turn out to be a trunk that git has no record of.
    replies = [
        (q, found) for q, found in replies if not (isinstance(q, PullsOfBranch) and q.branch == found.default_branch)
    ]
    for question, found in replies:
        for pull in found.value:
            if pull.state == "open" and (pull.head_repo in ours or not isinstance(question, PullsOfBranch)):
                return Proof(False, "pr-open", f"PR #{pull.number} is open", pull.number)

    return _judge(candidate, tip, sorted(_nominees(replies), key=lambda nominee: -nominee.pull.number), answers)


def _nominees(replies: Sequence[tuple[_Nomination, Found[tuple[Pull, ...]]]]) -> list[_Nominee]:
    every = (
        _Nominee(pull, q.repo, found.repo_id, found.default_branch) for q, found in replies for pull in found.value
    )
    return list(dict.fromkeys(every))


def _nominations(candidate: Candidate, tip: str) -> list[_Nomination]:
    repo, branch = candidate.repo, candidate.branch
    questions: list[_Nomination] = []
    if candidate.registered:
        questions.append(PullNumbered(candidate.registered.repo, candidate.registered.number))
    if branch is None:
        return [*questions, *(PullsAtCommit(name, tip) for name in repo.forge_repos)]

    branches = [branch]
    upstream = repo.setting(f"branch.{branch}.merge") or ""
    if numbered := re.fullmatch(r"refs/pull/([1-9][0-9]{0,8})/head", upstream):
        remote = repo.setting(f"branch.{branch}.remote")
        homes = [r.repo for r in repo.remotes if r.name == remote and r.on_known_forge] or repo.forge_repos
        questions += [PullNumbered(name, int(numbered[1])) for name in homes]
    elif upstream.startswith("refs/heads/") and own_tip(candidate.reflog):
        # With no commits of its own, a branch that was just cut from a merged one would pass for it.
        pushed_as = upstream.removeprefix("refs/heads/")
        branches += [] if pushed_as == branch or repo.is_trunk(pushed_as) else [pushed_as]
    return [*questions, *(PullsOfBranch(name, b) for name in repo.forge_repos for b in branches if is_utf8(b))]


def _judge(candidate: Candidate, tip: str, nominees: list[_Nominee], answers: Answers) -> Proof:
    merged = [nominee for nominee in nominees if nominee.pull.state == "merged"]
    closed = [nominee.pull for nominee in nominees if nominee.pull.state == "closed"]
    stacked = None
    # The cheapest evidence first: only the last kind costs a request.
    for holders in (_with_tip_as_head, _synced_since, _with_tip_among_commits):
        for nominee in holders(candidate, tip, merged, answers):
            pull = nominee.pull
            if trunk_pull := _way_to_trunk(candidate.repo, nominee, answers, set()):
                through = "" if trunk_pull is pull else f" through PR #{trunk_pull.number}"
                detail = f"PR #{pull.number} merged into {trunk_pull.base}{through}"
                return Proof(True, "merged", detail, pull.number, trunk_pull.merged_at)
            stacked = stacked or pull
    if stacked:
        detail = f"PR #{stacked.number} merged into {stacked.base}, which has not reached a trunk"
        return Proof(False, "not-on-trunk", detail, stacked.number)
    if abandoned := [pull for pull in closed if pull.head == tip or not merged]:
        return Proof(False, "pr-closed", f"PR #{abandoned[0].number} was closed unmerged", abandoned[0].number)
    if merged:
        number = merged[0].pull.number
        return Proof(False, "unmerged-commits", f"PR #{number} merged without commit {tip[:8]}", number)
    return Proof(False, "no-pr", f"no PR for {candidate.branch or f'the detached commit {tip[:8]}'}")


def _with_tip_as_head(candidate: Candidate, tip: str, merged: list[_Nominee], answers: Answers) -> list[_Nominee]:
    return [nominee for nominee in merged if nominee.pull.head == tip]


def _synced_since(candidate: Candidate, tip: str, merged: list[_Nominee], answers: Answers) -> list[_Nominee]:
    """The branch was once at the PR's head, and has since only taken in its trunk."""
    repo = candidate.repo
    visited = {commit for entry in candidate.reflog for commit in (entry.old, entry.new)} - {tip}
    return [
        nominee
        for nominee in merged
        if candidate.branch
        and nominee.pull.head in visited
        and not answers.value(HasCommitsBeyond(repo.git_dir, tip, (nominee.pull.head, *repo.remote_trunks.values())))
    ]


def _with_tip_among_commits(candidate: Candidate, tip: str, merged: list[_Nominee], answers: Answers) -> list[_Nominee]:
    lists = {n: CommitsOfPull(n.repo, n.pull.number, n.pull.head) for n in merged if n.pull.head != tip}
    answers.require(list(lists.values()))
    return [nominee for nominee, question in lists.items() if tip in answers.value(question)]


def _way_to_trunk(repo: Repo, nominee: _Nominee, answers: Answers, seen: set[_Nominee]) -> Pull | None:
    """The PR that took this one into a trunk: itself, or one further down its stack."""
    pull = nominee.pull
    if pull.base == nominee.default_branch or repo.is_trunk(pull.base):
        return pull
    seen.add(nominee)
    # A stack within a fork ends in a PR to its upstream.
    questions = [PullsOfBranch(name, pull.base) for name in dict.fromkeys((nominee.repo, *repo.forge_repos))]
    answers.require(questions)
    for parent in _nominees([(question, found) for question in questions if (found := answers.find(question))]):
        carried_it = parent.pull.state == "merged" and parent.pull.merged_at >= pull.merged_at
        same_branch = parent.repo.host == nominee.repo.host and parent.pull.head_repo == nominee.repo_id
        if carried_it and same_branch and parent not in seen and (last := _way_to_trunk(repo, parent, answers, seen)):
            return last
    return None
