"""Proof that a merged PR reached a trunk, also through the PRs that it was stacked on.

Merge times only nominate a parent, since a force-push may have dropped the child from it. The parent must hold the
child's merge, or git must find the child's changes in a trunk.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from cleanupd.model.questions import (
    ChangesInTrunk,
    CommitsOfPull,
    ForgeQuestion,
    Found,
    MergeCommitOf,
    Pull,
    PullsOfBranch,
    RepoName,
)
from cleanupd.model.repo import Repo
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
