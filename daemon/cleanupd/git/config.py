"""Reads git's config, and edits a repo's own so that a power cut cannot empty it."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from cleanupd.git.atomic_edit import edit_atomically
from cleanupd.git.run import Git, GitError
from cleanupd.paths import real_path

Settings = dict[str, tuple[str, ...]]  # every value of each key, in git's order


def read_config(git: Git) -> Settings:
    """Returns the repo's, the user's and the system's settings, without those that cleanupd gives its own git."""
    fields = git.fields("config", "--list", "--show-scope", "-z")
    return _parse(setting for scope, setting in zip(fields[::2], fields[1::2], strict=True) if scope != "command")


def read_local_config(git: Git, git_dir: Path) -> Settings:
    return _read(git.at(git_dir), "--local")


def read_config_file(git: Git, file: Path) -> Settings:
    return _read(git, "--file", str(file))


def _read(git: Git, *options: str) -> Settings:
    return _parse(git.fields("config", *options, "--list", "-z"))


def _parse(settings: Iterable[str]) -> Settings:
    config: Settings = {}
    for setting in settings:
        key, has_value, value = setting.partition("\n")
        config[key] = (*config.get(key, ()), value if has_value else "true")
    return config


def remove_branch_sections(git: Git, git_dir: Path, branches: Collection[str]) -> None:
    """Deletes the config sections of these branches.

    Git removes only one section per run. So the sections are cut out of the text here, and git confirms that nothing
    else has changed. If something has, git removes them one by one after all.
    """

    def edit(draft: Path) -> None:
        original = draft.read_bytes()
        before = read_config_file(git, draft)
        wanted = {key: values for key, values in before.items() if branch_of_key(key) not in branches}
        headers = {os.fsencode(f'[branch "{name}"]') for name in branches}
        sections = re.split(rb"(?m)^(?=[ \t]*\[)", original)
        draft.write_bytes(b"".join(text for text in sections if text.partition(b"\n")[0] not in headers))
        with suppress(GitError):
            if read_config_file(git, draft) == wanted:
                return
        draft.write_bytes(original)
        for name in branches:
            git("config", "--file", str(draft), "--remove-section", f"branch.{name}")

    if branches:
        edit_atomically(config_file(git_dir), edit)


def branch_of_key(key: str) -> str | None:
    """Returns NAME for a key such as `branch.NAME.remote`, and None for a key of any other section."""
    return key.removeprefix("branch.").rpartition(".")[0] if key.startswith("branch.") else None


def add_settings(git: Git, git_dir: Path, settings: Sequence[tuple[str, str]]) -> None:
    _edit(git, git_dir, [("--add", key, value) for key, value in settings])


def replace_setting(git: Git, git_dir: Path, key: str, value: str) -> None:
    _edit(git, git_dir, [("--replace-all", key, value)])


def config_file(git_dir: Path) -> Path:
    return Path(real_path(git_dir / "config"))


def _edit(git: Git, git_dir: Path, edits: Sequence[tuple[str, ...]]) -> None:
    """Runs `git config` with each tuple of arguments. Git never flushes a config, so it is given a copy to edit."""

    def edit(draft: Path) -> None:
        for arguments in edits:
            git("config", "--file", str(draft), *arguments)

    if edits:
        edit_atomically(config_file(git_dir), edit)
