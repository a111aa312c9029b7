"""Reads and changes refs and reflogs, in both of git's ref formats: files and reftable."""

import mmap
import os
import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct, structs

from cleanupd.git.layout import read_small_file, ref_directory, uses_reftable
from cleanupd.git.run import Git, GitError, lines_of
from cleanupd.model.facts import ReflogEntry
from cleanupd.system import durable
from cleanupd.system.disk import parents_of

_LOG_LINE = re.compile(r"([0-9a-f]+) ([0-9a-f]+) ([^\t]*>) ([0-9]+) ([+-][0-9]+)(?:\t(.*))?", re.DOTALL)
_FETCHED = re.compile(r"^([0-9a-f]{40,64})\t.* of (?!\.$)", re.MULTILINE)
_PACKED_TAG = re.compile(r"^([0-9a-f]{40,64}) refs/tags/", re.MULTILINE)
_OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


class RefChange(Struct, frozen=True):
    verb: Literal["create", "update", "delete"]
    ref: str
    new: str | None = None
    expected: str | None = None  # the change fails if the ref is at another commit

    def __str__(self) -> str:
        return " ".join(filter(None, (self.verb, self.ref, self.new, self.expected)))


def read_refs(git: Git, *prefixes: str) -> tuple[dict[str, str], dict[str, str]]:
    """Returns the commit of each ordinary ref, and the target of each symbolic ref, under these prefixes."""
    direct, symbolic = {}, {}
    for line in git("for-each-ref", "--format=%(refname) %(objectname) %(symref)", *prefixes).split("\n")[:-1]:
        name, commit, target = line.split(" ")
        if target:
            symbolic[name] = target
        else:
            direct[name] = commit
    return direct, symbolic


def ref_exists(git: Git, git_dir: Path, ref: str) -> bool:
    """Tells whether a ref exists. Unlike `read_refs`, this does not read all the refs beside it."""
    if not _may_exist(git_dir, ref):
        return False
    try:
        git.at(git_dir)("show-ref", "--verify", "--quiet", ref)
    except GitError as error:
        if error.status == 1:
            return False
        # `show-ref` also fails for a ref whose commit is lost. `rev-parse` alone would accept a tag of this name.
        git.at(git_dir)("rev-parse", "--verify", ref)
    return True


def read_ref(git: Git, git_dir: Path, ref: str) -> str | None:
    """Returns the commit of an ordinary ref, the target of a symbolic ref, or None if there is no such ref."""
    if not ref_exists(git, git_dir, ref):
        return None
    git = git.at(git_dir)
    return git("symbolic-ref", "-q", ref, ok=(0, 1)).rstrip("\n") or git("rev-parse", "--verify", ref).strip()


def clashing_ref(git: Git, git_dir: Path, ref: str) -> str | None:
    """Returns an existing ref that would prevent creating `ref`, as `a/b` prevents `a`, and `a` prevents `a/b`."""
    for parent in parents_of([ref]) - {"refs", "refs/heads"}:
        if ref_exists(git, git_dir, parent):
            return parent
    if not _may_exist(git_dir, f"{ref}/"):
        return None
    direct, symbolic = read_refs(git.at(git_dir), f"{ref}/")
    return next(iter(direct | symbolic), None)


def head_ref(git: Git, admin: Path) -> str | None:
    """Returns the ref that HEAD points to, or None if HEAD is detached."""
    return git.at(admin)("symbolic-ref", "-q", "HEAD", ok=(0, 1)).rstrip("\n") or None


def read_commit(git: Git, ref: str = "HEAD") -> str | None:
    """Returns the commit that a ref leads to, or None if there is none, as before the first commit."""
    return git("rev-parse", "-q", "--verify", ref, ok=(0, 1)).strip() or None


def read_head(git: Git, admin: Path) -> tuple[str | None, str | None]:
    """Returns the commit and the branch of a checkout's HEAD. It may have only one of them."""
    match git.at(admin)("rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--", ok=(0, 128)).split("\n"):
        case [commit, ref, "--", ""]:
            return commit, ref.removeprefix("refs/heads/") if ref != "HEAD" else None
        case _:
            return read_commit(git.at(admin)), (head_ref(git, admin) or "").removeprefix("refs/heads/") or None


def detach_head(git: Git, admin: Path, commits: Iterable[str], message: str) -> None:
    """Moves a detached HEAD to each of these commits in turn, so that its reflog has them all."""
    for commit in commits:
        git.at(admin)("update-ref", "--no-deref", "--create-reflog", "-m", message, "HEAD", commit)
    flush_refs(admin, ["HEAD"])


def attach_head(git: Git, admin: Path, branch: str) -> None:
    git.at(admin)("symbolic-ref", "HEAD", f"refs/heads/{branch}")


def update_refs(git: Git, git_dir: Path, changes: Sequence[RefChange], message: str = "cleanupd") -> None:
    """Makes all of the changes or none. Git aborts if we are killed before it has read "commit"."""
    if not changes:
        return
    script = lines_of(("start", *map(str, changes), "commit"))
    # Without --no-deref, deleting a `master -> main` symref deletes main.
    git.at(git_dir)("update-ref", "--no-deref", "-m", message, "--stdin", stdin=script)
    flush_refs(git_dir, [change.ref for change in changes])


def command_to_delete(git_dir: Path, ref: str) -> str:
    """Returns a shell command with which the user can delete a ref."""
    return shlex.join(["git", f"--git-dir={git_dir}", "update-ref", "-d", ref])


def flush_refs(git_dir: Path, refs: Iterable[str]) -> None:
    """Flushes refs with their directories and reflogs. Git itself flushes only the content of a ref."""
    files = [name for ref in refs for name in (ref, f"logs/{ref}")]
    ref_dir = ref_directory(git_dir)
    durable.flush(ref_dir / name for name in (*files, *sorted(parents_of(files)), "reftable", "."))


def read_reflog(git: Git, git_dir: Path, ref: str) -> tuple[ReflogEntry, ...]:
    """Returns the reflog of a ref, oldest entry first."""
    if uses_reftable(git_dir):
        return _read_reflog_through_git(git.at(git_dir), ref)
    try:
        lines = os.fsdecode((ref_directory(git_dir) / "logs" / ref).read_bytes()).split("\n")
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return ()
    matches = filter(None, map(_LOG_LINE.fullmatch, lines))
    return tuple(ReflogEntry(m[1], m[2], m[3], int(m[4]), m[5], m[6] or "") for m in matches)


def drop_broken_reflog_entries(git: Git, git_dir: Path, ref: str) -> None:
    """Drops the reflog entries whose commits are missing or incomplete."""
    options = ("--stale-fix", "--expire=never", "--expire-unreachable=never")
    git.at(git_dir)("reflog", "expire", *options, ref, ok=(0, 255))  # 255 means that the ref has no reflog
    flush_refs(git_dir, [ref])


def create_with_reflog(
    git: Git, git_dir: Path, branch: str, tip: str, reflog: Sequence[ReflogEntry], draft: str
) -> None:
    """Creates a branch at `tip` by replaying its reflog, because a reftable log cannot be written as a file.

    The branch is built under the name `draft` and then renamed, so that it is never half there.
    """
    git = git.at(git_dir)
    for entry in (*reflog, structs.replace(reflog[-1], new=tip)):
        options = ("--create-reflog", "-m", entry.message or "cleanupd")
        git("update-ref", *options, f"refs/heads/{draft}", entry.new, env=_committer_env(entry))
    git("branch", "--move", "--", draft, branch, env=_committer_env(reflog[-1]))
    flush_refs(git_dir, [f"refs/heads/{branch}"])
    durable.flush([git_dir / "config"])  # `git branch --move` rewrites the config


def format_reflog(entries: Sequence[ReflogEntry]) -> str:
    """Returns the entries as git writes them in a reflog file."""
    return "".join(
        f"{e.old} {e.new} {e.author} {e.time} {e.zone}" + (f"\t{e.message}\n" if e.message else "\n") for e in entries
    )


def worktree_ref_targets(git: Git, admin: Path) -> set[str]:
    """Returns the ids that a worktree's own refs, such as ORIG_HEAD and `refs/bisect`, point to or once pointed to."""
    if uses_reftable(admin):
        tips, _ = read_refs(git.at(admin), "refs/worktree", "refs/bisect", "refs/rewritten")
        refs = list(tips)
        texts = [*tips.values(), git.at(admin)("rev-parse", "-q", "--verify", "ORIG_HEAD", ok=(0, 1))]
    else:
        ref_dir = ref_directory(admin)
        files = [Path(parent, name) for parent, _, names in os.walk(ref_dir / "refs") for name in names]
        texts = [read_small_file(file) or "" for file in (*files, ref_dir / "ORIG_HEAD")]
        refs = [str(file.relative_to(ref_dir)) for file in files]
    texts += [entry.new for ref in refs for entry in read_reflog(git, admin, ref)]
    return {text.strip() for text in texts if _OBJECT_ID.fullmatch(text.strip())}


def fetched_objects(git_dir: Path, urls: Iterable[str] | None = None) -> list[str]:
    """Returns ids that came from a remote but may be on no remote branch: a shallow submodule's commit, or tags.

    Given `urls`, the last fetch counts only if it was from one of those.
    """
    file = ref_directory(git_dir) / "packed-refs"
    packed = os.fsdecode(file.read_bytes()) if os.path.isfile(file) else ""
    # A clone packs no local branch. If branches are packed, a gc has run, and packed the user's own tags too.
    tags = [] if " refs/heads/" in packed else _PACKED_TAG.findall(packed)
    fetched = read_small_file(git_dir / "FETCH_HEAD") or ""
    if urls is not None:  # git writes a URL without its user and its `.git`
        endings = tuple(url.rstrip("/").removesuffix(".git").rpartition("@")[2] for url in urls)
        fetched = "".join(f"{line}\n" for line in fetched.splitlines() if line.endswith(endings))
    return [*tags, *_FETCHED.findall(fetched)]


def _may_exist(git_dir: Path, prefix: str) -> bool:
    """Tells, without running git, whether a ref with this prefix may exist.

    Git is slow to start if its config has a section for each of many branches. The loose ref is looked for first, since
    a gc packs a ref before it deletes the loose file.
    """
    ref_dir = ref_directory(git_dir)
    if uses_reftable(git_dir) or os.path.lexists(ref_dir / prefix):
        return True
    try:
        with open(ref_dir / "packed-refs", "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as packed:
            return packed.find(os.fsencode(f" {prefix}")) >= 0
    except (FileNotFoundError, ValueError):  # an empty file cannot be mapped
        return False


def _committer_env(entry: ReflogEntry) -> dict[str, str]:
    person, _, address = entry.author.rstrip(">").rpartition("<")
    return {
        "GIT_COMMITTER_NAME": person.strip() or "cleanupd",
        "GIT_COMMITTER_EMAIL": address,
        "GIT_COMMITTER_DATE": f"@{entry.time} {entry.zone}",
    }


def _read_reflog_through_git(git: Git, ref: str) -> tuple[ReflogEntry, ...]:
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
