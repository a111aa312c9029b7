"""Copies what git knows of a checkout into the snapshot store: its commits, its index, and any paused merge or rebase.

No ref keeps these objects in the repo, so all are copied that no trunk has.
"""

from functools import cached_property

from cleanupd.actions.snapshots.files import MAX_FILES
from cleanupd.git.admin_files import commits_of_paused_work, read_index_files, read_state_files
from cleanupd.git.blobs import ObjectInfo, describe_objects, read_objects
from cleanupd.git.loose_objects import ObjectWriter, write_private_file
from cleanupd.git.objects import objects_not_in, objects_of_index
from cleanupd.git.run import Git
from cleanupd.model.repo import Repo
from cleanupd.model.snapshot import Snapshot
from cleanupd.observe.own_work import OwnWork
from cleanupd.system.concurrency import Deadline
from cleanupd.trash.snapshots import add_object_list

_TOO_MUCH = "too much to copy, so only the repo has that"
_TOO_SLOW = "too slow to copy, so only the repo has that"


class GitStateCopier:
    """Lists the objects in `choose`, and copies them in `copy`. Its attributes are then a snapshot's fields."""

    def __init__(self, git: Git, repo: Repo, work: OwnWork) -> None:
        self._git = git.at(repo.git_dir)
        self._repo = repo
        self._worktree = work.worktree
        self._index_is_plain = work.listing.index_is_plain
        self._state_files = read_state_files(work.worktree.admin)
        self._to_copy: dict[str, dict[str, ObjectInfo]] = {}  # for "its commits" and "its index"

        self.heads = tuple(filter(None, (work.worktree.tip, *commits_of_paused_work(self._state_files))))
        self.index_digest = work.listing.indexes[0]
        self.admin_files: dict[str, str] = {}
        self.commit_objects: str | None = None
        self.index_objects: str | None = None
        self.omissions: dict[str, str] = {}

    def has_own_commits(self) -> bool:
        return bool(self._commit_listing)

    @property
    def bytes_to_read(self) -> int:
        return sum(info.size for objects in self._to_copy.values() for info in objects.values())

    @property
    def identity(self) -> object:
        """Returns a value that differs if git's state does. The index file itself changes at every `git status`."""
        return self.heads, self.index_digest, sorted(self._state_files.items())

    def choose(self, writer: ObjectWriter, previous: Snapshot | None, max_bytes: int) -> None:
        """Lists the objects to copy. The previous snapshot's lists serve again if they are whole and still right."""
        if previous and {_TOO_MUCH, _TOO_SLOW} & previous.omissions.keys():
            previous = None
        self.admin_files = {name: writer.add(content) for name, content in self._state_files.items()}
        if previous and previous.heads == self.heads:
            self.commit_objects = previous.commit_objects
        else:
            self._choose_objects("its commits", self._commit_listing, max_bytes)

        if self._index_is_plain:  # git can make it again from the tip
            return
        if previous and (previous.tip, previous.index_digest) == (self._worktree.tip, self.index_digest):
            self.index_objects = previous.index_objects
            self.admin_files |= {name: blob for name, blob in previous.admin_files.items() if "index" in name}
            return
        # The objects are listed from a copy, as the user may stage something else at any moment.
        index_files = read_index_files(self._worktree.admin)
        if "index" in index_files:
            write_private_file(writer.scratch / "index", index_files["index"])
            git = self._git.with_env(GIT_INDEX_FILE=writer.scratch / "index")
            self._choose_objects(
                "its index", objects_of_index(git, self._worktree.admin, self._worktree.tip), max_bytes
            )
            self.admin_files |= {name: writer.add(content) for name, content in index_files.items()}

    def copy(self, writer: ObjectWriter, deadline: Deadline) -> None:
        self.index_objects = self._copy("its index", writer, deadline) or self.index_objects
        self.commit_objects = self._copy("its commits", writer, deadline) or self.commit_objects
        if any("its index" in what for what in self.omissions.values()):  # it would name objects that may be lost
            self.admin_files = {name: blob for name, blob in self.admin_files.items() if "index" not in name}

    @cached_property
    def _commit_listing(self) -> str:
        safe = self._repo.lasting_tips
        heads = [head for head in self.heads if head not in safe]
        return objects_not_in(self._git, self._repo.git_dir, heads, safe) if heads else ""

    def _choose_objects(self, what: str, listing: str, max_bytes: int) -> None:
        ids = [line.partition(" ")[0] for line in listing.split("\n")[:-1]]
        objects = describe_objects(self._git, ids) if len(ids) <= MAX_FILES else None
        if objects is None or sum(info.size for info in objects.values()) > max_bytes:
            self._leave_out(what, _TOO_MUCH)
        else:
            self._to_copy[what] = objects

    def _copy(self, what: str, writer: ObjectWriter, deadline: Deadline) -> str | None:
        objects = self._to_copy.get(what, {})
        missing = {name: info for name, info in objects.items() if name not in writer.objects}
        for number, (name, content) in enumerate(read_objects(self._git, missing), 1):
            writer.add(content, objects[name].type)
            if number % 500 == 0:
                writer.flush()
                if deadline.passed:
                    self._leave_out(what, _TOO_SLOW)
                    return None
        return add_object_list(writer, {name: info.type for name, info in objects.items()})

    def _leave_out(self, what: str, cause: str) -> None:
        self.omissions[cause] = f"{self.omissions[cause]} and {what}" if cause in self.omissions else what
