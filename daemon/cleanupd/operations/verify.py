"""Whether cleaning is complete: nothing is half done or stuck, and a sweep now would remove and archive nothing."""

from dataclasses import dataclass

from cleanupd.model.report import Item
from cleanupd.model.request import Request
from cleanupd.observe.entries import find_troubles
from cleanupd.observe.facts import find_sites
from cleanupd.observe.trash import all_entries
from cleanupd.session import Setup, open_session
from cleanupd.sweeper import sweep


@dataclass(frozen=True, slots=True)
class Verdict:
    half_done: list[str]
    pending: list[Item]
    errors: list[str]  # with these, nobody can tell
    stuck: list[str]

    @property
    def clean(self) -> bool:
        return not (self.half_done or self.stuck or self.pending or self.errors)


def verify(setup: Setup, repos: tuple[str, ...]) -> Verdict:
    request = Request(repos=repos, dry_run=True)
    with open_session(setup) as session:
        sites = find_sites(session, request)
        report = sweep(session, sites, request)
        unreadable: list[str] = []
        troubles = find_troubles(session.ledger, all_entries(sites, unreadable), session.git)
    pending = [item for item in report.items if item.outcome == "planned" and item.kind != "trash"]
    return Verdict(troubles.half_done, pending, list(report.errors), [*troubles.stuck, *unreadable])
