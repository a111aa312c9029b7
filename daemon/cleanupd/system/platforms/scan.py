"""What a look at all processes finds."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from cleanupd.paths import real_path

SANDBOXED = "no other process can be seen from here (a sandbox?)"


@dataclass(frozen=True, slots=True)
class Scan:
    paths: dict[int, list[str]]  # that each process uses, as `comparable` gives them
    blindness: str  # why they cannot be trusted, if so


def paths_in_arguments(words: Iterable[str], cwd: str) -> list[str]:
    parts = (part for word in words for part in word.split("=") if "/" in part)
    places = (os.path.split(os.path.join(cwd, part)) for part in parts)
    return [os.path.join(real_path(folder), name) for folder, name in places]  # a venv's `python` is a link
