"""Reads git's config, and edits a repo's own so that a power cut cannot empty it."""

from collections.abc import Sequence
from pathlib import Path

from cleanupd.git.rewriting import rewrite
from cleanupd.git.run import Git
from cleanupd.paths import real_path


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
    return Path(real_path(git_dir / "config"))


def _edit(git: Git, git_dir: Path, edits: Sequence[tuple[str, ...]]) -> None:
    """Git never flushes a config, so it gets a copy to edit."""

    def edit(draft: Path) -> None:
        for arguments in edits:
            git("config", "--file", str(draft), *arguments)

    if edits:
        rewrite(config_file(git_dir), edit)
