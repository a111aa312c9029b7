"""Proof that a worktree's commits are merged.

A name only nominates a PR. The proof is that a merged PR which reached a trunk holds the tip, or that git finds the
changes in a trunk: a remote one if the branch's PR is merged, and any if the config trusts git's history.
"""

import re
from collections.abc import Sequence

from msgspec import structs

from cleanupd.model.facts import Candidate, Proof
from cleanupd.model.questions import (
    ChangesInTrunk,
    Found,
    HasCommitsBeyond,
    OpenPullInto,
    Pull,
    PullNumbered,
    PullsAtCommit,
    PullsOfBranch,
    PullsWithCommit,
    RemoteBranchesWith,
    RepoName,
    WhereLanded,
)
from cleanupd.model.report import Reason
from cleanupd.policy.answers import Answers, Untrustworthy, not_found
from cleanupd.policy.history_proof import own_tip, own_tips, prove_from_history
from cleanupd.policy.pull_proof import Nomination, Nominee, judge, nominees
from cleanupd.text import is_utf8

_MOST_OTHER_NAMES = 5

_Replies = list[tuple[Nomination, Found[tuple[Pull, ...]]]]


def prove_merged(candidate: Candidate, answers: Answers) -> Proof:
    repo = candidate.repo
    tip = candidate.tip
    if tip is None:
        return Proof(False, Reason.NO_PR, "it has no commits")
    if candidate.on_trunk:  # which has no PR of its own, so only its commit is looked up
        candidate = structs.replace(candidate, branch=None).with_listed(reflog=())
    try:
        if repo.asks_no_forge:
            return prove_from_history(candidate, tip, repo.all_trunks, answers)
        return _prove_from_forge(candidate, tip, answers)
    except Untrustworthy as why:
        return Proof(False, Reason.FORGE_UNKNOWN, str(why))


def _prove_from_forge(candidate: Candidate, tip: str, answers: Answers) -> Proof:
    questions = _nominations(candidate, tip)
    if not candidate.repo.forge_repos and not questions:
        unasked = Proof(False, Reason.NO_PR, 'no remote is on a known forge; add a [[forge]], or set proof = "git"')
        return _with_work_from_history(candidate, tip, unasked, answers, may_prove=False)
    replies = _ask(questions, answers)
    if questions and not replies:
        raise Untrustworthy(not_found(*dict.fromkeys(question.repo for question in questions)))
    if candidate.branch and any(found.default_branch == candidate.branch for _, found in replies):
        return Proof(False, Reason.PROTECTED, f"{candidate.branch} is a default branch")
    repos = list(dict.fromkeys(question.repo for question, _ in replies))
    ours = {None, *(found.repo_id for _, found in replies)}
    replies = _without_trunks(replies)
    if still_open := _open_pull(replies, ours, tip):
        return still_open

    targeting = [OpenPullInto(name, q.branch) for name in repos for q, _ in replies if isinstance(q, PullsOfBranch)]
    answers.expect(targeting)
    proof = judge(candidate, tip, nominees(replies), answers)
    if not proof.finished:
        proof = _under_another_name(candidate, tip, repos, ours, answers, proof)
    if proof.reason == Reason.UNMERGED_COMMITS:
        proof = _rebased(candidate, tip, nominees(replies), answers) or proof
    if not proof.finished and proof.reason != Reason.PR_OPEN:
        proof = _with_work_from_history(candidate, tip, proof, answers, candidate.repo.settings.proof == "any")
    for question in targeting:
        if proof.reason != Reason.PR_OPEN and (number := answers.value(question)):
            return Proof(False, Reason.PROTECTED, f"the open PR #{number} targets {question.branch}", number)
    return proof


def _nominations(candidate: Candidate, tip: str) -> list[Nomination]:
    repo = candidate.repo
    branch = candidate.branch
    questions: list[Nomination] = []
    if candidate.listed.registered:
        questions.append(PullNumbered(candidate.listed.registered.repo, candidate.listed.registered.number))
    if branch is None:
        return [*questions, *(PullsAtCommit(name, tip) for name in repo.forge_repos)]

    branches = [branch]
    upstream = repo.setting(f"branch.{branch}.merge") or ""
    if numbered := re.fullmatch(r"(refs/(?!heads/).+)/([1-9][0-9]{0,8})/head", upstream):
        fitting = [it for it in repo.remotes if it.on_known_forge and it.pull_refs == numbered[1]]
        homes = [it for it in fitting if it.name == repo.setting(f"branch.{branch}.remote")] or fitting
        questions += dict.fromkeys(PullNumbered(home.repo, int(numbered[2])) for home in homes)
    elif upstream.startswith("refs/heads/") and own_tip(candidate.listed.reflog):
        # With no commits of its own, a branch that was just cut from a merged one would pass for it.
        pushed_as = upstream.removeprefix("refs/heads/")
        if pushed_as != branch and not repo.is_trunk(pushed_as):
            branches.append(pushed_as)
    return [*questions, *(PullsOfBranch(name, b) for name in repo.forge_repos for b in branches if is_utf8(b))]


def _ask(questions: Sequence[Nomination], answers: Answers) -> _Replies:
    answers.require(questions)
    return [(question, found) for question in questions if (found := answers.find(question))]


def _without_trunks(replies: _Replies) -> _Replies:
    """A name can turn out to be a trunk that git has no record of."""
    return [
        (q, found) for q, found in replies if not (isinstance(q, PullsOfBranch) and q.branch == found.default_branch)
    ]


def _open_pull(replies: _Replies, ours: set[str | None], tip: str) -> Proof | None:
    for question, found in replies:
        for pull in found.value:
            is_a_strangers = isinstance(question, PullsOfBranch) and pull.head_repo not in ours and pull.head != tip
            if pull.state == "open" and not is_a_strangers:
                return Proof(False, Reason.PR_OPEN, f"PR #{pull.number} is open", pull.number)
    return None


def _under_another_name(
    candidate: Candidate, tip: str, repos: list[RepoName], ours: set[str | None], answers: Answers, so_far: Proof
) -> Proof:
    """As after `push origin HEAD:other`, or for a helper's branch that was merged into the PR's."""
    repo = candidate.repo
    own = own_tip(candidate.listed.reflog)
    has_own_commits = own == tip or (own and not answers.value(HasCommitsBeyond(repo.git_dir, own, (tip,))))
    # Otherwise no PR that is found so is its own, and only the idle policies care what has become of its tip.
    may_be_its_pr = has_own_commits and so_far.reason != Reason.NOT_ON_TRUNK
    if not (may_be_its_pr or repo.settings.idle.removes_any):
        return so_far
    replies = _pulls_by_tip(candidate, tip, repos, answers)
    if still_open := _open_pull(replies, ours, tip):
        if may_be_its_pr:
            return still_open
        at_its_head = any(it.pull.state == "open" and it.pull.head == tip for it in nominees(replies))
        if has_own_commits or at_its_head:
            return structs.replace(so_far, under_review_in=still_open.pr)
    # No reflog, as having once been at another PR's head proves nothing.
    proof = judge(candidate.with_listed(reflog=()), tip, nominees(replies), answers)
    if not may_be_its_pr:
        return structs.replace(so_far, work="none") if proof.finished else so_far
    closed_at_tip = any(it.pull.state == "closed" and it.pull.head == tip for it in nominees(replies))
    found = proof.finished or proof.reason == Reason.NOT_ON_TRUNK or (closed_at_tip and so_far.reason == Reason.NO_PR)
    return proof if found else so_far


def _pulls_by_tip(candidate: Candidate, tip: str, repos: list[RepoName], answers: Answers) -> _Replies:
    """By its id, and by the remote-tracking branches that hold it."""
    repo = candidate.repo
    which = RemoteBranchesWith(repo.git_dir, tip, tuple(repo.remote_trunks.values()), repo.remote_state)
    holders = answers.value(which) if repo.remote_branches else ()
    names = dict.fromkeys(repo.name_on_its_remote(name) for name in holders if name not in repo.remote_trunks)
    others = [name for name in names if name not in (candidate.branch, "HEAD") and is_utf8(name)][:_MOST_OTHER_NAMES]
    former = tuple(commit for commit in own_tips(candidate.listed.reflog) if commit != tip)
    questions: list[Nomination] = [PullsWithCommit(name, tip, former) for name in repos]
    return _without_trunks(_ask([*questions, *(PullsOfBranch(name, b) for name in repos for b in others)], answers))


def _rebased(candidate: Candidate, tip: str, nominated: list[Nominee], answers: Answers) -> Proof | None:
    """Its PR was merged with other commits than these, as after a rebase on the forge."""
    repo = candidate.repo
    trunks = tuple(candidate.repo.remote_trunks.items())
    merged = [nominee.pull for nominee in nominated if nominee.pull.state == "merged"]
    if not (merged and trunks):
        return None
    pull = max(merged, key=lambda it: it.merged_at)
    # A reviewer may have added to it, so that its changes are only a part of what landed. But if the PR's head was
    # made here, it is the user who has since taken the rest out.
    may_be_a_part = all(step.new != pull.head for step in candidate.listed.reflog)
    as_a_part = ChangesInTrunk(repo.git_dir, tip, (), trunks, pull.merged_at)
    try:
        whole = prove_from_history(candidate, tip, trunks, answers)
        if not (whole.finished or (may_be_a_part and whole.work == "own" and answers.value(as_a_part))):
            return None
    except Untrustworthy:  # as in a partial clone. The forge's word stands.
        return None
    detail = f"PR #{pull.number} merged with other commit ids, and git finds all of its changes in a remote trunk"
    return Proof(True, Reason.MERGED, detail, pull.number, max(pull.merged_at, whole.at or 0))


def _with_work_from_history(candidate: Candidate, tip: str, proof: Proof, answers: Answers, may_prove: bool) -> Proof:
    """What git knows of it goes into the advice, and tells `empty` whether it holds any work."""
    settings = candidate.repo.settings
    if not (may_prove or proof.reason == Reason.NO_PR or settings.idle.removes_empty):
        return proof
    try:
        local = prove_from_history(candidate, tip, candidate.repo.all_trunks, answers)
    except Untrustworthy:
        return proof
    if local.finished and may_prove and not proof.under_review_in:
        return local
    landing = answers.value(WhereLanded(candidate.repo.git_dir, tip, candidate.repo.all_trunks))
    if landing and landing.by_ancestry:
        return structs.replace(proof, work="none", found_in_trunk=(tip,))
    return structs.replace(proof, work="landed") if landing and proof.work == "own" else proof
