"""`park`, `discard` and `trim`: a sweep of chosen worktrees, on the user's word in place of a proof."""

from dataclasses import dataclass, replace

from cleanupd.errors import UsageError
from cleanupd.model.report import Ground, Report
from cleanupd.model.request import Request
from cleanupd.policy.worktree_rules import RULES
from cleanupd.session import Setup
from cleanupd.sweeper import run_sweep


@dataclass(frozen=True, slots=True)
class Selection:
    """Either targets, or what worktrees must match."""

    targets: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()
    idle: float | None = None
    repos: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        known = list(dict.fromkeys(str(rule.reason) for rule in RULES))
        if unknown := [reason for reason in self.reasons if reason not in known]:
            raise UsageError(f"{unknown[0]} is no reason for which a worktree is kept. Choose from {', '.join(known)}.")
        if bool(self.targets) == (bool(self.reasons) or self.idle is not None):
            raise UsageError("give either targets, or --reason or --idle to choose them by.")


def preview(setup: Setup, ground: Ground, selection: Selection) -> tuple[Report, Request]:
    """A dry run, and the request that does just what it lists."""
    request = Request(selection.targets, selection.repos, dry_run=True, ground=ground, idle=selection.idle)
    if selection.targets:
        return _refusals_as_errors(run_sweep(setup, request)), replace(request, dry_run=False)
    errors: tuple[str, ...] = ()
    if selection.reasons:
        kept = run_sweep(setup, Request(repos=selection.repos, dry_run=True, ground=Ground.MERGED))
        request = replace(
            request,
            among=frozenset((item.repo, item.target) for item in kept.items if item.reason in selection.reasons),
        )
        errors = kept.errors
    report = run_sweep(setup, request)
    chosen = frozenset((item.repo, item.target) for item in report.items if item.outcome == "planned")
    report = replace(report, errors=tuple(dict.fromkeys((*errors, *report.errors))))
    return report, replace(request, dry_run=False, among=chosen)


def put_away(setup: Setup, ground: Ground, selection: Selection, dry_run: bool) -> Report:
    """Parks, discards or trims without asking for confirmation."""
    if selection.targets and not dry_run:
        return _refusals_as_errors(run_sweep(setup, Request(selection.targets, selection.repos, ground=ground)))
    listed, request = preview(setup, ground, selection)
    return listed if dry_run else carry_out_preview(setup, listed, request)


def carry_out_preview(setup: Setup, listed: Report, request: Request) -> Report:
    report = run_sweep(setup, request)
    refused = tuple(item for item in listed.items if item.outcome != "planned")
    return replace(
        report, items=(*report.items, *refused), errors=tuple(dict.fromkeys((*listed.errors, *report.errors)))
    )


def _refusals_as_errors(report: Report) -> Report:
    refusals = (
        f"{item.target} {'is not trimmed' if item.kind == 'caches' else 'stays'} ({item.reason}): {item.detail}"
        for item in report.items
        if item.outcome == "kept"
    )
    return replace(report, errors=(*report.errors, *refusals))
