"""A worktree that has snapshots, what is done to it, and the check that its work still comes back."""

import shutil

from cleanupd.operations.restore import restore_snapshot
from cleanupd.operations.undo import entries_named, undo_all
from cleanupd.trash.snapshots import SnapshotStore
from tests.recovery.witness import HOME, TRASHED, Witness, without_caches

_SAVED = ("files", "tip", "config", "status", "index")

# The last operation of each is the one to stop.
HISTORIES = {
    "snapshot": {HOME},
    "snapshot_a_draft snapshot": {HOME},  # which also deletes the draft's snapshot
    "snapshot remove_by_git notice": {TRASHED},
    "snapshot remove_by_git bring_back": {TRASHED, HOME},
    "snapshot remove_by_rm bring_back": {TRASHED, HOME},
    "snapshot restore_a_copy": {HOME},
}


class SafetyNet:
    def __init__(self, world):
        self.world, self.thing = world, world.add_unfinished("fix", "snapshot")
        self.copy = self.thing.path.with_name("copy")
        world.git("worktree", "unlock", self.thing.path)
        world.configure('[snapshots]\nenabled = true\nkeep = "0s"')
        self.witness = Witness(world)
        self.original = self._look()

    def _look(self):
        view = without_caches(self.witness.look()[self.thing])
        return {part: view.get(part) for part in _SAVED}

    def recover(self):
        return self.world.recover()

    def snapshot(self):
        return self.world.sweep()

    def snapshot_a_draft(self):
        notes = self.thing.path / "notes"
        final = notes.read_text()
        notes.write_text("a draft")
        problems = self.snapshot()
        notes.write_text(final)
        return problems

    def remove_by_git(self):
        self.world.app.sh(f"git worktree remove --force {self.thing.path}; git branch -qD fix")
        self.world.collect_garbage()
        return []

    def remove_by_rm(self):
        shutil.rmtree(self.thing.path)
        return []

    def notice(self):
        return [text for text in self.world.sweep() if "has vanished" not in text]

    def bring_back(self):
        return self.world.in_session(lambda it: undo_all(it, entries_named(it, [self.thing.target], ())))

    def restore_a_copy(self):
        (series,) = SnapshotStore(self.world.git_dir).all_series()
        return self.world.in_session(lambda it: restore_snapshot(it, series.records[-1].id, str(self.copy), ()))

    def check(self):
        """Returns where the work was after the recovery."""
        world = self.world
        assert not self.witness.is_half_done()
        self._check_each_snapshot_is_whole()
        self._check_copy_is_whole_or_absent()
        place = HOME if self.thing.path.exists() else TRASHED
        if place == HOME:
            assert self._look() == self.original
            assert self.snapshot() == self.remove_by_git() == []
        assert self.notice() == self.bring_back() == []
        assert self._look() == self.original and world.entries() == []
        assert not list(world.git_dir.glob("cleanupd/[0-9]*")) + list(
            world.git_dir.glob("cleanupd/snapshots/scratch/*")
        )
        self.witness.check_no_litter()
        self.witness.check_commits([])
        return place

    def _check_each_snapshot_is_whole(self):
        store = SnapshotStore(self.world.git_dir)
        for snapshot in (record.read() for series in store.all_series() for record in series.records):
            needed = [*snapshot.git.index_files.values(), *(file.blob for file in store.files_of(snapshot).values())]
            needed += [
                *store.read_object_list(snapshot.git.commit_objects),
                *store.read_object_list(snapshot.git.index_objects),
            ]
            assert all(store.objects.read(name) for name in needed if name)

    def _check_copy_is_whole_or_absent(self):
        if any(entry.target == str(self.copy) for entry in self.world.entries()):
            assert self.world.undo() == []
        if self.copy.exists():
            status = self.world.git("status", "--porcelain", cwd=self.copy)
            assert (
                status == self.original["status"].partition("\n")[2] and (self.copy / ".env").read_text() == "SECRET\n"
            )
            self.world.git("worktree", "remove", "--force", self.copy)
            store = SnapshotStore(self.world.git_dir)
            for series in store.all_series():
                if series.records and series.records[-1].read().target == str(self.copy):
                    store.forget(series)
