"""Asks git what it ignores, and edits the ignore rules in a repo's `info/exclude`."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from cleanupd.git.run import Git, fields_of
from cleanupd.paths import real_path
from cleanupd.system import durable

_HEADING = "# Lineage that git ignored before cleanupd archived it"
_DRAFT = ".cleanupd-exclude"
_SPECIAL = re.compile(r"[\\*?\[ ]")


def ignored_files(git: Git, *folders: str) -> list[str]:
    """Returns the untracked files that git ignores. A nested repo is listed as its directory, with a trailing slash."""
    return git.fields("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", *folders)


def would_ignore(git: Git, paths: Collection[str]) -> set[str]:
    """Returns the paths that an ignore rule matches. The paths need not exist."""
    # check-ignore refuses literal pathspecs, so `./` keeps a leading colon from being read as pathspec magic.
    names = fields_of(f"./{path}" for path in paths)
    options = ("--no-literal-pathspecs", "check-ignore", "--no-index", "-z", "--stdin")
    return {path.removeprefix("./") for path in git.fields(*options, stdin=names, ok=(0, 1))} if paths else set()


def exclude_pattern(path: str) -> str:
    """Returns a rule for just this path, relative to the checkout. `?` stands in for a line break."""
    return "/" + re.sub(r"[\r\n]", "?", _SPECIAL.sub(r"\\\g<0>", path))


def add_rules(git_dir: Path, rules: Collection[str]) -> None:
    """Appends the rules that are missing, under the heading for archived lineage."""
    if not rules:
        return
    lines = _read_lines(git_dir)
    present = set(lines)
    if new := [rule for rule in dict.fromkeys(rules) if rule not in present]:
        if _HEADING not in present:
            lines.append(_HEADING)
        _write_lines(git_dir, [*lines, *new])


def add_permanent_rule(git_dir: Path, rule: str) -> None:
    """Adds a rule at the top of the file, apart from the rules for archived lineage."""
    if rule not in (lines := _read_lines(git_dir)):
        _write_lines(git_dir, [rule, *lines])


def remove_rules(git_dir: Path, rules: Collection[str]) -> None:
    _exclude_file(git_dir).with_name(_DRAFT).unlink(missing_ok=True)
    lines = _read_lines(git_dir)
    rest = [line for line in lines if line not in rules]
    if rest != lines:
        _write_lines(git_dir, rest[:-1] if rest[-1:] == [_HEADING] else rest)


def _exclude_file(git_dir: Path) -> Path:
    return Path(real_path(git_dir / "info/exclude"))


def _read_lines(git_dir: Path) -> list[str]:
    text = os.fsdecode(_exclude_file(git_dir).read_bytes()) if _exclude_file(git_dir).exists() else ""
    return text.removesuffix("\n").split("\n") if text else []


def _write_lines(git_dir: Path, lines: list[str]) -> None:
    file = _exclude_file(git_dir)
    durable.make_directory(file.parent)
    durable.write_atomically(file, os.fsencode("".join(f"{line}\n" for line in lines)), file.with_name(_DRAFT))
