"""Judges a tip by the PRs that were nominated for it."""

from collections.abc import Iterator, Sequence

from cleanupd.model.facts import Candidate, Proof
from cleanupd.model.questions import HasCommitsBeyond, Pull
from cleanupd.model.report import Reason
from cleanupd.policy.answers import Answers
from cleanupd.policy.stack_proof import Nominee, way_to_trunk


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
