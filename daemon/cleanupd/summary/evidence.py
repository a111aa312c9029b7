"""All that a folder shows, read once."""

from dataclasses import dataclass

from cleanupd.summary.iterations import Measurement, judge
from cleanupd.summary.layout import Artifact
from cleanupd.summary.model import Iteration, Objection, Verdict
from cleanupd.summary.readers.documents import stated_target
from cleanupd.summary.readers.folder import Folder
from cleanupd.summary.readers.pytest_log import PytestLog, read_pytest_log
from cleanupd.summary.readers.verdicts import read_verdicts
from cleanupd.summary.recurrence import objections
from cleanupd.text import printable


@dataclass(frozen=True, slots=True)
class Evidence:
    target: float | None
    target_file: str | None
    iterations: list[Iteration]
    measurements: list[Measurement]
    verdicts: list[Verdict]
    objections: list[Objection]
    filed: str | None


def gather(folder: Folder, fallback_target: float | None) -> Evidence:
    logs = [(artifact, _read_log(folder, artifact)) for artifact in folder.of_kind("green-phase.txt")]
    required = [(log.coverage.target, artifact) for artifact, log in logs if log.coverage.target is not None]
    stated = required[-1] if required else stated_target(folder)
    target = stated[0] if stated else fallback_target

    iterations: list[Iteration] = []
    measurements: list[Measurement] = []
    for number, (artifact, log) in enumerate(logs, 1):
        iteration = judge(number, artifact, log, target, measurements[-1].of.statements if measurements else None)
        iterations.append(iteration)
        if iteration.coverage is not None:
            measurements.append(Measurement(iteration, iteration.coverage, log.coverage.missed, log.coverage.gaps))

    verdicts = read_verdicts(folder)
    filed = folder.of_kind("filed.json")
    return Evidence(
        target=target,
        target_file=printable(stated[1].path) if stated else None,
        iterations=iterations,
        measurements=measurements,
        verdicts=verdicts,
        objections=objections(verdicts),
        filed=printable(filed[-1].path) if filed else None,
    )


def _read_log(folder: Folder, artifact: Artifact) -> PytestLog:
    log = read_pytest_log(folder.chunks(artifact))
    if fault := folder.faults.get(artifact.path):
        return PytestLog(problem="no-result", last_words=f"the file {fault}")
    if log.problem == "no-result":
        folder.note(artifact.path, "holds no pytest result")
    return log
