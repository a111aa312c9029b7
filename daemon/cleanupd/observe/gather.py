"""Gathers all the facts that a sweep decides on. `observe` shows the order, which is cheapest first."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from cleanupd.config.settings import NEVER
from cleanupd.ledger.journal import unfinished_intents
from cleanupd.model.facts import Candidate, Fact, Folder, Proof
from cleanupd.model.questions import PullNumbered
from cleanupd.model.repo import Repo
from cleanupd.model.report import Reason
from cleanupd.model.state import RepoMarks
from cleanupd.model.sweep import Facts, Handover, Request
from cleanupd.observe.candidates import list_candidates, list_checkouts, marks_by_repo, read_candidates, read_each
from cleanupd.observe.inspection import (
    Inspector,
    add_processes,
    inspect_worktrees,
    scan_for_processes,
    with_newest_write,
    with_remembered_write,
)
from cleanupd.observe.lineage import add_tracking, folder_at, newest_write, read_folder
from cleanupd.observe.locate import RepoFinder
from cleanupd.observe.low_disk import compactable_on_low_disk
from cleanupd.observe.proofs import add_proofs
from cleanupd.observe.purge_check import with_purge_checks
from cleanupd.observe.repos import active_folders, observe_repos
from cleanupd.observe.targets import resolve_target
from cleanupd.observe.trimming import due_for_trimming
from cleanupd.paths import real_path
from cleanupd.policy import lineage_rules, worktree_rules
from cleanupd.policy.maintenance import maintenance_due
from cleanupd.policy.plan import removable_together
from cleanupd.policy.rules import apply_rules
from cleanupd.policy.worktree_rules import may_go, needed_facts
from cleanupd.session import Session
from cleanupd.system.disk import is_real_directory
from cleanupd.system.platforms import current as platform
from cleanupd.system.processes import find_processes

_Subjects = tuple[list[Candidate], list[Folder]]


def observe(session: Session, finder: RepoFinder, request: Request) -> Facts:
    """Lists the worktrees, branches and lineage folders of a request, and gathers what the rules need for each."""
    repos = observe_repos(session, finder, bool(request.targets))
    marks = marks_by_repo(session, repos)
    handover = request.handover
    if handover:
        candidates, folders = _list_handed_over(session, repos, marks, handover)
    else:
        candidates, folders = _list_requested(session, repos, marks, request.targets)
    if not request.is_targeted:
        candidates += list_checkouts(session, (it for it in repos if it.settings.idle.trim_checkouts != NEVER))

    now = session.now()
    candidates = read_candidates(session, candidates, marks, now)
    if not handover:
        folders = read_each(session, lambda folder: read_folder(folder, session.hosts), folders)
    also_ask = [PullNumbered(handover.pull.repo, handover.pull.number)] if handover and handover.pull else []
    candidates, folders = add_proofs(session, candidates, folders, also_ask, request.thorough)
    inspector = Inspector(session, repos, now, thorough=request.thorough or request.stop_processes)
    candidates, folders = add_processes_and_files(session, inspector, candidates, folders)

    to_trim = (
        [] if handover else due_for_trimming(session, repos, candidates, now, for_low_disk=not request.is_targeted)
    )
    removable = [candidate for candidate in candidates if not candidate.is_primary]
    checkouts = [candidate for candidate in candidates if candidate.is_primary]
    facts = Facts(now, repos, marks, removable, folders, to_trim=to_trim, checkouts=checkouts)
    return facts if request.is_targeted else _with_trash(session, facts)


def _list_requested(
    session: Session, repos: list[Repo], marks: dict[Path, RepoMarks], targets: Sequence[str]
) -> _Subjects:
    """Lists the candidates and lineage folders of the repos, or only the targets if there are any."""
    named = [resolve_target(text, repos) for text in targets] if repos or not session.errors else []
    candidates: list[Candidate] = []
    folders: list[Folder] = []
    for repo in repos:
        with_branches = repo.settings.prune_branches or bool(named)
        candidates += list_candidates(session, repo, bool(named), with_branches=with_branches)
        folders += _folders_of(session, repo, marks[repo.path])
    if not named:
        return candidates, folders
    wanted = {(target.repo.path, target.name) for target in named}
    return (
        [candidate for candidate in candidates if (candidate.repo.path, candidate.target) in wanted],
        [folder for folder in folders if (folder.repo.path, folder.target) in wanted],
    )


def _folders_of(session: Session, repo: Repo, marks: RepoMarks) -> Iterator[Folder]:
    if repo.primary is None:
        return
    if repo.lineage_home is None:
        session.warnings.append(
            f"the lineage of {repo.path} is left alone: `active` and `done` must be two directories inside a known "
            "checkout. Check `lineage.dir`, and any symlink on the way."
        )
    with session.reporting_errors(f"cannot read the lineage of {repo.path}"):
        yield from (folder_at(repo, repo.primary, path, marks) for path in active_folders(repo))


def _list_handed_over(
    session: Session, repos: list[Repo], marks: dict[Path, RepoMarks], handover: Handover
) -> _Subjects:
    """Lists the worktree and the lineage folder that a pipeline says it has finished with. No grace applies."""
    candidates, folders = [], []
    for repo in repos:
        for candidate in list_candidates(session, repo):
            if handover.pull and candidate.target == str(handover.worktree):
                candidates.append(candidate.with_requested(grace=0))
        for checkout in repo.checkouts:
            path = checkout.path / repo.settings.lineage.stage("active") / handover.folder_name
            if checkout.path != handover.checkout or not is_real_directory(path):
                continue
            if repo.lineage_home is None:
                session.errors.append(f"{path} is left in place: there is no primary checkout to archive it in.")
                continue
            finished = Proof(True, Reason.FINISHED, "its pipeline has finished", at=session.now())
            folder = folder_at(repo, checkout, path, marks[repo.path])
            folder = structs.replace(folder, grace=0, finished=finished, handed_over=True)
            folders.append(structs.replace(folder, coverage_target=handover.coverage_target))
    return candidates, folders


def add_processes_and_files(
    session: Session, inspector: Inspector, candidates: Sequence[Candidate], folders: Sequence[Folder]
) -> _Subjects:
    """Adds the facts about processes and files, for the items that the proof has not already kept."""
    now = inspector.now
    finished = {
        it.path for it in folders if inspector.thorough or not apply_rules(lineage_rules.RULES, it, now).obstacle
    }
    worktrees = [candidate for candidate in candidates if candidate.worktree]
    directories = [*(Path(candidate.target) for candidate in worktrees), *finished]
    if finished or any(may_go(with_remembered_write(it, session.memos), now) for it in worktrees):
        scans = scan_for_processes(session, directories)
    else:  # nothing can go, so the scan only shows what is active
        scans = find_processes(directories, open_files_only=not inspector.thorough)

    def inspect_folder(folder: Folder) -> Folder:
        if folder.path not in finished:
            return folder
        known = inspector.known_repos_and_mounts(Path(real_path(folder.path)), folder.path)
        return structs.replace(folder, processes=scans[folder.path], tree_scan=known, newest=newest_write(folder.path))

    candidates = add_processes(session, candidates, scans, now)
    if any(candidate.repo.settings.idle.stop != NEVER for candidate in candidates):
        from cleanupd.observe.forgotten import inspect_with_forgotten_processes

        candidates = inspect_with_forgotten_processes(session, inspector, candidates)
    else:
        candidates = inspect_worktrees(session, inspector, candidates)
    folders = read_each(session, inspect_folder, folders)
    return _add_write_times(session, candidates, now), _add_tracking(session, folders, finished)


def _add_write_times(session: Session, candidates: Sequence[Candidate], now: float) -> list[Candidate]:
    """Finds the newest write in worktrees that look idle. It runs last, so no worktree that stays anyway is walked."""
    undecided = (worktree_rules.needed, worktree_rules.in_use)  # the plan may remove dependents, or end processes
    free = {it.worktree.path: it for it in candidates if it.worktree and may_go(it, now, ignoring=undecided)}
    going = removable_together({path: candidate.inspected.dependents or () for path, candidate in free.items()})
    undated = {str(path) for path in going if Fact.WRITE_TIMES in needed_facts(free[path], now, ignoring=undecided)}
    return read_each(
        session, lambda it: with_newest_write(it, session.memos) if it.target in undated else it, candidates
    )


def _add_tracking(session: Session, folders: Sequence[Folder], finished: Container[Path]) -> list[Folder]:
    """Adds whether git tracks each finished folder, and what would block its move."""
    by_directory: dict[Path, list[Folder]] = {}
    for folder in folders:
        if folder.path in finished:
            by_directory.setdefault(folder.path.parent, []).append(folder)
    found: dict[Path, Folder] = {}
    for directory, group in by_directory.items():
        with session.reporting_errors(f"cannot read {directory}") as boundary:
            found |= {folder.path: folder for folder in add_tracking(session.git, group, session.warnings)}
        if boundary.error:
            found |= {folder.path: folder.as_unreadable(boundary.error) for folder in group}
    return [found.get(folder.path, folder) for folder in folders]


def _with_trash(session: Session, facts: Facts) -> Facts:
    entries = []
    on_full_disks = set()
    for repo in facts.repos:
        repo_entries = session.trash.entries(repo.git_dir, session.warnings)
        entries += repo_entries
        on_full_disks |= {entry.path for entry in compactable_on_low_disk(repo, repo_entries)}
    # Recovery finishes a compaction that has begun.
    begun = {intent.entry.path for intent in unfinished_intents(session.ledger) if intent.verb == "compact"}
    facts = replace(facts, entries=entries, is_partial=False, being_compacted=begun, on_full_disks=on_full_disks)
    facts = with_purge_checks(session, replace(facts, uptime=platform.read_uptime()))
    if not (session.config.trash.external and entries):
        return facts
    from cleanupd.observe.external import output_of_compacted

    due = {it.entry.path for it in maintenance_due(facts, session.config.trash)}
    return replace(facts, outputs=output_of_compacted(session, facts.repos, also=due))
