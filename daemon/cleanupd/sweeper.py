"""Runs a sweep: recover, observe, decide, act. Each action verifies its own result before it counts as done."""

import os

from cleanupd.actions.execute import execute_plan
from cleanupd.actions.hooks import run_after_sweep, tearing_down
from cleanupd.actions.recover import recover
from cleanupd.errors import UsageError
from cleanupd.ledger import journal
from cleanupd.ledger.state import record_seen
from cleanupd.model.report import Report
from cleanupd.model.state import upcoming_key
from cleanupd.model.sweep import Facts, Request
from cleanupd.observe.gather import observe
from cleanupd.observe.locate import RepoFinder, locate_repos
from cleanupd.observe.low_disk import describe_low_disks
from cleanupd.paths import SNAPSHOTS
from cleanupd.policy.plan import decide
from cleanupd.session import Session, Setup, open_read_only, open_session


def run_sweep(setup: Setup, request: Request) -> Report:
    """Opens a session, sweeps, and then runs the `after_sweep` hooks."""
    if request.stop_processes and not request.targets:
        raise UsageError("--stop-processes needs named targets. Name the worktrees whose processes may be ended.")
    with open_read_only(setup) if request.dry_run else open_session(setup) as session:
        finder = locate_repos(session, request.targets, request.repos, request.use_cwd)
        report = sweep(session, finder, request)
    return run_after_sweep(session, finder, report)


def sweep(session: Session, finder: RepoFinder, request: Request) -> Report:
    """Runs the steps of a sweep in an open session. A dry run stops after deciding, and reports the plan."""
    if not request.dry_run:
        recover(session, [location.git_dir for location in finder])

    facts = observe(session, finder, request)
    plan = decide(facts, session.config.trash, request.stop_processes)
    if request.dry_run:
        from cleanupd.observe.plan_sizes import with_sizes

        return session.report(None, with_sizes(session, plan).items)

    with session.setup.interrupts.deferred():
        number = journal.start_sweep(session.ledger, session.now())
        record_seen(session.ledger, facts.repos, facts.marks, [*facts.candidates, *facts.checkouts], facts.now)
        with tearing_down(session, facts.repos, facts.candidates):
            results = execute_plan(session, number, facts, plan)
        _keep_safety_net(session, number, facts)
        whole_repos = [] if request.is_targeted else facts.repos
        if not session.should_stop:
            session.warnings += describe_low_disks(session, whole_repos)
        for repo in whole_repos:  # for `status`
            session.memos.put(upcoming_key(repo.path), plan.upcoming(repo, facts.now))
        report = session.finish(number, results.items, results.to_commit, [str(repo.path) for repo in whole_repos])
        journal.finish_sweep(session.ledger, number, report.duration_ms, report.errors)
        return report


def _keep_safety_net(session: Session, number: int, facts: Facts) -> None:
    """Takes snapshots of the worktrees that have stayed, and looks after earlier ones, whoever took them."""
    for repo in facts.repos:
        if not (repo.settings.snapshots.enabled or os.path.isdir(repo.git_dir / SNAPSHOTS)):
            continue
        from cleanupd.actions.snapshots.upkeep import look_after_snapshots, snapshot_changed

        if repo.settings.snapshots.enabled:
            snapshot_changed(session, repo, [it.worktree for it in facts.candidates if it.worktree and it.repo is repo])
        if not facts.is_partial:
            look_after_snapshots(session, number, repo, facts.marks[repo.path])
