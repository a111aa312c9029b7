"""Proves that the commits of a worktree or branch are merged.

A branch's name only helps to find PRs, and proves nothing. With a forge, the proof tries these steps in order:

1. Look up the PRs of the branch. An open PR keeps the branch.
2. Look among them for a merged PR that has the tip and reached a trunk (`pull_proof.py`). This is the usual case.
3. Do the same with PRs that are found by the tip, in case the work was pushed under another name.
4. If the PR was merged without the tip, as after a rebase on the forge, look for the changes in a remote trunk.
5. Ask git's history (`history_proof.py`), which counts as proof only with `proof = "any"`.

Even a merged branch stays while an open PR targets it.
"""

import re

from msgspec import structs

from cleanupd.model.facts import Candidate, Proof
from cleanupd.model.history_questions import ChangesInTrunk, HasCommitsBeyond, RemoteBranchesWith, WhereLanded
from cleanupd.model.questions import OpenPullInto, PullNumbered, PullsAtCommit, PullsOfBranch, PullsWithCommit, RepoName
from cleanupd.model.report import Reason
from cleanupd.policy.answers import Answers, NoReliableAnswer, not_found
from cleanupd.policy.history_proof import last_own_commit, own_commits, prove_from_history
from cleanupd.policy.pull_proof import FoundPull, PullLookup, Replies, look_up, prove_from_pulls, pulls_in
from cleanupd.text import is_utf8

_MAX_OTHER_BRANCHES = 5


def prove_merged(candidate: Candidate, answers: Answers) -> Proof:
    """Returns a proof that the candidate is merged, or an unfinished `Proof` that says why it is not."""
    repo = candidate.repo
    tip = candidate.tip
    if tip is None:
        return Proof(False, Reason.NO_PR, "it has no commits", work="none" if candidate.is_missing else "own")
    if candidate.on_trunk:  # a trunk has no PR of its own, so treat the tip as a detached commit
        candidate = structs.replace(candidate, branch=None).with_listed(reflog=())
    try:
        if repo.asks_no_forge:
            return prove_from_history(candidate, tip, repo.all_trunks, answers)
        return _prove_from_forge(candidate, tip, answers)
    except NoReliableAnswer as why:
        return Proof(False, Reason.FORGE_UNKNOWN, str(why))


def _prove_from_forge(candidate: Candidate, tip: str, answers: Answers) -> Proof:
    lookups = _first_lookups(candidate, tip)
    if not candidate.repo.forge_repos and not lookups:
        no_forge = Proof(False, Reason.NO_PR, 'no remote is on a known forge; add a [[forge]], or set proof = "git"')
        return _consult_history(candidate, tip, no_forge, answers, may_prove=False)
    if _upstream_is_gone(candidate):
        answers.foresee([OpenPullInto(it.repo, it.branch) for it in lookups if isinstance(it, PullsOfBranch)])
    replies = look_up(lookups, answers)
    if lookups and not replies:
        raise NoReliableAnswer(not_found(*dict.fromkeys(lookup.repo for lookup in lookups)))
    if candidate.branch and any(found.default_branch == candidate.branch for _, found in replies):
        return Proof(False, Reason.PROTECTED, f"{candidate.branch} is a default branch")
    repos = list(dict.fromkeys(lookup.repo for lookup, _ in replies))
    our_ids = {None, *(found.repo_id for _, found in replies)}  # None is a deleted fork, which may have been ours
    replies = _without_default_branches(replies)
    if still_open := _open_pull(replies, our_ids, tip):
        return still_open

    targeting = [OpenPullInto(name, q.branch) for name in repos for q, _ in replies if isinstance(q, PullsOfBranch)]
    answers.expect(targeting)
    proof = prove_from_pulls(candidate, tip, pulls_in(replies), answers)
    if not proof.finished:
        proof = _prove_under_another_name(candidate, tip, repos, our_ids, answers, proof)
    if proof.reason == Reason.UNMERGED_COMMITS:
        proof = _prove_rebased(candidate, tip, pulls_in(replies), answers) or proof
    if not proof.finished and proof.reason != Reason.PR_OPEN:
        proof = _consult_history(candidate, tip, proof, answers, may_prove=candidate.repo.settings.proof == "any")
    for question in targeting:
        if proof.reason != Reason.PR_OPEN and (number := answers.value(question)):
            return Proof(False, Reason.PROTECTED, f"the open PR #{number} targets {question.branch}", number)
    return proof


def _upstream_is_gone(candidate: Candidate) -> bool:
    """Tells whether the branch was pushed and its remote branch has since been deleted, as it is after a merge."""
    remote, ref = (candidate.repo.setting(f"branch.{candidate.branch}.{key}") for key in ("remote", "merge"))
    return (
        bool(remote and ref)
        and f"{remote}/{(ref or '').removeprefix('refs/heads/')}" not in candidate.repo.remote_branches
    )


def _first_lookups(candidate: Candidate, tip: str) -> list[PullLookup]:
    """Returns the lookups of step 1: by registered PR, branch name and upstream, or by commit if HEAD is detached."""
    repo, branch = candidate.repo, candidate.branch
    registered = candidate.listed.registered
    lookups: list[PullLookup] = [PullNumbered(registered.repo, registered.number)] if registered else []
    if branch is None:
        return [*lookups, *(PullsAtCommit(name, tip) for name in repo.forge_repos)]

    branches = [branch]
    upstream = repo.setting(f"branch.{branch}.merge") or ""
    if pull_ref := re.fullmatch(r"(refs/(?!heads/).+)/([1-9][0-9]{0,8})/head", upstream):  # as in refs/pull/12/head
        possible = [it for it in repo.remotes if it.on_known_forge and it.pull_refs == pull_ref[1]]
        remotes = [it for it in possible if it.name == repo.setting(f"branch.{branch}.remote")] or possible
        lookups += dict.fromkeys(PullNumbered(remote.repo, int(pull_ref[2])) for remote in remotes)
    elif upstream.startswith("refs/heads/") and last_own_commit(candidate.listed.reflog):
        # A new branch that tracks a merged branch must not pass for merged, so it needs a commit of its own.
        pushed_as = upstream.removeprefix("refs/heads/")
        if pushed_as != branch and not repo.is_trunk(pushed_as):
            branches.append(pushed_as)
    return [*lookups, *(PullsOfBranch(name, b) for name in repo.forge_repos for b in branches if is_utf8(b))]


def _without_default_branches(replies: Replies) -> Replies:
    """Drops the lookups by a name that turns out to be the forge's default branch, which git may not have known."""
    return [(q, it) for q, it in replies if not (isinstance(q, PullsOfBranch) and q.branch == it.default_branch)]


def _open_pull(replies: Replies, our_ids: set[str | None], tip: str) -> Proof | None:
    """Returns `pr-open` for the first open PR, unless that is from a stranger's fork and shares only the name."""
    for lookup, found in replies:
        for pull in found.value:
            is_unrelated = isinstance(lookup, PullsOfBranch) and pull.head_repo not in our_ids and pull.head != tip
            if pull.state == "open" and not is_unrelated:
                return Proof(False, Reason.PR_OPEN, f"PR #{pull.number} is open", pull.number)
    return None


def _prove_under_another_name(
    candidate: Candidate, tip: str, repos: list[RepoName], our_ids: set[str | None], answers: Answers, so_far: Proof
) -> Proof:
    """Returns a proof from the PRs that are found by the tip, or `so_far` if they tell nothing better.

    This finds work that was pushed with `git push origin HEAD:other`, or merged locally into another PR's branch.
    """
    repo = candidate.repo
    own = last_own_commit(candidate.listed.reflog)
    has_own_commits = own == tip or (own and not answers.value(HasCommitsBeyond(repo.git_dir, own, (tip,))))
    # A branch without commits of its own only sits on someone else's PR, and `not-on-trunk` means that its PR is known.
    # A PR that is found by the tip then proves no merge. It only tells the idle policies whether there is work here.
    may_be_its_pr = has_own_commits and so_far.reason != Reason.NOT_ON_TRUNK
    if not (may_be_its_pr or repo.settings.idle.removes_any):
        return so_far
    replies = _look_up_by_tip(candidate, tip, repos, answers)
    pulls = pulls_in(replies)
    states_at_tip = {it.pull.state for it in pulls if it.pull.head == tip}
    if still_open := _open_pull(replies, our_ids, tip):
        if may_be_its_pr:
            return still_open
        if has_own_commits or "open" in states_at_tip:
            return structs.replace(so_far, under_review_in=still_open.pr)
    # The reflog is left out, because having once been at the head of another branch's PR proves nothing.
    proof = prove_from_pulls(candidate.with_listed(reflog=()), tip, pulls, answers)
    if not may_be_its_pr:
        return structs.replace(so_far, work="none") if proof.finished else so_far
    was_closed = "closed" in states_at_tip and so_far.reason == Reason.NO_PR
    return proof if proof.finished or proof.reason == Reason.NOT_ON_TRUNK or was_closed else so_far


def _look_up_by_tip(candidate: Candidate, tip: str, repos: list[RepoName], answers: Answers) -> Replies:
    """Looks up PRs by the tip's commit id, and by the names of the remote-tracking branches that contain the tip."""
    repo = candidate.repo
    question = RemoteBranchesWith(repo.git_dir, tip, tuple(repo.remote_trunks.values()), repo.remote_state)
    containing = answers.value(question) if repo.remote_branches else ()
    names = dict.fromkeys(repo.name_on_its_remote(name) for name in containing if name not in repo.remote_trunks)
    others = [name for name in names if name not in (candidate.branch, "HEAD") and is_utf8(name)][:_MAX_OTHER_BRANCHES]
    former_tips = tuple(commit for commit in own_commits(candidate.listed.reflog) if commit != tip)
    lookups: list[PullLookup] = [PullsWithCommit(name, tip, former_tips) for name in repos]
    lookups += [PullsOfBranch(name, branch) for name in repos for branch in others]
    return _without_default_branches(look_up(lookups, answers))


def _prove_rebased(candidate: Candidate, tip: str, pulls: list[FoundPull], answers: Answers) -> Proof | None:
    """Returns a proof if the PR was merged with other commit ids, and a remote trunk has the branch's changes."""
    repo = candidate.repo
    trunks = tuple(repo.remote_trunks.items())
    merged = [it.pull for it in pulls if it.pull.state == "merged"]
    if not (merged and trunks):
        return None
    pull = max(merged, key=lambda it: it.merged_at)
    # A reviewer may have added to the PR, so the branch may be only a part of what landed. But if the branch was once
    # at the PR's head, the user has since taken the rest out. That is new work, so only an exact match counts then.
    part_is_enough = all(entry.new != pull.head for entry in candidate.listed.reflog)
    landed_as_part = ChangesInTrunk(repo.git_dir, tip, (), trunks, pull.merged_at)
    try:
        exact = prove_from_history(candidate, tip, trunks, answers)
        if not (exact.finished or (part_is_enough and exact.work == "own" and answers.value(landed_as_part))):
            return None
    except NoReliableAnswer:  # git cannot tell, as in a partial clone, so the forge's answer stands
        return None
    detail = f"PR #{pull.number} merged with other commit ids, and git finds all of its changes in a remote trunk"
    return Proof(True, Reason.MERGED, detail, pull.number, max(pull.merged_at, exact.at or 0))


def _consult_history(candidate: Candidate, tip: str, proof: Proof, answers: Answers, may_prove: bool) -> Proof:
    """Returns the proof from git's history if `may_prove` allows it, or else `proof` with `work` filled in.

    Only the advice for `no-pr` and the `empty` policy need `work`, so git is not asked otherwise.
    """
    repo = candidate.repo
    if not (may_prove or proof.reason == Reason.NO_PR or repo.settings.idle.removes_empty):
        return proof
    try:
        from_history = prove_from_history(candidate, tip, repo.all_trunks, answers)
    except NoReliableAnswer:
        return proof
    if from_history.finished and may_prove and not proof.under_review_in:
        return from_history
    landing = answers.value(WhereLanded(repo.git_dir, tip, repo.all_trunks))
    if landing and landing.by_ancestry:
        return structs.replace(proof, work="none", found_in_trunk=(tip,))
    return structs.replace(proof, work="landed") if landing and proof.work == "own" else proof
