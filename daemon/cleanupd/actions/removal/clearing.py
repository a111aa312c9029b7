"""What comes just before a removal: the user's hook, and ending processes if the plan says so."""

from collections.abc import Sequence
from dataclasses import replace

from cleanupd.actions import hooks
from cleanupd.actions.removal.recheck import check_in_place
from cleanupd.actions.removal.remove import remove
from cleanupd.model.facts import Candidate
from cleanupd.model.repo import Repo
from cleanupd.model.report import Item
from cleanupd.policy.plan import Decision, decide_removal, failure
from cleanupd.session import Session
from cleanupd.system.processes import stop_processes
from cleanupd.trash import directories


def clear_and_remove(session: Session, sweep: int, repo: Repo, decisions: Sequence[Decision[Candidate]]) -> list[Item]:
    cleared = []
    for decision in decisions:
        if session.should_stop:
            break
        try:
            cleared.append(_clear_the_way(session, decision))
        except Exception as error:
            cleared.append(replace(decision, item=failure(decision.item, error)))
    items = [decision.item for decision in cleared if not decision.goes]
    if going := [decision for decision in cleared if decision.goes]:
        items += remove(session, sweep, repo, going)
    return items


def _clear_the_way(session: Session, decision: Decision[Candidate]) -> Decision[Candidate]:
    """Both can change things, so after either the worktree is checked again."""
    candidate = decision.subject
    worktree = decision.subject.worktree
    if worktree is None or candidate.missing_since is not None:
        return decision
    directories.check_movable(worktree.path)
    if refusal := hooks.before_remove(session, candidate):
        return decide_removal(replace(candidate, hook_refusal=refusal), session.now(), stop_processes=True)
    if not decision.stops:
        return check_in_place(session, candidate) if candidate.repo.settings.hooks.before_remove else decision
    # A signal cannot be taken back, so the processes must be all that keeps it now, and not just when it was planned.
    fresh = check_in_place(session, candidate, stop_processes=True)
    if not fresh.stops:
        return fresh

    stop_processes(fresh.stops)
    return check_in_place(session, candidate)
