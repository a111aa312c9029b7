"""A user and cleanupd take turns at random. Whatever the order, nothing that the user made is lost."""

import itertools
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from tests.recovery.world import World
from tests.support.box import contents
from tests.support.builds import bazel_output, write
from tests.support.github import PullRequest
from tests.support.work import SNAPSHOTS_ON, snapshot_ids

pytestmark = pytest.mark.no_cover  # it runs the same lines again and again

NAMES = ("a", "b", "c")
RARE = ("park", "discard", "trim", "external", "husk", "vanished", "restored")
which = st.sampled_from(range(6))


@dataclass
class Work:
    """A worktree as its user knows it."""

    branch: str
    path: Path
    commits: list
    files: dict = field(default_factory=dict)
    index: tuple = ()
    merged: bool = False
    dirty: bool = False
    locked: bool = False
    held: bool = False
    action: int | None = None  # while it is in the trash
    parked: bool = False  # then its branch stays

    @property
    def should_go(self):
        return self.merged and not (self.dirty or self.locked or self.held)


def users_files(path):
    return {name: about for name, about in contents(path).items() if not name.startswith("node_modules")}


needs_a_worktree = precondition(lambda self: self.at_home)
needs_trash = precondition(lambda self: self.in_trash)


class UserAndDaemon(RuleBasedStateMachine):
    def __init__(self, world, start, reached):
        super().__init__()
        self.world, self.reached, self.serial = world, reached, itertools.count()
        snapshot, pulls = start
        world.go_back_to(snapshot)
        world.app.hosted.pulls[:] = pulls
        self.outputs = {}  # the files of the external output for each path
        self.works = [Work(it.branch, it.path, list(it.commits), merged=True) for it in world.things]
        for work in self.works:
            self.note(work)

    def note(self, work):
        work.files, work.index = users_files(work.path), self.index_of(work)

    def index_of(self, work):
        """With what its blobs hold."""
        rows = self.world.app.git("ls-files", "--stage", cwd=work.path).splitlines()
        return rows, self.world.app.git("show", *(row.split()[1] for row in rows), cwd=work.path)

    @property
    def free_names(self):
        return sorted(set(NAMES) - {work.branch for work in self.works if work.action is None or work.parked})

    @property
    def at_home(self):
        return [work for work in self.works if work.action is None]

    @property
    def in_trash(self):
        return [work for work in self.works if work.action is not None]

    def pick(self, number, works=None):
        works = works or self.at_home
        return works[number % len(works)]

    def write(self, work, name):
        (work.path / name).write_bytes(b"%d\r\n\0\xff" % next(self.serial))
        (work.path / name).chmod(0o750)
        self.note(work)

    def fresh_name(self):
        return f"other-{next(self.serial)}"

    # The user

    @precondition(lambda self: self.free_names)
    @rule(number=which)
    def start_work_under_a_free_or_reused_name(self, number):
        branch = self.pick(number, self.free_names)
        self.works.append(Work(branch, self.world.app.worktree(branch), []))
        self.commit_in(self.works[-1])

    @needs_a_worktree
    @rule(number=which, amend=st.booleans())
    def commit(self, number, amend):
        self.commit_in(self.pick(number), "--amend" * amend)

    def commit_in(self, work, option=""):
        self.write(work, "lib/core.py")
        work.commits.append(
            self.world.box.sh(f"git add -A; git commit -qm Work {option}; git rev-parse HEAD", work.path)
        )
        work.merged = work.dirty = work.held = False
        self.note(work)

    @needs_a_worktree
    @rule(number=which, name=st.sampled_from(["README", "notes.txt"]), staged=st.booleans())
    def edit(self, number, name, staged):
        self.write(work := self.pick(number), name)
        if staged:  # a version that only the index has
            self.world.git("add", name, cwd=work.path)
            self.write(work, name)
        work.dirty = True

    @needs_a_worktree
    @rule(number=which)
    def delete_a_file(self, number):
        ((work := self.pick(number)).path / "lib/core.py").unlink(missing_ok=True)
        work.dirty = True
        self.note(work)

    @precondition(lambda self: any(work.parked for work in self.works))
    @rule(number=which)
    def delete_a_parked_branch(self, number):
        work = self.pick(number, [it for it in self.works if it.parked])
        self.world.git("branch", "-D", work.branch)
        work.parked = False

    @needs_a_worktree
    @rule(number=which)
    def write_an_ignored_file(self, number):
        self.write(self.pick(number), ".env")

    @precondition(lambda self: not all(work.merged for work in self.at_home))
    @rule(number=which)
    def merge(self, number):
        work, pulls = self.pick(number, [it for it in self.at_home if not it.merged]), self.world.app.hosted.pulls
        pulls.append(PullRequest(101 + len(pulls), work.branch, work.commits[-1:]))
        work.merged = True

    @needs_a_worktree
    @rule(number=which)
    def lock_or_unlock(self, number):
        work = self.pick(number)
        self.world.git("worktree", "unlock" if work.locked else "lock", work.path)
        work.locked = not work.locked

    @needs_a_worktree
    @rule(number=which)
    def move(self, number):
        self.move_away(self.pick(number))

    def move_away(self, work):
        old, work.path = work.path, work.path.with_name(self.fresh_name())
        self.world.git("worktree", "move", "--force", "--force", old, work.path)

    @needs_a_worktree
    @rule(number=which)
    def build_with_bazel(self, number):
        if (work := self.pick(number)).path not in self.outputs:
            output = bazel_output(self.world.box.home, work.path)
            self.outputs[work.path] = output, contents(output)

    @rule()
    def collect_garbage(self):
        self.world.collect_garbage()
        self.world.git("rev-list", "--objects", "--quiet", "main", *(c for work in self.at_home for c in work.commits))

    @needs_a_worktree
    @rule(number=which, by_git=st.booleans())
    def lose_a_worktree_to_another_tool(self, number, by_git):
        work = self.pick(number)
        self.write(work, ".env")
        self.world.box.sh("chmod -R go=u-w .", work.path)  # a snapshot leaves unchanged files, and their modes, to git
        self.note(work)
        self.world.box.cli("snapshot", "take", work.path)
        if work.locked:
            self.world.git("worktree", "unlock", work.path)
        self.world.app.sh(f"git worktree remove --force {work.path}" if by_git else f"rm -rf {work.path}")
        self.world.collect_garbage()
        work.action, work.parked, work.locked = 0, True, False
        del work.commits[:-1]  # it has no reflog, so amended commits are not kept
        self.sweep_twice(warnings=1)
        work.action = max(entry.action for entry in self.world.entries() if entry.reason == "vanished")
        self.reached["vanished"] += 1

    # cleanupd

    @needs_a_worktree
    @rule(number=which)
    def restore_a_snapshot_beside_it(self, number):
        work, copy = self.pick(number), self.world.roots[1] / self.fresh_name()
        self.world.box.cli("snapshot", "take", work.path)
        self.world.box.cli("snapshot", "restore", snapshot_ids(self.world.box, work.path)[0], "--to", copy)
        assert {name: body for name, (_, body) in users_files(copy).items()} == {
            name: body for name, (_, body) in work.files.items()
        }
        self.world.git("worktree", "remove", "--force", copy)
        self.reached["restored"] += 1

    @needs_a_worktree
    @rule(number=which, verb=st.sampled_from(["park", "discard"]))
    def put_away(self, number, verb):
        work = self.pick(number)
        (item,) = self.world.box.json(verb, work.path, code=int(work.locked))["items"]
        work.action, work.parked = item["action"], verb == "park" and item["outcome"] == "done"
        self.reached[verb] += bool(work.action and work.dirty)

    @needs_a_worktree
    @rule(number=which)
    def build_and_trim(self, number):
        work = self.pick(number)
        self.world.box.sh("mkdir -p node_modules/a; echo built > node_modules/a/b", work.path)
        self.world.box.cli("trim", work.path, code=int(work.locked))
        assert (work.path / "node_modules").exists() == work.locked
        self.reached["trim"] += work.dirty and not work.locked

    @rule()
    def sweep_twice(self, warnings=0):
        assert ["has vanished" in text for text in self.world.sweep()] == [True] * warnings
        newest = {entry.original_path: entry.action for entry in self.world.entries()}
        for work in self.at_home:
            assert work.path.exists() != work.should_go, work
            if work.should_go:
                work.action = newest[work.path]
                self.reached["removal"] += 1
        before = self.everything()
        assert self.world.sweep() == []
        assert self.everything() == before

    def everything(self):
        files = {(path, about.st_mode, content) for path, about, content in self.world.snapshot()}
        return {file for file in files if not file[0].startswith(str(self.world.box.state))}, self.world.box.json("log")

    @needs_trash
    @rule()
    def compact(self):
        assert self.world.compact() == []
        assert all(entry.compacted or entry.reason == "vanished" for entry in self.world.entries())

    @precondition(lambda self: self.outputs)
    @rule(command=st.sampled_from([("trim", "--external"), ("free", "1TB")]))
    def delete_external_output(self, command):
        """Only that of a path with no worktree may go, and it must if the worktree is in the trash."""
        if command[0] == "free":
            self.sweep_twice()
        self.world.box.cli(*command, "--yes", code=int(command[0] == "free"))
        for path in self.outputs.keys() - {work.path for work in self.at_home}:
            if self.outputs[path][0].exists():
                assert path not in [work.path for work in self.in_trash]
            else:
                del self.outputs[path]
                self.reached["external"] += 1

    @needs_trash
    @rule(number=which, husk=st.booleans())
    def undo(self, number, husk):
        work = self.pick(number, self.in_trash)
        if self.in_the_way_of(work) or self.parked_in_the_way_of(work):
            self.world.box.cli("undo", work.action, code=1)
        else:
            write(work.path, {".next/trace": "husk"} if husk else {})
            self.bring_back(work)
            self.reached.update(["undo", *["husk"] * husk])

    def in_the_way_of(self, work):
        return [other for other in self.at_home if other.path == work.path or other.branch == work.branch]

    def parked_in_the_way_of(self, work):
        return [other for other in self.works if other.parked and other.branch == work.branch and other is not work]

    def bring_back(self, work):
        self.world.box.cli("undo", work.action)
        work.action, work.held, work.parked = None, True, False

    @precondition(lambda self: any(work.held for work in self.at_home))
    @rule(number=which)
    def release(self, number):
        work = self.pick(number, [it for it in self.at_home if it.held])
        self.world.box.cli("release", work.path)
        work.held = False

    @invariant()
    def each_worktree_is_in_place_or_in_the_trash(self):
        assert [users_files(work.path) for work in self.at_home] == [work.files for work in self.at_home]
        assert [self.index_of(work) for work in self.at_home] == [work.index for work in self.at_home]
        assert {entry.action for entry in self.world.entries()} == {work.action for work in self.in_trash}
        assert all(contents(output) == files for output, files in self.outputs.values())

    def teardown(self):
        """Restorable means that it really comes back."""
        self.collect_garbage()
        for work in sorted(self.in_trash, key=lambda it: not it.parked):
            for other in self.in_the_way_of(work):
                self.move_away(other)
                old, other.branch = other.branch, self.fresh_name()
                self.world.git("branch", "--move", old, other.branch)
            self.bring_back(work)
        self.collect_garbage()
        self.each_worktree_is_in_place_or_in_the_trash()
        for work in self.works:
            seen = self.world.git("status", "--porcelain=2", "--branch", cwd=work.path).splitlines()
            assert seen[:2] == [f"# branch.oid {work.commits[-1]}", f"# branch.head {work.branch}"]
            assert any(not line.startswith("#") for line in seen) == work.dirty
        self.world.git("fsck")


def test_no_order_of_work_sweeps_parks_trims_and_undos_loses_anything(box):
    set_hypothesis_home_dir(box.root / "hypothesis")
    world, reached = World(box), Counter()
    world.configure(SNAPSHOTS_ON, prune_branches="false")
    for name in NAMES:
        world.add_worktree(name)
    start = world.snapshot(), list(world.app.hosted.pulls)
    limits = settings(
        max_examples=6,
        stateful_step_count=30,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],  # shrinking through real git would take many minutes
        suppress_health_check=list(HealthCheck),
    )
    # Hypothesis also draws on the constants of loaded modules, so what one seed reaches changes with the code.
    for number in range(1, 9):
        run_state_machine_as_test(seed(number)(lambda: UserAndDaemon(world, start, reached)), settings=limits)
        if enough := reached["removal"] >= 5 and reached["undo"] >= 2 and all(map(reached.get, RARE)):
            break
    assert enough, reached
