"""Runs `free`, which frees an amount of disk space, the cheapest loss first. It never parks or purges.

`_Freeing.run` shows the stages. A dry run goes through the same stages, and forecasts what each would free.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from msgspec import Struct, structs

from cleanupd.actions.hooks import run_after_sweep, tearing_down
from cleanupd.actions.jobs import write_owed_summaries
from cleanupd.actions.kinds.external import delete_outputs
from cleanupd.actions.kinds.trim import trim_all
from cleanupd.actions.maintenance import run_maintenance
from cleanupd.actions.recover import recover
from cleanupd.actions.remove import remove_all
from cleanupd.config.settings import NEVER
from cleanupd.errors import CleanupdError, UsageError
from cleanupd.ledger import journal
from cleanupd.ledger.state import record_seen
from cleanupd.model.facts import Candidate
from cleanupd.model.repo import Repo
from cleanupd.model.report import Item, Reason, Report
from cleanupd.observe.candidates import list_candidates, list_checkouts, marks_by_repo, read_candidates, read_each
from cleanupd.observe.external import find_external_output, inspect_outputs
from cleanupd.observe.gather import add_processes_and_files
from cleanupd.observe.inspection import Inspector, add_processes, scan_for_processes
from cleanupd.observe.locate import locate_repos
from cleanupd.observe.plan_sizes import freed_once_compacted, sized_maintenance, sized_output, sized_removal, sized_trim
from cleanupd.observe.proofs import add_proofs
from cleanupd.observe.repos import observe_repos
from cleanupd.observe.trimming import cache_paths, ensure_newest_write, inspect_for_trim
from cleanupd.policy.idle import is_spared, matches_spare
from cleanupd.policy.maintenance import DueMaintenance, maintenance_item
from cleanupd.policy.plan import Decision, decide_removals
from cleanupd.policy.trims import OutputTrim, Trim, decide_output, decide_trims
from cleanupd.session import Session, Setup, lock_repo, open_read_only, open_session
from cleanupd.system.concurrency import batches
from cleanupd.system.filesystems import disk_of
from cleanupd.system.usage import DeletionForecast
from cleanupd.text import format_size

T = TypeVar("T", Trim, OutputTrim)

_OUTPUTS_AT_ONCE = 16  # to inspect; each batch looks at all processes and checkouts again


class FreeRequest(Struct, frozen=True):
    size: int
    repos: tuple[str, ...] = ()
    checkouts: bool = False  # trim primary checkouts even where `trim_checkouts` is not set
    on: str | None = None  # a path on the only filesystem to free space on
    limited_to: frozenset[tuple[str, str, str]] | None = None  # the keys of the items that the user has agreed to


def free(setup: Setup, request: FreeRequest, dry_run: bool) -> Report:
    """Frees the space, or plans to. If it falls short, the report has an error that says so."""
    if request.on is not None and disk_of(Path(request.on)) is None:
        raise UsageError(f"--on {request.on} is not on a disk. Give a path that exists.")
    with open_read_only(setup) if dry_run else open_session(setup) as session:
        finder = locate_repos(session, repos=request.repos)
        if not dry_run:
            recover(session, [location.git_dir for location in finder])
        freeing = _Freeing(session, request, observe_repos(session, finder))
        with nullcontext() if dry_run else setup.interrupts.deferred():
            freeing.run()
            number = freeing.number
            report = session.report(None, freeing.items) if number is None else session.finish(number, freeing.items)
    return run_after_sweep(session, finder, report)


def bytes_freed_by(items: Sequence[Item]) -> int:
    return sum(item.bytes or 0 for item in items if item.frees_disk and item.outcome in ("done", "planned"))


class _Freeing:
    def __init__(self, session: Session, request: FreeRequest, repos: list[Repo]) -> None:
        self.items: list[Item] = []
        self.number = None if session.is_read_only else journal.take_sweep_number(session.ledger)
        self._session = session
        self._request = request
        self._repos = repos
        self._forecast = DeletionForecast()
        self._only_disk = disk_of(Path(request.on)) if request.on else None

    def run(self) -> None:
        for stage in (self._compact, self._delete_output, self._sweep, self._delete_output, self._trim):
            if self._wants_more:
                stage()
        if self._missing > 0 and not self._session.should_stop:
            freed = f"only {format_size(bytes_freed_by(self.items))} of {format_size(self._request.size)}"
            self._session.errors.append(
                f"{freed} {'was' if self.number else 'can be'} freed. `cleanupd du` shows what is left, and what "
                "would free it."
            )

    @property
    def _missing(self) -> int:
        return self._request.size - bytes_freed_by(self.items)

    @property
    def _wants_more(self) -> bool:
        return self._missing > 0 and not self._session.should_stop

    def _may_take(self, item: Item, location: Path) -> bool:
        """Tells whether an item is to go, is on the wanted filesystem, and was agreed to."""
        disk = disk_of(location)
        if self._only_disk and not (disk and disk.device == self._only_disk.device):
            return False
        limit = self._request.limited_to
        return item.outcome == "planned" and (limit is None or item.key in limit)

    def _removed(self) -> set[Path]:
        return {Path(it.target) for it in self.items if it.kind == "worktree" and it.outcome in ("done", "planned")}

    # The stages

    def _compact(self, only: Collection[Path] | None = None) -> None:
        session = self._session
        for repo in self._repos:
            session.trash.forget(repo.git_dir)
            entries = (it for it in session.trash.entries(repo.git_dir, session.warnings) if it.can_compact)
            due = [DueMaintenance(it, "compacted", maintenance_item(it, "compacted")) for it in entries]
            due = [it for it in due if only is None or Path(it.entry.target) in only]
            due = [it for it in due if self._may_take(it.item, it.entry.bulk_location)]
            if self.number is None:
                self.items += (sized_maintenance(session, self._forecast, it).item for it in due)
            elif due:
                with session.reporting_errors(str(repo.path)), lock_repo(session, repo.git_dir):
                    self.items += run_maintenance(session, self.number, [it.entry for it in due], "compacted")

    def _delete_output(self) -> None:
        """Deletes the external output of worktrees that are gone."""
        session, removed = self._session, self._removed()
        tried = {item.target for item in self.items}
        outputs = [
            structs.replace(it, is_live=False)  # in a dry run, a removed owner is still there
            for it in find_external_output(session, self._repos)
            if (it.is_abandoned or it.owner in removed) and str(it.path) not in tried
            if it.repo and not matches_spare(it.owner, it.repo.settings.idle)
        ]
        inspected = (it for batch in batches(outputs, _OUTPUTS_AT_ONCE) for it in inspect_outputs(session, batch))
        planned = (it for it in map(decide_output, inspected) if self._may_take(it.item, it.subject.path))
        for chosen in self._rounds(sized_output(self._forecast, trim) for trim in planned):
            self.items += delete_outputs(session, self.number, chosen) if self.number else (it.item for it in chosen)

    def _sweep(self) -> None:
        """Removes and compacts the worktrees that a sweep would remove as merged or empty."""
        session = self._session
        decisions = self._decide_removals()
        going = [it for it in decisions if it.item.reason in (Reason.MERGED, Reason.EMPTY) and not it.processes_to_stop]
        going = [it for it in going if self._may_take(it.item, Path(it.item.target))]
        if self.number is None:
            self.items += (item for decision in going for item in self._forecast_removal(decision))
            return
        with tearing_down(session, self._repos, (decision.subject for decision in decisions)):
            # On a full disk a removal may fail for lack of room, which compacting the others then makes.
            while going and (items := self._remove(self.number, going)):
                failed = {item.key for item in items if item.outcome == "failed"}
                done = {Path(item.target) for item in items if item.outcome == "done"}
                going = [it for it in going if it.item.key in failed] if done else []
                self.items += (item for item in items if not (done and item.key in failed))
                self._compact(only=done)

    def _trim(self) -> None:
        """Trims checkouts, the longest idle first."""
        session = self._session
        decided = decide_trims(self._trimmable(), session.now(), by_hand=True)
        planned = (it for it in decided if self._may_take(it.item, Path(it.item.target)))
        for chosen in self._rounds(sized_trim(self._forecast, trim) for trim in planned):
            if self.number is None:
                self.items += (trim.item for trim in chosen)
                continue
            for repo in self._repos:
                if its_own := [trim for trim in chosen if trim.subject.repo is repo]:
                    with session.reporting_errors(str(repo.path)), lock_repo(session, repo.git_dir):
                        self.items += trim_all(session, self.number, repo, its_own)

    # Their steps

    def _rounds(self, sized: Iterator[T]) -> Iterator[list[T]]:
        """Yields as many trims as should free the rest, and more if it turns out that they did not."""
        while self._wants_more:
            chosen: list[T] = []
            expected = 0
            while expected < self._missing and (trim := next(sized, None)):
                chosen.append(trim)
                expected += trim.item.bytes or 0
            if not chosen:
                return
            yield chosen

    def _decide_removals(self) -> list[Decision[Candidate]]:
        session, repos = self._session, self._repos
        earlier_errors = len(session.errors)
        marks, now = marks_by_repo(session, repos), session.now()
        candidates = read_candidates(
            session, [it for repo in repos for it in list_candidates(session, repo)], marks, now
        )
        candidates, _ = add_proofs(session, candidates)
        candidates, _ = add_processes_and_files(session, Inspector(session, repos, now), candidates, [])
        # A forge that cannot be reached only means that the space must come from elsewhere.
        session.warnings += session.errors[earlier_errors:]
        del session.errors[earlier_errors:]
        if self.number:
            record_seen(session.ledger, repos, marks, candidates, now)
        return decide_removals(candidates, now)

    def _forecast_removal(self, decision: Decision[Candidate]) -> Iterator[Item]:
        yield sized_removal(self._session, decision).item
        freed = 0
        with suppress(CleanupdError, OSError):  # a real run reports it
            inspector = Inspector(self._session, self._repos, self._session.now(), thorough=True, for_trim=True)
            freed = freed_once_compacted(self._session, self._forecast, inspector.inspect(decision.subject))
        yield replace(decision.item, kind="trash", reason="compacted", detail="once it is removed", bytes=freed)

    def _remove(self, number: int, decisions: Sequence[Decision[Candidate]]) -> list[Item]:
        session = self._session
        items: list[Item] = []
        for repo in self._repos:
            if its_own := [decision for decision in decisions if decision.subject.repo is repo]:
                with session.reporting_errors(str(repo.path)), lock_repo(session, repo.git_dir):
                    items += remove_all(session, number, repo, its_own)
                    write_owed_summaries(session, repo)  # of the lineage that was rescued
        return items

    def _trimmable(self) -> list[Candidate]:
        session, repos = self._session, self._repos
        with_primary = (it for it in repos if self._request.checkouts or it.settings.idle.trim_checkouts != NEVER)
        listed = [
            *(it for repo in repos for it in list_candidates(session, repo)),
            *list_checkouts(session, with_primary),
        ]
        removed, now = self._removed(), session.now()
        candidates = [it for it in listed if not (is_spared(it) or Path(it.target) in removed)]
        candidates = read_candidates(session, candidates, marks_by_repo(session, repos), now)
        scans = scan_for_processes(session, [Path(it.target) for it in candidates])
        candidates = inspect_for_trim(session, repos, add_processes(session, candidates, scans, now), now, by_hand=True)
        return read_each(session, lambda it: ensure_newest_write(session, it), list(filter(cache_paths, candidates)))
