"""Proves that a lineage folder is complete, from its own files, its issue on the forge, or git's history."""

from cleanupd.model.facts import Folder, Proof
from cleanupd.model.history_questions import IssuesClosedBy
from cleanupd.model.questions import IssueNumbered, PullNumbered, RepoName
from cleanupd.model.repo import Remote, Repo
from cleanupd.model.report import Reason
from cleanupd.policy.answers import Answers, NoReliableAnswer, not_found


def prove_complete(folder: Folder, answers: Answers) -> Proof:
    if folder.finished:
        return folder.finished
    if folder.issue is None:
        return Proof(False, Reason.NO_ISSUE, "its name starts with no issue number")
    try:
        if folder.repo.asks_no_forge:
            return _from_history(folder, folder.issue, answers)
        return _from_forge(folder, folder.issue, answers)
    except NoReliableAnswer as why:
        return Proof(False, Reason.FORGE_UNKNOWN, str(why))


def issue_tracker(repo: Repo) -> Remote | None:
    """Returns the remote that has the repo's issues: `upstream`, or else `origin`, or else the only one."""
    for name in ("upstream", "origin"):
        if f"remote.{name}.url" in repo.git_config:
            return next((remote for remote in repo.remotes if remote.name == name), None)
    return repo.remotes[0] if len({remote.repo for remote in repo.remotes}) == 1 else None


def _issue_repo(folder: Folder) -> RepoName | None:
    """Returns the repo that has the folder's issue, or None if that repo is on no known forge."""
    if named := folder.named_repo:
        return named if named.host else None
    tracker = issue_tracker(folder.repo)
    return tracker.repo if tracker and tracker.on_known_forge else None


def _from_forge(folder: Folder, number: int, answers: Answers) -> Proof:
    """Counts the folder as complete if the issue is closed or a registered PR is merged, and no PR for it is open."""
    issue_repo = _issue_repo(folder)
    if issue_repo is None:
        return Proof(False, Reason.NO_ISSUE, "its repo is on no known forge")
    question = IssueNumbered(issue_repo, number)
    registered = [PullNumbered(pull.repo, pull.number) for pull in folder.registered]
    answers.require([question, *registered])
    found = answers.find(question)
    if found is None and folder.named_repo is None:
        raise NoReliableAnswer(not_found(issue_repo))
    if found is None:
        return Proof(False, Reason.NO_ISSUE, f"its front matter names {issue_repo}, which no known forge has")
    pulls = [pull for lookup in registered for pull in answers.value(lookup)]
    issue = found.value
    if issue is None:
        return Proof(False, Reason.NO_ISSUE, f"{issue_repo.path} has no issue #{number}")
    if still_open := [*issue.open_closers, *(pull.number for pull in pulls if pull.state == "open")]:
        return Proof(False, Reason.PR_OPEN, f"PR #{still_open[0]} for issue #{number} is open", still_open[0])
    if issue.closed_at is not None:
        return Proof(True, Reason.ISSUE_CLOSED, f"issue #{number} was closed", at=issue.closed_at)
    if merged := [pull for pull in pulls if pull.state == "merged"]:
        last = max(merged, key=lambda pull: pull.merged_at)
        detail = f"PR #{last.number} for issue #{number} merged"
        return Proof(True, Reason.PR_MERGED, detail, last.number, last.merged_at)
    return Proof(False, Reason.ISSUE_OPEN, f"issue #{number} is open")


def _from_history(folder: Folder, number: int, answers: Answers) -> Proof:
    """Counts the folder as complete if a trunk commit closes the issue with a keyword, as in `Closes #12`."""
    repo = folder.repo
    named = folder.named_repo
    remote_paths = {remote.repo.path for remote in repo.remotes}
    if named and remote_paths and named.path not in remote_paths:
        return Proof(False, Reason.NO_ISSUE, f"its front matter names another repo, {named.path}")
    closed = answers.value(IssuesClosedBy(repo.git_dir, tuple(tip for _, tip in repo.all_trunks)))
    if number in closed:
        return Proof(True, Reason.ISSUE_CLOSED, f"a trunk commit closed issue #{number}", at=closed[number])
    return Proof(False, Reason.ISSUE_OPEN, f"no trunk commit closes issue #{number}")
