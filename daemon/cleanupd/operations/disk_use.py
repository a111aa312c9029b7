"""Measures checkouts, the trash, orphans and external output for `du`, and says what frees each. It asks no forge."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec import Struct, structs

from cleanupd.errors import CleanupdError, UsageError, describe
from cleanupd.git.objects import count_commits_not_in
from cleanupd.ledger.state import read_kept_items
from cleanupd.model.entry import Entry, WorktreeEntry
from cleanupd.model.external import ExternalOutput
from cleanupd.model.facts import Candidate, Contents, Inspected, TreeScan
from cleanupd.model.repo import Repo
from cleanupd.model.state import merged_key
from cleanupd.model.usage import Disk, KnownSize, Usage, size_key
from cleanupd.observe.agent_tools import guess_agent_tool
from cleanupd.observe.caches import MAX_IGNORED_WORK_FILES
from cleanupd.observe.candidates import list_candidates, list_checkouts, marks_by_repo, read_candidates
from cleanupd.observe.compactable import deletable_caches
from cleanupd.observe.dependents import find_dependents
from cleanupd.observe.external import find_external_output, scan_for_users
from cleanupd.observe.inspection import GIT_NAMES, Inspector, add_processes
from cleanupd.observe.locate import find_checkout_top, locate_all_repos, repos_searched_by_name, search_root
from cleanupd.observe.orphans import Orphan, find_orphans
from cleanupd.observe.repos import read_repos_offline
from cleanupd.observe.short_names import short_names
from cleanupd.observe.trimming import add_trim_checks, with_movable_caches
from cleanupd.paths import absolute
from cleanupd.policy.advice import command_to_free_disk
from cleanupd.policy.rules import describe_processes
from cleanupd.policy.trims import trim_obstacle
from cleanupd.session import Session
from cleanupd.system.filesystems import disk_of, mount_point
from cleanupd.system.forks import run_in_forks
from cleanupd.system.processes import find_processes
from cleanupd.system.usage import measure
from cleanupd.text import count, format_list, shell_quote, with_tilde
from cleanupd.trash.snapshots import SnapshotStore
from cleanupd.trash.store import usage_of

# What a forked worker sends back. It is not the whole candidate, which would carry a copy of its repo.
_Measurement = tuple[Usage, Inspected | None]


class DiskItem(Struct, frozen=True):
    """Describes one checkout, trash entry or orphan, or a repo's snapshots: the size, and how to free it."""

    repo: str
    kind: Literal["worktree", "checkout", "trash", "snapshots", "orphan"]
    target: str
    usage: Usage
    last_active: float
    tool: str | None
    reason: str | None = None  # why it was last kept, or why it was removed
    work: str | None = None  # describes the work that exists nowhere else
    own_files: tuple[str, ...] = ()  # a worktree's changed and untracked files, and its ignored work
    obstacle: str | None = None  # why there is no command to suggest
    command: tuple[str, ...] = ()  # the arguments to `cleanupd` that would free space
    action: int | None = None


class OutputItem(Struct, frozen=True):
    output: ExternalOutput
    usage: Usage
    obstacle: str | None  # why it would not be deleted now, as far as is known without a search of its files

    @property
    def command(self) -> tuple[str, ...]:
        repo, owner = self.output.repo, self.output.owner
        is_primary = repo and repo.primary and repo.primary.path == owner
        return () if self.obstacle else ("trim", "--external", *(["--checkouts"] if is_primary else []), str(owner))


class DiskUse(Struct, frozen=True):
    now: float
    items: list[DiskItem]  # the largest first, as in the next two
    checkouts: list[DiskItem]
    external: list[OutputItem]
    disks: dict[str, Disk]  # the items' filesystems, by mount point
    names: dict[str, str]  # each target's short name
    repos: list[str]  # the repos that were measured


class DiskSurvey:
    """Lists the checkouts, trash entries and orphans of the named repos, or of all known ones, and measures them."""

    def __init__(self, session: Session, named_repos: Sequence[str] = ()) -> None:
        self._session = session
        self.now = session.now()
        finder = locate_all_repos(session.config, session.ledger, named_repos)
        self.repos, problems = read_repos_offline(session.git, finder, session.config)
        session.warnings += (*finder.problems, *problems)

        self.entries = [it for repo in self.repos for it in session.trash.entries(repo.git_dir, session.warnings)]
        self._worktrees = _list_worktrees(session, self.repos, self.now)
        orphans = find_orphans(self.repos)
        self._inspector = Inspector(session, self.repos, self.now, thorough=True, also=[it.path for it in orphans])
        self._orphans = [it for it in orphans if not named_repos or any(repo.path == it.repo for repo in self.repos)]
        kept = (it.item for it in read_kept_items(session.ledger) if it.item.kind == "worktree")
        self._reasons = {item.target: item.reason for item in kept}
        self._unpushed = {tip: number for repo in self.repos for tip, number in _count_unpushed(session, repo).items()}

    def measure_all(self, outputs: Sequence[ExternalOutput]) -> tuple[list[DiskItem], list[OutputItem]]:
        """Measures everything, and this external output, in several processes."""
        others = self._inspector.nested_checkouts_and_mounts
        stores = {repo.path: store for repo in self.repos if (store := SnapshotStore(repo.git_dir)).all_series()}
        jobs: dict[Path, Callable[[], _Measurement]] = {
            **{it.path: partial(_measure_directory, it.path, others(it.path)) for it in outputs},
            **{Path(it.target): partial(_measure_worktree, self._inspector, it) for it in self._worktrees},
            **{it.path: partial(_measure_directory, it.path, others(it.path)) for it in self._orphans},
            **{it.path: partial(_measure_entry, it) for it in self.entries},
            **{it.path: partial(_measure_directory, it.path, ()) for it in stores.values()},
        }
        usages, facts = {}, {}
        self._session.setup.progress("Measuring")
        for path, measurement in zip(jobs, run_in_forks(list(jobs.values())), strict=True):
            usages[path], facts[path] = measurement
            self._session.setup.progress(f"Measuring: {len(usages)} of {len(jobs)}")

        inspected = [structs.replace(it, inspected=facts[Path(it.target)] or it.inspected) for it in self._worktrees]
        items = [
            *(self._worktree_item(it, usages[Path(it.target)]) for it in add_trim_checks(inspected)),
            *(_orphan_item(it, usages[it.path]) for it in self._orphans),
            *(_trash_item(it, usages[it.path]) for it in self.entries),
            *(_snapshots_item(repo, it, usages[it.path]) for repo, it in stores.items()),
        ]
        obstacles = self._obstacles_to(outputs)
        return items, [OutputItem(it, usages[it.path], obstacles[it.path]) for it in outputs]

    def _obstacles_to(self, outputs: Sequence[ExternalOutput]) -> dict[Path, str | None]:
        scans = scan_for_users(outputs)
        owners = {Path(it.target): trim_obstacle(it, self.now, by_hand=True) for it in self._worktrees}

        def obstacle(output: ExternalOutput) -> str | None:
            if output.doubt:
                return f"{output.doubt}; if you do not need it, delete it yourself"
            if output.is_live and (of_owner := owners.get(output.owner)):
                return f"its owner cannot be trimmed: {of_owner.detail}"
            return describe_processes(scans[output.path])

        return {output.path: obstacle(output) for output in outputs}

    def measure_one(self, path: Path) -> DiskItem | None:
        """Measures the worktree or the trash entry at a path. Returns None if the survey found neither there."""
        for candidate in self._worktrees:
            if candidate.worktree and candidate.worktree.path == path:
                usage, inspected = _measure_worktree(self._inspector, candidate)
                return self._worktree_item(structs.replace(candidate, inspected=inspected), usage)
        return next((_trash_item(it, _measure_entry(it)[0]) for it in self.entries if it.path == path), None)

    def _worktree_item(self, candidate: Candidate, usage: Usage) -> DiskItem:
        """Builds a worktree's item, and saves its size for `status`."""
        tree = candidate.worktree
        assert tree
        candidate = candidate.with_inspected(last_active=max(candidate.last_active, usage.newest))
        if candidate.is_primary:
            return _checkout_item(candidate, usage, self.now)
        known = KnownSize(self.now, usage.bytes, usage.cache_bytes, usage.largest_caches)
        self._session.memos.put(size_key(tree.admin, tree.born_ns), known)

        reason = self._reasons.get(candidate.target)
        verb, obstacle = command_to_free_disk(candidate, reason, usage, self.now)
        contents = candidate.inspected.contents or Contents()
        return DiskItem(
            str(candidate.repo.path),
            "worktree",
            candidate.target,
            usage,
            candidate.last_active,
            tool=guess_agent_tool(tree.path, candidate.branch),
            reason=reason,
            work=_describe_work(candidate, self._unpushed.get(candidate.tip or "", 0)),
            own_files=(*contents.changed, *contents.untracked, *(candidate.inspected.ignored_work or ())),
            obstacle=obstacle,
            command=(verb, candidate.target) if verb else (),
        )


def read_disk_use(session: Session, named_repos: Sequence[str], roots: Sequence[str]) -> DiskUse:
    """Measures the repos that are named or lie under `roots`. Given neither, it measures every known repo."""
    survey = DiskSurvey(session, [*named_repos, *(top for root in roots for top in _repos_in(root))])
    outputs = [it for it in find_external_output(session, survey.repos) if it.repo or not named_repos]
    measured, external = survey.measure_all(outputs)
    measured.sort(key=lambda it: (-it.usage.bytes, it.target))
    items = [it for it in measured if it.kind != "checkout"]
    paths = [*(Path(it.target) for it in items if it.kind != "trash"), *(it.bulk_location for it in survey.entries)]
    by_name = repos_searched_by_name(session.config, session.ledger)
    return DiskUse(
        survey.now,
        items,
        [it for it in measured if it.kind == "checkout"],
        sorted(external, key=lambda it: -it.usage.bytes),
        _disks_by_mount_point([*paths, *(it.path for it in outputs)]),
        short_names((it.target for it in items), survey.repos, survey.entries, by_name),
        [str(repo.path) for repo in survey.repos],
    )


def _repos_in(root: str) -> list[str]:
    if tops := [root] if find_checkout_top(root) else list(map(str, search_root(absolute(root)))):
        return tops
    raise UsageError(f"no git repo was found in {root}. Name a repo, or a directory that holds some.")


def _list_worktrees(session: Session, repos: list[Repo], now: float) -> list[Candidate]:
    """Lists every worktree and primary checkout as if the user had named it, with its processes and dependents."""
    candidates = [it for repo in repos for it in list_candidates(session, repo, named=True)]
    candidates += list_checkouts(session, repos, named=True)
    candidates = read_candidates(session, candidates, marks_by_repo(session, repos), now)
    candidates = add_processes(session, candidates, find_processes(Path(it.target) for it in candidates), now)
    dependents = {tree: found for repo in repos for tree, found in find_dependents(repo).items()}
    return [it.with_inspected(dependents=dependents.get(Path(it.target), ())) for it in candidates]


def _count_unpushed(session: Session, repo: Repo) -> dict[str, int]:
    """Returns, for each worktree's tip, the number of commits that are neither pushed nor known to be merged."""
    if tips := {tree.tip for tree in repo.linked if tree.tip}:
        merged = filter(None, (session.memos.get(merged_key(tree), str) for tree in repo.linked))
        elsewhere = {*repo.remote_branches.values(), *(tip for _, tip in repo.all_trunks), *merged}
        try:
            return count_commits_not_in(session.git.at(repo.git_dir), tips, elsewhere)
        except CleanupdError as error:
            session.warnings.append(f"cannot count the unpushed commits of {repo.path}: {describe(error)}")
    return {}


def _measure_worktree(inspector: Inspector, candidate: Candidate) -> _Measurement:
    assert candidate.worktree
    tree = candidate.worktree.path
    admin = candidate.worktree.admin

    def inspect_and_measure(assumed: TreeScan | None) -> _Measurement:
        updated = with_movable_caches(inspector.inspect(candidate, assumed=assumed))
        caches = updated.inspected.caches.paths if updated.inspected.caches else ()
        usage = measure(
            tree,
            caches,
            skip=inspector.nested_checkouts_and_mounts(tree),
            also_deleted=[] if candidate.is_primary else [admin],
            names_to_notice=GIT_NAMES,
        )
        return usage, updated.inspected

    # Nested repos are rare, so assume none. Scan for them only if measuring saw git's files or could not read a part.
    usage, facts = inspect_and_measure(TreeScan())
    return inspect_and_measure(None) if usage.noticed_a_name or usage.unreadable else (usage, facts)


def _measure_directory(path: Path, skip: Sequence[str]) -> _Measurement:
    return measure(path, skip=skip), None


def _measure_entry(entry: Entry) -> _Measurement:
    caches: Sequence[str] = ()
    if isinstance(entry, WorktreeEntry) and not entry.compacted:
        with suppress(OSError):  # `usage_of` reports what cannot be read
            caches = deletable_caches(entry)
    return usage_of(entry, caches), None


def _describe_work(candidate: Candidate, unpushed: int) -> str | None:
    contents = candidate.inspected.contents
    parts = []
    if contents and (changes := len(contents.changed) + len(contents.untracked)):
        parts.append(count(changes, "uncommitted change"))
    if unpushed:
        parts.append(count(unpushed, "unpushed commit"))
    if ignored := len(candidate.inspected.ignored_work or ()):
        parts.append(f"{'at least ' * (ignored == MAX_IGNORED_WORK_FILES)}{count(ignored, 'ignored file')}")
    if contents and contents.lineage:
        parts.append(count(len(contents.lineage), "lineage folder"))
    if contents and contents.faults:
        parts.append("work in a submodule")
    return ", ".join(parts) or None


def _checkout_item(candidate: Candidate, usage: Usage, now: float) -> DiskItem:
    """Builds a primary checkout's item. Its size is that of its caches, as nothing else in it is ever deleted."""
    obstacle = trim_obstacle(candidate, now, by_hand=True)
    return DiskItem(
        str(candidate.repo.path),
        "checkout",
        candidate.target,
        Usage(usage.cache_bytes, usage.cache_bytes, largest_caches=usage.largest_caches),
        candidate.last_active,
        tool=None,
        obstacle=obstacle.detail if obstacle else None,
        command=("trim", "--checkouts", candidate.target) if usage.cache_bytes and not obstacle else (),
    )


def _orphan_item(orphan: Orphan, usage: Usage) -> DiskItem:
    obstacle = "git has lost track of it: look inside, then delete it yourself"
    return DiskItem(
        str(orphan.repo),
        "orphan",
        str(orphan.path),
        usage,
        usage.newest,
        guess_agent_tool(orphan.path, None),
        obstacle=obstacle,
    )


def _snapshots_item(repo: Path, store: SnapshotStore, usage: Usage) -> DiskItem:
    number = sum(len(series.records) for series in store.all_series())
    command = f"rm -rf {shell_quote(with_tilde(str(store.path)))}"
    obstacle = f"{count(number, 'snapshot')}; old ones expire by themselves, and `{command}` deletes all for good"
    return DiskItem(str(repo), "snapshots", str(store.path), usage, usage.newest, tool=None, obstacle=obstacle)


def _trash_item(entry: Entry, usage: Usage) -> DiskItem:
    item = DiskItem(
        entry.repo,
        "trash",
        entry.target,
        usage,
        entry.time,
        tool=guess_agent_tool(Path(entry.target), entry.on_branch) if entry.kind in ("worktree", "caches") else None,
        reason=entry.reason,
        work=_describe_trashed_work(entry),
        action=entry.action,
    )
    if entry.state != "done":
        return structs.replace(item, obstacle="it is half done; see `cleanupd status`")
    if entry.can_compact:
        return structs.replace(item, command=("trash", "compact"))
    if entry.is_parked:  # the user meant to keep it, so offer no purge command that is ready to paste
        obstacle = f"it stays until you give it up for good, with `trash purge {entry.action}`"
        return structs.replace(item, obstacle=obstacle)
    return structs.replace(item, command=("trash", "purge", str(entry.action)))


def _describe_trashed_work(entry: Entry) -> str | None:
    if entry.may_hold_unfinished_work:
        return "whatever was unfinished in it"
    parts = []
    if entry.ignored_work:
        parts.append(f"ignored work ({format_list(entry.ignored_work)})")
    if entry.set_aside:
        parts.append(f"{count(len(entry.set_aside), 'file')} set aside")
    return ", ".join(parts) or None


def _disks_by_mount_point(paths: Sequence[Path]) -> dict[str, Disk]:
    found = {disk.device: (path, disk) for path in paths if (disk := disk_of(path))}
    return {mount_point(path): disk for path, disk in found.values()}
