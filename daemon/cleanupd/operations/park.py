"""Runs `park`, `discard` and `trim`, which act on the user's word in place of a proof.

`_run` shows the steps: resolve the names, check the rules, act. The rules and actions are those of a sweep.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct, structs

from cleanupd.actions.hooks import run_after_sweep, tearing_down
from cleanupd.actions.jobs import outcomes_in_plan_order, write_owed_summaries
from cleanupd.actions.kinds.trim import trim_all
from cleanupd.actions.recover import recover
from cleanupd.actions.remove import remove_all
from cleanupd.errors import UsageError
from cleanupd.git.worktrees import paused_branches
from cleanupd.ledger import journal
from cleanupd.ledger.state import record_seen
from cleanupd.model.entry import parked_on
from cleanupd.model.facts import Candidate
from cleanupd.model.repo import Repo
from cleanupd.model.report import Ground, Item, Report
from cleanupd.observe.candidates import list_candidates, list_checkouts, marks_by_repo, read_candidates, read_each
from cleanupd.observe.gather import add_processes_and_files
from cleanupd.observe.inspection import (
    Inspector,
    add_processes,
    inspect_worktrees,
    scan_for_processes,
    with_newest_write,
)
from cleanupd.observe.locate import locate_repos
from cleanupd.observe.plan_sizes import with_sizes
from cleanupd.observe.proofs import add_proofs
from cleanupd.observe.repos import observe_repos
from cleanupd.observe.targets import Target, resolve_target
from cleanupd.observe.trimming import cache_paths, ensure_newest_write, inspect_for_trim
from cleanupd.paths import possible_paths
from cleanupd.policy.plan import Plan, decide_removals
from cleanupd.policy.trims import decide_trims
from cleanupd.policy.worktree_rules import RULES
from cleanupd.session import Session, Setup, lock_repo, open_read_only, open_session

if TYPE_CHECKING:
    from cleanupd.model.external import ExternalOutput

Command = Literal["park", "discard", "trim"]

# The ground is the basis for a removal. It decides which of a sweep's rules are waived.
_GROUNDS = {"park": Ground.PARKED, "discard": Ground.DISCARDED}


_Identity = tuple[Path, str, int]  # see `_identity`


class Selection(Struct, frozen=True):
    """Says what a command acts on: either named targets, or the worktrees that match `reasons` and `idle`."""

    targets: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()
    idle: float | None = None
    repos: tuple[str, ...] = ()
    limited_to: frozenset[_Identity] | None = None  # what a preview has listed; None sets no limit
    checkouts: bool = False  # for a trim: targets and filters may match primary checkouts
    external: bool = False  # for a trim: their external output goes too

    @property
    def has_filter(self) -> bool:
        return bool(self.reasons) or self.idle is not None

    @property
    def is_only_abandoned_output(self) -> bool:
        """Tells whether it matches no checkout, and just the external output of the worktrees that are gone."""
        return self.external and not (self.targets or self.has_filter or self.checkouts)

    def allows_output(self, output: "ExternalOutput") -> bool:
        return self.limited_to is None or _output_identity(output) in self.limited_to

    def __post_init__(self) -> None:
        known = list(dict.fromkeys(str(rule.reason) for rule in RULES))
        if unknown := [reason for reason in self.reasons if reason not in known]:
            raise UsageError(
                f"{unknown[0]} is not a reason for which a worktree is kept. Choose from {', '.join(known)}."
            )
        if bool(self.targets) == self.has_filter and not self.is_only_abandoned_output:
            raise UsageError("give either targets, or --reason or --idle to choose them by.")


def run_command(setup: Setup, command: Command, selection: Selection, dry_run: bool) -> Report:
    """Parks, discards or trims without asking for confirmation. A named target that is refused is an error."""
    if selection.targets:
        return _refusals_as_errors(_run(setup, command, selection, dry_run)[0])
    listed, chosen = preview(setup, command, selection)
    return listed if dry_run else carry_out_preview(setup, command, listed, chosen)


def preview(setup: Setup, command: Command, selection: Selection) -> tuple[Report, Selection]:
    """Makes a dry run. Returns its report, and the selection of just what would go."""
    errors: list[str] = []
    if selection.reasons:
        limited_to, errors = _kept_for_reasons(setup, selection)
        selection = structs.replace(selection, limited_to=limited_to)
    report, plan = _run(setup, command, selection, dry_run=True)
    going = [*(it.subject for it in plan.removals if it.goes), *(it.subject for it in plan.trims if it.goes)]
    report = replace(report, errors=tuple(dict.fromkeys((*errors, *report.errors))))
    chosen = set(map(_identity, going))
    for output in (it.subject for it in plan.outputs if it.goes):
        assert output.repo
        owners = (tree for tree in output.repo.checkouts if tree.path == output.owner)  # which may have no caches
        chosen |= {_output_identity(output), *((output.repo.path, str(it.path), it.born_ns) for it in owners)}
    if selection.targets:
        report = _refusals_as_errors(report)
        selection = structs.replace(selection, targets=tuple(it.target for it in going) or selection.targets)
    return report, structs.replace(selection, limited_to=frozenset(chosen))


def carry_out_preview(setup: Setup, command: Command, listed: Report, chosen: Selection) -> Report:
    """Does what a preview has listed. The report also has what the preview refused."""
    report, _ = _run(setup, command, chosen, dry_run=False)
    refused = tuple(item for item in listed.items if item.outcome != "planned")
    errors = tuple(dict.fromkeys((*listed.errors, *report.errors)))
    return replace(report, items=(*report.items, *refused), errors=errors)


def _run(setup: Setup, command: Command, selection: Selection, dry_run: bool) -> tuple[Report, Plan]:
    with open_read_only(setup) if dry_run else open_session(setup) as session:
        finder = locate_repos(session, selection.targets, selection.repos)
        if not dry_run:
            recover(session, [location.git_dir for location in finder])

        repos = observe_repos(session, finder, bool(selection.targets))
        marks = marks_by_repo(session, repos)
        chooser = None
        if selection.external:
            from cleanupd.operations.trim_external import OutputChooser

            chooser = OutputChooser(session, repos, selection.targets)
        texts = [text for text in selection.targets if not (chooser and text in chooser.past_targets)]
        candidates = _resolve(session, command, selection, texts, repos) if texts or selection.has_filter else []

        now = session.now()
        candidates = read_candidates(session, candidates, marks, now)
        candidates = _add_proofs_and_processes(session, command, selection, candidates, now)
        if command == "trim":
            candidates = _inspect_for_trim(session, repos, candidates, now)
            plan = Plan(trims=tuple(decide_trims(candidates, now, by_hand=True)))
        else:
            candidates = inspect_worktrees(session, Inspector(session, repos, now), candidates)
            plan = Plan(removals=tuple(decide_removals(candidates, now)))
        if chooser:
            outputs = chooser.choose(candidates, selection.is_only_abandoned_output, selection.allows_output)
            plan = structs.replace(plan, outputs=outputs)
        if dry_run:
            return session.report(None, with_sizes(session, plan).items), plan

        with setup.interrupts.deferred():
            number = journal.take_sweep_number(session.ledger)
            record_seen(session.ledger, repos, marks, [decision.subject for decision in plan.removals], now)
            with tearing_down(session, [] if command == "trim" else repos, candidates):
                items = _act(session, number, repos, plan)
            report = session.finish(number, items)
    return run_after_sweep(session, finder, report), plan


def _resolve(
    session: Session, command: Command, selection: Selection, texts: Sequence[str], repos: Sequence[Repo]
) -> list[Candidate]:
    """Returns the worktrees and branches that `texts` name, or that the selection's filter may match."""
    named = [resolve_target(text, repos, selection.checkouts) for text in texts] if repos or not session.errors else []
    if command == "trim":
        _refuse_names_of_repos(texts, named)
        named = [_worktree_rebasing(target) or target for target in named]
    for target in named:
        _check_kind(command, target)
    _warn_of_parked_worktrees(session, named)

    wanted = {(str(target.repo.path), target.name) for target in named}
    candidates: list[Candidate] = []
    for repo in repos:
        with_branches = command == "discard" and (repo.settings.prune_branches or bool(named))
        listed = list(list_candidates(session, repo, bool(named), _GROUNDS.get(command), with_branches))
        listed += list_checkouts(session, [repo], bool(named)) if selection.checkouts else ()
        candidates += (it for it in listed if not wanted or (str(repo.path), it.target) in wanted)
    found = {candidate.target for candidate in candidates}
    for target in (it for it in named if it.name not in found):
        if target.worktree:
            session.errors.append(f"{target.name} is never trimmed, as it has your home in it.")
        else:
            session.errors.append(f"{target.name} is in use by a paused rebase or bisect.")
    if (listed_before := selection.limited_to) is None:
        return candidates
    replaced = [it.target for it in candidates if named and _identity(it) not in listed_before]
    session.errors += [
        f"{name} stays, as another worktree has taken its place since it was listed." for name in replaced
    ]
    return [it for it in candidates if _identity(it) in listed_before]


def _identity(candidate: Candidate) -> _Identity:
    """Returns what tells a candidate from all others, even from a later worktree at the same path."""
    return candidate.repo.path, candidate.target, candidate.worktree.born_ns if candidate.worktree else 0


def _output_identity(output: "ExternalOutput") -> _Identity:
    return output.owner, str(output.path), 0


def _add_proofs_and_processes(
    session: Session, command: Command, selection: Selection, candidates: list[Candidate], now: float
) -> list[Candidate]:
    """Adds the proof where the rules need one, and the processes. It leaves out what `--idle` does not match."""
    if command != "trim" and not selection.targets:
        candidates, _ = add_proofs(session, candidates)
    scans = scan_for_processes(session, [candidate.worktree.path for candidate in candidates if candidate.worktree])
    candidates = add_processes(session, candidates, scans, now)
    if (wait := selection.idle) is None:
        return candidates

    def is_idle(candidate: Candidate) -> bool:
        return not wait or now - candidate.last_active >= wait

    dated = read_each(session, lambda it: with_newest_write(it, session.memos), list(filter(is_idle, candidates)))
    return list(filter(is_idle, dated))


def _inspect_for_trim(
    session: Session, repos: Sequence[Repo], candidates: list[Candidate], now: float
) -> list[Candidate]:
    candidates = inspect_for_trim(session, repos, candidates, now, by_hand=True)
    # Record the newest write first: that file may be in a cache, and deleting it would make the worktree look idler.
    return read_each(session, lambda it: ensure_newest_write(session, it) if cache_paths(it) else it, candidates)


def _act(session: Session, number: int, repos: Sequence[Repo], plan: Plan) -> list[Item]:
    outcomes: list[Item] = []
    for repo in repos:
        repo_plan = plan.for_repo(repo)
        with session.reporting_errors(str(repo.path)), lock_repo(session, repo.git_dir):
            if repo_plan.trims:
                outcomes += trim_all(session, number, repo, repo_plan.trims)
            else:
                outcomes += remove_all(session, number, repo, repo_plan.removals)
                write_owed_summaries(session, repo)  # of the lineage that was rescued
    if plan.outputs:
        from cleanupd.actions.kinds.external import delete_outputs

        refused = {item.target for item in outcomes if item.outcome == "kept"}  # at their second check
        outcomes += delete_outputs(session, number, [it for it in plan.outputs if str(it.subject.owner) not in refused])
    return list(outcomes_in_plan_order(session, plan.items, outcomes))


def _kept_for_reasons(setup: Setup, selection: Selection) -> tuple[frozenset[_Identity], list[str]]:
    """Returns what a sweep without `[idle]` policies would keep for one of the reasons, and any errors."""
    with open_read_only(setup) as session:
        repos = observe_repos(session, locate_repos(session, repos=selection.repos))
        now = session.now()
        candidates: list[Candidate] = []
        for repo in repos:
            with_branches = repo.settings.prune_branches
            candidates += list_candidates(session, repo, ground=Ground.MERGED, with_branches=with_branches)
        candidates += list_checkouts(session, repos) if selection.checkouts else ()
        candidates, _ = add_proofs(session, read_candidates(session, candidates, marks_by_repo(session, repos), now))
        candidates, _ = add_processes_and_files(session, Inspector(session, repos, now), candidates, [])
    kept = (it.subject for it in decide_removals(candidates, now) if it.item.reason in selection.reasons)
    return frozenset(map(_identity, kept)), session.errors


def _worktree_rebasing(target: Target) -> Target | None:
    """Returns the worktree in which a branch's rebase or bisect is paused. Its HEAD is detached meanwhile."""
    for tree in target.repo.linked if target.kind == "branch" else ():
        if target.name in paused_branches(tree.admin):
            return Target(target.repo, "worktree", str(tree.path), tree)
    return None


def _check_kind(command: Command, target: Target) -> None:
    if target.kind == "lineage":
        raise UsageError(f"{target.name} is a lineage folder. Name a worktree.")
    if target.kind == "branch" and command != "discard":
        raise UsageError(f"the branch {target.name} has no worktree to {command}. `cleanupd discard` takes a branch.")


def _warn_of_parked_worktrees(session: Session, targets: Sequence[Target]) -> None:
    for target in targets:
        if target.kind != "branch":
            continue
        for entry in parked_on(session.trash.entries(target.repo.git_dir, []), target.name):
            session.warnings.append(
                f"{entry.target} stays parked. `cleanupd trash purge {entry.action}` deletes it for good."
            )


def _refuse_names_of_repos(texts: Sequence[str], targets: Sequence[Target]) -> None:
    """Raises if a name could also mean the repo. Codex names worktrees after their repo, and a trim is for good."""
    for text, target in zip(texts, targets, strict=False):
        is_another = target.worktree != target.repo.primary and target.name not in possible_paths(text)
        if text.rstrip("/") == target.repo.path.name and is_another:
            raise UsageError(f"{text} is also the name of its repo. If you mean {target.name}, give that path.")


def _refusals_as_errors(report: Report) -> Report:
    refusals = (
        f"{item.target} {'is not trimmed' if item.kind == 'caches' else 'stays'} ({item.reason}): {item.detail}"
        for item in report.items
        if item.outcome == "kept"
    )
    return replace(report, errors=(*report.errors, *refusals))
