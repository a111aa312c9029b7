"""Defines the summary as it is stored in JSON.

Every release must read older summaries, so give each new field a default, and never change a key in the JSON.
Where an attribute and its key differ, `field(name=...)` gives the key.
"""

from dataclasses import dataclass
from typing import Final, Literal

from msgspec import Struct, field

PipelineOutcome = Literal["SUCCESS", "FAILURE", "UNKNOWN"]
ReviewDecision = Literal["APPROVED", "BLOCKED"]
RunProblem = Literal[
    "collection-error", "timeout", "missing-command", "interrupted", "no-tests", "no-result", "crash", "unreadable"
]
DiagnosisKind = Literal["placeholder-tests", "wrong-scope", "xfail", "end-to-end"]

FORMAT: Final = 2
ANALYSIS_VERSION: Final = 2  # raise this when summaries that are already saved would mislead `learnings`
SUGGESTION_PREFIX = "Suggestion: "  # the prefix of an issue that its reviewer ranked as only a suggestion


@dataclass(frozen=True, slots=True)
class ArchiveNote:
    """Holds why and when (UTC, ISO 8601) the folder was complete. This is independent of the pipeline's outcome."""

    reason: str
    detail: str
    completed_at: str | None


class Failure(Struct, frozen=True):
    test: str
    error: str | None


class Iteration(Struct, frozen=True, kw_only=True):
    """Holds the result of one execution of the tests, read from a `green-phase.txt`."""

    number: int = field(name="iteration")  # from 1, counted through all runs
    filename: str
    run: int  # which attempt of the pipeline the iteration belongs to
    outcome: PipelineOutcome
    coverage: float | None
    statements: int | None  # how many the coverage report measures
    passed: int | None  # None if the output does not count them
    failed: int | None  # errors included
    failures: list[Failure]  # those that the output names, up to a limit
    problem: RunProblem | None  # what kept the tests from giving a result
    no_data: bool  # coverage.py warned that it collected no data
    unmeasured_cause: str | None  # why `coverage` is None
    root_cause: str | None  # all that went wrong, with the tests and with the coverage
    runner: str | None = None
    file_count: int | None = field(name="files", default=None)  # how many files the coverage report measures
    xfailed: int = 0
    skipped: int = 0

    @property
    def any_passed(self) -> bool:
        """Tells whether a test passed, also where the runner does not count passing tests."""
        return bool(self.passed) or (self.passed is None and self.failed == 0 and not self.problem)

    @property
    def has_unlisted_failures(self) -> bool:
        return (self.failed or 0) > len(self.failures)


class CoverageGap(Struct, frozen=True, kw_only=True):
    """Holds what one iteration left uncovered. Every iteration that measured coverage has one, even at 100%."""

    iteration: int
    filename: str
    coverage: float
    missing_lines: list[str]
    root_cause: str


class Verdict(Struct, frozen=True, kw_only=True):
    """Holds one review. Its `issues` are the items that it objects to, and not issues on a forge."""

    filename: str
    decision: ReviewDecision = field(name="verdict")
    issues: list[str]
    rationale: str | None
    passes: list[str] = []  # items that are listed like objections, but do not object
    unclear: list[str] = []  # the issues that may be only remarks

    @property
    def blocking_issues(self) -> list[str]:
        return [it for it in self.issues if self.decision == "BLOCKED" and not it.startswith(SUGGESTION_PREFIX)]

    @property
    def clear_blockers(self) -> list[str]:
        return [issue for issue in self.blocking_issues if issue not in self.unclear]


class Objection(Struct, frozen=True, kw_only=True):
    """Holds one issue, followed through all the reviews that raise it."""

    text: str  # the last wording if the objection is open, otherwise the first
    filenames: list[str]  # the reviews that blocked on the objection or, if none did, that mention it
    is_open: bool = field(name="open")  # the last review blocked on the objection, and the work did not succeed
    blocked: bool = True  # False for a suggestion, or for an issue of a review that approved
    cleared_in: str | None = None  # the later review that marked the objection as passed, or approved the work
    is_unclear: bool = False  # its words neither praise nor criticise, so it may be only a remark
    other_text: str | None = None  # a second wording of the objection, if a reviewer reworded it almost wholly

    @property
    def came_back(self) -> bool:
        return self.blocked and not self.is_unclear and len(self.filenames) > 1


class Diagnosis(Struct, frozen=True, kw_only=True):
    kind: DiagnosisKind
    text: str
    filenames: list[str]


class KeyArtifact(Struct, frozen=True, kw_only=True):
    filename: str
    description: str
    link: str


class Summary(Struct, frozen=True, kw_only=True):
    format: Literal[1, 2]
    issue_number: int | None
    title: str | None
    outcome: PipelineOutcome
    outcome_reason: str
    archive_note: ArchiveNote | None = field(name="archive")
    coverage_final: float | None
    coverage_target: float | None
    coverage_target_file: str | None  # None if there is no target, or it came from the pipeline's state
    iteration_count: int = field(name="iterations")
    stall_detected: bool
    stall_iteration: int | None
    stall_evidence: str | None  # sentences that describe the stalls
    coverage_gaps: list[CoverageGap]
    iterations: list[Iteration] = field(name="test_runs")
    verdicts: list[Verdict]
    objections: list[Objection]
    key_artifacts: list[KeyArtifact]
    what_worked: list[str]
    what_didnt_work: list[str]
    recommendations: list[str]
    notes: list[str]  # about files that were left out, or could not be read as expected
    diagnoses: list[Diagnosis] = []
    analysis_version: int = 1
