"""Tells what only a trash entry holds, for `trash show` and `browse`."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from cleanupd.config.settings import Config
from cleanupd.errors import ErrorBoundary, StepError
from cleanupd.git.objects import read_subjects
from cleanupd.git.run import Git
from cleanupd.model.entry import Entry
from cleanupd.model.repo import Repo
from cleanupd.observe.caches import MAX_IGNORED_WORK_FILES
from cleanupd.observe.locate import RepoFinder
from cleanupd.observe.repos import read_repos_offline
from cleanupd.observe.trashed_work import (
    TrashedFiles,
    edits_in_caches,
    git_for_entries,
    own_commits_of,
    read_trashed_files,
    reflog_commits_of,
)


class Commit(NamedTuple):
    id: str
    subject: str


class EntryContents(Struct, frozen=True):
    commits: list[Commit]  # newest first
    reflog_commits: list[Commit]
    files: TrashedFiles
    set_aside: tuple[str, ...]

    def sections(self) -> dict[str, Sequence[str]]:
        """Returns the lines to show under each title, leaving out the titles that have none."""
        sections = {
            "Commits that no trunk has": [f"{commit.id[:8]} {commit.subject}" for commit in self.commits],
            "Commits that only its reflogs have": [f"{it.id[:8]} {it.subject}" for it in self.reflog_commits],
            "Submodules with commits that no remote has": self.files.submodules_with_commits,
            "Changed": self.files.changed,
            "Untracked": self.files.untracked,
            "Ignored work": self.files.ignored_work,
            "Edited in a cache": self.set_aside,
        }
        return {title: lines for title, lines in sections.items() if lines}


def read_entry_contents(config: Config, entry: Entry, problems: list[str]) -> EntryContents:
    """Reads an entry's commits and files. If only its files cannot be read, the cause is added to `problems`."""
    require_done(entry)
    git = Git(config.git_timeout)
    repo = read_repo_of(git, config, entry)
    with git_for_entries(git, entry.git_dir, [entry]) as reader:
        own, in_reflogs = (find(reader, repo, [entry])[entry.path] for find in (own_commits_of, reflog_commits_of))
        subjects = read_subjects(reader, (*own, *in_reflogs)) if own or in_reflogs else {}

    files, set_aside = TrashedFiles(), entry.set_aside
    with ErrorBoundary(problems.append):
        files = read_trashed_files(git, repo, entry, config.trash)
        set_aside = edits_in_caches(entry)
    if len(files.ignored_work) >= MAX_IGNORED_WORK_FILES:
        problems.append(f"only {MAX_IGNORED_WORK_FILES} of its ignored files are listed. All are in {entry.tree}.")
    commits, reflog_commits = ([Commit(it, subjects[it]) for it in ids] for ids in (own, in_reflogs))
    return EntryContents(commits, reflog_commits, files, set_aside)


def require_done(entry: Entry) -> None:
    if entry.state != "done":
        raise StepError(f"action {entry.action} on {entry.target} is half done. See `cleanupd status`.")


def read_repo_of(git: Git, config: Config, entry: Entry) -> Repo:
    finder = RepoFinder(config)
    finder.add_top(entry.git_dir)
    repos, problems = read_repos_offline(git, finder, config)
    if not repos:
        raise StepError(problems[0] if problems else f"{entry.repo} is no longer a git repo.")
    return repos[0]
