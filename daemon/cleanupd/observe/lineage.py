"""The facts about lineage folders."""

import json
import os
from pathlib import Path

from msgspec import structs

from cleanupd.forges.hosts import Hosts
from cleanupd.model.facts import Folder, Proof
from cleanupd.model.questions import RepoName
from cleanupd.model.repo import Repo, Worktree
from cleanupd.model.report import Reason
from cleanupd.model.state import RepoMarks
from cleanupd.observe.front_matter import read_front_matter
from cleanupd.policy.issue_proof import issue_tracker
from cleanupd.summary.artifacts import issue_number, list_artifacts
from cleanupd.system.disk import walk
from cleanupd.system.usage import written_at
from cleanupd.trash.notes import folder_is_held

_FINAL_ARTIFACTS = ("test-report.json", "filed.json")
_NO_FORGE = "unknown-host"


def name_folder(repo: Repo, checkout: Worktree, path: Path, marks: RepoMarks) -> Folder:
    issue = issue_number(path.name)
    held = folder_is_held(repo.git_dir, repo.notes, path) or marks.on("hold", "lineage", path) is not None
    return Folder(repo, checkout, path, issue, repo.settings.grace, held, registered=marks.pulls_for(issue))


def read_folder(folder: Folder, hosts: Hosts) -> Folder:
    path = folder.path
    artifacts = [artifact for artifact in list_artifacts(path) if artifact.kind]
    for artifact in artifacts:
        if artifact.run == artifacts[-1].run and artifact.kind in _FINAL_ARTIFACTS and not artifact.prefix:
            written = os.lstat(path / artifact.path).st_mtime
            return structs.replace(
                folder, finished=Proof(True, Reason.FINISHED, f"its last run has {artifact.path}", at=written)
            )
    tracker = issue_tracker(folder.repo)
    usual_host = tracker.repo.host if tracker else ""
    for artifact in reversed(artifacts):
        if artifact.kind == "issue.md" and (named := _named_repo(path / artifact.path, hosts, usual_host)):
            return structs.replace(folder, named_repo=named)
    return folder


def newest_write(folder: Path) -> float:
    """Of a file or an empty directory, such as a run that has just begun. Undo touches the others."""
    files = (entry for _, entry in walk(folder) if not (entry.is_dir(follow_symlinks=False) and os.listdir(entry)))
    stats = (entry.stat(follow_symlinks=False) for entry in files)
    return max((max(it.st_mtime, written_at(it)) for it in stats), default=os.lstat(folder).st_mtime)


def _named_repo(issue_file: Path, hosts: Hosts, usual_host: str) -> RepoName | None:
    if not os.path.isfile(issue_file):
        return None
    with issue_file.open("rb") as file:
        start = file.read(16384)
    text = start.decode(json.detect_encoding(start), "replace")  # the fields are ASCII in any code page
    fields = read_front_matter(text, ("repo", "url"))
    if not fields:
        return None
    named = hosts.repo_from_url(fields.get("url") or fields["repo"])
    if "repo" in fields:
        host = _NO_FORGE if "url" in fields else usual_host
        named = hosts.repo_from_url(fields["repo"]) or hosts.repo(named.host if named else host, fields["repo"])
    return named or RepoName(_NO_FORGE, "?", "?")
