"""Finds the paths that a command line names."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache

from cleanupd.paths import follow_symlinks

_SEPARATORS = re.compile(r"""[\s=:,;"']+""")
_SHORT_OPTION = re.compile(r"^-[A-Za-z]+(?=[/.])")  # as in `-I/usr/include`
_INTERPRETER = re.compile(r"python[0-9.]*|node|bun|ruby|perl|php|java|(ba|da|z)?sh", re.IGNORECASE)
_LONGEST_PATH = 4096


class ArgumentReader:
    """Reads the command lines of one scan, in which the same directories come up again and again."""

    def __init__(self, untouchable: Sequence[str]) -> None:
        """Paths below the `untouchable` directories are taken as written, as a look there could hang or prompt."""
        self._untouchable = tuple(f"{folder}/" for folder in untouchable)
        self._resolve = lru_cache(None)(self._resolve_folder)

    def paths(self, words: Sequence[str], cwd: str | None) -> set[str]:
        """Returns each path, also one that is only a part of a word, as in `--require=PATH` or a class path."""
        parts = {part for word in words if "/" in word for part in (word, *word.split("="), *_SEPARATORS.split(word))}
        return self.whole_paths([_SHORT_OPTION.sub("", part) for part in parts], cwd)

    def whole_paths(self, words: Sequence[str], cwd: str | None) -> set[str]:
        """Returns the words that are paths as they stand. Without `cwd`, it passes over the relative ones."""
        found = set()
        for word in words:
            if "/" in word and len(word) < _LONGEST_PATH and (cwd or word.startswith("/")):
                folder, name = os.path.split(os.path.join(cwd or "/", word))
                # The last part is not followed: a virtual environment's `python` is a link that leads out of it.
                found.add(os.path.normpath(os.path.join(self._resolve(folder), name)))
        return found

    def _resolve_folder(self, folder: str) -> str:
        is_untouchable = f"{os.path.normpath(folder)}/".startswith(self._untouchable)
        return folder if is_untouchable else follow_symlinks(folder)


def script_of(words: Sequence[str]) -> list[str]:
    """Returns the one word that says what a command line runs: an interpreter's script or module, else the program."""
    if words and _INTERPRETER.fullmatch(os.path.basename(words[0])):
        return [word for word in words[1:] if not word.startswith("-")][:1]
    return list(words[:1])


def is_cleanupd(words: Sequence[str]) -> bool:
    """Tells whether a command line runs cleanupd, as a script or with `python -m`."""
    return [os.path.basename(word) for word in script_of(words)] == ["cleanupd"]
