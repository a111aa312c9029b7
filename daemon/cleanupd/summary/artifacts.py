"""Lists the artifacts of a lineage folder in order, and reads the issue number from the folder's name."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

MAX_ISSUE_NUMBER = 2**31 - 1
SUMMARY_STEM = "learning-summary"
FINAL_KINDS = ("final.md", "final-spec.md")
DRAFT_KINDS = ("spec-draft.md", "draft.md")

_FOLDER_NUMBER = re.compile(r"([0-9]{1,10})(?![^\W_])")
_YEAR, _MONTH, _DAY = "(?:19|20)[0-9]{2}", "(?:0[1-9]|1[0-2])", "(?:0[1-9]|[12][0-9]|3[01])"
_DATE = re.compile(
    rf"""{_YEAR} [-_.] (?: {_MONTH} | [1-9] [-_.] [0-9]{{1,2}} ) (?![0-9])  # 2031-04-05, 2031-04, 2031.4.5
       | {_YEAR} {_MONTH} {_DAY}  # 20310405
       | {_DAY} [-_.] {_DAY} [-_.] {_YEAR} (?![0-9])  # 05-04-2031, with the day or the month first
    """,
    re.VERBOSE,
)
# A name may start with an id that has a digit: `Mill2-0031-003-verdict.md` is an artifact, `old-003-verdict.md` is not.
# The names of prompts and responses hold a path, whose digits are no artifact number.
_ARTIFACT_NAME = re.compile(r"(?!prompt-|response-|[._])([^0-9]*[0-9].*?-)??([0-9]{3,})-(?![0-9]{3,}-)(.+)", re.DOTALL)
_TESTING_SUFFIX = re.compile(r"-testing(?:-n?[0-9]+)*$")  # also an older attempt (-n1), or a name that was taken (-2)
_KINDS_THAT_START_A_RUN = ("lld.md", "issue.md")


@dataclass(frozen=True, slots=True)
class Artifact:
    path: str  # relative to the lineage folder
    kind: str  # `green-phase.txt` for `007-green-phase.txt`; empty for a file with no number
    run: int  # which attempt of the pipeline wrote the file
    prefix: str = ""


def issue_number(folder_name: str) -> int | None:
    """Returns the number that starts the folder's name, unless that number is part of a date."""
    match = None if _DATE.match(folder_name) else _FOLDER_NUMBER.match(folder_name)
    return int(match[1]) if match and 0 < int(match[1]) <= MAX_ISSUE_NUMBER else None


def is_testing_folder(folder_name: str) -> bool:
    return _TESTING_SUFFIX.search(folder_name) is not None


def list_artifacts(folder: Path, on_error: Callable[[OSError], None] | None = None) -> list[Artifact]:
    """Returns the files at the top of `folder`, then those of each subfolder. Symlinked folders are not entered."""
    artifacts: list[Artifact] = []
    run = 0
    for parent, subfolders, names in os.walk(folder, onerror=on_error):
        subfolders.sort()
        subfolder = parent[len(str(folder)) + 1 :]
        in_run = False
        for _, name, kind, prefix in sorted(map(_parse_name, names)):
            if kind:
                if kind in _KINDS_THAT_START_A_RUN or not in_run:
                    run += 1
                in_run = True
            artifacts.append(Artifact(os.path.join(subfolder, name), kind, run, prefix))
    return artifacts


def _parse_name(name: str) -> tuple[float, str, str, str]:
    """Returns the number, name, kind and prefix of a file. A file with no number sorts last."""
    match = _ARTIFACT_NAME.fullmatch(name)
    return (int(match[2]), name, match[3], match[1] or "") if match else (float("inf"), name, "", "")
