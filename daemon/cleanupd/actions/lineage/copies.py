"""Names in `done`, and copies that appear there only when whole. Nothing is ever merged or overwritten."""

import filecmp
import itertools
import os
import re
import shutil
from collections.abc import Container
from pathlib import Path

from cleanupd.errors import StepError, describe
from cleanupd.model.entry import DirectoryEntry
from cleanupd.system import durable
from cleanupd.system.disk import delete, is_real_directory, walk


def free_name(home: Path, name: str, taken: Container[Path] = ()) -> Path:
    paths = (home / (f"{name}-{n}" if n > 1 else name) for n in itertools.count(1))
    return next(path for path in paths if path not in taken and not os.path.lexists(path))


def archived_as(home: Path, name: str) -> list[Path]:
    """The folders of that name, suffixed or not, oldest first."""
    pattern = re.compile(re.escape(name) + r"(?:-([1-9][0-9]{0,8}))?")
    found = filter(None, map(pattern.fullmatch, os.listdir(home) if os.path.isdir(home) else ()))
    paths = [home / match[0] for match in sorted(found, key=lambda match: int(match[1] or 0))]
    return [path for path in paths if is_real_directory(path)]


def find_twin(home: Path, source: Path) -> Path | None:
    return next((folder for folder in archived_as(home, source.name) if holds_all(folder, source)), None)


def holds_all(archive: Path, source: Path) -> bool:
    """Every file of `source`, byte for byte. A symlink in the archive stands in for no file."""
    filecmp.clear_cache()
    try:
        held = dict(walk(archive))
    except OSError:
        return False
    for path, entry in walk(source):
        other = held.get(path)
        if entry.is_symlink():
            same = other and other.is_symlink() and os.readlink(other.path) == os.readlink(entry.path)
        elif entry.is_file():
            same = other and other.is_file(follow_symlinks=False) and filecmp.cmp(entry.path, other.path, shallow=False)
        else:
            continue
        if not same:
            return False
    return True


def copy_whole(entry: DirectoryEntry, source: Path, destination: Path) -> None:
    staging = destination.parent / entry.hidden_name
    durable.make_directory(destination.parent)
    try:
        _copy_tree(source, staging)
    except OSError as error:
        raise StepError(f"cannot copy {source.name}: {describe(error)}") from None
    if not holds_all(staging, source):
        raise StepError(f"{source.name} changed while it was being copied")
    durable.flush_tree(staging)
    durable.move(staging, destination)


def drop_unfinished_copy(entry: DirectoryEntry) -> None:
    if entry.lineage_home:
        delete(Path(entry.lineage_home, entry.hidden_name))


def _copy_tree(source: Path, copy: Path) -> None:
    """Without pipes and sockets. Unlike shutil.copytree, it does not recurse, and so takes any depth."""
    directories = [""]
    copy.mkdir()
    for path, found in walk(source):
        if found.is_dir(follow_symlinks=False):
            (copy / path).mkdir()
            directories.append(path)
        elif found.is_symlink() or found.is_file():
            shutil.copy2(found.path, copy / path, follow_symlinks=False)
    for path in reversed(directories):
        shutil.copystat(source / path, copy / path)
