"""Builds the summary of a lineage folder, and decides its outcome."""

import os
from collections.abc import Collection
from pathlib import Path

from cleanupd.summary.artifacts import is_testing_folder, issue_number
from cleanupd.summary.diagnosis import diagnose
from cleanupd.summary.evidence import Evidence, gather_evidence
from cleanupd.summary.findings import what_didnt_work, what_worked
from cleanupd.summary.iterations import coverage_gap, describe_size, describe_skipped, describe_stall, find_stalls
from cleanupd.summary.key_artifacts import key_artifacts
from cleanupd.summary.model import ANALYSIS_VERSION, FORMAT, ArchiveNote, Iteration, PipelineOutcome, Summary
from cleanupd.summary.objections import collect_objections
from cleanupd.summary.phrases import cite, percent, quote
from cleanupd.summary.readers.folder import FolderReader
from cleanupd.summary.readers.title_and_target import read_title
from cleanupd.summary.recommendations import recommendations
from cleanupd.text import count


def summarise(
    path: Path, note: ArchiveNote | None = None, coverage_target: float | None = None, withheld: Collection[str] = ()
) -> Summary:
    """Returns the summary of the lineage folder at `path`, leaving out the `withheld` files.

    The folder's name gives only its issue and stage, so `7-testing` and `7-testing-2` get the same summary.
    `coverage_target` is used only if no artifact states a target.
    """
    name = os.path.basename(os.path.abspath(path))
    folder = FolderReader(path, withheld)
    is_percentage = coverage_target is not None and 0 <= coverage_target <= 100
    evidence = gather_evidence(folder, float(coverage_target or 0) if is_percentage else None)
    outcome, reason = _outcome(folder, name, evidence)
    diagnoses = diagnose(evidence)
    if outcome == "SUCCESS" and (failed := [diagnosis for diagnosis in diagnoses if diagnosis.kind == "end-to-end"]):
        reason += " " + cite("But the end-to-end run failed", *failed[0].filenames)
    is_settled = outcome == "SUCCESS" or evidence.is_review_superseded
    raised = collect_objections(evidence.verdicts, is_settled=is_settled)
    stalled = find_stalls(evidence.measurements)
    return Summary(
        format=FORMAT,
        issue_number=issue_number(name),
        title=read_title(folder),
        outcome=outcome,
        outcome_reason=reason,
        archive_note=note and ArchiveNote(note.reason, quote(note.detail), note.completed_at),
        coverage_final=evidence.measurements[-1].coverage if evidence.measurements else None,
        coverage_target=evidence.target,
        coverage_target_file=evidence.target_file,
        iteration_count=len(evidence.iterations),
        stall_detected=bool(stalled),
        stall_iteration=stalled[0][1].iteration.number if stalled else None,
        stall_evidence=describe_stall(stalled) if stalled else None,
        coverage_gaps=[coverage_gap(measurement) for measurement in evidence.measurements],
        iterations=evidence.iterations,
        verdicts=evidence.verdicts,
        objections=raised,
        key_artifacts=key_artifacts(folder),
        what_worked=list(what_worked(evidence)),
        what_didnt_work=list(what_didnt_work(evidence, diagnoses, raised)),
        recommendations=list(recommendations(evidence, diagnoses, raised, is_settled=is_settled)),
        notes=folder.notes,
        diagnoses=diagnoses,
        analysis_version=ANALYSIS_VERSION,
    )


def summarise_again(path: Path, earlier: Summary, withheld: Collection[str] = ()) -> Summary:
    """Returns a new summary that keeps the archive note and the pipeline's target, which only `earlier` records."""
    pipeline_target = None if earlier.coverage_target_file else earlier.coverage_target
    return summarise(path, earlier.archive_note, pipeline_target, withheld)


def _outcome(folder: FolderReader, name: str, evidence: Evidence) -> tuple[PipelineOutcome, str]:
    """Returns the folder's outcome, and a sentence that gives the reason."""
    if evidence.iterations:
        last = evidence.iterations[-1]
        which = "The only iteration" if last.number == 1 else f"The last of {last.number} iterations"
        return last.outcome, cite(f"{which} {_describe_last_iteration(last, evidence.target)}", last.filename)
    if not folder.artifacts:
        return "UNKNOWN", "The folder has no artifacts."
    if is_testing_folder(name):
        return "UNKNOWN", "This testing folder has no test run (NNN-green-phase.txt) to judge."
    if evidence.filed_path:
        return "SUCCESS", cite("The work was filed", evidence.filed_path)
    if evidence.approved_final_path:
        return "SUCCESS", cite("The final document says that the work was approved", evidence.approved_final_path)
    if not evidence.verdicts:
        return "UNKNOWN", "The folder has no test run, and no verdict that can be read."
    verdict = evidence.verdicts[-1]
    if verdict.decision == "APPROVED":
        return "SUCCESS", cite("The last verdict approved the work", verdict.filename)
    return "FAILURE", cite("The last verdict blocked the work", verdict.filename)


def _describe_last_iteration(last: Iteration, target: float | None) -> str:
    if last.problem == "unreadable":
        return "left output that cannot be read as a test run"
    if last.problem:
        return f"failed; {last.root_cause}"
    tests = "passed its tests" if last.passed is None else f"passed {count(last.passed, 'test')}"
    if last.failed:
        tests = f"failed {count(last.failed, 'test')}" + (f" and passed {last.passed}" if last.passed else "")
    goal = "no target" if target is None else f"a target of {percent(target)}"
    if target is None and last.outcome == "FAILURE" and not last.failed:
        goal = "a threshold missed"
    measured = "coverage not measured" if last.coverage is None else f"{percent(last.coverage)} coverage"
    return f"{tests}{describe_skipped(last)}, with {measured}{describe_size(last)} and {goal}"
