"""A sweep: recover, observe, decide, act. Each action verifies its own result before it counts as done."""

import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace

from cleanupd import locations
from cleanupd.actions import hooks
from cleanupd.actions.carry_out import Results, carry_out
from cleanupd.actions.recover import recover
from cleanupd.errors import LedgerError, UsageError
from cleanupd.ledger import journal
from cleanupd.ledger.database import Ledger
from cleanupd.ledger.state import record_seen, update_kept_items
from cleanupd.model.observed import Facts
from cleanupd.model.repo import RepoLocation
from cleanupd.model.report import Report
from cleanupd.model.request import Request
from cleanupd.model.state import upcoming_key
from cleanupd.observe.gather import locate_repos, observe
from cleanupd.observe.repos import RepoFinder
from cleanupd.observe.room import describe_shortages
from cleanupd.observe.sizes import with_sizes
from cleanupd.policy.plan import Plan, decide
from cleanupd.session import Session, Setup, open_read_only, open_session


def run_sweep(setup: Setup, request: Request) -> Report:
    if request.stop_processes and not request.targets:
        raise UsageError("--stop-processes needs named targets. Name the worktrees whose processes may be ended.")
    with open_read_only(setup) if request.dry_run else open_session(setup) as session:
        sites = locate_repos(session, request)
        report = sweep(session, sites, request)
    return announce(session, list(sites), report)


def sweep(session: Session, sites: RepoFinder, request: Request) -> Report:
    started = time.monotonic()
    ledger = session.ledger
    if not request.dry_run:
        with session.setup.interrupts.deferred():
            recover(session, [site.git_dir for site in sites])

    facts = observe(session, sites, request)
    plan = decide(facts, session.config.trash, request.stop_processes)
    if request.dry_run:
        return _report(session, None, Results(with_sizes(session, plan).items), started)

    with session.setup.interrupts.deferred():
        number = journal.start_sweep(ledger, session.now())
        record_seen(ledger, facts)
        results = carry_out(session, number, facts, plan)
        _record_outcome(session, number, request, facts, plan, results)
        report = _report(session, number, results, started)
        journal.finish_sweep(ledger, number, report.duration_ms, report.errors)
    return report


def announce(session: Session, sites: Sequence[RepoLocation], report: Report) -> Report:
    """Called once the lock is free, so that the hook may run cleanupd. The session's ledger is closed by then."""
    setup = session.setup
    if report.dry_run or setup.interrupts.received:
        return report
    failures = hooks.after_sweep(session, [site.settings.hooks for site in sites] or [setup.config.hooks], report)
    report = replace(report, errors=(*report.errors, *failures))
    if failures and report.sweep:
        with suppress(LedgerError), closing(Ledger(setup.state / locations.LEDGER)) as ledger:  # the report has them
            journal.set_errors(ledger, report.sweep, report.errors)
    return report


def _record_outcome(session: Session, number: int, request: Request, facts: Facts, plan: Plan, done: Results) -> None:
    """For `status`: what stays, and what goes next."""
    covered = []
    if not request.narrowed:
        if not session.should_stop:
            session.warnings += describe_shortages(session, facts.repos)
        for repo in facts.repos:
            covered.append(str(repo.path))
            session.memos.put(upcoming_key(repo.path), plan.upcoming(repo, facts.now))
    update_kept_items(session.ledger, number, [it for it in done.items if it.kind != "caches"], covered, session.now())


def _report(session: Session, number: int | None, results: Results, started: float) -> Report:
    return Report(
        sweep=number,
        dry_run=number is None,
        duration_ms=round((time.monotonic() - started) * 1000),
        requests=session.forges.requests,
        errors=tuple(dict.fromkeys(session.errors)),
        warnings=tuple(dict.fromkeys(session.warnings)),
        items=tuple(results.items),
        to_commit=tuple(results.to_commit),
    )
