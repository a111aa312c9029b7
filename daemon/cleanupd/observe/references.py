"""Lists the paths that the repo's hooks, the user's services and the user's own commands run from."""

import os
import plistlib
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from cleanupd.model.agent_tools import EXTENSION_DIRECTORIES
from cleanupd.model.repo import Repo
from cleanupd.system.disk import read_start

_LONGEST_FILE = 1 << 20
_DEPTH = 3  # as in `skills/NAME/scripts/run.sh`
_SERVICE_DIRECTORIES = {
    "~/.config/systemd/user": "systemd unit",
    "$XDG_CONFIG_HOME/systemd/user": "systemd unit",
    "~/.local/share/systemd/user": "systemd unit",
    "$XDG_DATA_HOME/systemd/user": "systemd unit",
    "~/Library/LaunchAgents": "LaunchAgent",
}
_LINK_DIRECTORIES = ("~/.local/bin", "~/bin", *EXTENSION_DIRECTORIES)

_COMMENT = re.compile(r"(?m)^[ \t]*(?:#(?!!)|;).*")
_HOME = re.compile(r"""(?:%h|\$HOME|\$\{HOME\}|(?<![\w/])~)["']?(?![\w.-])""")
_PATHS = (
    re.compile(r"""(?<![\w/.$}])(/(?:\\ |[^\s"'`;:,|&<>()])+)"""),  # a bare word
    re.compile(r"""["'](/[^"'\n]+)"""),  # in quotes, where it may have spaces
    re.compile(r"(?m)=[-@+!]*(/.*\S)"),  # the whole value of a setting
)
_RELATIVE_PATH = re.compile(r"""(?<![^\s"'=(])([\w.][\w.@+-]*/[^\s"'`;:,|&<>()]*)""")
_WORKING_DIRECTORY = re.compile(r"""WorkingDirectory(?:\s*=\s*-?|': ')(/[^'\n]*)""")


class Reference(NamedTuple):
    """A path that a file names or links to. If it is relative, it starts from the file's directory."""

    file: str
    path: str
    kind: str  # of the file, in words
    must_exist: bool = True  # a link that dangles is broken already


def references_from_outside(repo: Repo) -> Iterator[Reference]:
    yield from _from_hooks(repo)
    for pattern, kind in _SERVICE_DIRECTORIES.items():
        for file in _files_in(_expand(pattern)):
            yield from _from_file(file, kind, os.path.expanduser("~"))
    for pattern in _LINK_DIRECTORIES:
        for file in _files_in(_expand(pattern)):
            if os.path.islink(file):
                yield Reference(file, file, "symlink")


def _from_hooks(repo: Repo) -> Iterator[Reference]:
    config = str(repo.git_dir / "config")
    folders = [str(repo.git_dir / "hooks")]
    if setting := repo.setting("core.hookspath"):
        folders.append(os.path.join(repo.path, os.path.expanduser(setting)))
        yield Reference(config, folders[-1], "core.hooksPath in", must_exist=False)
    for file in (file for folder in folders for file in _files_in(folder) if not file.endswith(".sample")):
        yield from _from_file(file, "hook", str(repo.path))
    for key, commands in repo.git_config.items():
        if key.startswith("hook.") and key.endswith(".command"):
            for path in _paths_in(commands[-1], str(repo.path)):
                yield Reference(config, path, f"{key} in", must_exist=False)


def _from_file(file: str, kind: str, runs_in: str) -> Iterator[Reference]:
    with suppress(OSError):  # what cannot be read cannot run either
        if os.path.islink(file):
            yield Reference(file, file, kind)
        if os.path.isfile(file):
            content = read_start(file, _LONGEST_FILE)
            text = _text_of_plist(content) if file.endswith(".plist") else os.fsdecode(content)
            yield from (Reference(file, path, kind, must_exist=False) for path in _paths_in(text, runs_in))


def _text_of_plist(content: bytes) -> str:
    """Returns its values as text, with each string in quotes. A property list may be binary."""
    try:
        return repr(plistlib.loads(content))
    except Exception:  # plistlib passes on whatever its parsers raise
        return os.fsdecode(content)


def _paths_in(text: str, runs_in: str) -> set[str]:
    """Returns all that could be a path in a script or a unit, but for its comment lines.

    A relative one starts from the working directory that the text sets, or else from `runs_in`.
    """
    text = _COMMENT.sub("", text.replace("\0", "\n"))
    text = _HOME.sub(lambda _: os.path.expanduser("~"), text)
    start = setting[1].rstrip() if (setting := _WORKING_DIRECTORY.search(text)) else runs_in
    absolute = {path.replace("\\ ", " ") for pattern in _PATHS for path in pattern.findall(text)}
    return absolute | {f"{start}/{path}" for path in _RELATIVE_PATH.findall(text)}


def _expand(pattern: str) -> str:
    return os.path.expandvars(os.path.expanduser(pattern))


def _files_in(top: str, depth: int = _DEPTH) -> Iterator[str]:
    """Yields a directory and what is in it. It enters `top` even if that is a symlink, but no symlink below."""
    if not (os.path.isabs(top) and os.path.lexists(top)):  # its variable may not be set
        return
    yield top
    with suppress(OSError), os.scandir(top) as listing:
        for entry in listing:
            if depth > 1 and entry.is_dir(follow_symlinks=False):
                yield from _files_in(entry.path, depth - 1)
            else:
                yield entry.path
