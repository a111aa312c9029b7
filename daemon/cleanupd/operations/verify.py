"""Whether cleaning is complete: nothing is half done, and a sweep now would find nothing to remove or archive."""

from dataclasses import dataclass

from cleanupd.model.report import Item
from cleanupd.model.request import Request
from cleanupd.observe.facts import find_sites
from cleanupd.observe.trash import all_entries
from cleanupd.operations.status import half_done
from cleanupd.session import Setup, open_session
from cleanupd.sweeper import sweep


@dataclass(frozen=True, slots=True)
class Verdict:
    half_done: list[str]
    pending: list[Item]
    errors: list[str]  # with these, nobody can tell

    @property
    def clean(self) -> bool:
        return not (self.half_done or self.pending or self.errors)


def verify(setup: Setup, repos: tuple[str, ...]) -> Verdict:
    request = Request(repos=repos, dry_run=True)
    with open_session(setup) as session:
        sites = find_sites(session, request)
        report = sweep(session, sites, request)
        unfinished = half_done(session.ledger, all_entries(sites, []))
    pending = [item for item in report.items if item.outcome == "planned" and item.kind != "trash"]
    return Verdict(unfinished, pending, list(report.errors))
