"""Proof that a worktree's commits are merged.

A name only nominates a PR. The proof is that the tip is the head, or one of the own commits, of a merged PR that
reached a trunk.
"""

import re
from collections.abc import Sequence

from cleanupd.model.facts import Candidate, Proof
from cleanupd.model.questions import (
    HasCommitsBeyond,
    OpenPullInto,
    Pull,
    PullNumbered,
    PullsAtCommit,
    PullsOfBranch,
    RepoName,
)
from cleanupd.model.reasons import Reason
from cleanupd.policy.answers import Answers, Untrustworthy, not_found
from cleanupd.policy.history_proof import own_tip, prove_from_history
from cleanupd.policy.stack_proof import Nomination, Nominee, nominees, way_to_trunk
from cleanupd.text import is_utf8


def prove_merged(candidate: Candidate, answers: Answers) -> Proof:
    if candidate.tip is None:
        return Proof(False, Reason.NO_PR, "it has no commits")
    try:
        if candidate.repo.settings.proof == "git":
            return prove_from_history(candidate, candidate.tip, answers)
        return _prove_from_forge(candidate, candidate.tip, answers)
    except Untrustworthy as why:
        return Proof(False, Reason.FORGE_UNKNOWN, str(why))


def _prove_from_forge(candidate: Candidate, tip: str, answers: Answers) -> Proof:
    questions = _nominations(candidate, tip)
    if not candidate.repo.forge_repos and not questions:
        return Proof(False, Reason.NO_PR, 'no remote is on a known forge; add a [[forge]], or set proof = "git"')
    answers.require(questions)
    replies = [(question, found) for question in questions if (found := answers.find(question))]
    if questions and not replies:
        raise Untrustworthy(not_found(*dict.fromkeys(question.repo for question in questions)))
    if any(found.default_branch == candidate.branch is not None for _, found in replies):
        return Proof(False, Reason.PROTECTED, f"{candidate.branch} is a default branch")

    ours = {None, *(found.repo_id for _, found in replies)}
    # An upstream can turn out to be a trunk that git has no record of.
    replies = [
        (q, found) for q, found in replies if not (isinstance(q, PullsOfBranch) and q.branch == found.default_branch)
    ]
    for question, found in replies:
        for pull in found.value:
            if pull.state == "open" and (pull.head_repo in ours or not isinstance(question, PullsOfBranch)):
                return Proof(False, Reason.PR_OPEN, f"PR #{pull.number} is open", pull.number)

    proof = _judge(candidate, tip, sorted(nominees(replies), key=lambda nominee: -nominee.pull.number), answers)
    if not proof.finished:
        return proof
    branches = dict.fromkeys(question.branch for question, _ in replies if isinstance(question, PullsOfBranch))
    repos = dict.fromkeys(question.repo for question, _ in replies)
    return _targeted_by(list(branches), list(repos), answers) or proof


def _targeted_by(branches: Sequence[str], repos: Sequence[RepoName], answers: Answers) -> Proof | None:
    """It costs a second request, so it is asked only about what is merged."""
    questions = [OpenPullInto(name, branch) for name in repos for branch in branches]
    answers.require(questions)
    for question in questions:
        if number := answers.value(question):
            return Proof(False, Reason.PROTECTED, f"the open PR #{number} targets {question.branch}", number)
    return None


def _nominations(candidate: Candidate, tip: str) -> list[Nomination]:
    repo, branch = candidate.repo, candidate.branch
    questions: list[Nomination] = []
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


def _judge(candidate: Candidate, tip: str, found: list[Nominee], answers: Answers) -> Proof:
    merged = [nominee for nominee in found if nominee.pull.state == "merged"]
    closed = [nominee.pull for nominee in found if nominee.pull.state == "closed"]
    stacked = None
    # The cheapest evidence first: only the last kind costs a request.
    for holders in (_with_tip_as_head, _synced_since, _with_tip_among_commits):
        for nominee in holders(candidate, tip, merged, answers):
            pull = nominee.pull
            arrival = way_to_trunk(candidate.repo, nominee, pull.head if holders is _synced_since else tip, answers)
            if trunk_pull := arrival.through:
                through = "" if trunk_pull is pull else f" through PR #{trunk_pull.number}"
                detail = f"PR #{pull.number} merged into {trunk_pull.base}{through}"
                return Proof(True, Reason.MERGED, detail, pull.number, trunk_pull.merged_at)
            stacked = stacked or _not_on_trunk(pull, arrival.dropped_from)
    if stacked:
        return stacked
    if abandoned := [pull for pull in closed if pull.head == tip or not merged]:
        return Proof(False, Reason.PR_CLOSED, f"PR #{abandoned[0].number} was closed unmerged", abandoned[0].number)
    if merged:
        number = merged[0].pull.number
        return Proof(False, Reason.UNMERGED_COMMITS, f"PR #{number} merged without commit {tip[:8]}", number)
    return Proof(False, Reason.NO_PR, f"no PR for {candidate.branch or f'the detached commit {tip[:8]}'}")


def _not_on_trunk(pull: Pull, parent: Pull | None) -> Proof:
    fate = "which has not reached a trunk"
    if parent:
        fate = f"but it is neither in what PR #{parent.number} merged from there, nor in a trunk as last fetched"
    return Proof(False, Reason.NOT_ON_TRUNK, f"PR #{pull.number} merged into {pull.base}, {fate}", pull.number)


def _with_tip_as_head(candidate: Candidate, tip: str, merged: list[Nominee], answers: Answers) -> list[Nominee]:
    return [nominee for nominee in merged if nominee.pull.head == tip]


def _synced_since(candidate: Candidate, tip: str, merged: list[Nominee], answers: Answers) -> list[Nominee]:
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


def _with_tip_among_commits(candidate: Candidate, tip: str, merged: list[Nominee], answers: Answers) -> list[Nominee]:
    lists = {n: n.commits for n in merged if n.pull.head != tip}
    answers.require(list(lists.values()))
    return [nominee for nominee, question in lists.items() if tip in answers.value(question)]
