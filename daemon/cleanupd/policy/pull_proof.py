"""Judges a branch's tip by the PRs that may be its own, and follows a stack of PRs down to a trunk.

Merge times only suggest a parent PR, since a force-push may have dropped the child from it. The parent must hold the
child's merge, or git must find the child's changes in a trunk.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from cleanupd.model.facts import Candidate, Proof
from cleanupd.model.questions import (
    ChangesInTrunk,
    CommitsOfPull,
    ForgeQuestion,
    Found,
    HasCommitsBeyond,
    MergeCommitOf,
    Pull,
    PullsOfBranch,
    RepoName,
)
from cleanupd.model.repo import Repo
from cleanupd.model.report import Reason
from cleanupd.policy.answers import Answers, Untrustworthy

Nomination = ForgeQuestion[tuple[Pull, ...]]


class Nominee(Struct, frozen=True):
    pull: Pull
    repo: RepoName
    repo_id: str
    default_branch: str | None

    @property
    def commits(self) -> CommitsOfPull:
        return CommitsOfPull(self.repo, self.pull.number, self.pull.head)


class Arrival(Struct, frozen=True):
    through: Pull | None  # the PR that took it into a trunk: itself, or one further down its stack
    dropped_from: Pull | None = None  # a parent that reached a trunk without it


def nominees(replies: Sequence[tuple[Nomination, Found[tuple[Pull, ...]]]]) -> list[Nominee]:
    every = (Nominee(pull, q.repo, found.repo_id, found.default_branch) for q, found in replies for pull in found.value)
    return list(dict.fromkeys(every))


def way_to_trunk(repo: Repo, nominee: Nominee, commit: str, answers: Answers) -> Arrival:
    """`commit` is the one of the PR's own that has to have arrived."""
    first: list[Nominee] | None = None
    doubt = None
    for stack in _stacks(repo, nominee, answers, set()):
        first = first or stack
        try:
            if all(_holds(parent, child, answers) for child, parent in pairwise(stack)):
                return Arrival(stack[-1].pull)
        except Untrustworthy as why:
            doubt = why
    if first is None:
        return Arrival(None)
    own = answers.value(nominee.commits)
    if answers.value(ChangesInTrunk(repo.git_dir, commit, own, repo.all_trunks, first[-1].pull.merged_at)):
        return Arrival(first[-1].pull)
    if doubt:
        raise doubt
    return Arrival(None, dropped_from=first[1].pull)


def _stacks(repo: Repo, nominee: Nominee, answers: Answers, seen: set[Nominee]) -> Iterator[list[Nominee]]:
    """Each chain of merged PRs that leads from this one to a trunk, the earliest first."""
    pull = nominee.pull
    if pull.base == nominee.default_branch or repo.is_trunk(pull.base):
        yield [nominee]
        return
    seen.add(nominee)
    # A stack within a fork ends in a PR to its upstream.
    questions = [PullsOfBranch(name, pull.base) for name in dict.fromkeys((nominee.repo, *repo.forge_repos))]
    answers.require(questions)
    parents = nominees([(question, found) for question in questions if (found := answers.find(question))])
    for parent in sorted(parents, key=lambda it: it.pull.merged_at):
        merged_later = parent.pull.state == "merged" and parent.pull.merged_at >= pull.merged_at
        same_branch = parent.repo.host == nominee.repo.host and parent.pull.head_repo == nominee.repo_id
        if merged_later and same_branch and parent not in seen:
            yield from ([nominee, *rest] for rest in _stacks(repo, parent, answers, seen))


def _holds(parent: Nominee, child: Nominee, answers: Answers) -> bool:
    merge = MergeCommitOf(child.repo, child.pull.number, child.pull.head)
    answers.require([parent.commits, merge])
    commits = {parent.pull.head, *answers.value(parent.commits)}
    return child.pull.head in commits or answers.value(merge) in commits


def judge(candidate: Candidate, tip: str, nominated: Sequence[Nominee], answers: Answers) -> Proof:
    """The tip must be the head, or one of the own commits, of a merged PR that reached a trunk."""
    found = sorted(nominated, key=lambda nominee: -nominee.pull.number)
    merged = [nominee for nominee in found if nominee.pull.state == "merged"]
    closed = [nominee.pull for nominee in found if nominee.pull.state == "closed"]
    stacked = None
    for nominee, commit in _holders(candidate, tip, merged, answers):
        pull = nominee.pull
        arrival = way_to_trunk(candidate.repo, nominee, commit, answers)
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
    name = candidate.branch or f"the detached commit {tip[:8]}"
    return Proof(False, Reason.NO_PR, f"no PR for {name}")


def _not_on_trunk(pull: Pull, parent: Pull | None) -> Proof:
    fate = "which has not reached a trunk"
    if parent:
        fate = f"but it is neither in what PR #{parent.number} merged from there, nor in a trunk as last fetched"
    return Proof(False, Reason.NOT_ON_TRUNK, f"PR #{pull.number} merged into {pull.base}, {fate}", pull.number)


def _holders(candidate: Candidate, tip: str, merged: list[Nominee], answers: Answers) -> Iterator[tuple[Nominee, str]]:
    """The PRs that have all its work, each with the commit that shows it. Only the last kind costs a request."""
    for nominee in merged:
        if nominee.pull.head == tip:
            yield nominee, tip
    for nominee in _synced_since(candidate, tip, merged, answers):
        yield nominee, nominee.pull.head
    for nominee in _with_tip_among_commits(tip, merged, answers):
        yield nominee, tip


def _synced_since(candidate: Candidate, tip: str, merged: list[Nominee], answers: Answers) -> list[Nominee]:
    """The branch was once at the PR's head, and has since only taken in its trunk."""
    repo = candidate.repo
    visited = {commit for entry in candidate.listed.reflog for commit in (entry.old, entry.new)} - {tip}
    return [
        nominee
        for nominee in merged
        if candidate.branch
        and nominee.pull.head in visited
        and not answers.value(HasCommitsBeyond(repo.git_dir, tip, (nominee.pull.head, *repo.remote_trunks.values())))
    ]


def _with_tip_among_commits(tip: str, merged: list[Nominee], answers: Answers) -> list[Nominee]:
    lists = {n: n.commits for n in merged if n.pull.head != tip}
    answers.require(list(lists.values()))
    return [nominee for nominee, question in lists.items() if tip in answers.value(question)]
