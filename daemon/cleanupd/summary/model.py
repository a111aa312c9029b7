"""Defines the summary as it is stored in JSON.

Every release must read older summaries, so give each new field a default and never rename a field.
"""

from dataclasses import dataclass
from typing import Final, Literal

from msgspec import Struct

PipelineOutcome = Literal["SUCCESS", "FAILURE", "UNKNOWN"]
ReviewDecision = Literal["APPROVED", "BLOCKED"]
RunProblem = Literal[
    "collection-error", "timeout", "missing-command", "interrupted", "no-tests", "no-result", "crash", "unreadable"
]
DiagnosisKind = Literal["placeholder-tests", "wrong-scope", "xfail", "end-to-end"]

FORMAT: Final = 2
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

    iteration: int
    filename: str
    run: int  # which attempt of the pipeline the iteration belongs to
    outcome: PipelineOutcome
    coverage: float | None
    statements: int | None
    passed: int | None
    failed: int | None  # errors included
    failures: list[Failure]
    problem: RunProblem | None  # what kept the tests from giving a result
    no_data: bool  # coverage.py warned that it collected no data
    unmeasured_cause: str | None
    root_cause: str | None
    runner: str | None = None
    files: int | None = None  # how many files the coverage report measures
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
    iteration: int
    filename: str
    coverage: float
    missing_lines: list[str]
    root_cause: str


class Verdict(Struct, frozen=True, kw_only=True):
    filename: str
    verdict: ReviewDecision
    issues: list[str]
    rationale: str | None
    passes: list[str] = []  # items that are listed like objections, but praise
    unclear: list[str] = []  # the issues whose words neither praise nor criticise

    @property
    def blocking_issues(self) -> list[str]:
        return [it for it in self.issues if self.verdict == "BLOCKED" and not it.startswith(SUGGESTION_PREFIX)]


class Objection(Struct, frozen=True, kw_only=True):
    text: str  # the last wording if the objection is open, otherwise the first
    filenames: list[str]  # the reviews that blocked on the objection or, if none did, that mention it
    open: bool  # the last review blocked on the objection, and the work did not succeed
    blocked: bool = True
    cleared_in: str | None = None  # the later review that marked the objection as passed, or approved the work
    is_unclear: bool = False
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
    archive: ArchiveNote | None
    coverage_final: float | None
    coverage_target: float | None
    coverage_target_file: str | None  # None if the target came from the pipeline's state
    iterations: int  # how many there were; `test_runs` has each
    stall_detected: bool
    stall_iteration: int | None
    stall_evidence: str | None
    coverage_gaps: list[CoverageGap]
    test_runs: list[Iteration]
    verdicts: list[Verdict]
    objections: list[Objection]
    key_artifacts: list[KeyArtifact]
    what_worked: list[str]
    what_didnt_work: list[str]
    recommendations: list[str]
    notes: list[str]
    diagnoses: list[Diagnosis] = []
