"""Does the work of the pipeline node in `workflow.py`: a sweep narrowed to one issue, with a time limit."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from cleanupd.actions.hooks import run_after_sweep
from cleanupd.actions.lineage.copies import archived_folders_named
from cleanupd.config.loading import load_config
from cleanupd.errors import UsageError
from cleanupd.forges import Forge
from cleanupd.model.facts import PullRef
from cleanupd.model.questions import PullNumbered
from cleanupd.model.repo import Repo
from cleanupd.model.report import Report
from cleanupd.model.sweep import Handover, Request
from cleanupd.observe.locate import find_checkout_top, locate_repos
from cleanupd.observe.repos import observe_repos
from cleanupd.operations.marking import record_registration
from cleanupd.paths import absolute, real_path
from cleanupd.policy.answers import Answers, NoReliableAnswer, NotAsked
from cleanupd.session import Session, Setup, open_session
from cleanupd.summary.artifacts import SUMMARY_STEM
from cleanupd.sweeper import sweep
from cleanupd.system.concurrency import Deadline

# These limits let the node return within 30 s.
_WAIT_SECONDS = 12  # for the lock and the forge together
_TOTAL_SECONDS = 22  # after this, no action is begun


class HandoverResult(Struct, frozen=True):
    merged: bool
    summary: str
    errors: list[str]


def hand_over(
    state: Mapping[str, Any], issue: int, config: str | os.PathLike[str] | None, forge: Forge | None
) -> HandoverResult:
    """Archives the issue's `-testing` folder, and removes the pipeline's worktree if its PR has merged."""
    wait_deadline = Deadline.after(_WAIT_SECONDS)
    deadline = Deadline.after(_TOTAL_SECONDS)
    setup = Setup(load_config(config), forge=forge, retries=False, deadline=deadline, wait_deadline=wait_deadline)
    root = state.get("repo_root")
    checkout = find_checkout_top(root) if root else None
    if checkout is None:
        raise UsageError(f"repo_root is {root!r}, which is not in a git repo.")
    name = f"{issue}-testing"

    with open_session(setup) as session:
        finder = locate_repos(session, repos=[str(checkout)])
        repos = observe_repos(session, finder)
        if not repos:
            return HandoverResult(False, "", session.errors)
        pull = _parse_pr_url(session, state.get("pr_url"))
        worktree = _register(session, repos[0], state.get("worktree_path"), pull, issue)
        handover = Handover(checkout, name, worktree, pull, _percentage(state.get("coverage_target")))
        report = sweep(session, finder, Request(handover=handover))
        merged, problems = _is_merged(session, pull)
    report = run_after_sweep(session, finder, report)
    errors = list(dict.fromkeys((*report.errors, *problems)))
    return HandoverResult(merged, _summary_path(repos[0], name, report), errors)


def _parse_pr_url(session: Session, url: object) -> PullRef | None:
    try:
        return session.hosts.require_pull(str(url)) if url else None
    except UsageError as error:
        session.errors.append(f"pr_url: {error}")
        return None


def _register(session: Session, repo: Repo, path: str | None, pull: PullRef | None, issue: int) -> Path | None:
    """Ties the worktree to the PR, so that this sweep checks that PR and the daemon can finish the job later."""
    if not (path and pull):
        return None
    real = Path(real_path(absolute(path)))
    worktree = next((tree for tree in repo.linked if tree.path in (real, absolute(path))), None)
    if worktree:
        record_registration(session, repo, worktree, pull, issue)
    elif os.path.exists(real):
        session.errors.append(f"worktree_path {path} is not a linked worktree of {repo.path}, so it is left alone.")
    return worktree.path if worktree else None


def _percentage(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and not isinstance(value, bool) and 0 < value <= 100 else None


def _is_merged(session: Session, pull: PullRef | None) -> tuple[bool, list[str]]:
    """Tells whether the forge told the sweep that the PR has merged. Also returns any errors."""
    if pull is None:
        return False, []
    try:
        found = Answers(session.forges.answers).value(PullNumbered(pull.repo, pull.number))
    except (NoReliableAnswer, NotAsked) as why:
        return False, [str(why)]
    return any(p.state == "merged" for p in found), [] if found else [f"{pull.repo} has no PR #{pull.number}."]


def _summary_path(repo: Repo, name: str, report: Report) -> str:
    """Returns the path of the folder's latest summary, or "". The folder may have been archived before this sweep."""
    archived = [item.destination for item in report.items if item.kind == "lineage"]
    folders = archived or (archived_folders_named(repo.lineage_home, name)[-1:] if repo.lineage_home else [])
    summaries = [path for folder in folders if folder for path in Path(folder).glob(f"{SUMMARY_STEM}*.md")]
    return str(max(summaries, key=lambda path: (len(path.name), path.name), default=""))
