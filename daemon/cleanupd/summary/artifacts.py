"""How a lineage folder is laid out: its issue number, and its artifacts in order, run by run."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

LARGEST_ISSUE = 2**31 - 1
SUMMARY_STEM = "learning-summary"

_FOLDER_NUMBER = re.compile(r"([0-9]{1,10})(?![^\W_])")
# The prefix is an id with a digit, as in `Mill2-0031-003-verdict.md`, and not `old-`. A prompt's name holds a path.
_NUMBERED = re.compile(r"(?!prompt-|response-|[._])([^0-9]*[0-9].*?-)??([0-9]{3,})-(?![0-9]{3,}-)(.+)", re.DOTALL)
_TESTING = re.compile(r"-testing(?:-n?[0-9]+)*$")  # also an older attempt (-n1), or a name that was taken (-2)
_RUN_STARTERS = ("lld.md", "issue.md")


@dataclass(frozen=True, slots=True)
class Artifact:
    path: str  # relative to the lineage folder
    kind: str  # `green-phase.txt` for `007-green-phase.txt`; empty for a file with no number
    run: int
    prefix: str = ""


def issue_number(folder_name: str) -> int | None:
    match = _FOLDER_NUMBER.match(folder_name)
    return int(match[1]) if match and 0 < int(match[1]) <= LARGEST_ISSUE else None


def is_testing_folder(folder_name: str) -> bool:
    return _TESTING.search(folder_name) is not None


def list_artifacts(folder: Path, on_error: Callable[[OSError], None] | None = None) -> list[Artifact]:
    """Flat files first, then each subfolder. Symlinked folders are not entered."""
    artifacts: list[Artifact] = []
    run = 0
    for parent, subfolders, names in os.walk(folder, onerror=on_error):
        subfolders.sort()
        subfolder = parent[len(str(folder)) + 1 :]
        in_run = False
        for _, name, kind, prefix in sorted(map(_parse_name, names)):
            if kind:
                if kind in _RUN_STARTERS or not in_run:
                    run += 1
                in_run = True
            artifacts.append(Artifact(os.path.join(subfolder, name), kind, run, prefix))
    return artifacts


def _parse_name(name: str) -> tuple[float, str, str, str]:
    match = _NUMBERED.fullmatch(name)
    return (int(match[2]), name, match[3], match[1] or "") if match else (float("inf"), name, "", "")
