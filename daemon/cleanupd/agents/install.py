"""Adds cleanupd's hook and skill to the settings of agents' tools, and takes them out again.

Every file is read and checked before any is written, and all else in a file is kept.
"""

import json
import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from cleanupd.agents.hook import config_of_hook_call
from cleanupd.errors import CleanupdError, describe
from cleanupd.paths import absolute, follow_symlinks
from cleanupd.system import durable
from cleanupd.system.disk import read_first_bytes

_EVENTS = {"PreToolUse": {"matcher": "Bash"}, "SessionStart": {}}
_SKILL_MARK = "`cleanupd agents install` wrote this file"
_MAX_FILE_BYTES = 10_000_000

Settings = dict[str, Any]


class AgentTool(NamedTuple):
    home_variable: str
    default_home: str
    settings_name: str
    skills: str | None  # None if they are in its home

    @property
    def home(self) -> Path:
        return absolute(os.environ.get(self.home_variable) or self.default_home)

    @property
    def settings_file(self) -> Path:
        return self.home / self.settings_name

    @property
    def skill_file(self) -> Path:
        return (absolute(self.skills) if self.skills else self.home / "skills") / "cleanupd/SKILL.md"


TOOLS = {
    "claude-code": AgentTool("CLAUDE_CONFIG_DIR", "~/.claude", "settings.json", None),
    "codex": AgentTool("CODEX_HOME", "~/.codex", "hooks.json", "~/.agents/skills"),
}


class Change(NamedTuple):
    file: Path
    what: str  # "the hook" or "the skill"
    content: bytes | None  # None to delete the file


def plan_install(tool: AgentTool, command: Sequence[str], warnings: list[str]) -> Iterator[Change]:
    """Yields the changes that are still needed. `command` is the hook's command line."""
    text, settings = _read_settings(tool.settings_file)
    hooks = settings.get("hooks", {})
    wanted = shlex.join(command)
    for event, group in _EVENTS.items():
        ours = [hook for it in hooks.get(event, []) for hook in it.get("hooks", []) if _is_ours(hook)]
        for hook in ours:  # cleanupd may have moved since
            hook["command"] = wanted
        if not ours:
            hooks[event] = [*hooks.get(event, []), group | {"hooks": [{"type": "command", "command": wanted}]}]
    yield from _settings_change(tool, text, settings | {"hooks": hooks})

    skill = files("cleanupd").joinpath("templates/SKILL.md").read_bytes()
    present = _read(tool.skill_file)
    if present and _SKILL_MARK.encode() not in present:
        warnings.append(f"{tool.skill_file} is your own, so it stays as it is.")
    elif present != skill:
        yield Change(tool.skill_file, "the skill", skill)


def plan_uninstall(tool: AgentTool) -> Iterator[Change]:
    """Yields the changes that take out the hook and the skill. A list or table goes only if that has emptied it."""
    text, settings = _read_settings(tool.settings_file)
    hooks = settings.get("hooks", {})
    for event, groups in list(hooks.items()):
        for group in [it for it in groups if any(map(_is_ours, it.get("hooks", [])))]:
            group["hooks"] = [hook for hook in group["hooks"] if not _is_ours(hook)]
            if not group["hooks"]:
                groups.remove(group)
            if not groups:
                del hooks[event]
            if not hooks:
                del settings["hooks"]
    yield from _settings_change(tool, text, settings)
    if _SKILL_MARK.encode() in _read(tool.skill_file):
        yield Change(tool.skill_file, "the skill", None)


def installed_commands(tool: AgentTool) -> list[list[str]]:
    """Returns each distinct command line by which a tool's settings call the hook."""
    groups = [group for groups in _read_settings(tool.settings_file)[1].get("hooks", {}).values() for group in groups]
    commands = {hook["command"] for group in groups for hook in group.get("hooks", []) if _is_ours(hook)}
    return list(map(shlex.split, sorted(commands)))


def apply(change: Change) -> None:
    if change.content is None:
        durable.remove(change.file)
        with suppress(OSError):  # the user has put more in it
            change.file.parent.rmdir()
        return
    file = Path(follow_symlinks(str(change.file)))  # a link into a repo of dotfiles must stay a link
    durable.make_directory(file.parent)
    scratch = file.with_name(f".cleanupd-{os.urandom(4).hex()}")
    try:
        durable.write_atomically(file, change.content, scratch)
    finally:
        scratch.unlink(missing_ok=True)


def _is_ours(hook: Settings) -> bool:
    """Tells whether a hook is just a call of `cleanupd hook`. A command that the user has added to is theirs."""
    try:
        words = shlex.split(str(hook.get("command")))
    except ValueError:
        return False
    start = 4 if words[1:4] == ["-P", "-m", "cleanupd"] else 1
    is_cleanupd = bool(words) and os.path.basename(words[start - 1]) == "cleanupd"
    return is_cleanupd and words[-1] == "hook" and config_of_hook_call(words[start:]) is not None


def _read(file: Path) -> bytes:
    try:
        content = read_first_bytes(file, _MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise CleanupdError(f"cannot read {file} ({describe(error)}), so nothing was changed.") from None
    if len(content) > _MAX_FILE_BYTES:
        raise CleanupdError(f"{file} is over 10 MB, too large for settings, so nothing was changed.")
    return content


def _read_settings(file: Path) -> tuple[str, Settings]:
    content = _read(file)
    try:
        text = content.decode(json.detect_encoding(content))
        settings = json.loads(text.strip() or "{}", object_pairs_hook=_without_repeats)
        _check_shape(settings)
    except (ValueError, RecursionError) as error:
        raise CleanupdError(f"{file} cannot be understood ({error}), so nothing was changed. Fix it first.") from None
    return text, settings


def _without_repeats(pairs: list[tuple[str, Any]]) -> Settings:
    if repeated := [key for key, number in Counter(key for key, _ in pairs).items() if number > 1]:
        raise ValueError(f'it has the key "{repeated[0]}" twice')
    return dict(pairs)


def _check_shape(settings: object) -> None:
    def is_list_of_objects(value: object) -> bool:
        return isinstance(value, list) and all(isinstance(it, dict) for it in value)

    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    if not isinstance(hooks, dict):
        raise ValueError('it and its "hooks" must be JSON objects')
    for event, groups in hooks.items():
        if not (is_list_of_objects(groups) and all(is_list_of_objects(it.get("hooks", [])) for it in groups)):
            raise ValueError(f'"{event}" must be a list of objects, each with a list of "hooks"')


def _settings_change(tool: AgentTool, text: str, settings: Settings) -> Iterator[Change]:
    """Yields the change to a settings file, if there is one, with the indent and the line ends that it had."""
    if settings != json.loads(text.strip() or "{}"):
        indent = re.search(r"\n([ \t]+)\S", text)
        new = json.dumps(settings, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"
        new = new.replace("\n", "\r\n") if "\r\n" in text else new
        yield Change(tool.settings_file, "the hook", new.encode(errors="backslashreplace"))
