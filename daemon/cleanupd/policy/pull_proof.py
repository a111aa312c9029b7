"""Proves that a branch is merged, given the PRs that may be its own.

A merged PR must contain all of the branch's work, and must have reached a trunk. Most PRs are merged straight into a
trunk. A stacked PR, the child, is merged into the branch of another PR, its parent, and reaches a trunk only with that.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from cleanupd.model.facts import Candidate, Proof
from cleanupd.model.history_questions import ChangesInTrunk, HasCommitsBeyond
from cleanupd.model.questions import CommitsOfPull, ForgeQuestion, Found, MergeCommitOf, Pull, PullsOfBranch, RepoName
from cleanupd.model.repo import Repo
from cleanupd.model.report import Reason
from cleanupd.policy.answers import Answers, NoReliableAnswer

PullLookup = ForgeQuestion[tuple[Pull, ...]]
Replies = list[tuple[PullLookup, Found[tuple[Pull, ...]]]]


class FoundPull(Struct, frozen=True):
    """Holds a PR that a lookup found, and the forge repo that it is in."""

    pull: Pull
    repo: RepoName
    repo_id: str
    default_branch: str | None

    @property
    def commits_question(self) -> CommitsOfPull:
        return CommitsOfPull(self.repo, self.pull.number, self.pull.head)


class _Route(Struct, frozen=True):
    through: Pull | None  # the PR that took the work into a trunk, if any: the PR itself or the last of its stack
    dropped_from: Pull | None = None  # a parent PR that reached a trunk without the work


def look_up(lookups: Sequence[PullLookup], answers: Answers) -> Replies:
    """Returns each lookup with its answer, leaving out the repos that the forge does not know."""
    answers.require(lookups)
    return [(lookup, found) for lookup in lookups if (found := answers.find(lookup))]


def pulls_in(replies: Replies) -> list[FoundPull]:
    pulls = (FoundPull(pull, q.repo, it.repo_id, it.default_branch) for q, it in replies for pull in it.value)
    return list(dict.fromkeys(pulls))


def prove_from_pulls(candidate: Candidate, tip: str, pulls: Sequence[FoundPull], answers: Answers) -> Proof:
    """Returns a finished proof if a merged PR has the branch's work and reached a trunk. Open PRs are ignored."""
    newest_first = sorted(pulls, key=lambda it: -it.pull.number)
    merged = [it for it in newest_first if it.pull.state == "merged"]
    closed = [it.pull for it in newest_first if it.pull.state == "closed"]
    not_on_trunk = None
    for found, commit in _pulls_with_all_work(candidate, tip, merged, answers):
        pull = found.pull
        route = _route_to_trunk(candidate.repo, found, commit, answers)
        if trunk_pull := route.through:
            through = "" if trunk_pull is pull else f" through PR #{trunk_pull.number}"
            detail = f"PR #{pull.number} merged into {trunk_pull.base}{through}"
            return Proof(True, Reason.MERGED, detail, pull.number, trunk_pull.merged_at)
        not_on_trunk = not_on_trunk or _not_on_trunk(pull, route.dropped_from)
    if not_on_trunk:
        return not_on_trunk
    if abandoned := [pull for pull in closed if pull.head == tip or not merged]:
        return Proof(False, Reason.PR_CLOSED, f"PR #{abandoned[0].number} was closed unmerged", abandoned[0].number)
    if merged:
        number = merged[0].pull.number
        return Proof(False, Reason.UNMERGED_COMMITS, f"PR #{number} merged without commit {tip[:8]}", number)
    name = candidate.branch or f"the detached commit {tip[:8]}"
    return Proof(False, Reason.NO_PR, f"no PR for {name}")


def _pulls_with_all_work(
    candidate: Candidate, tip: str, merged: list[FoundPull], answers: Answers
) -> Iterator[tuple[FoundPull, str]]:
    """Yields each merged PR that has all of the branch's work, with the PR's commit at which that work ends."""
    # The usual case: the PR was merged at the tip.
    yield from ((it, tip) for it in merged if it.pull.head == tip)

    # The branch was once at the PR's head, and has since gained only commits of a remote trunk.
    repo = candidate.repo
    former_tips = {commit for entry in candidate.listed.reflog for commit in (entry.old, entry.new)} - {tip}
    yield from [  # a list, so that a failure of git on any of these PRs stops the proof
        (it, it.pull.head)
        for it in merged
        if candidate.branch
        and it.pull.head in former_tips
        and not answers.value(HasCommitsBeyond(repo.git_dir, tip, (it.pull.head, *repo.remote_trunks.values())))
    ]

    # The PR got more commits on top of the tip. This comes last, because it costs a request to the forge.
    others = [it for it in merged if it.pull.head != tip]
    answers.require([it.commits_question for it in others])
    yield from [(it, tip) for it in others if tip in answers.value(it.commits_question)]


def _route_to_trunk(repo: Repo, found: FoundPull, commit: str, answers: Answers) -> _Route:
    """Returns how a merged PR's work up to `commit` reached a trunk, if it did.

    A parent that merged after its child proves nothing yet, since a force-push may have dropped the child from it.
    Each parent in the stack must contain its child, or else git must find the changes in a trunk.
    """
    earliest: list[FoundPull] | None = None
    unanswered = None
    for stack in _stacks(repo, found, answers, set()):
        earliest = earliest or stack
        try:
            if all(_contains(parent, child, answers) for child, parent in pairwise(stack)):
                return _Route(stack[-1].pull)
        except NoReliableAnswer as why:  # another stack, or git, may still give the proof
            unanswered = why
    if earliest is None:
        return _Route(None)
    commits = answers.value(found.commits_question)
    if answers.value(ChangesInTrunk(repo.git_dir, commit, commits, repo.all_trunks, earliest[-1].pull.merged_at)):
        return _Route(earliest[-1].pull)
    if unanswered:
        raise unanswered
    return _Route(None, dropped_from=earliest[1].pull)


def _stacks(repo: Repo, child: FoundPull, answers: Answers, seen: set[FoundPull]) -> Iterator[list[FoundPull]]:
    """Yields each chain of merged PRs, `[child, parent, ...]`, that ends in a trunk. The earliest merge comes first."""
    pull = child.pull
    if pull.base == child.default_branch or repo.is_trunk(pull.base):
        yield [child]
        return
    seen.add(child)
    # Every remote is asked, because a stack within a fork ends in a PR to the upstream repo.
    lookups = [PullsOfBranch(name, pull.base) for name in dict.fromkeys((child.repo, *repo.forge_repos))]
    for parent in sorted(pulls_in(look_up(lookups, answers)), key=lambda it: it.pull.merged_at):
        merged_later = parent.pull.state == "merged" and parent.pull.merged_at >= pull.merged_at
        same_branch = parent.repo.host == child.repo.host and parent.pull.head_repo == child.repo_id
        if merged_later and same_branch and parent not in seen:
            yield from ([child, *rest] for rest in _stacks(repo, parent, answers, seen))


def _contains(parent: FoundPull, child: FoundPull, answers: Answers) -> bool:
    """Tells whether the parent's commits include the child's head, or the commit that merging the child made."""
    merge = MergeCommitOf(child.repo, child.pull.number, child.pull.head)
    answers.require([parent.commits_question, merge])
    commits = {parent.pull.head, *answers.value(parent.commits_question)}
    return child.pull.head in commits or answers.value(merge) in commits


def _not_on_trunk(pull: Pull, parent: Pull | None) -> Proof:
    fate = "which has not reached a trunk"
    if parent:
        fate = f"but it is neither in what PR #{parent.number} merged from there, nor in a trunk as last fetched"
    return Proof(False, Reason.NOT_ON_TRUNK, f"PR #{pull.number} merged into {pull.base}, {fate}", pull.number)
