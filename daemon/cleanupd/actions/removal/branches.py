"""Saves a branch, deletes it, and brings it back with its reflog and config."""

import os
from collections.abc import Container, Mapping, Sequence
from pathlib import Path

from cleanupd.errors import StepError
from cleanupd.git import config
from cleanupd.git.layout import uses_reftable
from cleanupd.git.refs import flush_refs, format_reflog, read_reflog, read_refs, update_refs
from cleanupd.git.run import Git
from cleanupd.model.entry import Removal, SavedBranch, WorktreeEntry, saved_branches
from cleanupd.model.facts import ReflogEntry
from cleanupd.system import durable


class NameReused(StepError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"the branch {name} now holds other work, and is never overwritten. Rename it with `git branch -m`."
        )


def configs_by_branch(git: Git, git_dir: Path) -> dict[str, dict[str, tuple[str, ...]]]:
    found: dict[str, dict[str, tuple[str, ...]]] = {}
    for key, values in config.read_config(git.at(git_dir), "--local").items():
        if key.startswith("branch."):
            found.setdefault(key.removeprefix("branch.").rpartition(".")[0], {})[key] = values
    return found


def delete_branches(git: Git, git_dir: Path, tips: Mapping[str, str]) -> None:
    """All or none, and only if each is still at its tip."""
    update_refs(git, git_dir, [f"delete refs/heads/{name} {tip}" for name, tip in tips.items()])


def delete_configs(git: Git, git_dir: Path, branches: Container[str]) -> None:
    config.remove_sections(
        git, git_dir, [f"branch.{name}" for name in configs_by_branch(git, git_dir) if name in branches]
    )


def branch_in_the_way(git: Git, entry: Removal) -> str | None:
    return _in_the_way(git, entry.git_dir, entry.branch.name, entry.tip) if entry.branch else None


def _in_the_way(git: Git, git_dir: Path, branch: str, wanted: str) -> str | None:
    """The same name at another commit, or a name such as `a/b` that cannot stand beside `a`."""
    ref = f"refs/heads/{branch}"
    direct, symbolic = read_refs(git.at(git_dir), "/".join(ref.split("/")[:3]))
    for name, tip in (direct | symbolic).items():
        if tip != wanted if name == ref else name.startswith(f"{ref}/") or ref.startswith(f"{name}/"):
            return name.removeprefix("refs/heads/")
    return None


def restore_unused_branch(git: Git, entry: WorktreeEntry) -> None:
    """It held nothing, so if its name is taken, nothing is lost."""
    if (branch := entry.unused_branch) and not _in_the_way(git, entry.git_dir, branch.name, branch.reflog[-1].new):
        restore_branch(git, entry, branch, branch.reflog[-1].new)


def would_lose_commits_to(git: Git, entry: Removal) -> str | None:
    """The branch in the way, unless that is the old one, which has only moved on."""
    if (name := branch_in_the_way(git, entry)) is None:
        return None
    git = git.at(entry.git_dir)
    log = read_reflog(git, entry.git_dir, f"refs/heads/{name}", uses_reftable(entry.git_dir))
    logged = {commit for step in log for commit in (step.old, step.new) if commit.strip("0")}
    wanted = "".join(f"{line}\n" for line in (entry.tip, *entry.visited, *(f"^{commit}" for commit in logged)))
    return name if git("rev-list", "-1", "--ignore-missing", "--stdin", "--not", "--branches", stdin=wanted) else None


def existing(git: Git, entry: Removal) -> dict[str, str]:
    """The tip of each of its branches that is there."""
    names = [branch.name for branch in saved_branches(entry)]
    refs = read_refs(git.at(entry.git_dir), *(f"refs/heads/{name}" for name in names))[0] if names else {}
    return {name: refs[f"refs/heads/{name}"] for name in names if f"refs/heads/{name}" in refs}


def delete_again(git: Git, entry: Removal, had: Container[str]) -> None:
    """For an undo that brought them back, and then failed."""
    new = {
        name: tip
        for name, tip in existing(git, entry).items()
        if name not in had and tip in (entry.tip, *entry.visited)
    }
    delete_branches(git, entry.git_dir, new)
    delete_configs(git, entry.git_dir, new)


def drop_draft(git: Git, entry: Removal) -> None:
    """What a cut-off `restore_branch` may have left."""
    if uses_reftable(entry.git_dir):
        update_refs(git, entry.git_dir, [f"delete refs/heads/{_draft_name(entry)}"])


def restore_branch(git: Git, entry: Removal, branch: SavedBranch, tip: str) -> None:
    """May be run again after a crash. The caller has seen that no other branch is in the way."""
    git, ref, marker = git.at(entry.git_dir), f"refs/heads/{branch.name}", entry.signature
    reftable = uses_reftable(entry.git_dir)
    if ref not in read_refs(git, ref)[0]:
        if reftable and branch.reflog:
            _replay(git, entry, branch.name, branch.reflog, tip)
        else:
            update_refs(git, entry.git_dir, [f"create {ref} {tip}"], marker)
    if not reftable:
        _restore_reflog(git, entry, ref, branch.reflog)
    present = config.read_config(git, "--local") if branch.config else {}
    lacking: list[tuple[str, str]] = []
    for key, values in branch.config.items():
        already = present.get(key, ())
        if values[: len(already)] == already:
            lacking += [(key, value) for value in values[len(already) :]]
    config.add_settings(git, entry.git_dir, lacking)


def _restore_reflog(git: Git, entry: Removal, ref: str, saved: Sequence[ReflogEntry]) -> None:
    """The user may have made the branch again at its tip. What that logged comes after what was saved."""
    present, known = read_reflog(git, entry.git_dir, ref, False), set(saved)
    if not known.issubset(present):
        later = [step for step in present if step not in known and step.message != entry.signature]
        log = entry.git_dir / "logs" / ref
        durable.make_directory(log.parent)
        durable.write_whole(log, os.fsencode(format_reflog([*saved, *later])), entry.path / "scratch")


def _draft_name(entry: Removal) -> str:
    return f"cleanupd-restoring-{entry.path.name}"


def _replay(git: Git, entry: Removal, name: str, reflog: Sequence[ReflogEntry], tip: str) -> None:
    """A reftable log cannot be written as a file. It is built on another name, so the branch is never half back."""
    draft = _draft_name(entry)
    for step in (*reflog, None):
        last = step or reflog[-1]
        person, _, address = last.author.rstrip(">").rpartition("<")
        identity = {"NAME": person.strip() or "cleanupd", "EMAIL": address, "DATE": f"@{last.time} {last.zone}"}
        env = {f"GIT_COMMITTER_{key}": value for key, value in identity.items()}
        commit = step.new if step else tip
        git("update-ref", "--create-reflog", "-m", last.message or "cleanupd", f"refs/heads/{draft}", commit, env=env)
    git("branch", "--move", "--", draft, name, env=env)
    flush_refs(entry.git_dir, [f"refs/heads/{name}"])
    durable.flush([entry.git_dir / "config"])  # which git has written anew
