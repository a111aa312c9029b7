"""Reads the work's title and its coverage target from the artifacts that are neither test runs nor reviews."""

import re
from itertools import islice

from cleanupd.summary.artifacts import DRAFT_KINDS, FINAL_KINDS, Artifact
from cleanupd.summary.phrases import quote
from cleanupd.summary.readers.folder import FolderReader, json_object

_TITLED_KINDS = ("issue.md", "lld.md", "brief.md", *FINAL_KINDS, *DRAFT_KINDS)
_STOCK_HEADING = re.compile(r"# (?:\w+ ){0,2}finali[sz]ed(?: \w+)?\W*", re.IGNORECASE)  # "LLD Finalized"
_TARGET_HEADING = re.compile(r"\s*#{2,3}\s*Coverage Target[\s:]*$", re.IGNORECASE)
_LEADING_NUMBER = re.compile(r"^(?:(?:Issue )?#?[0-9]+ ?[-:] |Implementation Spec(?:ification)?: )+")
_FIGURE = r"(?<![0-9.])([0-9]{1,3}(?:\.[0-9]{1,20})?)"
_PERCENTAGE = re.compile(rf"{_FIGURE}\s?%")
_BARE_FIGURE = re.compile(rf"[\s*_`]*+{_FIGURE}[\s*_`%]*+$")


def stated_target(folder: FolderReader) -> tuple[float, Artifact] | None:
    """Returns the coverage target that a test report or else a review prompt states, with that artifact."""
    for kind, read in (("test-report.json", _report_target), ("review-prompt.md", _prompt_target)):
        for artifact in reversed(folder.of_kind(kind)):
            if (target := read(folder, artifact)) is not None:
                return target, artifact
    return None


def read_title(folder: FolderReader) -> str | None:
    for kind in _TITLED_KINDS:
        for artifact in reversed(folder.of_kind(kind)):
            for line in islice(folder.lines(artifact), 30):
                if line.startswith("# ") and not (kind in FINAL_KINDS and _STOCK_HEADING.fullmatch(line)):
                    return quote(_LEADING_NUMBER.sub("", line[2:].strip()), 120)
    return None


def _report_target(folder: FolderReader, artifact: Artifact) -> float | None:
    fields = json_object(folder.json_text(artifact))
    if fields is None:
        folder.note_misread(artifact, "holds no JSON object that can be read")
        return None
    stated = fields.get("coverage_target")
    figure = _BARE_FIGURE.match(str(stated)) if isinstance(stated, int | float | str) else None
    target = _valid_percentage(figure)
    if target is None and stated is not None:
        folder.note(artifact.path, "has a coverage_target that is no percentage")
    return target


def _prompt_target(folder: FolderReader, artifact: Artifact) -> float | None:
    in_section = False
    for line in folder.lines(artifact):
        if line.lstrip().startswith("#"):
            in_section = _TARGET_HEADING.match(line) is not None
        elif in_section and (figure := _PERCENTAGE.search(line) or _BARE_FIGURE.match(line)):
            return _valid_percentage(figure)
    return None


def _valid_percentage(figure: re.Match[str] | None) -> float | None:
    return float(figure[1]) if figure and float(figure[1]) <= 100 else None
