"""Refs and reflogs, in both of git's ref formats."""

import mmap
import os
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from cleanupd.git.layout import read_small, ref_directory, uses_reftable
from cleanupd.git.run import Git, GitError, lines_of
from cleanupd.model.facts import ReflogEntry
from cleanupd.system import durable
from cleanupd.system.disk import parents_of

_LOG_LINE = re.compile(r"([0-9a-f]+) ([0-9a-f]+) ([^\t]*>) ([0-9]+) ([+-][0-9]+)(?:\t(.*))?", re.DOTALL)
_FETCHED = re.compile(r"^([0-9a-f]{40,64})\t.* of (?!\.$)", re.MULTILINE)
_PACKED_TAG = re.compile(r"^([0-9a-f]{40,64}) refs/tags/", re.MULTILINE)
_OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


@dataclass(frozen=True, slots=True)
class RefChange:
    verb: Literal["create", "update", "delete"]
    ref: str
    new: str | None = None
    expected: str | None = None  # the change fails if the ref is at another commit

    def __str__(self) -> str:
        return " ".join(filter(None, (self.verb, self.ref, self.new, self.expected)))


def read_refs(git: Git, *prefixes: str) -> tuple[dict[str, str], dict[str, str]]:
    """The commit of each ordinary ref, and the target of each symbolic one."""
    direct, symbolic = {}, {}
    for line in git("for-each-ref", "--format=%(refname) %(objectname) %(symref)", *prefixes).split("\n")[:-1]:
        name, commit, target = line.split(" ")
        if target:
            symbolic[name] = target
        else:
            direct[name] = commit
    return direct, symbolic


def ref_exists(git: Git, git_dir: Path, ref: str) -> bool:
    """Unlike `read_refs`, this and the next two do not read every ref that lies beside it."""
    if not _may_exist(git_dir, ref):
        return False
    try:
        git.at(git_dir)("show-ref", "--verify", "--quiet", ref)
    except GitError as error:
        if error.status == 1:
            return False
        # It also fails for a ref whose commit is lost. `rev-parse` alone would take a tag that has this name.
        git.at(git_dir)("rev-parse", "--verify", ref)
    return True


def read_ref(git: Git, git_dir: Path, ref: str) -> str | None:
    """The commit of an ordinary ref, or the target of a symbolic one."""
    if not ref_exists(git, git_dir, ref):
        return None
    git = git.at(git_dir)
    return git("symbolic-ref", "-q", ref, ok=(0, 1)).rstrip("\n") or git("rev-parse", "--verify", ref).strip()


def clashing_ref(git: Git, git_dir: Path, ref: str) -> str | None:
    """One that cannot stand beside it, as `a/b` cannot beside `a`."""
    for parent in parents_of([ref]) - {"refs", "refs/heads"}:
        if ref_exists(git, git_dir, parent):
            return parent
    if not _may_exist(git_dir, f"{ref}/"):
        return None
    direct, symbolic = read_refs(git.at(git_dir), f"{ref}/")
    return next(iter(direct | symbolic), None)


def head_ref(git: Git, admin: Path) -> str | None:
    """None if it is detached."""
    return git.at(admin)("symbolic-ref", "-q", "HEAD", ok=(0, 1)).rstrip("\n") or None


def head_commit(git: Git) -> str | None:
    return git("rev-parse", "-q", "--verify", "HEAD", ok=(0, 1)).strip() or None


def detach_head(git: Git, admin: Path, commits: Iterable[str], message: str) -> None:
    """At the last of these, by way of each of the others, so that its reflog has them all."""
    for commit in commits:
        git.at(admin)("update-ref", "--no-deref", "--create-reflog", "-m", message, "HEAD", commit)
    flush_refs(admin, ["HEAD"])


def attach_head(git: Git, admin: Path, branch: str) -> None:
    git.at(admin)("symbolic-ref", "HEAD", f"refs/heads/{branch}")


def update_refs(git: Git, git_dir: Path, changes: Sequence[RefChange], message: str = "cleanupd") -> None:
    """All or none. Git aborts if we are killed before it has read "commit"."""
    if not changes:
        return
    script = lines_of(("start", *map(str, changes), "commit"))
    # Without --no-deref, deleting a `master -> main` symref deletes main.
    git.at(git_dir)("update-ref", "--no-deref", "-m", message, "--stdin", stdin=script)
    flush_refs(git_dir, [change.ref for change in changes])


def command_to_delete(git_dir: Path, ref: str) -> str:
    """For the user to run."""
    return shlex.join(["git", f"--git-dir={git_dir}", "update-ref", "-d", ref])


def flush_refs(git_dir: Path, refs: Iterable[str]) -> None:
    """Git flushes what a ref holds, but neither its name nor its log."""
    files = [name for ref in refs for name in (ref, f"logs/{ref}")]
    home = ref_directory(git_dir)
    durable.flush(home / name for name in (*files, *sorted(parents_of(files)), "reftable", "."))


def read_reflog(git: Git, git_dir: Path, ref: str) -> tuple[ReflogEntry, ...]:
    """Oldest first."""
    if uses_reftable(git_dir):
        return _ask_for_reflog(git.at(git_dir), ref)
    try:
        lines = os.fsdecode((ref_directory(git_dir) / "logs" / ref).read_bytes()).split("\n")
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return ()
    matches = filter(None, map(_LOG_LINE.fullmatch, lines))
    return tuple(ReflogEntry(m[1], m[2], m[3], int(m[4]), m[5], m[6] or "") for m in matches)


def mend_reflog(git: Git, git_dir: Path, ref: str) -> None:
    """Drops the entries whose commits git no longer has whole."""
    options = ("--stale-fix", "--expire=never", "--expire-unreachable=never")
    git.at(git_dir)("reflog", "expire", *options, ref, ok=(0, 255))  # which it is for a ref that has no log
    flush_refs(git_dir, [ref])


def create_with_reflog(
    git: Git, git_dir: Path, branch: str, tip: str, reflog: Sequence[ReflogEntry], draft: str
) -> None:
    """A reftable log cannot be written as a file. It is built under `draft`, so the branch is never half there."""
    git = git.at(git_dir)
    for step in (*reflog, replace(reflog[-1], new=tip)):
        options = ("--create-reflog", "-m", step.message or "cleanupd")
        git("update-ref", *options, f"refs/heads/{draft}", step.new, env=_as_committer(step))
    git("branch", "--move", "--", draft, branch, env=_as_committer(reflog[-1]))
    flush_refs(git_dir, [f"refs/heads/{branch}"])
    durable.flush([git_dir / "config"])  # which git has written anew


def format_reflog(entries: Sequence[ReflogEntry]) -> str:
    """As git stores it in a file."""
    return "".join(
        f"{e.old} {e.new} {e.author} {e.time} {e.zone}" + (f"\t{e.message}\n" if e.message else "\n") for e in entries
    )


def private_objects(git: Git, admin: Path) -> set[str]:
    """What the refs of one worktree alone point to, or once did."""
    if uses_reftable(admin):
        tips, _ = read_refs(git.at(admin), "refs/worktree", "refs/bisect", "refs/rewritten")
        refs = list(tips)
        texts = [*tips.values(), git.at(admin)("rev-parse", "-q", "--verify", "ORIG_HEAD", ok=(0, 1))]
    else:
        home = ref_directory(admin)
        files = [Path(parent, name) for parent, _, names in os.walk(home / "refs") for name in names]
        texts = [read_small(file) or "" for file in (*files, home / "ORIG_HEAD")]
        refs = [str(file.relative_to(home)) for file in files]
    texts += [step.new for ref in refs for step in read_reflog(git, admin, ref)]
    return {text.strip() for text in texts if _OBJECT_ID.fullmatch(text.strip())}


def fetched_objects(git_dir: Path) -> list[str]:
    """What came from a remote but may be on none of its branches: a shallow submodule's commit, or a clone's tags."""
    file = ref_directory(git_dir) / "packed-refs"
    packed = os.fsdecode(file.read_bytes()) if os.path.isfile(file) else ""
    # A clone packs no local branch. Once gc has packed those, the user's own tags are in there too.
    tags = [] if " refs/heads/" in packed else _PACKED_TAG.findall(packed)
    return [*tags, *_FETCHED.findall(read_small(git_dir / "FETCH_HEAD") or "")]


def _may_exist(git_dir: Path, prefix: str) -> bool:
    """Spares a run of git, which begins by parsing a config that has a section for each branch.

    The loose ref is looked for first, since a gc packs a ref before it deletes that.
    """
    home = ref_directory(git_dir)
    if uses_reftable(git_dir) or os.path.lexists(home / prefix):
        return True
    try:
        with open(home / "packed-refs", "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as packed:
            return packed.find(os.fsencode(f" {prefix}")) >= 0
    except (FileNotFoundError, ValueError):  # an empty file cannot be mapped
        return False


def _as_committer(step: ReflogEntry) -> dict[str, str]:
    person, _, address = step.author.rstrip(">").rpartition("<")
    return {
        "GIT_COMMITTER_NAME": person.strip() or "cleanupd",
        "GIT_COMMITTER_EMAIL": address,
        "GIT_COMMITTER_DATE": f"@{step.time} {step.zone}",
    }


def _ask_for_reflog(git: Git, ref: str) -> tuple[ReflogEntry, ...]:
    fields = "--format=%H%n%gn <%ge>%n%gD%n%gs"
    listing = git.fields("log", "--walk-reflogs", "--ignore-missing", "--date=raw", "-z", fields, ref, "--")
    entries: list[ReflogEntry] = []
    for record in reversed(listing):
        new, author, selector, message = record.split("\n", 3)
        time, zone = selector.rpartition("@{")[2].rstrip("}").split()
        entries.append(
            ReflogEntry(entries[-1].new if entries else "0" * len(new), new, author, int(time), zone, message)
        )
    return tuple(entries)
