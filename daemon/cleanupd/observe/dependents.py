"""Finds what would break if a worktree went: another checkout that links into it, or a hook, service or command."""

import json
import os
import plistlib
import re
from collections import defaultdict, deque
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from cleanupd.model.build_tools import ENVIRONMENT_MARKS
from cleanupd.model.facts import Dependent
from cleanupd.model.repo import Repo
from cleanupd.observe.agent_tools import EXTENSION_DIRECTORIES
from cleanupd.paths import PathIndex, real_path
from cleanupd.system.disk import read_first_bytes

_CHECKOUT_DEPTH = 3  # how deep to search a checkout: enough for `apps/web/node_modules`
_MAX_SYMLINK_HOPS = 40  # as in the kernel
_MAX_FILE_BYTES = 1 << 20
_QUOTED_PATH = re.compile(r"""(['"])(/.+?)\1""")

_OUTSIDE_DEPTH = 3  # how deep to search other directories: enough for `skills/NAME/scripts/run.sh`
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
    """Holds a path that a file mentions or links to. A relative path starts from the file's directory."""

    file: str
    path: str
    kind: str  # what the file is, such as "symlink"
    must_exist: bool = True  # a dangling link is broken already
    is_per_checkout: bool = False  # a relative path in a hook, which leads into whichever checkout runs the hook


def find_dependents(repo: Repo, also: Iterable[Path] = ()) -> dict[Path, tuple[Dependent, ...]]:
    """Returns the dependents of each checkout, and of the directories in `also`. Each is listed once, by one link."""
    tops = {real_path(checkout.path): checkout.path for checkout in repo.checkouts}
    owned = [(checkout, link) for top, checkout in tops.items() for link in _references_in_checkout(top, tops)]
    tops |= {real_path(directory): directory for directory in also}
    index = PathIndex(tops)
    primary = real_path(repo.primary.path) if repo.primary else None
    outside = list(references_from_outside(repo))
    outside += [install for environment in _environments_run_by(outside) for install in _editable_installs(environment)]
    owned += [(Path(reference.file), reference) for reference in outside]
    found: dict[Path, dict[Path, Dependent]] = defaultdict(dict)
    for owner, reference in owned:
        folder = os.path.dirname(reference.file)
        traversed = list(_paths_traversed(folder, reference.path))
        for top in filter(None, map(index.find, traversed)):
            if top == primary and (reference.is_per_checkout or not _uses_own_files(top, traversed, index)):
                continue
            needed = os.path.join(folder, reference.path) if reference.must_exist else top
            if tops[top] != owner and os.path.exists(needed):
                found[tops[top]].setdefault(owner, Dependent(owner, reference.file, reference.kind))
    return {worktree: tuple(dependents.values()) for worktree, dependents in found.items()}


def _uses_own_files(primary: str, traversed: Sequence[str], checkouts: PathIndex) -> bool:
    """Tells whether a path needs a primary checkout, and does not just pass through to `.git` or a worktree in it."""
    for path in (*filter(os.path.islink, traversed), traversed[-1]):
        innermost = next(filter(None, map(checkouts.find, map(str, (path, *Path(path).parents)))), None)
        if innermost == primary and not f"{path}/".startswith(f"{primary}/.git/"):
            return True
    return False


def _references_in_checkout(top: str, checkouts: Container[str]) -> Iterator[Reference]:
    """Yields the symlinks and editable installs near the top of a checkout, the nearest first."""
    pending = deque([(top, 1)])
    while pending:
        folder, depth = pending.popleft()
        with suppress(OSError), os.scandir(folder) as listing:
            for entry in listing:
                if entry.name in ENVIRONMENT_MARKS:
                    yield from _editable_installs(folder)
                elif entry.is_symlink():
                    yield Reference(entry.path, os.readlink(entry.path), "symlink")
                    if _is_environment(entry.path):
                        yield from _editable_installs(real_path(entry.path))
                elif entry.is_dir() and entry.path not in checkouts and _is_worth_entering(entry, depth):
                    pending.append((entry.path, depth + 1))


def _is_worth_entering(entry: os.DirEntry[str], depth: int) -> bool:
    if entry.path.endswith(f"/node_modules/{entry.name}"):
        return entry.name.startswith("@")  # a linked package is at the top, or in its scope
    # Go one level deeper for names that suggest an environment, such as `services/api/.venv` or `.pixi/envs/default`.
    deeper = depth == _CHECKOUT_DEPTH and any("env" in name for name in entry.path.split("/")[-2:])
    return entry.name == "node_modules" or deeper or (entry.name != ".git" and depth < _CHECKOUT_DEPTH)


def _is_environment(folder: str) -> bool:
    return any(os.path.exists(f"{folder}/{mark}") for mark in ENVIRONMENT_MARKS)


def _environments_run_by(references: Iterable[Reference]) -> list[str]:
    """Lists the Python environments whose commands the references run, as links from pipx or `uv tool` do."""
    paths = (path for ref in references for path in _paths_traversed(os.path.dirname(ref.file), ref.path))
    return sorted(filter(_is_environment, {os.path.dirname(path) for path in paths if path.endswith("/bin")}))


def _editable_installs(environment: str) -> Iterator[Reference]:
    for packages in Path(environment).glob("lib*/*/site-packages"):
        for name in sorted(os.listdir(packages)):
            with suppress(OSError, ValueError, LookupError, TypeError):  # Python could not use such a file either
                for path in _sources_named_in(packages / name):
                    yield Reference(str(packages / name), path, "editable install")


def _sources_named_in(file: Path) -> list[str]:
    if file.suffix in (".pth", ".egg-link"):
        lines = map(str.rstrip, _read(file).splitlines())
        return [line for line in lines if line and not line.startswith(("#", "import ", "import\t"))]
    if file.suffix == ".py" and "editable" in file.name:
        return [match[2] for match in _QUOTED_PATH.finditer(_read(file))]
    if file.suffix == ".dist-info":
        origin = json.loads(_read(file / "direct_url.json"))
        return [unquote(urlsplit(origin["url"]).path)] if origin["dir_info"]["editable"] else []
    return []


def _read(file: Path) -> str:
    return os.fsdecode(read_first_bytes(file, _MAX_FILE_BYTES)).replace("\0", "")


def _paths_traversed(folder: str, path: str) -> Iterator[str]:
    """Yields each path visited while resolving `path`. The final target alone would miss a link inside a worktree."""
    current = "/" if path.startswith("/") else folder
    parts = deque(path.split("/"))
    hops = 0
    while parts and hops <= _MAX_SYMLINK_HOPS:
        part = parts.popleft()
        if part == "..":
            current = os.path.dirname(current)
        elif part not in ("", "."):
            entered = os.path.join(current, part)
            yield entered
            try:
                link_target = os.readlink(entered)
            except OSError:
                current = entered
            else:
                hops += 1
                if link_target.startswith("/"):
                    current = "/"
                parts.extendleft(reversed(link_target.split("/")))


def references_from_outside(repo: Repo) -> Iterator[Reference]:
    """Yields the paths that git hooks, user services, and links to commands or agents' extensions refer to."""
    runs_in = f"{repo.path}/."  # the dot shows afterwards which paths were relative
    yield from (it._replace(is_per_checkout=it.path.startswith(f"{runs_in}/")) for it in _from_hooks(repo, runs_in))
    for pattern, kind in _SERVICE_DIRECTORIES.items():
        for file in _files_in(_expand(pattern)):
            yield from _from_file(file, kind, os.path.expanduser("~"))
    for pattern in _LINK_DIRECTORIES:
        for file in _files_in(_expand(pattern)):
            if os.path.islink(file):
                yield Reference(file, file, "symlink")


def _from_hooks(repo: Repo, runs_in: str) -> Iterator[Reference]:
    config = str(repo.git_dir / "config")
    folders = [str(repo.git_dir / "hooks")]
    if setting := repo.setting("core.hookspath"):
        folders.append(os.path.join(runs_in, os.path.expanduser(setting)))
        yield Reference(config, folders[-1], "core.hooksPath in", must_exist=False)
    for file in (file for folder in folders for file in _files_in(folder) if not file.endswith(".sample")):
        yield from _from_file(file, "hook", runs_in)
    for key, commands in repo.git_config.items():
        if key.startswith("hook.") and key.endswith(".command"):
            for path in _paths_in(commands[-1], runs_in):
                yield Reference(config, path, f"{key} in", must_exist=False)


def _from_file(file: str, kind: str, runs_in: str) -> Iterator[Reference]:
    with suppress(OSError):  # what cannot be read cannot run either
        if os.path.islink(file):
            yield Reference(file, file, kind)
        if os.path.isfile(file):
            content = read_first_bytes(file, _MAX_FILE_BYTES)
            text = _text_of_plist(content) if file.endswith(".plist") else os.fsdecode(content)
            yield from (Reference(file, path, kind, must_exist=False) for path in _paths_in(text, runs_in))


def _text_of_plist(content: bytes) -> str:
    """Returns the values of a property list, which may be binary, as text with each string in quotes."""
    try:
        return repr(plistlib.loads(content))
    except Exception:  # plistlib passes on whatever its parsers raise
        return os.fsdecode(content)


def _paths_in(text: str, runs_in: str) -> set[str]:
    """Returns everything that could be a path in a script or a unit file, outside its comment lines.

    A relative path starts from the working directory that the text sets, or else from `runs_in`.
    """
    text = _COMMENT.sub("", text.replace("\0", "\n"))
    text = _HOME.sub(lambda _: os.path.expanduser("~"), text)
    start = setting[1].rstrip() if (setting := _WORKING_DIRECTORY.search(text)) else runs_in
    absolute = {path.replace("\\ ", " ") for pattern in _PATHS for path in pattern.findall(text)}
    return absolute | {f"{start}/{path}" for path in _RELATIVE_PATH.findall(text)}


def _expand(pattern: str) -> str:
    return os.path.expandvars(os.path.expanduser(pattern))


def _files_in(top: str, depth: int = _OUTSIDE_DEPTH) -> Iterator[str]:
    """Yields a directory and what is in it. It enters `top` even if that is a symlink, but no symlink below."""
    if not (os.path.isabs(top) and os.path.lexists(top)):  # an unset variable leaves the path relative
        return
    yield top
    with suppress(OSError), os.scandir(top) as listing:
        for entry in listing:
            if depth > 1 and entry.is_dir(follow_symlinks=False):
                yield from _files_in(entry.path, depth - 1)
            else:
                yield entry.path
