"""Compares a checkout with a commit, even when the checkout is in the trash and lacks the files that git has.

It works on a temporary index and object directory, so it changes neither the checkout nor its repo. An absent file is
marked skip-worktree there. Git then counts it as unchanged, and reads an absent `.gitignore` from its blob.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from cleanupd.git.commits import PLAIN_INDEX, set_index_entries
from cleanupd.git.files import File, empty_tree, staged_changes
from cleanupd.git.objects import list_tree, scratch_objects
from cleanupd.git.run import Git, fields_of
from cleanupd.system.disk import parents_of

_GITLINK = "160000"
_DELETED = "000000"
_OPTIONS = (*PLAIN_INDEX, "-c", "core.fsync=none", "-c", "core.safecrlf=false", "-c", "core.ignoreStat=false")
_WITHOUT_LFS = ("-c", "filter.lfs.clean=", "-c", "filter.lfs.process=", "-c", "filter.lfs.required=false")


class Comparison:
    """Tells how a checkout differs from the commit `base`. Make one with `compare`."""

    def __init__(self, git: Git, scratch: Path, tree: Path | None, base: str, has_index: bool) -> None:
        self.in_base = list_tree(git, base)
        self.staged = staged_changes(git, base) if has_index else {}
        self._base = base
        self._tree = tree
        self._scratch = scratch
        self._git = git.with_env(GIT_INDEX_FILE=scratch / "index")
        self._replaced: set[str] = set()

        # With no files to go by, all that is staged counts. Otherwise the index only says which new files are tracked.
        new = {path: file for path, file in self.staged.items() if not (tree and path in self.in_base)}
        self._git(*_OPTIONS, "read-tree", base)
        self._set({path: None if mode == _DELETED else (mode, blob) for path, (mode, blob) in new.items()})
        self.submodules = [path for path, (mode, _) in (self.in_base | new).items() if mode == _GITLINK]

        index_lines = git.fields("ls-files", "-z", "-t") if tree and has_index else []
        sparse = [line[2:] for line in index_lines if line[0] == "S" and not os.path.lexists(f"{tree}/{line[2:]}")]
        self._skip([*self.submodules, *(path for path in sparse if path in self.in_base)])

    def assume_present(self, modes: Mapping[str, int], contents: Mapping[str, Path]) -> None:
        """Counts absent files as present, with these modes.

        Each has the base's content, unless `contents` names a file to read it from.
        """
        files = {path: ("100755" if mode & 0o100 else "100644", self.in_base[path][1]) for path, mode in modes.items()}
        if self._git("config", "--type=bool", "core.fileMode", ok=(0, 1)).strip() == "false":
            files = {path: self.in_base[path] for path in files}
        for path, source in contents.items():
            files[path] = files[path][0], self._git("hash-object", "-w", "--no-filters", "--", str(source)).strip()
        self._replaced = {path for path, file in files.items() if file != self.in_base[path]}
        self._set({path: files[path] for path in self._replaced})
        self._skip(files)

    def assume_unchanged_if_absent(self, deleted: Collection[str]) -> None:
        """Counts each absent file of the base as unchanged, unless it is among `deleted`."""
        self._skip(path for path in self.in_base.keys() - deleted if not os.path.lexists(f"{self._tree}/{path}"))

    def changed(self) -> list[str]:
        """Returns the tracked files that are modified, deleted or staged."""
        keep_out_of_store = ("-c", f"lfs.storage={self._scratch}/lfs")  # LFS stores each file that git reads
        modified = self._git.fields(*_OPTIONS, *keep_out_of_store, "ls-files", "-z", "--modified") if self._tree else []
        # `ls-files` looks through a symlink that has replaced a directory, and so finds the old files.
        links = tuple(f"{folder}/" for folder in parents_of(self.in_base) if os.path.islink(f"{self._tree}/{folder}"))
        behind_links = (path for path in self.in_base if self._tree and path.startswith(links))
        return sorted({*modified, *behind_links, *self.staged, *self._replaced})

    def untracked(self) -> list[str]:
        return self._git.fields(*_OPTIONS, "ls-files", "-z", "--others", "--exclude-standard") if self._tree else []

    def write_patch(self, sink: IO[bytes], prefix: str, with_binary: bool) -> list[str]:
        """Writes the patch that turns the base into the checkout, with `prefix` before each path.

        Returns the paths whose staged state the patch lacks: submodules, and files that changed after their staging.
        """
        if self._tree:
            # An LFS file goes into the patch whole, as its pointer would lead to nothing. Only changed ones are read.
            self._skip(self.in_base.keys() - self.changed())
            self._git(*_OPTIONS, *_WITHOUT_LFS, "add", "--all")
        prefixes = (f"--src-prefix=a/{prefix}", f"--dst-prefix=b/{prefix}")
        options = ("--cached", "--patch", "--ignore-submodules=all", *prefixes, *(["--binary"] if with_binary else []))
        self._git.drain(sink, *_OPTIONS, "diff-index", *options, self._base, "--")
        in_patch = staged_changes(self._git, self._base)
        differing = (path for path, file in self.staged.items() if file[0] != _DELETED and in_patch.get(path) != file)
        gitlinks = {*self.submodules, *(path for path, (mode, _) in self.in_base.items() if mode == _GITLINK)}
        return sorted({*differing, *(gitlinks & self.staged.keys())})

    def _set(self, files: Mapping[str, File | None]) -> None:
        if files:
            set_index_entries(self._git, files, *_OPTIONS, sample_id=self._base)

    def _skip(self, paths: Iterable[str]) -> None:
        if names := fields_of(paths):
            self._git(*_OPTIONS, "update-index", "--skip-worktree", "-z", "--stdin", stdin=names)


@contextmanager
def compare(
    git: Git, git_dir: Path, admin: Path, tree: Path | None, base: str | None, objects: Path
) -> Iterator[Comparison]:
    """Compares the checkout at `tree`, or only its index, with `base`. `objects` may have what the repo lacks."""
    with scratch_objects(git.with_env(GIT_COMMON_DIR=git_dir), git_dir / "objects", objects) as (git, scratch):
        git = git.at(admin, tree or scratch)
        yield Comparison(git, scratch, tree, base or empty_tree(git), os.path.exists(admin / "index"))
