"""Detects and writes sparse files, whose runs of zeros are holes that take no disk space."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

_BLOCK = 4096


def is_sparse(path: str, info: os.stat_result) -> bool:
    """Tells whether a file has a hole. Taking less disk than its length is not enough, as it may be compressed."""
    if info.st_blocks * 512 >= info.st_size:
        return False
    try:
        with open(path, "rb") as file:
            return os.lseek(file.fileno(), 0, os.SEEK_HOLE) < info.st_size
    except OSError:
        return False


@contextmanager
def create_sparse(path: Path) -> Iterator[IO[bytes]]:
    """Opens a new file for writing, in which each block of zeros becomes a hole."""
    with io.BufferedWriter(_HoleWriter(path, "w")) as file:
        yield file
        file.truncate()  # a seek alone does not lengthen the file


class _HoleWriter(io.FileIO):
    def write(self, content: Any, /) -> int:
        """Writes at most up to the end of the current block. The buffer around it calls again with the rest."""
        block = bytes(content[: _BLOCK - self.tell() % _BLOCK])
        if block.strip(b"\0"):
            return super().write(block)
        self.seek(len(block), os.SEEK_CUR)
        return len(block)
