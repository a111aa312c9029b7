"""Lists what Bazel, Poetry, Pipenv, Hatch and Xcode keep outside projects, with what ties each directory to a path.

A tool either writes the project's path in a record, or puts a hash of it in the directory's name. To add a tool, add a
row to `_PLACES`.
"""

import base64
import hashlib
import os
import plistlib
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from cleanupd.git.layout import read_small_file
from cleanupd.model.entry import HIDDEN_PREFIX
from cleanupd.paths import real_path
from cleanupd.system.disk import read_first_bytes

_MAX_PLIST_BYTES = 1 << 20


class ToolOutput(Struct, frozen=True):
    path: Path
    tool: str
    project: Path | None = None  # from the tool's record
    project_hash: str | None = None  # from the directory's name


class _Place(Struct, frozen=True):
    tool: str
    roots: tuple[str, ...]
    levels: tuple[str, ...]  # a pattern for each level below a root. A group in the last is the project's hash.
    read_record: Callable[[Path], str | None] | None = None
    has_environments: bool = False


def _bazel_workspace(output: Path) -> str | None:
    workspace = (read_small_file(output / "DO_NOT_BUILD_HERE") or "").rstrip("\n")
    return workspace if hashlib.md5(os.fsencode(workspace), usedforsecurity=False).hexdigest() == output.name else None


def _pipenv_project(output: Path) -> str | None:
    if os.path.lexists(output / "bin/postactivate"):  # a person made it with virtualenvwrapper, which has that file too
        return None
    return (read_small_file(output / ".project") or "").rstrip("\r\n")


def _xcode_workspace(output: Path) -> str | None:
    with suppress(Exception):  # plistlib passes on whatever its parsers raise
        path = plistlib.loads(read_first_bytes(output / "info.plist", _MAX_PLIST_BYTES))["WorkspacePath"]
        return path if isinstance(path, str) else None
    return None


def _below_caches(path: str) -> tuple[str, ...]:
    return tuple(f"{top}/{path}" for top in ("~/.cache", "$XDG_CACHE_HOME", "~/Library/Caches"))


def _below_data(path: str) -> tuple[str, ...]:
    return tuple(f"{top}/{path}" for top in ("~/.local/share", "$XDG_DATA_HOME", "~/Library/Application Support"))


_PLACES = (
    _Place("bazel", (*_below_caches("bazel"), "/private/var/tmp"), ("_bazel_.+", "[0-9a-f]{32}"), _bazel_workspace),
    _Place(
        "poetry",
        (*_below_caches("pypoetry/virtualenvs"), "$POETRY_CACHE_DIR/virtualenvs", "$POETRY_VIRTUALENVS_PATH"),
        (r".+-([\w-]{8})-py[0-9.]+t?",),
        has_environments=True,
    ),
    _Place("pipenv", (*_below_data("virtualenvs"), "$WORKON_HOME"), (".+-.+",), _pipenv_project, has_environments=True),
    _Place(
        "hatch",
        (*_below_data("hatch/env/virtual"), "$HATCH_DATA_DIR/env/virtual"),
        (".+", r"([\w-]{8})"),
        has_environments=True,
    ),
    _Place("xcode", ("~/Library/Developer/Xcode/DerivedData",), (".+-.+",), _xcode_workspace),
)
TOOLS_WITH_ENVIRONMENTS = frozenset(place.tool for place in _PLACES if place.has_environments)


def list_tool_output() -> list[ToolOutput]:
    """Returns the directories that name a project. A record that is damaged, relative or just `/` names none."""
    found: dict[Path, ToolOutput] = {}
    for place in _PLACES:
        roots = (os.path.expandvars(os.path.expanduser(root)) for root in place.roots)
        for root in {real_path(root) for root in roots if os.path.isabs(root)}:  # an unset variable leaves it relative
            for path, name in _directories_matching(root, place.levels):
                if place.read_record is None:
                    found[path] = ToolOutput(path, place.tool, project_hash=name[1])
                elif project := _as_project(place.read_record(path)):
                    found[path] = ToolOutput(path, place.tool, project)
    return [found[path] for path in sorted(found)]


def hashes_of(project: str) -> set[str]:
    """Returns the hashes that Poetry and Hatch may have put in a name. On macOS, Hatch first folds the path's case."""
    forms = (project, project.casefold()) if sys.platform == "darwin" else (project,)
    return {base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(it)).digest()).decode()[:8] for it in forms}


def _as_project(text: str | None) -> Path | None:
    if not (text and os.path.isabs(text) and text.isprintable()) or ".." in text.split("/"):
        return None
    project = Path(real_path(text))
    return project if project.name else None


def _directories_matching(folder: str, levels: tuple[str, ...]) -> Iterator[tuple[Path, re.Match[str]]]:
    """Yields the user's own directories that match the levels. It follows no symlink."""
    with suppress(OSError), os.scandir(folder) as listing:
        for entry in listing:
            name = re.fullmatch(levels[0], entry.name)
            if not (name and entry.is_dir(follow_symlinks=False)) or entry.name.startswith(HIDDEN_PREFIX):
                continue
            if len(levels) > 1:
                yield from _directories_matching(entry.path, levels[1:])
            elif entry.stat(follow_symlinks=False).st_uid == os.geteuid():
                yield Path(entry.path), name
