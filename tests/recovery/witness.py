"""Remembers what the user had, and checks the world against it. It reads git and the ledger by its own means."""

import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path

from cleanupd.git.run import Git
from cleanupd.trash.notes import list_holds
from tests.support.box import contents

HOME, TRASHED, PURGED, TRIMMED = "home", "trashed", "purged", "trimmed"

_SUMMARY = {"learning-summary.md", "learning-summary.json"}
_IN_A_CACHE = re.compile(r".*?node_modules|target/(?=debug|doc|\.rustc)")
_DIFFERS_BY_RUN = re.compile(rb'"uptime":\[.*?\]|(?<=\d-)[0-9a-f]{8}\b|"inode":\d+|\d{10} [+-]\d{4}')


class Witness:
    def __init__(self, world):
        self.world = world
        self.original = self.look()
        self.lineage = {thing: _files(thing.lineage) for thing in world.things if thing.lineage}
        self.archived_before = set(world.app.done.glob("*"))

    def look(self):
        """Of each thing, all the parts that are in place."""
        git, git_dir = self.world.git, self.world.git_dir
        registered = git("worktree", "list", "--porcelain").split("\n\n")
        refs, config = git("for-each-ref").splitlines(), git("config", "--local", "--list").splitlines()
        views = {}
        for thing in self.world.things:
            view = {"files": thing.path and thing.path.exists() and contents(thing.path)}
            if thing.branch:
                view |= {
                    "registration": [block for block in registered if block.startswith(f"worktree {thing.path}\n")],
                    "tip": [line for line in refs if line.endswith(f"\trefs/heads/{thing.branch}")],
                    "config": [line for line in config if line.startswith(f"branch.{thing.branch}.")],
                    "tool's branch": [line for line in refs if line.endswith(f"/worktree-{thing.branch}")],
                    "reflog": _text(git_dir / "logs/refs/heads" / thing.branch),
                }
            if thing.branch and view["files"]:
                admin = Path(_text(thing.path / ".git").removeprefix("gitdir: ").strip())
                view["HEAD's reflog"] = _text(admin / "logs/HEAD")
                view["status"] = git("--no-optional-locks", "status", "--porcelain", "--branch", cwd=thing.path)
                view["index"] = thing.command and self._index_with_blobs(thing.path)
            views[thing] = {part: value for part, value in view.items() if value}
        return views

    def _index_with_blobs(self, tree):
        rows = self.world.git("ls-files", "--stage", cwd=tree).splitlines()
        return rows, self.world.git("show", *(row.split()[1] for row in rows))

    def ledger(self, query):
        with closing(sqlite3.connect(self.world.box.ledger)) as ledger:
            return ledger.execute(query).fetchall()

    def places_in_ledger(self):
        places = dict.fromkeys((thing.target for thing in self.world.things), HOME)
        for target, outcome, reason in self.ledger("SELECT target, outcome, reason FROM events ORDER BY id"):
            if outcome == "undone":
                places[target] = HOME
            elif outcome == "done":
                places[target] = {PURGED: PURGED, TRIMMED: TRIMMED, "external": TRIMMED}.get(reason, TRASHED)
        return places

    def is_half_done(self):
        return bool(self.ledger("SELECT * FROM unfinished"))

    def check_settled(self, places=None, caches_may_go=False):
        """Each thing is wholly where the ledger, or `places`, says. Returns those places."""
        world, entries = self.world, self.world.entries()
        assert not self.is_half_done()
        if places is None:
            places = self.places_in_ledger()
            # Only the ledger can tell that a directory without a manifest is cleanupd's.
            assert set(world.git_dir.glob("cleanupd/[0-9]*")) == {entry.path for entry in entries}
            undone = self.ledger("SELECT target FROM events WHERE outcome = 'undone'")
            assert {target for (target,) in undone} <= {target for _, target in list_holds(Git(), world.git_dir)}
        self._check_edits_are_kept(entries, places)
        entries = [entry for entry in entries if not (entry.kind == "caches" and entry.state == "done")]
        assert sorted((e.target, e.state) for e in entries) == sorted(
            (target, "done") for target, place in places.items() if place == TRASHED
        )
        pins = world.git("for-each-ref", "--format=%(refname)", "refs/cleanupd").split()
        assert set(pins) == {entry.pin for entry in entries if entry.kind != "lineage"}
        for thing, view in self.look().items():
            expected = self.original[thing] if places[thing.target] == HOME or thing.tracked == "branch" else {}
            if thing.command == "park" and not expected:
                expected = {part: self.original[thing][part] for part in ("tip", "config", "reflog", "tool's branch")}
            if thing.command == "external":
                assert view == expected, f"{thing.target} is not wholly {places[thing.target]}"
                continue
            if places[thing.target] == TRIMMED:
                expected = self.original[thing]
                left, had = _caches(view), _caches(expected)
                assert left.keys() < had.keys() and all(files == had[name] for name, files in left.items()), left
            if caches_may_go or places[thing.target] == TRIMMED:
                view, expected = without_caches(view), without_caches(expected)
            assert view == expected, f"{thing.target} is not wholly {places[thing.target]}: {view} != {expected}"
            if thing.tracked == "branch":
                self._check_proposal(thing, places[thing.target])
            elif thing.lineage:
                self._check_lineage(thing, places[thing.target])
        self.check_no_litter()
        self.check_commits(thing for thing in world.things if places[thing.target] in (HOME, TRIMMED))
        # A commit that only a reflog had is behind no ref. Undo shows that it is kept all the same.
        assert not set(world.git("rev-list", "--all").split()) & {c for it in world.things for c in it.commits[:-1]}
        return places

    def _check_edits_are_kept(self, entries, places):
        """Each is in its whole cache, or else set aside. No trim leaves an entry for anything less."""
        for thing in self.world.things:
            its_own = [entry for entry in entries if entry.target == thing.target]
            if not thing.edited or places[thing.target] == PURGED:
                assert "caches" not in [entry.kind for entry in its_own]
                continue
            for path in thing.edited:
                saved = [entry.path / "set-aside" / path for entry in its_own if path in entry.set_aside]
                trashed = [entry.tree / path for entry in its_own if entry.kind == "worktree"]
                assert [_text(file) for file in (thing.top / path, *trashed, *saved) if file.exists()] == ["patched"]

    def check_nothing_lost(self, places=None, caches_may_go=False):
        """As `check_settled`, and then all that is in the trash is really taken back."""
        places = self.check_settled(places, caches_may_go)
        if any(thing.tracked == "commit" and places[thing.target] == TRASHED for thing in self.world.things):
            self._check_commit_is_made()
        if TRASHED in places.values():
            assert self.world.undo() == []
            self.check_settled({it: HOME if at == TRASHED else at for it, at in places.items()}, caches_may_go)
        return places

    def check_no_litter(self):
        names = [name for root in self.world.roots for _, *lists in os.walk(root) for found in lists for name in found]
        annexes = {entry.fallback_trash.name for entry in self.world.entries() if getattr(entry, "aside", False)}
        assert [name for name in names if name.endswith(".lock") or name.startswith(".cleanupd-")] == list(annexes)

    def check_commits(self, things):
        if commits := [commit for thing in things for commit in thing.commits]:
            self.world.git("rev-list", "--objects", "--quiet", *commits)
        self.world.git("-c", "core.commitGraph=false", "-c", "core.multiPackIndex=false", "fsck", "--no-dangling")

    def _check_proposal(self, thing, place):
        assert self.world.git("status", "--porcelain") == ""
        assert ("cleanupd/archive-lineage" in self.world.app.branches()) == (place != HOME)
        if place != HOME:
            self._check_archived_in("cleanupd/archive-lineage", thing)

    def _check_commit_is_made(self):
        if len(self.world.things) == 1:
            assert self.world.sweep() == []
        else:  # a sweep would take the others too
            self.world.box.cli("commit-lineage")
        assert self.world.git("status", "--porcelain") == ""
        for thing in self.world.things:
            if thing.tracked:
                self._check_archived_in("main", thing)

    def _check_archived_in(self, branch, thing):
        folder = f"{branch}:docs/lineage/done/{thing.lineage.name}"
        files = {
            name: self.world.git("show", f"{folder}/{name}")
            for name in self.world.git("ls-tree", "--name-only", folder).split()
        }
        assert files.keys() == {"001-lld.md", *_SUMMARY} and all(files.values())
        assert files["001-lld.md"].encode() == self.lineage[thing]["001-lld.md"][1]

    def _check_lineage(self, thing, place):
        copies = list(self.world.app.done.glob(f"{thing.lineage.name}*"))
        is_rescued, is_new = bool(thing.branch), not self.archived_before.intersection(copies)
        allowed = (1,) if place != HOME or not is_new else (0, 1) if is_rescued else (0,)
        assert len(copies) in allowed, copies
        for copy in copies:
            files = _files(copy)
            assert {name: files[name] for name in files.keys() - _SUMMARY} == self.lineage[thing]
            if place != HOME and is_new:
                assert all(files.get(name, (0, b""))[1] for name in _SUMMARY), f"{copy} has no whole summary"

    def fingerprint(self):
        """Equal for two stops that left the same files and the same record, which need only one recovery."""
        files = set()
        for path, about, content in self.world.snapshot(without=(self.world.box.state, self.world.git_dir / "objects")):
            # A pin's id follows from a random name, and nothing reads a scratch file.
            body = b"" if "/refs/cleanupd/" in path or path.endswith("/scratch") else content or b""
            files.add((about.st_mode, _DIFFERS_BY_RUN.sub(b"", os.fsencode(path) + b"\0" + body)))
        queries = ("SELECT * FROM unfinished", "SELECT outcome, reason FROM events")
        return frozenset(files), *(tuple(self.ledger(query)) for query in queries)


def _text(path):
    return path.read_text() if path.exists() else ""


def _files(folder):
    return {name: about for name, about in contents(folder).items() if name != "."}


def _caches(view):
    caches = {}
    for name, about in view["files"].items():
        if cache := _IN_A_CACHE.match(name):
            caches.setdefault(cache[0], {})[name] = about
    return caches


def without_caches(view):
    files = {name: about for name, about in view.get("files", {}).items() if not _IN_A_CACHE.match(name)}
    return view | {"files": files}
