"""Finds what would break if a worktree went: another checkout that links into it, or a hook, service or command."""

import json
import os
import re
from collections import defaultdict, deque
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from cleanupd.model.build_tools import ENVIRONMENT_MARKS
from cleanupd.model.facts import Dependent
from cleanupd.model.repo import Repo
from cleanupd.observe.references import Reference, references_from_outside
from cleanupd.paths import PathIndex, real_path
from cleanupd.system.disk import read_start

_DEPTH = 3  # as in `apps/web/node_modules`
_MOST_HOPS = 40  # as in the kernel
_LONGEST_FILE = 1 << 20
_QUOTED_PATH = re.compile(r"""(['"])(/.+?)\1""")


def find_dependents(repo: Repo) -> dict[Path, tuple[Dependent, ...]]:
    """Returns the dependents by the worktree that they need. A checkout is named once, with the first of its links."""
    tops = {real_path(checkout.path): checkout.path for checkout in repo.checkouts}
    index = PathIndex(tops)
    owned = [(checkout, link) for top, checkout in tops.items() for link in _links(top, tops)]
    outside = list(references_from_outside(repo))
    outside += [install for environment in _environments_run_by(outside) for install in _editable_installs(environment)]
    owned += [(Path(reference.file), reference) for reference in outside]
    found: dict[Path, dict[Path, Dependent]] = defaultdict(dict)
    for owner, reference in owned:
        folder = os.path.dirname(reference.file)
        for top in filter(None, map(index.find, _passes_through(folder, reference.path))):
            needed = os.path.join(folder, reference.path) if reference.must_exist else top
            if tops[top] != owner and os.path.exists(needed):
                found[tops[top]].setdefault(owner, Dependent(owner, reference.file, reference.kind))
    return {worktree: tuple(dependents.values()) for worktree, dependents in found.items()}


def _links(top: str, checkouts: Container[str]) -> Iterator[Reference]:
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
    # One level deeper for what is named like an environment, as `services/api/.venv` and `.pixi/envs/default` are.
    deeper = depth == _DEPTH and any("env" in name for name in entry.path.split("/")[-2:])
    return entry.name == "node_modules" or deeper or (entry.name != ".git" and depth < _DEPTH)


def _is_environment(folder: str) -> bool:
    return any(os.path.exists(f"{folder}/{mark}") for mark in ENVIRONMENT_MARKS)


def _environments_run_by(references: Iterable[Reference]) -> list[str]:
    """Lists the environments whose commands these run, as a link that `uv tool install` or pipx made does."""
    places = (place for it in references for place in _passes_through(os.path.dirname(it.file), it.path))
    return sorted(filter(_is_environment, {os.path.dirname(place) for place in places if place.endswith("/bin")}))


def _editable_installs(environment: str) -> Iterator[Reference]:
    for packages in Path(environment).glob("lib*/*/site-packages"):
        for name in sorted(os.listdir(packages)):
            with suppress(OSError, ValueError, LookupError, TypeError):  # what Python could not use either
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
    return os.fsdecode(read_start(file, _LONGEST_FILE)).replace("\0", "")


def _passes_through(folder: str, path: str) -> Iterator[str]:
    """Each place that is entered on the way. The end alone would miss a link that leads on through a worktree's own."""
    place = "/" if path.startswith("/") else folder
    parts = deque(path.split("/"))
    hops = 0
    while parts and hops <= _MOST_HOPS:
        part = parts.popleft()
        if part == "..":
            place = os.path.dirname(place)
        elif part not in ("", "."):
            entered = os.path.join(place, part)
            yield entered
            try:
                onward = os.readlink(entered)
            except OSError:
                place = entered
            else:
                hops += 1
                if onward.startswith("/"):
                    place = "/"
                parts.extendleft(reversed(onward.split("/")))
