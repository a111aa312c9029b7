"""Copies what git knows of a checkout into the snapshot store: its commits, its index, and any paused merge or rebase.

No ref keeps these objects in the repo, so all are copied that no trunk has.
"""

import time
from functools import cached_property

from cleanupd.actions.snapshots.files import MAX_BYTES, MAX_FILES
from cleanupd.git.admin_files import commits_of_paused_work, read_index_files, read_state_files
from cleanupd.git.blobs import ObjectInfo, describe_objects, read_objects
from cleanupd.git.loose_objects import ObjectWriter, write_private_file
from cleanupd.git.objects import objects_not_in, objects_of_index
from cleanupd.git.run import Git
from cleanupd.model.repo import Repo
from cleanupd.model.snapshot import GitState
from cleanupd.observe.own_work import OwnWork
from cleanupd.system.concurrency import Deadline
from cleanupd.trash.snapshots import add_object_list

_BYTES_PER_SECOND = 20_000_000  # on the slow side, since the copying of one large object cannot be cut short
_OBJECTS_BETWEEN_FLUSHES = 500

_Objects = dict[str, ObjectInfo] | None  # None if they are past the limits


class GitStateCopier:
    """Lists the objects in `choose`, and copies them in `copy`."""

    def __init__(self, git: Git, repo: Repo, work: OwnWork) -> None:
        self._git = git.at(repo.git_dir)
        self._repo = repo
        self._work = work
        self._state_files = read_state_files(work.worktree.admin)
        self._heads = tuple(filter(None, (work.worktree.tip, *commits_of_paused_work(self._state_files))))
        self._index_files: dict[str, bytes] = {}
        self._of_commits: _Objects = {}
        self._of_index: _Objects = {}
        self._earlier = GitState()  # has the parts of the previous snapshot that serve again

    def has_own_commits(self) -> bool:
        return bool(self._commit_listing)

    @property
    def bytes_to_read(self) -> int:
        return sum(info.size for objects in (self._of_commits, self._of_index) for info in (objects or {}).values())

    def choose(self, writer: ObjectWriter, previous: GitState | None) -> None:
        """Lists the objects to copy, unless the previous snapshot has the same commits and index."""
        listing, worktree = self._work.listing, self._work.worktree
        if (
            previous
            and not previous.lacks
            and (previous.heads, previous.index_digest) == (self._heads, listing.indexes[0])
        ):
            self._earlier = previous
            return
        self._of_commits = self._describe(self._commit_listing)
        if not listing.index_is_plain:  # or else git can make it again from the tip
            self._index_files = read_index_files(worktree.admin)
        if self._index_files:
            # The objects are listed from a copy, as the user may stage something else at any moment.
            write_private_file(writer.scratch / "index", self._index_files["index"])
            git = self._git.with_env(GIT_INDEX_FILE=writer.scratch / "index")
            self._of_index = self._describe(objects_of_index(git, worktree.admin, worktree.tip))

    def copy(self, writer: ObjectWriter, deadline: Deadline) -> GitState:
        has_index = self._copy_all(self._of_index, writer, deadline)
        has_commits = self._copy_all(self._of_commits, writer, deadline)
        index_files = {name: writer.add(content) for name, content in self._index_files.items() if has_index}
        return GitState(
            heads=self._heads,
            commit_objects=self._earlier.commit_objects or _add_list(writer, self._of_commits if has_commits else {}),
            index_digest=self._work.listing.indexes[0],
            index_files=self._earlier.index_files or index_files,
            index_objects=self._earlier.index_objects or _add_list(writer, self._of_index if has_index else {}),
            state_files={name: writer.add(content) for name, content in self._state_files.items()},
            lacks=(*["its commits"] * (not has_commits), *["its index"] * (not has_index)),
        )

    @cached_property
    def _commit_listing(self) -> str:
        safe = self._repo.lasting_tips
        heads = [head for head in self._heads if head not in safe]
        return objects_not_in(self._git, self._repo.git_dir, heads, safe) if heads else ""

    def _describe(self, listing: str) -> _Objects:
        ids = [line.partition(" ")[0] for line in listing.split("\n")[:-1]]
        if len(ids) > MAX_FILES:
            return None
        objects = describe_objects(self._git, ids)
        return objects if sum(info.size for info in objects.values()) <= MAX_BYTES else None

    def _copy_all(self, objects: _Objects, writer: ObjectWriter, deadline: Deadline) -> bool:
        """Copies the objects that the store lacks, and tells whether there was time for all of them."""
        if objects is None:
            return False
        missing = {name: info for name, info in objects.items() if name not in writer.objects}
        seconds_left = max(deadline.at - time.monotonic(), 0.1)
        if sum(info.size for info in missing.values()) > seconds_left * _BYTES_PER_SECOND:
            return False
        for number, (name, content) in enumerate(read_objects(self._git, missing), 1):
            writer.add(content, objects[name].type)
            if number % _OBJECTS_BETWEEN_FLUSHES == 0:
                writer.flush()
                if deadline.passed:
                    return False
        return True


def _add_list(writer: ObjectWriter, objects: _Objects) -> str | None:
    return add_object_list(writer, {name: info.type for name, info in (objects or {}).items()})
