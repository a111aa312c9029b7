"""All that a folder shows, read once."""

from dataclasses import dataclass

from cleanupd.summary.artifacts import Artifact
from cleanupd.summary.iterations import Measurement, judge
from cleanupd.summary.model import Iteration, Verdict
from cleanupd.summary.readers.documents import stated_target
from cleanupd.summary.readers.folder import FolderReader
from cleanupd.summary.readers.runs.read import read_run
from cleanupd.summary.readers.runs.run_log import RunLog
from cleanupd.summary.readers.verdicts import VERDICT_KINDS, read_verdicts
from cleanupd.text import printable


@dataclass(frozen=True, slots=True)
class EndToEnd:
    filename: str
    log: RunLog
    is_latest: bool  # no iteration came after it


@dataclass(frozen=True, slots=True)
class Evidence:
    target: float | None
    target_file: str | None
    iterations: list[Iteration]
    measurements: list[Measurement]
    xfailed_tests: set[str]  # that the last iteration names
    end_to_end: EndToEnd | None
    verdicts: list[Verdict]
    is_review_superseded: bool  # a later run reached its tests
    filed: str | None

    @property
    def last_run(self) -> list[Iteration]:
        return [one for one in self.iterations if one.run == self.iterations[-1].run]

    @property
    def last_measurement(self) -> Measurement | None:
        """None unless the last iteration made it: an earlier one is of other code."""
        is_current = self.measurements and self.measurements[-1].of is self.iterations[-1]
        return self.measurements[-1] if is_current else None


def gather(folder: FolderReader, fallback_target: float | None) -> Evidence:
    logs = [(artifact, read_run(folder, artifact)) for artifact in folder.of_kind("green-phase.txt")]
    required = [(log.coverage.target, artifact) for artifact, log in logs if log.coverage.target is not None]
    stated = required[-1] if required else stated_target(folder)
    target = stated[0] if stated else fallback_target

    iterations: list[Iteration] = []
    measurements: list[Measurement] = []
    for number, (artifact, log) in enumerate(logs, 1):
        iteration = judge(number, artifact, log, target, measurements[-1].of if measurements else None)
        iterations.append(iteration)
        if iteration.coverage is not None:
            measurements.append(Measurement(iteration, iteration.coverage, log.coverage))

    reviews = folder.of_kind(*VERDICT_KINDS)
    filed = folder.of_kind("filed.json")
    return Evidence(
        target=target,
        target_file=printable(stated[1].path) if stated else None,
        iterations=iterations,
        measurements=measurements,
        xfailed_tests=logs[-1][1].xfailed_tests if logs else set(),
        end_to_end=_end_to_end(folder, logs[-1][0] if logs else None),
        verdicts=read_verdicts(folder),
        is_review_superseded=bool(reviews and iterations and iterations[-1].run > reviews[-1].run),
        filed=printable(filed[-1].path) if filed else None,
    )


def _end_to_end(folder: FolderReader, last_iteration: Artifact | None) -> EndToEnd | None:
    """The last one, unless it belongs to an earlier run."""
    results = folder.of_kind("e2e-results.txt")
    if not results or (last_iteration and results[-1].run < last_iteration.run):
        return None
    artifact = results[-1]
    order = folder.artifacts.index
    is_latest = last_iteration is None or order(artifact) > order(last_iteration)
    return EndToEnd(printable(artifact.path), read_run(folder, artifact), is_latest)
