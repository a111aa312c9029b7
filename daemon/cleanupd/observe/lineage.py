"""Gathers the facts about lineage folders: their issue, their last write, and whether git lets them be moved."""

import json
import os
import re
from collections.abc import Container, Sequence
from pathlib import Path

from msgspec import structs

from cleanupd.forges.hosts import Hosts
from cleanupd.git.commits import tracked_files
from cleanupd.git.layout import Checkout, checkout_around, paused_operation
from cleanupd.git.run import Git
from cleanupd.model.facts import Folder, Proof
from cleanupd.model.questions import RepoName
from cleanupd.model.repo import Repo, Worktree
from cleanupd.model.report import Reason
from cleanupd.model.state import RepoMarks
from cleanupd.observe.archive_branch import compare_with_trunk
from cleanupd.observe.lineage_moves import reverted_sources
from cleanupd.policy.issue_proof import issue_tracker
from cleanupd.summary.artifacts import issue_number, list_artifacts
from cleanupd.system.disk import walk
from cleanupd.system.usage import written_at
from cleanupd.trash.notes import folder_is_held

_FINAL_ARTIFACTS = ("test-report.json", "filed.json")
_NO_FORGE = "unknown-host"

_FRONT_MATTER = re.compile(r"\s*---[ \t]*(?=\n)(.*?)(?:\n(?:---|\.\.\.)|\Z)", re.DOTALL)
_START_OF_A_FIELD = re.compile(r"\n(?=[^\s#])")


def folder_at(repo: Repo, checkout: Worktree, path: Path, marks: RepoMarks) -> Folder:
    issue = issue_number(path.name)
    held = folder_is_held(repo.git_dir, repo.notes, path) or marks.on("hold", "lineage", path) is not None
    return Folder(repo, checkout, path, issue, repo.settings.grace, held, registered=marks.pulls_for(issue))


def read_folder(folder: Folder, hosts: Hosts) -> Folder:
    """Adds what a folder's files tell: that its last run finished, or else which repo has its issue."""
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


def read_front_matter(text: str, keys: Container[str]) -> dict[str, str]:
    """Returns the first word of each front matter field in `keys` that has a value.

    Each field is parsed alone: pipelines write titles unquoted, and a colon there makes the whole block invalid YAML.
    """
    fenced = _FRONT_MATTER.match(re.sub(r"\r\n?", "\n", text))
    if not fenced:
        return {}
    fields = {}
    for field in _START_OF_A_FIELD.split(fenced[1]):
        name, _, source = field.partition(":")
        key = name.rstrip().strip("\"'").lower()
        if key in keys and (value := _first_word(source)):
            fields[key] = value
    return fields


def _first_word(source: str) -> str | None:
    import yaml

    try:
        document = yaml.compose(f"key: {source.expandtabs()}", yaml.SafeLoader)
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError):  # such as a quote that is never closed
        word = re.search(r"""[^\s"']+""", source)
        return word[0] if word else "?"
    assert document
    _, node = document.value[0]
    if not isinstance(node, yaml.ScalarNode) or node.tag.startswith("!"):
        return "?"  # a list, a mapping or a custom tag must not count as a missing value
    words = node.value.split()
    return words[0] if words and not node.tag.endswith(":null") else None


def newest_write(folder: Path) -> float:
    """Returns when a file or an empty directory (a new run) was last written. Undo touches the other directories."""
    files = (entry for _, entry in walk(folder) if not (entry.is_dir(follow_symlinks=False) and os.listdir(entry)))
    stats = (entry.stat(follow_symlinks=False) for entry in files)
    return max((max(info.st_mtime, written_at(info)) for info in stats), default=os.lstat(folder).st_mtime)


def tracked_folder_names(git: Git, worktree: Worktree, active: Path) -> set[str]:
    """Returns the names in `active` below which git tracks a file."""
    checkout = checkout_around(active, within=worktree)
    prefix = checkout.name_of(active)
    has_head = checkout == Checkout.of(worktree) and worktree.tip is not None
    paths = tracked_files(git.at(checkout.admin, checkout.top), prefix, has_head=has_head)
    return {path.removeprefix(f"{prefix}/").partition("/")[0] for path in paths}


def add_tracking(git: Git, folders: Sequence[Folder], warnings: list[str]) -> list[Folder]:
    """Adds whether git tracks each folder, and what would block its move. All the folders must share one parent."""
    repo = folders[0].repo
    worktree = folders[0].checkout
    active = folders[0].path.parent
    names = tracked_folder_names(git, worktree, active)
    tracked = [structs.replace(folder, tracked=True) for folder in folders if folder.path.name in names]
    checkout = checkout_around(active, within=worktree)
    # A folder in a linked worktree is only copied, which disturbs no checkout.
    if tracked and worktree == repo.primary and repo.settings.lineage.tracked != "skip":
        if checkout != Checkout.of(worktree):
            objection = f"it belongs to the inner repo {checkout.top.name}"
            tracked = [structs.replace(folder, objection=objection) for folder in tracked]
        elif repo.settings.lineage.tracked == "branch":
            tracked = _add_branch_facts(git, checkout, tracked, warnings)
        else:
            tracked = _add_move_facts(git, checkout, tracked)
    return [*tracked, *(folder for folder in folders if folder.path.name not in names)]


def _add_move_facts(git: Git, checkout: Checkout, folders: list[Folder]) -> list[Folder]:
    sources = {checkout.name_of(folder.path) for folder in folders}
    earlier = [move for move in folders[0].repo.notes.moves.values() if move.source in sources and not move.released]
    has_head = folders[0].checkout.tip is not None
    undone = reverted_sources(git.at(checkout.admin, checkout.top), earlier) if earlier and has_head else set()
    operation = paused_operation(git, checkout.admin)
    return [
        structs.replace(it, operation=operation, returned_by_git=checkout.name_of(it.path) in undone) for it in folders
    ]


def _add_branch_facts(git: Git, checkout: Checkout, folders: list[Folder], warnings: list[str]) -> list[Folder]:
    repo = folders[0].repo
    comparison = compare_with_trunk(git, repo, checkout)
    if comparison is None:
        return [structs.replace(folder, objection="the repo has no trunk to build on") for folder in folders]
    results = []
    for folder in folders:
        source = checkout.name_of(folder.path)
        awaiting = comparison.awaiting(source)
        objection = None if awaiting else comparison.objection(source)
        results.append(structs.replace(folder, awaiting=awaiting, objection=objection))
    if comparison.branch.objection and any(it.objection == comparison.branch.objection for it in results):
        warnings.append(f"in {repo.path}, {comparison.branch.objection}.")
    return results
