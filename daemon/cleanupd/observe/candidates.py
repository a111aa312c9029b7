"""Lists worktrees and branches, with the cheap facts that need neither the forge nor a search of their files."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import structs

from cleanupd.git.layout import is_checkout_of, paused_operation
from cleanupd.git.refs import read_reflog
from cleanupd.git.run import Git
from cleanupd.git.worktrees import branches_in_use
from cleanupd.ledger.state import read_marks
from cleanupd.model.facts import Candidate, Contents, Inspected, Listed, ProcessScan, ReflogEntry, Requested, TreeScan
from cleanupd.model.repo import Notes, Repo, Worktree, matches
from cleanupd.model.report import Ground
from cleanupd.model.state import Mark, RepoMarks
from cleanupd.observe.agent_tools import AgentRecords, is_agent_branch, pid_of_lock
from cleanupd.observe.orphans import find_moved_worktrees
from cleanupd.paths import DONE_FILE, real_path
from cleanupd.policy.rules import Subject
from cleanupd.session import Session
from cleanupd.system.disk import is_gone
from cleanupd.system.processes import is_running
from cleanupd.trash.notes import read_holds

_NOTHING_ON_DISK = Inspected(
    processes=ProcessScan(), contents=Contents(), ignored_work=(), tree_scan=TreeScan(), dependents=()
)
ABANDONED_AFTER = 86400  # seconds until a paused git operation, or a dead process's lock, counts as abandoned

_BRANCH_SWITCH = re.compile(r"checkout: moving from (\S+) to (\S+)")
_MAX_SECONDS_TO_ADD_WORKTREE = 120  # between creating a branch and adding its worktree


def list_candidates(
    session: Session, repo: Repo, named: bool = False, ground: Ground | None = None, with_branches: bool = False
) -> Iterator[Candidate]:
    """Yields the repo's linked worktrees and, if asked for, the branches that no checkout uses."""
    requested = Requested(repo.settings.grace, session.config.missing_grace, named, ground)
    for worktree in repo.linked:
        yield Candidate(repo, worktree, worktree.branch, worktree.tip, requested)
    if with_branches:
        used = branches_in_use(repo.git_dir, repo.checkouts)
        for name, tip in repo.branches.items():
            if name not in used:
                yield Candidate(repo, None, name, tip, requested, inspected=_NOTHING_ON_DISK)


def list_checkouts(session: Session, repos: Iterable[Repo], named: bool = False) -> Iterator[Candidate]:
    """Yields the primary checkouts whose caches could be trimmed."""
    home = Path(real_path(os.path.expanduser("~")))
    for repo in repos:
        tree = repo.primary
        # A repo of dotfiles ignores most of the home directory, and with it every installed tool.
        if tree and tree.path != repo.git_dir and not home.is_relative_to(tree.path):
            requested = Requested(repo.settings.grace, session.config.missing_grace, named)
            yield Candidate(repo, tree, tree.branch, tree.tip, requested)


def read_candidates(
    session: Session, candidates: Sequence[Candidate], marks: Mapping[Path, RepoMarks], now: float
) -> list[Candidate]:
    """Adds the cheap facts to each candidate, from git's metadata, the ledger and agents' records."""
    records = AgentRecords()
    moved: dict[Path, set[Path]] = {}

    def read(candidate: Candidate) -> Candidate:
        candidate = read_candidate(session.git, candidate, marks[candidate.repo.path], now)
        repo = candidate.repo
        if candidate.worktree and candidate.is_missing and repo.settings.idle.removes_empty:
            if repo.git_dir not in moved:
                moved[repo.git_dir] = find_moved_worktrees(repo)
            candidate = candidate.with_listed(was_moved=candidate.worktree.admin in moved[repo.git_dir])
        if candidate.worktree and candidate.is_missing:
            from cleanupd.trash.snapshots import SnapshotStore

            series = SnapshotStore(repo.git_dir).series_of(candidate.worktree.admin.name, candidate.worktree.born_ns)
            candidate = candidate.with_listed(has_snapshot=bool(series.records))
        if candidate.worktree and os.path.lexists(candidate.worktree.admin / DONE_FILE):
            candidate = _with_done_mark(session, candidate, candidate.worktree)
        return records.add_to(candidate, candidate.worktree.path) if candidate.worktree else candidate

    return read_each(session, read, candidates)


def _with_done_mark(session: Session, candidate: Candidate, worktree: Worktree) -> Candidate:
    """Adds what `done` has said of a worktree. While its work is as it was then, no grace applies."""
    from cleanupd.observe.own_work import digest_of_edits
    from cleanupd.trash.done_marks import read_done_mark

    if (mark := read_done_mark(worktree.admin)) is None:
        return candidate
    candidate = candidate.with_listed(registered=mark.pull_ref or candidate.listed.registered)
    is_in_place = mark.work and is_checkout_of(worktree.path, worktree.admin)
    if is_in_place and mark.work == digest_of_edits(session.git, candidate.repo, worktree, session.config.trash):
        return candidate.with_listed(is_done=True).with_requested(grace=0)
    return candidate


def read_candidate(git: Git, candidate: Candidate, marks: RepoMarks, now: float) -> Candidate:
    kind = candidate.kind
    target = candidate.target
    worktree = candidate.worktree
    registration = marks.on("registration", kind, target)
    missing_mark = marks.on("missing", kind, target)
    head_log, branch_log = read_reflogs(git, candidate)
    last_moved = max((entry.time for entry in (*head_log, *branch_log)), default=0)
    seen_mark = marks.on("seen", kind, target)
    missing_since = None
    if worktree and is_gone(worktree.path):
        missing_since = missing_mark.time if missing_mark else now
    listed = Listed(
        registered=registration.pull if registration else None,
        operation=paused_operation(git, worktree.admin, now - ABANDONED_AFTER) if worktree else None,
        missing_since=missing_since,
        reflog=branch_log if candidate.branch else head_log,
        last_moved=last_moved,
        last_active=max(last_moved, worktree.born_ns / 1e9 if worktree else 0, seen_mark.time if seen_mark else 0),
        dead_lock=dead_lock(worktree, now) if worktree else None,
        left_on_trunk=candidate.on_trunk and was_left_on_a_trunk(candidate.repo, head_log),
    )
    candidate = with_holds(git, structs.replace(candidate, listed=listed), candidate.repo.notes)
    return candidate.with_listed(held=True) if marks.on("hold", kind, target) else candidate  # from version 0.1


def with_holds(git: Git, candidate: Candidate, notes: Notes) -> Candidate:
    admin = candidate.worktree.admin if candidate.worktree else None
    holds = read_holds(git, candidate.repo.git_dir, notes, admin, candidate.branch)
    return candidate.with_listed(held="hold" in holds, held_by_undo="undo" in holds)


def read_reflogs(git: Git, candidate: Candidate) -> tuple[tuple[ReflogEntry, ...], tuple[ReflogEntry, ...]]:
    """Returns the reflogs of the worktree's HEAD and of the branch."""
    repo = candidate.repo
    worktree = candidate.worktree
    branch = candidate.branch
    return (
        read_reflog(git, worktree.admin, "HEAD") if worktree else (),
        read_reflog(git, repo.git_dir, f"refs/heads/{branch}") if branch else (),
    )


def dead_lock(worktree: Worktree, now: float) -> str | None:
    """Returns the reason of a worktree's lock, if a known tool wrote it over a day ago and its process has ended."""
    pid = pid_of_lock(worktree.lock or "")
    if pid is None or is_running(pid):
        return None
    return worktree.lock if now - os.stat(worktree.admin / "locked").st_mtime > ABANDONED_AFTER else None


def was_left_on_a_trunk(repo: Repo, head_log: Sequence[ReflogEntry]) -> bool:
    """Tells whether a worktree that is on a trunk came from another branch, as after `gh pr merge --delete-branch`."""
    return any(not repo.is_trunk(match[1]) for step in head_log if (match := _BRANCH_SWITCH.fullmatch(step.message)))


def unused_branch(git: Git, candidate: Candidate) -> tuple[str, tuple[ReflogEntry, ...]] | None:
    """Returns the branch that a tool made with the worktree, and its reflog, if the agent never committed to it."""
    repo = candidate.repo
    worktree = candidate.worktree
    head_log = read_reflog(git, worktree.admin, "HEAD") if worktree else ()
    name = next((match[1] for step in head_log if (match := _BRANCH_SWITCH.fullmatch(step.message))), None)
    if not (worktree and name and name in repo.branches and is_agent_branch(name)):
        return None
    if repo.is_trunk(name) or matches(name, repo.settings.protect) or name in repo.notes.held_branches:
        return None
    # A pushed branch may have a PR, or be a PR's target.
    if name == candidate.branch or any(repo.name_on_its_remote(it) == name for it in repo.remote_branches):
        return None
    log = read_reflog(git, repo.git_dir, f"refs/heads/{name}")
    made_with_worktree = bool(log) and abs(log[0].time - head_log[0].time) <= _MAX_SECONDS_TO_ADD_WORKTREE
    return (name, log) if made_with_worktree and {step.new for step in log} == {repo.branches[name]} else None


def marks_by_repo(session: Session, repos: list[Repo]) -> dict[Path, RepoMarks]:
    """Returns the ledger's marks, such as holds and registered PRs, by the path of each repo."""
    stored: dict[str, list[Mark]] = defaultdict(list)
    for mark in read_marks(session.ledger):
        stored[mark.repo].append(mark)
    # The ledger names a repo by path. After the repo is renamed, only a worktree's creation time identifies its hold.
    gone = [marks for path, marks in stored.items() if not os.path.exists(path)]
    if holds := [mark for marks in gone for mark in marks if (mark.type, mark.kind) == ("hold", "worktree")]:
        for repo in repos:
            creation_times = {worktree.born_ns for worktree in repo.linked}
            stored[str(repo.path)] += [mark for mark in holds if mark.born_ns in creation_times]
    return {repo.path: RepoMarks(repo, stored[str(repo.path)]) for repo in repos}


def read_each(session: Session, read: Callable[[Subject], Subject], subjects: Sequence[Subject]) -> list[Subject]:
    """Calls `read` on each subject. A subject that fails is reported and marked unreadable, and the rest go on."""
    results = []
    for subject in subjects:
        with session.reporting_errors(f"cannot read {subject.target}") as boundary:
            results.append(read(subject))
        if boundary.error:
            results.append(subject.as_unreadable(boundary.error))
    return results
