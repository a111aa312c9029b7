"""Ties external output to the worktree that it was built for, and inspects it before it is deleted.

Deleting it cannot be undone. So output is only ever reported unless its tool names a path in a checkout that exists
now, or in a worktree that is on record and provably gone.
"""

import os
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from msgspec import structs

from cleanupd.errors import ErrorBoundary
from cleanupd.git.layout import enclosing_top
from cleanupd.git.objects import paths_in_any
from cleanupd.git.run import GitError
from cleanupd.ledger.audit import recorded_worktrees
from cleanupd.model.entry import WorktreeEntry
from cleanupd.model.external import ExternalOutput, OutputContents
from cleanupd.model.facts import Dependent, ProcessScan, TreeScan
from cleanupd.model.repo import Repo
from cleanupd.model.report import Reason
from cleanupd.observe.caches import deletable_parts
from cleanupd.observe.clones import fingerprint_if_downloaded, without_downloads
from cleanupd.observe.dependents import find_dependents
from cleanupd.observe.gone import FormerWorktrees
from cleanupd.observe.inspection import scan_output
from cleanupd.observe.output_places import TOOLS_WITH_ENVIRONMENTS, ToolOutput, hashes_of, list_tool_output
from cleanupd.policy.trims import decide_output
from cleanupd.session import Session
from cleanupd.system.disk import is_gone, is_real_directory
from cleanupd.system.filesystems import paths_within, read_mounts
from cleanupd.system.processes import find_activated_environments, find_processes

_PROJECT_FILES = ("pyproject.toml", "hatch.toml")


def find_external_output(session: Session, repos: Sequence[Repo], only_trashed: bool = False) -> list[ExternalOutput]:
    """Returns the output of the repos' checkouts, past and present, and that of unknown paths which are missing.

    With `only_trashed`, the only past worktrees that it knows are those in the trash.
    """
    listed = list_tool_output()
    if not listed:
        return []
    by_name = {str(repo.path): repo for repo in repos}
    recorded = {} if only_trashed else recorded_worktrees(session.ledger)
    owners: dict[Path, Repo] = {Path(path): by_name[repo] for path, repo in recorded.items() if repo in by_name}
    owners |= {entry.original_path: repo for repo in repos for entry in _trashed_worktrees(session, repo)}
    live = {tree.path: repo for repo in repos for tree in repo.checkouts if not is_gone(tree.path / ".git")}
    owners |= {tree.path: repo for repo in repos for tree in repo.checkouts}
    hashed = _projects_by_hash(session, owners) if any(it.project_hash for it in listed) else {}
    former = cache(lambda name: FormerWorktrees(session, by_name[name]))

    def with_owner(output: ToolOutput, project: Path) -> ExternalOutput | None:
        owner = next((path for path in (project, *project.parents) if path in owners or str(path) in recorded), None)
        found = partial(ExternalOutput, output.path, output.tool)
        if owner is None or owner not in owners:
            doubt = "its repo is not among those looked at" if owner else "no worktree is on record there"
            return found(owner or project, None, False, doubt=doubt) if is_gone(owner or project) else None
        if output.path.is_relative_to(owner):  # then it is an ordinary cache
            return None
        repo = owners[owner]
        if owner in live:  # unless it was built in another repo that lies inside
            return found(owner, repo, True, is_live=True) if enclosing_top(project) == enclosing_top(owner) else None
        worktrees = former(str(repo.path))
        return found(owner, repo, worktrees.is_taken(owner), doubt=worktrees.why_not_gone(owner))

    projects = ((it, it.project or hashed.get(it.project_hash or "")) for it in listed)
    return list(filter(None, (with_owner(output, project) for output, project in projects if project)))


def _trashed_worktrees(session: Session, repo: Repo) -> list[WorktreeEntry]:
    return [entry for entry in session.trash.entries(repo.git_dir, []) if isinstance(entry, WorktreeEntry)]


def _projects_by_hash(session: Session, owners: Mapping[Path, Repo]) -> dict[str, Path]:
    """Hashes the path of each Python project that a checkout has or had: its top, and those that its repo tracks."""
    folders = {name: _project_folders(session, repo) for name, repo in {it.path: it for it in owners.values()}.items()}
    projects = (owner / folder for owner, repo in owners.items() for folder in folders[repo.path])
    return {name: project for project in projects for name in hashes_of(str(project))}


def _project_folders(session: Session, repo: Repo) -> set[str]:
    trashed = (entry.tip for entry in _trashed_worktrees(session, repo) if not entry.pinned_instead)
    tips = list(dict.fromkeys(filter(None, (*(tree.tip for tree in repo.checkouts), *trashed))))
    with suppress(GitError):  # the projects at the top are still found
        paths = paths_in_any(session.git.at(repo.git_dir), tips) if tips else ()
        return {"", *(os.path.dirname(path) for path in paths if os.path.basename(path) in _PROJECT_FILES)}
    return {""}


def output_of_compacted(session: Session, repos: Sequence[Repo], also: Container[Path] = ()) -> list[ExternalOutput]:
    """Inspects and returns the output of the worktrees whose entries are compacted, or are in `also`.

    An entry is looked at until no output of it is left to delete. Whatever stays for long gets one warning.
    """

    def is_due(entry: WorktreeEntry) -> bool:
        return entry.state == "done" and entry.holds_files and (entry.compacted or entry.path in also)

    due = {repo.git_dir: list(filter(is_due, _trashed_worktrees(session, repo))) for repo in repos}
    settled = {name for git_dir in due for name in session.memos.get(_settled_key(git_dir), list[str]) or ()}
    unsettled = {it.original_path for entries in due.values() for it in entries if it.path.name not in settled}
    if not unsettled:
        return []
    outputs = find_external_output(session, repos, only_trashed=True)
    outputs = inspect_outputs(session, [it for it in outputs if it.is_abandoned and it.owner in unsettled])
    waiting = set()
    for trim in map(decide_output, outputs):
        if trim.goes or trim.item.reason == Reason.IN_USE:
            waiting.add(trim.subject.owner)
        else:
            session.warnings.append(
                f"{trim.item.target}, the output of {trim.subject.owner}, stays: {trim.item.detail}."
            )
    if not session.is_read_only:
        for git_dir, entries in due.items():
            names = [entry.path.name for entry in entries if entry.original_path not in waiting]
            session.memos.put(_settled_key(git_dir), names)
    return outputs


def _settled_key(git_dir: Path) -> str:
    return f"external settled {git_dir}"


def inspect_outputs(session: Session, outputs: Sequence[ExternalOutput]) -> list[ExternalOutput]:
    """Adds the contents of each output. One in which nothing is its tool's any more is left out."""
    scans = scan_for_users(outputs)
    by_repo = defaultdict(list)
    for output in outputs:
        by_repo[output.repo.path if output.repo else None].append(output)
    dependents: dict[Path, tuple[Dependent, ...]] = {}
    for group in by_repo.values():
        if repo := group[0].repo:
            dependents |= find_dependents(repo, also=[output.path for output in group])
    mounts = read_mounts()

    def inspect(output: ExternalOutput) -> OutputContents:
        others = tuple(it for it in dependents.get(output.path, ()) if it.owner != output.owner)
        inside = tuple(f"{output.path / it} is a mount" for it in paths_within(output.path, mounts))
        cheap = OutputContents(processes=scans[output.path], dependents=others, tree_scan=TreeScan(mounts=inside))
        if cheap.processes.processes or others or inside:
            return cheap
        with ErrorBoundary() as boundary:
            return _with_parts(session, output, cheap)
        return structs.replace(cheap, error=boundary.error)

    inspected = (structs.replace(output, contents=inspect(output)) for output in outputs)
    return [it for it in inspected if (it.contents and it.contents.parts) or not decide_output(it).goes]


def scan_for_users(outputs: Iterable[ExternalOutput]) -> dict[Path, ProcessScan]:
    """Finds the processes that use each output. A Python that runs in an environment may have nothing open there."""
    scans = find_processes((output.path for output in outputs), include_mapped=True)
    for environment, process in find_activated_environments() if scans else ():
        for path in scans.keys() & {environment, environment.parent}:
            if process.pid not in (it.pid for it in scans[path].processes):
                scans[path] = structs.replace(scans[path], processes=(*scans[path].processes, process))
    return scans


def _with_parts(session: Session, output: ExternalOutput, contents: OutputContents) -> OutputContents:
    parent, name = output.path.parent, output.path.name
    scan = scan_output(output.path)
    scan = TreeScan(tuple(os.path.normpath(f"{name}/{repo}") for repo in scan.repos))
    scan = without_downloads(
        parent, scan, lambda path: fingerprint_if_downloaded(session.git, parent / path, output.path)
    )
    caches = _caches_in(output)
    parts = [part for cache in caches for part in deletable_parts(cache, parent / cache, scan.clones)]
    return structs.replace(contents, parts=tuple(parts), in_parts=parts != caches, tree_scan=scan)


def _caches_in(output: ExternalOutput) -> list[str]:
    """Returns the caches that an output consists of, relative to its parent. Hatch has an environment in each child."""
    if output.tool not in TOOLS_WITH_ENVIRONMENTS:
        return [output.path.name]
    marks = list(output.path.glob("pyvenv.cfg")) or output.path.glob("*/pyvenv.cfg")
    return sorted(os.path.relpath(it.parent, output.path.parent) for it in marks if is_real_directory(it.parent))
