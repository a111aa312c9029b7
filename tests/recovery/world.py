"""A repo with finished work in it, cleanupd's operations on it, and a way back to an earlier state."""

import os
import shutil
import signal
import subprocess
import time
from dataclasses import dataclass, replace
from pathlib import Path

from cleanupd.actions.recover import recover
from cleanupd.config.loading import load_config
from cleanupd.forges import Found, Issue, IssueNumbered, Pull, PullsOfBranch
from cleanupd.model.sweep import Request
from cleanupd.operations.park import Selection, run_command
from cleanupd.operations.trash import compact_or_purge, entries_after_recovery, purge_chosen
from cleanupd.operations.undo import undo_all
from cleanupd.session import Setup, open_session
from cleanupd.sweeper import run_sweep
from cleanupd.trash import store
from tests.recovery.stops import start, was_killed
from tests.support.builds import PACKAGES, TAG, files_in, write
from tests.support.github import PullRequest

_EDITED = ("node_modules/a/patched.js", "node_modules/mine.js")
_LESS_WORK_FOR_GC = """\
[core]
fsync = none
[gc]
writeCommitGraph = false
[pack]
threads = 1
[repack]
updateServerInfo = false
"""


@dataclass(frozen=True)
class Thing:
    """A worktree, a branch or a lineage folder."""

    target: str
    path: Path | None = None
    branch: str | None = None
    commits: tuple = ()  # also those that only a reflog knows
    lineage: Path | None = None  # the folder that is to end up in `done`
    tracked: str | None = None  # the mode, if git tracks that
    command: str | None = None  # that takes it, if it is unfinished
    edited: tuple = ()  # the files in its caches that are the user's

    @property
    def top(self):
        """Where the paths in `edited` start."""
        return self.path.parent if self.command == "external" else self.path


class InstantForge:
    """Answers from the box's hosted repo without HTTP, which a fork could not share."""

    def __init__(self, hosted):
        self.hosted = hosted

    def ask(self, questions):
        return {question: Found(self._answer(question), self.hosted.name, "main") for question in questions}

    def _answer(self, question):
        if isinstance(question, IssueNumbered):
            return Issue(closed_at=1.0)
        pulls = self.hosted.pulls if isinstance(question, PullsOfBranch) else ()
        return tuple(
            Pull(pull.number, pull.state.lower(), pull.commits[-1], self.hosted.name, pull.base, 1.0)
            for pull in pulls
            if pull.branch == question.branch
        )


class World:
    def __init__(self, box):
        self.box, self.things = box, []
        # Without hooks and such, there is less to copy.
        self.app = box.project(init="--template=")
        self.git_dir = self.app.path / ".git"
        self.app.sh("mkdir .git/info; mv .gitignore .git/info/exclude; git commit -qam Ignore")
        with open(self.git_dir / "config", "a") as config:
            config.write(_LESS_WORK_FOR_GC)
        self.roots = [box.root / "code", box.root / "trees", box.home / ".cache", box.home / ".local/share", box.state]
        for root in self.roots:
            root.mkdir(parents=True, exist_ok=True)
        self.configure()

    def configure(self, top="", prune_branches="true"):
        self.box.configure(f"prune_branches = {prune_branches}\n{top}")
        later = time.time() + 3600
        self.setup = Setup(load_config(), clock=lambda: later, forge=InstantForge(self.app.hosted))

    def git(self, *args, cwd=None):
        done = subprocess.run(["git", *map(str, args)], cwd=cwd or self.app.path, capture_output=True, text=True)
        assert done.returncode == 0, f"git {args}: {done.stdout}{done.stderr}"
        return done.stdout

    def add_worktree(self, branch, lineage=None, parent=None):
        tree, commits = self._merged(branch, parent)
        self.box.sh(
            f"echo SECRET={branch} > .env; chmod 600 .env; mkdir node_modules; echo cached > node_modules/x;"
            "chmod 640 README; chmod 750 lib",
            tree,
        )
        folder = lineage and self.app.lineage(lineage, checkout=tree)
        return self._add(Thing(str(tree), tree, branch, commits, folder))

    def add_unfinished(self, branch, command, lineage=None, parent=None):
        """As an agent leaves one: locked, off its tool's branch, and with every kind of uncommitted work."""
        tree = self.app.worktree(f"worktree-{branch}", at=(parent or self.roots[1]) / branch)
        commits = self.box.sh(
            f"git switch -qc {branch}; echo draft of {branch} > new; git add new; git commit -qm Draft;"
            "git rev-parse @;"
            f"echo {branch} > new; git commit -qa --amend -m Work; git rev-parse @; git config branch.{branch}.x y;"
            f"echo stashed {branch} > new; git stash -q; echo ours {branch} > new; git add new;"
            "git stash apply -q > /dev/null || git stash drop -q;"
            f"echo staged {branch} > README; git add README; echo unstaged > README; rm lib/core.py;"
            "echo idea > notes; echo SECRET > .env; mkdir node_modules; echo cached > node_modules/x;"
            "git worktree lock --reason 'claude agent agent-a1 (pid 99999999)' .;"
            "touch -d '3 days ago' $(git rev-parse --git-path locked)",
            tree,
        ).split()
        assert "UU new" in self.git("status", "--porcelain", cwd=tree)
        folder = lineage and self.app.lineage(lineage, checkout=tree)
        return self._add(Thing(str(tree), tree, branch, tuple(commits), folder, command=command))

    def add_built(self, branch, parent=None):
        """Unfinished, and with two caches."""
        tree = self.app.worktree(branch, at=(parent or self.roots[1]) / branch)
        commit = self.app.commit(tree, "new")
        self.box.sh(
            "mkdir -p node_modules/a lib/node_modules; echo idea > notes; echo SECRET > .env;"
            "for file in node_modules/{x,a/y} lib/node_modules/z; do echo cached > $file; done",
            tree,
        )
        return self._add(Thing(str(tree), tree, branch, (commit,), command="trim"))

    def edit_caches(self, thing):
        """Gives its node_modules the mark of an install, and then edits two files there."""
        write(thing.path, {"node_modules/.package-lock.json": "{}"})
        self.box.sh("find node_modules -exec touch -d '1 hour ago' {} +; touch node_modules/.package-*", thing.path)
        write(thing.path, dict.fromkeys(_EDITED, "patched"), seconds_ago=-1)
        self.things.remove(thing)
        return self._add(replace(thing, edited=_EDITED))

    def add_built_in_parts(self, branch):
        """With a key in Cargo's target directory, which stays while three parts around it go."""
        thing = self.add_built(branch)
        built = dict.fromkeys((".rustc_info.json", "doc/index.html", "debug/.cargo-lock"), "built")
        write(thing.path / "target", built | {"CACHEDIR.TAG": TAG, ".gitignore": "*", "deploy/key.json": "mine"})
        return thing

    def add_built_with_clone(self, branch):
        """With a downloaded clone in one of its caches."""
        thing = self.add_built(branch)
        self.box.sh(
            "git init -q --template= node_modules/clone; cd node_modules/clone; git config core.logAllRefUpdates false;"
            "git remote add origin https://example.invalid/clone",
            thing.path,
        )
        return thing

    def add_built_checkout(self):
        """The primary checkout's caches."""
        self.app.sh("mkdir -p node_modules/a lib/node_modules; touch node_modules/a/y lib/node_modules/z")
        return self._add(Thing(str(self.app.path), self.app.path, command="trim"))

    def add_output(self, name, build, edit=False):
        """What a tool keeps in the home directory for a worktree that a sweep has seen and git has removed."""
        tree = self.app.worktree(name)
        run_sweep(self.setup, Request((str(tree),)))
        self.app.sh(f"git worktree remove {tree}; git branch -qD {name}")
        output = build(self.box.home, tree)
        edited = (f"{output.name}/{PACKAGES}/six/moves.py",) if edit else ()
        write(output.parent, dict.fromkeys(edited, "patched"))
        return self._add(Thing(str(output), output, command="external", edited=edited))

    def add_branch(self, branch):
        tree, commits = self._merged(branch)
        self.git("worktree", "remove", tree)
        return self._add(Thing(branch, None, branch, commits))

    def add_folder(self, name, duplicate=False):
        folder = self.app.lineage(name, "closed")
        folder.chmod(0o550)  # it has to be made writable for its move
        if duplicate:
            self.app.lineage(name, stage="done")
        return self._add(Thing(str(folder), folder, lineage=folder))

    def add_tracked_folder(self, name, mode):
        """With a file that git ignores only at its old place."""
        folder = self.app.lineage(name, "closed", {"001-lld.md": "# Design\n", "keys.json": "private"})
        others = "".join(f"docs/lineage/*/{it.lineage.name}/\n" for it in self.things if it.lineage)
        (self.git_dir / "info/exclude").write_text(f".env\nnode_modules/\ndocs/lineage/active/*/keys.json\n{others}")
        self.app.sh(f"git add {folder}; git commit -qm Lineage; git update-ref refs/remotes/origin/main main")
        self.configure(f'[lineage]\ntracked = "{mode}"')
        return self._add(Thing(str(folder), folder, lineage=folder, tracked=mode))

    def _add(self, thing):
        self.things.append(thing)
        return thing

    def _merged(self, branch, parent=None):
        tree = self.app.worktree(branch, at=parent and parent / branch)
        commits = self.box.sh(
            f"echo draft of {branch} > README; git commit -qam Draft; git rev-parse HEAD;"
            f"echo {branch} > README; git commit -qa --amend -m Work; git rev-parse HEAD;"
            f"git config branch.{branch}.remote origin; git config branch.{branch}.merge refs/heads/{branch}",
            tree,
        ).split()
        self.app.hosted.pulls.append(PullRequest(101 + len(self.app.hosted.pulls), branch, commits[-1:]))
        return tree, tuple(commits)

    def entries(self):
        problems = []
        entries = store.read_entries(self.git_dir, problems)
        assert problems == []
        return entries

    # Each operation returns its errors and warnings.

    def sweep(self):
        report = run_sweep(self.setup, Request())
        return [*report.errors, *report.warnings]

    def put_away(self):
        return self._by_hand("park", "discard")

    def trim(self):
        return self._by_hand("trim")

    def trim_external(self):
        report = run_command(self.setup, "trim", Selection(external=True), dry_run=False)
        return [*report.errors, *report.warnings]

    def leave_husks(self):
        """As a dev server does that runs on in a removed worktree."""
        for entry in self.entries():
            if entry.kind == "worktree":
                write(entry.original_path, {".next/cache/trace": "husk", "web/.turbo/log": "husk"})
        return []

    def sweep_up_husks(self):
        """Deletes those that are still there, which must be whole."""
        for thing in self.things:
            if thing.path and (thing.path / ".next").exists():
                assert files_in(thing.path) == {".next/cache/trace", "web/.turbo/log"}
                shutil.rmtree(thing.path)

    def _by_hand(self, *commands):
        problems = []
        for thing in (it for it in self.things if it.command in commands):
            report = run_command(self.setup, thing.command, Selection((thing.target,), checkouts=True), dry_run=False)
            problems += [*report.errors, *report.warnings]
        return problems

    def crash(self):
        """A sweep that is killed when all but its record is done."""

        def doomed():
            store.mark_done = lambda entry: os.kill(os.getpid(), signal.SIGKILL)
            self.sweep()

        assert was_killed(start(doomed))
        return []

    def gather(self):
        """As if the repo, with all of its trash, had come from the worktrees' filesystem."""
        for entry in self.entries():
            self.box.sh(f"mv {entry.tree} {entry.path}; rm -r {entry.fallback_trash}")
            store.amend(entry, aside=False)
        return []

    def recover(self):
        return self.in_session(lambda session: recover(session, [self.git_dir]))

    def undo(self):
        return self.in_session(lambda session: undo_all(session, [it for it in self.entries() if it.kind != "caches"]))

    def undo_elsewhere(self):
        (entry,) = self.entries()
        return self.in_session(lambda session: undo_all(session, [entry], to=f"{entry.target}-elsewhere"))

    def move_home(self, thing):
        """Lets a worktree that `undo_elsewhere` restored be compared with the original."""
        if os.path.exists(elsewhere := f"{thing.target}-elsewhere"):
            self.git("worktree", "move", "--force", "--force", elsewhere, thing.target)

    def compact(self):
        return self.in_session(
            lambda s: compact_or_purge(s, [it for it in entries_after_recovery(s, ()) if it.can_compact], "compacted")
        )

    def purge(self):
        return self.in_session(lambda s: purge_chosen(s, [it for it in self.entries() if it.state != "acting"], ()))

    def in_session(self, work):
        with open_session(self.setup) as session:
            work(session)
        return [*session.errors, *session.warnings]

    def collect_garbage(self):
        """What a user may run at any time."""
        self.git("worktree", "prune")
        self.git("gc", "--quiet", "--prune=now")

    def lose_ledger(self):
        for file in self.box.state.glob("ledger.db*"):
            file.unlink()

    def snapshot(self, without=()):
        """Each path with its mode, mtime and bytes, parents first. `without` are directories to leave out."""
        found, without = [], set(map(str, without))
        for root in self.roots:
            for folder, inside, names in os.walk(root):
                inside[:] = [name for name in inside if name != "reserve"]  # large, and of no account
                if folder in without:
                    inside.clear()
                    continue
                found.append((folder, os.stat(folder), None))
                found += [(path, os.stat(path), _read(path)) for path in (f"{folder}/{name}" for name in names)]
        return found

    def go_back_to(self, snapshot):
        """Most of the world has not changed, and is left in place."""
        missing = {path: content for path, _, content in snapshot}
        for root in map(str, self.roots):
            missing.pop(root, None)
            self._remove_changes(root, missing)
        for path, content in missing.items():
            if content is None:
                os.mkdir(path)
            else:
                with open(path, "wb", buffering=0) as file:
                    file.write(content)
        for path, about, _ in snapshot:
            os.chmod(path, about.st_mode)
            os.utime(path, ns=(about.st_atime_ns, about.st_mtime_ns))

    def _remove_changes(self, folder, wanted):
        """Deletes all that `wanted` does not have just so, and takes the rest out of `wanted`."""
        os.chmod(folder, 0o700)
        for entry in list(os.scandir(folder)):
            if entry.name == "reserve" and Path(folder) in self.roots:
                continue
            if entry.is_dir(follow_symlinks=False):
                self._remove_changes(entry.path, wanted)
                is_same, remove = entry.path in wanted and wanted[entry.path] is None, os.rmdir
            else:
                is_same, remove = entry.path in wanted and wanted[entry.path] == _read(entry.path), os.unlink
            wanted.pop(entry.path) if is_same else remove(entry.path)


def _read(path):
    with open(path, "rb", buffering=0) as file:
        return file.read()
