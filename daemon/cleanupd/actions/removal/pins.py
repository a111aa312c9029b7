"""Pins keep an entry's commits from git's garbage collection."""

from collections.abc import Collection, Sequence
from pathlib import Path

from cleanupd.git.refs import update_refs
from cleanupd.git.run import Git
from cleanupd.model.entry import Removal


def pin(git: Git, wanted: Sequence[tuple[Removal, Collection[str]]]) -> None:
    """One keep commit for each entry of a repo. Its parents are the tip, and those of the others that still exist."""
    trash = wanted[0][0].path.parent
    names = {f"{commit}^{{commit}}" for entry, commits in wanted for commit in (entry.tip, *commits)}
    names |= {f"{entry.tip}^{{tree}}" for entry, _ in wanted}
    git = git.at(trash.parent)
    lines = git("cat-file", "--batch-check=%(rest) %(objectname)", stdin="".join(f"{n} {n}\n" for n in names))
    ids = {name: found for name, found in map(str.split, lines.splitlines()) if found != "missing"}
    for entry, commits in wanted:
        tip = entry.tip
        parents = dict.fromkeys((tip, *filter(None, (ids.get(f"{commit}^{{commit}}") for commit in sorted(commits)))))
        signature = f"cleanupd <> {int(entry.time)} +0000"
        headers = [f"tree {ids.get(f'{tip}^{{tree}}')}", *(f"parent {parent}" for parent in parents)]
        headers += [f"author {signature}", f"committer {signature}"]
        (entry.path / "keep").write_text("\n".join(headers) + f"\n\nKeep for cleanupd action {entry.path.name}\n")
    paths = "".join(f"{entry.path.name}/keep\n" for entry, _ in wanted)
    durably = ("-C", str(trash), "-c", "core.fsync=loose-object")
    keeps = git(*durably, "hash-object", "-t", "commit", "-w", "--no-filters", "--stdin-paths", stdin=paths).split()
    update_refs(git, trash.parent, [f"update {e.pin} {keep}" for (e, _), keep in zip(wanted, keeps, strict=True)])
    for entry, _ in wanted:
        (entry.path / "keep").unlink()


def unpin(git: Git, entry: Removal) -> None:
    # Only a git that was killed outright leaves this, and nobody else writes the ref.
    Path(entry.git_dir, f"{entry.pin}.lock").unlink(missing_ok=True)
    if is_pinned(git, entry):
        update_refs(git, entry.git_dir, [f"delete {entry.pin}"])


def pinned_commits(git: Git, entry: Removal) -> list[str]:
    return git.at(entry.git_dir)("rev-parse", f"{entry.pin}^@").split() if is_pinned(git, entry) else []


def is_pinned(git: Git, entry: Removal) -> bool:
    return bool(git.at(entry.git_dir)("for-each-ref", entry.pin))
