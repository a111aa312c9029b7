"""Writes and reads loose objects in a directory of cleanupd's own, which git can read as an object directory.

Git is not asked to write them, as it would skip each object that the repo has now, and that a gc may drop later.
"""

import hashlib
import os
import zlib
from collections.abc import Container
from pathlib import Path

from cleanupd.errors import StepError, describe
from cleanupd.system import durable


class LooseObjects:
    """Reads the objects in a directory, and deletes those that are no longer needed."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def __contains__(self, object_id: str) -> bool:
        return os.path.exists(self.path_of(object_id))

    def path_of(self, object_id: str) -> str:
        return f"{self.directory}/{object_id[:2]}/{object_id[2:]}"

    def read(self, object_id: str) -> bytes:
        try:
            with open(self.path_of(object_id), "rb") as file:
                return zlib.decompress(file.read()).partition(b"\0")[2]
        except (FileNotFoundError, zlib.error) as error:
            cause = describe(error) if isinstance(error, OSError) else f"{self.path_of(object_id)} cannot be unpacked"
            raise StepError(f"the snapshot is damaged ({cause}). Try an older one.") from None

    def delete_all_but(self, needed: Container[str]) -> None:
        for folder in self.directory.glob("??"):
            names = os.listdir(folder)
            unneeded = [name for name in names if folder.name + name not in needed]
            for name in unneeded:
                os.unlink(folder / name)
            if len(unneeded) == len(names):
                folder.rmdir()


class ObjectWriter:
    """Adds objects to a `LooseObjects`. Each waits in `scratch` until `flush`, so that none is ever half there."""

    def __init__(self, objects: LooseObjects, scratch: Path, algorithm: str) -> None:
        self.objects = objects
        self.scratch = scratch
        self._algorithm = algorithm
        self._waiting: set[str] = set()

    def add(self, content: bytes, kind: str = "blob") -> str:
        """Returns the id that git gives this content, and writes it unless it is stored already."""
        whole = b"%s %d\0%s" % (kind.encode(), len(content), content)
        object_id = hashlib.new(self._algorithm, whole).hexdigest()
        if object_id not in self._waiting and object_id not in self.objects:
            write_private_file(self.scratch / object_id, zlib.compress(whole, 1))
            self._waiting.add(object_id)
        return object_id

    def flush(self) -> None:
        moves = [(self.scratch / it, Path(self.objects.path_of(it))) for it in self._waiting]
        durable.flush(source for source, _ in moves)
        for folder in {destination.parent for _, destination in moves}:
            folder.mkdir(0o700, exist_ok=True)
        durable.replace_all(moves)  # another snapshot may just have stored the same object
        durable.flush([self.objects.directory] if moves else [])
        self._waiting.clear()


def write_private_file(path: Path, content: bytes) -> None:
    """Creates a file that only the user can read."""
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
