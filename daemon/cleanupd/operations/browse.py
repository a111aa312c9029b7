"""Gathers the rows that `browse` lists: at once from the ledger and the trash, and then slowly from the disk."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from cleanupd.config.settings import Config
from cleanupd.model.entry import Entry
from cleanupd.model.report import Item
from cleanupd.model.sweep import Request
from cleanupd.model.usage import KnownSize
from cleanupd.observe.locate import locate_all_repos
from cleanupd.observe.short_names import short_names
from cleanupd.operations.status import read_status
from cleanupd.session import Setup, open_read_only
from cleanupd.system.concurrency import Deadline

if TYPE_CHECKING:
    from cleanupd.operations.disk_use import DiskItem

_FORGE_SECONDS = 10


class Row(Struct, frozen=True):
    """Describes a checkout or a trash entry, as far as it is known without a look at its files."""

    path: Path  # of the worktree, or of the entry
    repo: str
    target: str
    name: str
    known_size: KnownSize | None
    entry: Entry | None = None
    verdict: Item | None = None  # why the last sweep kept the worktree
    is_held: bool = False
    is_primary: bool = False


def list_rows(config: Config, problems: list[str]) -> list[Row]:
    status = read_status(config)
    problems += status.problems
    names = short_names((*status.worktrees, *status.checkouts, *(entry.target for entry in status.entries)))
    kept = {it.item.target: it.item for it in status.kept if it.item.kind == "worktree"}
    held = set(status.held)
    rows = [
        Row(Path(path), repo, path, names[path], status.sizes.get(path), verdict=kept.get(path), is_held=path in held)
        for path, repo in status.worktrees.items()
    ]
    rows += [Row(Path(path), path, path, names[path], None, is_primary=True) for path in status.checkouts]
    for entry in status.entries:
        size = KnownSize(entry.time, entry.bytes, 0)
        rows.append(Row(entry.path, entry.repo, entry.target, names[entry.target], size, entry))
    return rows


def measure_rows(config: Config, paths: Iterable[Path]) -> Iterator[tuple[Path, "DiskItem | None"]]:
    """Measures worktrees and entries one at a time, as `du` does. Between two, no process of ours is in any."""
    from cleanupd.operations.disk_use import DiskSurvey

    with open_read_only(Setup(config)) as session:
        survey = DiskSurvey(session)
        for path in paths:
            yield path, survey.measure_one(path)


def judge_worktrees(config: Config) -> dict[str, Item]:
    """Returns what a sweep would now decide on each worktree of every known repo, by path. This asks the forges."""
    from cleanupd.observe.gather import observe
    from cleanupd.policy.plan import decide_removals

    with open_read_only(Setup(config, retries=False, wait_deadline=Deadline.after(_FORGE_SECONDS))) as session:
        facts = observe(session, locate_all_repos(config, session.ledger), Request(dry_run=True))
    return {it.item.target: it.item for it in decide_removals(facts.candidates, facts.now) if it.subject.worktree}
