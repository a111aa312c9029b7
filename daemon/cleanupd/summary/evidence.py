"""Reads a folder's test runs, reviews and coverage target once, for the rest of the analysis to share."""

from dataclasses import dataclass

from cleanupd.summary.artifacts import DRAFT_KINDS, Artifact
from cleanupd.summary.iterations import Measurement, judge_iteration
from cleanupd.summary.model import Iteration, Verdict
from cleanupd.summary.readers.folder import FolderReader
from cleanupd.summary.readers.runs.read import read_run
from cleanupd.summary.readers.runs.run_log import RunLog
from cleanupd.summary.readers.title_and_target import stated_target
from cleanupd.summary.readers.verdicts import VERDICT_KINDS, read_final_approval, read_verdicts
from cleanupd.text import printable


@dataclass(frozen=True, slots=True)
class EndToEndRun:
    filename: str
    log: RunLog
    is_latest: bool  # no iteration came after this end-to-end run


@dataclass(frozen=True, slots=True)
class Evidence:
    target: float | None
    target_file: str | None
    iterations: list[Iteration]
    measurements: list[Measurement]
    xfailed_tests: set[str]  # the tests that the last iteration names as XFAIL
    end_to_end: EndToEndRun | None
    verdicts: list[Verdict]
    review_count: int  # including the reviews that cannot be read
    draft_count: int
    is_review_superseded: bool  # a later run of the pipeline got as far as testing
    filed_path: str | None  # the path of the last `filed.json`
    approved_final_path: str | None  # the path of a final document whose approval is the last word

    @property
    def last_run(self) -> list[Iteration]:
        """Returns the iterations of the pipeline's last run."""
        return [iteration for iteration in self.iterations if iteration.run == self.iterations[-1].run]

    @property
    def last_measurement(self) -> Measurement | None:
        """Returns the last iteration's measurement, if it made one. Earlier measurements are of older code."""
        is_current = self.measurements and self.measurements[-1].iteration is self.iterations[-1]
        return self.measurements[-1] if is_current else None


def gather_evidence(folder: FolderReader, fallback_target: float | None) -> Evidence:
    """Reads the folder's artifacts. `fallback_target` is used only if no artifact states a coverage target."""
    logs = [(artifact, read_run(folder, artifact)) for artifact in folder.of_kind("green-phase.txt")]
    targets_in_logs = [(log.coverage.target, artifact) for artifact, log in logs if log.coverage.target is not None]
    stated = targets_in_logs[-1] if targets_in_logs else stated_target(folder)
    target = stated[0] if stated else fallback_target

    iterations: list[Iteration] = []
    measurements: list[Measurement] = []
    for number, (artifact, log) in enumerate(logs, 1):
        iteration = judge_iteration(number, artifact, log, target, measurements[-1].iteration if measurements else None)
        iterations.append(iteration)
        if iteration.coverage is not None:
            measurements.append(Measurement(iteration, iteration.coverage, log.coverage))

    reviews = folder.of_kind(*VERDICT_KINDS)
    filings = folder.of_kind("filed.json")
    return Evidence(
        target=target,
        target_file=printable(stated[1].path) if stated else None,
        iterations=iterations,
        measurements=measurements,
        xfailed_tests=logs[-1][1].xfailed_tests if logs else set(),
        end_to_end=_end_to_end(folder, logs[-1][0] if logs else None),
        verdicts=read_verdicts(folder),
        review_count=len(reviews),
        draft_count=len(folder.of_kind(*DRAFT_KINDS)),
        is_review_superseded=bool(reviews and iterations and iterations[-1].run > reviews[-1].run),
        filed_path=printable(filings[-1].path) if filings else None,
        approved_final_path=read_final_approval(folder),
    )


def _end_to_end(folder: FolderReader, last_iteration: Artifact | None) -> EndToEndRun | None:
    """Returns the last end-to-end result, unless that result belongs to an earlier run than the last iteration."""
    results = folder.of_kind("e2e-results.txt")
    if not results or (last_iteration and results[-1].run < last_iteration.run):
        return None
    artifact = results[-1]
    order = folder.artifacts.index
    is_latest = last_iteration is None or order(artifact) > order(last_iteration)
    return EndToEndRun(printable(artifact.path), read_run(folder, artifact), is_latest)
