"""Reads git's config, and edits a repo's own so that a power cut cannot empty it."""

import os
from collections.abc import Sequence
from pathlib import Path

from cleanupd.git.run import Git, GitError
from cleanupd.system import durable

DRAFT = ".cleanupd-config"

_ATTEMPTS = 3


def read_config(git: Git, *options: str) -> dict[str, tuple[str, ...]]:
    config: dict[str, tuple[str, ...]] = {}
    for setting in git.fields("config", *options, "--list", "-z"):
        key, has_value, value = setting.partition("\n")
        config[key] = (*config.get(key, ()), value if has_value else "true")
    return config


def remove_sections(git: Git, git_dir: Path, sections: Sequence[str]) -> None:
    _edit(git, git_dir, [("--remove-section", section) for section in sections])


def add_settings(git: Git, git_dir: Path, settings: Sequence[tuple[str, str]]) -> None:
    _edit(git, git_dir, [("--add", key, value) for key, value in settings])


def replace_setting(git: Git, git_dir: Path, key: str, value: str) -> None:
    _edit(git, git_dir, [("--replace-all", key, value)])


def config_file(git_dir: Path) -> Path:
    return Path(os.path.realpath(git_dir / "config"))


def _edit(git: Git, git_dir: Path, edits: Sequence[tuple[str, ...]]) -> None:
    """Git never flushes a config. So it edits a copy, which is flushed and then put in place under git's own lock."""
    if not edits:
        return
    config = config_file(git_dir)
    draft, lock = config.with_name(DRAFT), config.with_name(f"{config.name}.lock")
    try:
        for _ in range(_ATTEMPTS):
            drop_draft(git_dir)
            original = config.read_bytes()
            draft.touch(0o600)  # a remote's URL may hold a password
            draft.write_bytes(original)
            for edit in edits:
                git("config", "--file", str(draft), *edit)
            durable.flush([draft])
            try:
                lock.touch(exist_ok=False)
            except FileExistsError:
                raise GitError(f"{lock} exists. If no git is running there, delete it.") from None
            try:
                if config.read_bytes() == original:
                    durable.replace(draft, config)
                    return
            finally:
                durable.remove(lock)
        raise GitError(f"{config} keeps changing")
    finally:
        drop_draft(git_dir)


def drop_draft(git_dir: Path) -> None:
    for name in (DRAFT, f"{DRAFT}.lock"):
        config_file(git_dir).with_name(name).unlink(missing_ok=True)
