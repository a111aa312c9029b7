"""The pipeline node's work: a sweep narrowed to one issue, with a time limit."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from cleanupd.actions.hooks import run_after_sweep
from cleanupd.actions.lineage.copies import archived_as
from cleanupd.config.settings import load_config
from cleanupd.errors import UsageError
from cleanupd.forges import Forge
from cleanupd.model.facts import PullRef
from cleanupd.model.questions import PullNumbered
from cleanupd.model.repo import Repo
from cleanupd.model.report import Report
from cleanupd.model.sweep import Handover, Request
from cleanupd.observe.locate import locate_repos, top_around
from cleanupd.observe.repos import observe_repos
from cleanupd.operations.marking import parse_pull, record_registration
from cleanupd.paths import absolute, real_path
from cleanupd.policy.answers import Answers, NotAsked, Untrustworthy
from cleanupd.session import Session, Setup, open_session
from cleanupd.summary.artifacts import SUMMARY_STEM
from cleanupd.sweeper import sweep
from cleanupd.system.concurrency import Deadline

# The node returns within 30 s. The lock and the forge share the first part; after the second no action is begun.
_SECONDS_FOR_WAITING = 12
_SECONDS_IN_ALL = 22


class HandoverResult(Struct, frozen=True):
    merged: bool
    summary: str
    errors: list[str]


def hand_over(
    state: Mapping[str, Any], issue: int, config: str | os.PathLike[str] | None, forge: Forge | None
) -> HandoverResult:
    waiting = Deadline.after(_SECONDS_FOR_WAITING)
    in_all = Deadline.after(_SECONDS_IN_ALL)
    setup = Setup(load_config(config), forge=forge, retries=False, deadline=in_all, wait_deadline=waiting)
    root = state.get("repo_root")
    checkout = top_around(root) if root else None
    if checkout is None:
        raise UsageError(f"repo_root is {root!r}, which is not in a git repo.")
    name = f"{issue}-testing"

    with open_session(setup) as session:
        sites = locate_repos(session, repos=[str(checkout)])
        repos = observe_repos(session, sites)
        if not repos:
            return HandoverResult(False, "", session.errors)
        pull = _pull(session, state.get("pr_url"))
        worktree = _register(session, repos[0], state.get("worktree_path"), pull, issue)
        handover = Handover(checkout, name, worktree, pull, _percentage(state.get("coverage_target")))
        report = sweep(session, sites, Request(handover=handover))
        merged, problems = _is_merged(session, pull)
    report = run_after_sweep(session, sites, report)
    return HandoverResult(
        merged, _summary_path(repos[0], name, report), list(dict.fromkeys((*report.errors, *problems)))
    )


def _pull(session: Session, url: object) -> PullRef | None:
    try:
        return parse_pull(session, str(url)) if url else None
    except UsageError as error:
        session.errors.append(f"pr_url: {error}")
        return None


def _register(session: Session, repo: Repo, path: str | None, pull: PullRef | None, issue: int) -> Path | None:
    """Before the sweep, both to nominate the PR and so that the daemon finishes whatever must be left."""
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
    if pull is None:
        return False, []
    try:
        found = Answers(session.forges.answers).value(PullNumbered(pull.repo, pull.number))
    except (Untrustworthy, NotAsked) as why:
        return False, [str(why)]
    return any(p.state == "merged" for p in found), [] if found else [f"{pull.repo} has no PR #{pull.number}."]


def _summary_path(repo: Repo, name: str, report: Report) -> str:
    """If there was no folder to archive, a sweep, a rescue or an earlier call may have done it."""
    archived = [item.destination for item in report.items if item.kind == "lineage"]
    folders = archived or (archived_as(repo.lineage_home, name)[-1:] if repo.lineage_home else [])
    summaries = [path for folder in folders if folder for path in Path(folder).glob(f"{SUMMARY_STEM}*.md")]
    return str(max(summaries, key=lambda path: (len(path.name), path.name), default=""))
