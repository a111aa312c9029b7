"""What git ignores, and adding to that in the repo's own `info/exclude`."""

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
    """The untracked ones. A nested repo is listed as its directory, with a slash."""
    return git.fields("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", *folders)


def would_ignore(git: Git, paths: Collection[str]) -> set[str]:
    """Those that a rule matches. They need not exist."""
    # It takes no literal paths, and the dot keeps a leading colon from being read as magic.
    names = fields_of(f"./{path}" for path in paths)
    options = ("--no-literal-pathspecs", "check-ignore", "--no-index", "-z", "--stdin")
    return {path.removeprefix("./") for path in git.fields(*options, stdin=names, ok=(0, 1))} if paths else set()


def exclude_pattern(path: str) -> str:
    """Matches just that path from the top of a checkout. A rule cannot hold a line end, so any character stands in."""
    return "/" + re.sub(r"[\r\n]", "?", _SPECIAL.sub(r"\\\g<0>", path))


def add_rules(git_dir: Path, rules: Collection[str]) -> None:
    if not rules:
        return
    lines = _read(git_dir)
    present = set(lines)
    if new := [rule for rule in dict.fromkeys(rules) if rule not in present]:
        if _HEADING not in present:
            lines.append(_HEADING)
        _write(git_dir, [*lines, *new])


def add_lasting_rule(git_dir: Path, rule: str) -> None:
    """Adds a rule at the top, apart from those for lineage."""
    if rule not in (lines := _read(git_dir)):
        _write(git_dir, [rule, *lines])


def remove_rules(git_dir: Path, rules: Collection[str]) -> None:
    _file(git_dir).with_name(_DRAFT).unlink(missing_ok=True)
    lines = _read(git_dir)
    rest = [line for line in lines if line not in rules]
    if rest != lines:
        _write(git_dir, rest[:-1] if rest[-1:] == [_HEADING] else rest)


def _file(git_dir: Path) -> Path:
    return Path(real_path(git_dir / "info/exclude"))


def _read(git_dir: Path) -> list[str]:
    text = os.fsdecode(_file(git_dir).read_bytes()) if _file(git_dir).exists() else ""
    return text.removesuffix("\n").split("\n") if text else []


def _write(git_dir: Path, lines: list[str]) -> None:
    file = _file(git_dir)
    durable.make_directory(file.parent)
    durable.write_whole(file, os.fsencode("".join(f"{line}\n" for line in lines)), file.with_name(_DRAFT))
