"""Each kind of action, ready to be run and stopped as often as a test likes."""

from contextlib import contextmanager
from fnmatch import fnmatch

from tests.recovery.safety_net import SafetyNet
from tests.recovery.stops import kill_at, steps_of
from tests.recovery.witness import Witness
from tests.support.builds import bazel_output, hatch_output, pipenv_output

_THINGS = {
    "worktree": lambda world: world.add_worktree("fix"),
    "worktree with lineage": lambda world: world.add_worktree("fix", lineage="7-lld"),
    "worktree elsewhere": lambda world: world.add_worktree("fix", parent=world.roots[-1]),
    "work to park": lambda world: world.add_unfinished("fix", "park", lineage="7-lld"),
    "work to park elsewhere": lambda world: world.add_unfinished("fix", "park", parent=world.roots[-1]),
    "work to discard": lambda world: world.add_unfinished("fix", "discard"),
    "caches": lambda world: world.add_built("fix"),
    "caches elsewhere": lambda world: world.add_built("fix", parent=world.roots[-1]),
    "edited caches": lambda world: world.edit_caches(world.add_built("fix")),
    "edited caches elsewhere": lambda world: world.edit_caches(world.add_built("fix", parent=world.roots[-1])),
    "cache in parts": lambda world: world.add_built_in_parts("fix"),
    "worktree with edited caches": lambda world: world.edit_caches(world.add_worktree("fix")),
    "caches with a clone": lambda world: world.add_built_with_clone("fix"),
    "checkout": lambda world: world.add_built_checkout(),
    "output": lambda world: world.add_output("fix", bazel_output),
    "edited output": lambda world: world.add_output("fix", pipenv_output, edit=True),
    "output in two": lambda world: world.add_output("fix", hatch_output),
    "branch": lambda world: world.add_branch("fix"),
    "folder": lambda world: world.add_folder("7-lld"),
    "duplicate folder": lambda world: world.add_folder("7-lld", duplicate=True),
    "folder to commit": lambda world: world.add_tracked_folder("7-lld", "commit"),
    "folder to propose": lambda world: world.add_tracked_folder("7-lld", "branch"),
}


class Scene:
    """`operations` are run in turn. The last is the one to stop."""

    def __init__(self, world, thing, operations):
        self.world, self.thing = world, _THINGS[thing](world)
        self._goes_elsewhere = "undo_elsewhere" in operations
        self.caches_may_go = "compact" in operations
        world.collect_garbage()  # a first gc rewrites reflogs, and leaves fewer files to copy
        self.witness = Witness(world)
        *earlier, self.action = (getattr(world, name) for name in ("recover", *operations.split()))
        for operation in earlier:
            assert operation() == []
        self._start = world.snapshot()
        self.steps = steps_of(self.action)
        assert self.witness.ledger("SELECT outcome FROM events ORDER BY id")[-1] in [
            ("done",),
            ("undone",),
            ("rolled-back",),
        ]

    def reset(self):
        self.world.go_back_to(self._start)

    def stop(self, how, number):
        self.reset()
        how(number, self.action)

    def step(self, kind, ending):
        """The number of the first such step. `ending` may have wildcards."""
        return next(n for n, step in enumerate(self.steps) if step[0] == kind and fnmatch(step[1], f"*{ending}"))

    def kill_after(self, kind, ending):
        self.stop(kill_at, self.step(kind, ending) + 1)

    def recover_and_check(self, places=None):
        assert self.world.recover() == []
        return self.check(places)

    def check(self, places=None):
        if self._goes_elsewhere:
            assert not self.thing.path.exists()
            self.world.move_home(self.thing)
        self.world.sweep_up_husks()
        return self.witness.check_nothing_lost(places, self.caches_may_go)[self.thing.target]


class SnapshotScene(Scene):
    def __init__(self, world, operations):
        self._net = SafetyNet(world)
        self.world, self.thing, self.witness = world, self._net.thing, self._net.witness
        world.collect_garbage()
        *earlier, self.action = (getattr(self._net, name) for name in ("recover", *operations.split()))
        for operation in earlier:
            assert operation() == []
        self._start = world.snapshot()
        self.reset()  # which renews every file's ctime, as each later run finds it
        self.steps = steps_of(self.action)

    def check(self, places=None):
        return self._net.check()


@contextmanager
def noting(*facts):
    try:
        yield
    except Exception as error:
        error.add_note(f"Stopped by {facts}")
        raise
