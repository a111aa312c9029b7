"""Checks that cleaning is complete: nothing is half done or stuck, and a sweep would find nothing to do."""

from dataclasses import dataclass
from functools import partial

from cleanupd.actions.kinds.lookup import check_is_intact
from cleanupd.ledger.state import read_kept_items
from cleanupd.model.report import Item, Reason
from cleanupd.model.sweep import Request
from cleanupd.observe.locate import all_entries, locate_repos
from cleanupd.observe.stuck_entries import find_troubles
from cleanupd.session import Setup, open_session
from cleanupd.sweeper import sweep


@dataclass(frozen=True)
class Verification:
    half_done: list[str]
    pending: list[Item]
    errors: list[str]  # if there are any, it is unknown whether cleaning is complete
    stuck: list[str]
    refused: list[Item]  # kept by the `before_remove` hook at the last sweep, so not counted as pending

    @property
    def clean(self) -> bool:
        return not (self.half_done or self.stuck or self.pending or self.errors)


def verify(setup: Setup, repos: tuple[str, ...]) -> Verification:
    request = Request(repos=repos, dry_run=True)
    with open_session(setup) as session:
        finder = locate_repos(session, repos=repos)
        report = sweep(session, finder, request)
        unreadable: list[str] = []
        entries = all_entries(finder, unreadable, session.trash)
        troubles = find_troubles(session.ledger, entries, partial(check_is_intact, session.git))
        repos_with_hook = {str(location.path) for location in finder if location.settings.hooks.before_remove}
        kept = [it.item for it in read_kept_items(session.ledger) if it.item.repo in repos_with_hook]
    planned = {item.key: item for item in report.items if item.outcome == "planned" and item.kind != "trash"}
    refused = {item.key: item for item in kept if item.reason == Reason.HOOK_FAILED and item.key in planned}
    pending = [item for key, item in planned.items() if key not in refused]
    return Verification(
        troubles.half_done, pending, list(report.errors), [*troubles.stuck, *unreadable], list(refused.values())
    )
