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
from cleanupd.observe.trashed_work import TrashedFiles, git_for_entries, own_commits_of, read_trashed_files


class Commit(NamedTuple):
    id: str
    subject: str


class EntryContents(Struct, frozen=True):
    commits: list[Commit]  # newest first
    files: TrashedFiles
    set_aside: tuple[str, ...]

    def sections(self) -> dict[str, Sequence[str]]:
        """Returns the lines to show under each title, leaving out the titles that have none."""
        sections = {
            "Commits that no trunk has": [f"{commit.id[:8]} {commit.subject}" for commit in self.commits],
            "Changed": self.files.changed,
            "Untracked": self.files.untracked,
            "Ignored work": self.files.ignored_work,
            "Set aside from caches": self.set_aside,
        }
        return {title: lines for title, lines in sections.items() if lines}


def read_entry_contents(config: Config, entry: Entry, problems: list[str]) -> EntryContents:
    """Reads an entry's commits and files. If only its files cannot be read, the cause is added to `problems`."""
    require_done(entry)
    git = Git(config.git_timeout)
    repo = read_repo_of(git, config, entry)
    with git_for_entries(git, entry.git_dir, [entry]) as reader:
        commits = own_commits_of(reader, repo, [entry])[entry.path]
        subjects = read_subjects(reader, commits) if commits else {}

    files = TrashedFiles()
    with ErrorBoundary(problems.append):
        files = read_trashed_files(git, repo, entry, config.trash)
    if len(files.ignored_work) >= MAX_IGNORED_WORK_FILES:
        problems.append(f"only {MAX_IGNORED_WORK_FILES} of its ignored files are listed. All are in {entry.tree}.")
    return EntryContents([Commit(commit, subjects[commit]) for commit in commits], files, entry.set_aside)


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
