"""Searches the work that only the trash holds, for `trash grep`."""

import codecs
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from cleanupd.config.settings import Config
from cleanupd.errors import ErrorBoundary, StepError
from cleanupd.git.blobs import BYTES_IN_MEMORY, Blob, read_blobs, read_sizes
from cleanupd.git.objects import files_written_by, read_subjects
from cleanupd.git.run import Git
from cleanupd.model.entry import Entry, WorktreeEntry
from cleanupd.model.repo import Repo, repo_path
from cleanupd.observe.caches import MAX_IGNORED_WORK_FILES
from cleanupd.observe.trashed_work import (
    edits_in_caches,
    git_for_entries,
    own_commits_of,
    read_trashed_files,
    reflog_commits_of,
    staged_blobs_of,
)
from cleanupd.operations.trash_contents import read_repo_of, require_done
from cleanupd.system.disk import parents_of, read_first_bytes
from cleanupd.text import format_size
from cleanupd.trash import directories
from cleanupd.trash.compacted import read_deleted

_MAX_COMMITS = 1000  # of one entry
Line = tuple[int, str]  # its number and its text. A binary file that matches has one line, with the number 0.


class Hit(NamedTuple):
    entry: Entry
    path: str  # `PATH@WHERE` for a version that is only staged or in an older commit, and `@COMMIT` for a subject
    line: int  # 0 in a binary file
    text: str


class _Version(NamedTuple):
    path: str
    where: str  # the start of a commit's id, or `index`
    blob: str
    is_in_reflog: bool = False  # so it is not the newest version, even if there is no other


class TrashSearch:
    """Finds a regular expression in trash entries. What cannot be searched is described in `problems`."""

    def __init__(self, config: Config, pattern: re.Pattern[str]) -> None:
        self.problems: list[str] = []
        self._config = config
        self._git = Git(config.git_timeout)
        self._pattern = pattern

    def hits(self, entries: Sequence[Entry]) -> Iterator[Hit]:
        """Yields the hits repo by repo, in the order of the entries."""
        for git_dir in dict.fromkeys(entry.git_dir for entry in entries):
            with self._reporting_errors(repo_path(git_dir)):
                yield from self._search_repo([entry for entry in entries if entry.git_dir == git_dir])

    def _search_repo(self, entries: Sequence[Entry]) -> Iterator[Hit]:
        """Reads the commits of all entries at once, as starting git for each would take longer than the search."""
        repo = read_repo_of(self._git, self._config, entries[0])
        with git_for_entries(self._git, repo.git_dir, entries) as git:
            in_reflogs = reflog_commits_of(git, repo, entries)
            commits = {path: own + in_reflogs[path] for path, own in own_commits_of(git, repo, entries).items()}
            every_commit = {commit for own in commits.values() for commit in own[:_MAX_COMMITS]}
            subjects = read_subjects(git, every_commit) if every_commit else {}
            written = files_written_by(git, every_commit) if every_commit else {}
            in_blobs = self._search_blobs(git, [file for files in written.values() for file in files.items()])

            for entry in entries:
                own = commits[entry.path][:_MAX_COMMITS]
                if own != commits[entry.path]:
                    self.problems.append(f"only the newest {_MAX_COMMITS} commits of {entry.target} were searched.")
                yield from (
                    Hit(entry, f"@{it[:8]}", 1, subjects[it]) for it in own if self._pattern.search(subjects[it])
                )

                abandoned = set(in_reflogs[entry.path])
                in_files: dict[str, list[Line]] = {}
                versions: list[_Version] = []
                with self._reporting_errors(f"the files of {entry.target}"):
                    files = self._own_files(repo, entry)
                    staged = staged_blobs_of(git, entry) if files else {}
                    in_files = {path: [] for path in sorted(files)}  # a deleted one has no lines
                    in_files |= {path: self._search(content) for path, content in self._read_files(entry, files)}
                    in_blobs |= self._search_blobs(git, staged.items())
                    versions += [_Version(path, "index", blob) for path, blob in staged.items()]
                versions += [
                    _Version(path, it[:8], blob, it in abandoned)
                    for it in own
                    for path, blob in written.get(it, {}).items()
                ]
                yield from _without_repeats(entry, in_files, versions, in_blobs)

    def _own_files(self, repo: Repo, entry: Entry) -> Sequence[str]:
        """Returns the paths of an entry's own files. Git is asked only if the manifest does not list them."""
        require_done(entry)
        if isinstance(entry, WorktreeEntry) and entry.own_files is not None:
            if entry.own_files and not os.path.isdir(entry.tree):
                raise StepError(directories.describe_loss(entry))
            return (*entry.own_files, *edits_in_caches(entry))
        found = read_trashed_files(self._git, repo, entry, self._config.trash)
        if len(found.ignored_work) >= MAX_IGNORED_WORK_FILES:
            self.problems.append(f"only {MAX_IGNORED_WORK_FILES} of the ignored files of {entry.target} were searched.")
        return (*found.changed, *found.untracked, *found.ignored_work, *edits_in_caches(entry))

    def _read_files(self, entry: Entry, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """Yields the content of each of these that is a regular file, and of each file that was set aside."""
        for path, file in sorted(_locate_files(entry, paths).items()):
            with suppress(FileNotFoundError, NotADirectoryError):  # the change was to delete it
                info = os.lstat(file)
                if not stat.S_ISREG(info.st_mode):
                    continue
                if info.st_size > BYTES_IN_MEMORY:
                    self._too_large(f"{path} of {entry.target}")
                elif not os.access(file, os.R_OK):
                    self.problems.append(f"{path} of {entry.target} was not searched, as it cannot be read.")
                else:
                    yield path, read_first_bytes(file, info.st_size)

    def _search_blobs(self, git: Git, files: Iterable[tuple[str, str]]) -> dict[str, list[Line]]:
        """Takes pairs of a path and a blob, and returns the matching lines of each blob."""
        paths = {blob: path for path, blob in files if blob}
        blobs = {blob: Blob(blob, size) for blob, size in read_sizes(git, paths.keys()).items()}
        for blob in blobs.values():
            if blob.size > BYTES_IN_MEMORY:
                self._too_large(f"a version of {paths[blob.id]}")
        return {blob: lines for blob, content in read_blobs(git, blobs) if (lines := self._search(content))}

    def _search(self, content: bytes) -> list[Line]:
        is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = content.decode("utf-16", "replace") if is_utf16 else content.decode("utf-8-sig", "surrogateescape")
        lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []
        if not any(map(self._pattern.search, lines)):
            return []
        if "\0" in text:
            return [(0, "a binary file that matches")]
        return [(number, line) for number, line in enumerate(lines, 1) if self._pattern.search(line)]

    def _too_large(self, name: str) -> None:
        self.problems.append(f"{name} was not searched, as it is over {format_size(BYTES_IN_MEMORY)}.")

    def _reporting_errors(self, subject: object) -> ErrorBoundary:
        return ErrorBoundary(lambda error: self.problems.append(f"cannot search {subject}: {error}"))


def _locate_files(entry: Entry, paths: Iterable[str]) -> dict[str, str]:
    """Returns where an entry keeps these files, and those that it set aside. None is reached through a symlink."""
    tree = entry.tree
    places = {path: f"{tree}/{path}" for path in paths}
    links = tuple(f"{folder}/" for folder in parents_of(places) if os.path.islink(f"{tree}/{folder}"))
    if isinstance(entry, WorktreeEntry) and os.path.isdir(entry.large_files):
        in_lfs = {path: file for path, file in read_deleted(entry).files.items() if file.in_lfs and path in places}
        places |= {path: f"{entry.large_files}/{file.blob}" for path, file in in_lfs.items()}
    set_aside = {path: f"{entry.set_aside_directory}/{path}" for path in entry.set_aside}
    return {path: place for path, place in places.items() if not path.startswith(links)} | set_aside


def _without_repeats(
    entry: Entry, in_files: Mapping[str, list[Line]], versions: Iterable[_Version], in_blobs: Mapping[str, list[Line]]
) -> Iterator[Hit]:
    """Yields the hits in an entry's files, and then those in older versions whose text has not come up in that file."""
    yield from (Hit(entry, path, *line) for path, lines in in_files.items() for line in lines)
    shown = {path: {text for _, text in lines} for path, lines in in_files.items()}
    for path, where, blob, is_in_reflog in versions:
        name = f"{path}@{where}" if path in shown or is_in_reflog else path
        new = [(number, text) for number, text in in_blobs.get(blob, ()) if text not in shown.get(path, ())]
        shown.setdefault(path, set()).update(text for _, text in new)
        yield from (Hit(entry, name, *line) for line in new)
