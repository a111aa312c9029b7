"""The summary as it is stored. Every release must read older ones: give a new field a default, and rename none."""

from dataclasses import dataclass
from typing import Final, Literal

from msgspec import Struct

Ending = Literal["SUCCESS", "FAILURE", "UNKNOWN"]
Ruling = Literal["APPROVED", "BLOCKED"]
Problem = Literal[
    "collection-error", "timeout", "missing-command", "interrupted", "no-tests", "no-result", "crash", "unreadable"
]
Trouble = Literal["placeholder-tests", "wrong-scope", "xfail", "end-to-end"]

FORMAT: Final = 2
SUGGESTION = "Suggestion: "  # leads an issue that its reviewer ranked as no more than that


@dataclass(frozen=True, slots=True)
class ArchiveNote:
    """Why and when (UTC, ISO 8601) the folder was complete, which says nothing of how its pipeline ended."""

    reason: str
    detail: str
    completed_at: str | None


class Failure(Struct, frozen=True):
    test: str
    error: str | None


class Iteration(Struct, frozen=True, kw_only=True):
    iteration: int
    filename: str
    run: int
    outcome: Ending
    coverage: float | None
    statements: int | None
    passed: int | None
    failed: int | None  # errors included
    failures: list[Failure]
    problem: Problem | None  # what kept the tests from giving a result
    no_data: bool
    unmeasured_cause: str | None
    root_cause: str | None
    runner: str | None = None
    files: int | None = None  # that coverage counts
    xfailed: int = 0
    skipped: int = 0


class CoverageGap(Struct, frozen=True, kw_only=True):
    iteration: int
    filename: str
    coverage: float
    missing_lines: list[str]
    root_cause: str


class Verdict(Struct, frozen=True, kw_only=True):
    filename: str
    verdict: Ruling
    issues: list[str]
    rationale: str | None
    passes: list[str] = []  # items that are listed like objections, but praise
    unclear: list[str] = []  # those of the issues whose words neither praise nor find fault


class Objection(Struct, frozen=True, kw_only=True):
    text: str  # as last worded if it is open, and else as first
    filenames: list[str]  # the reviews that it blocked or, if none, that raise it
    open: bool  # the last verdict blocked on it, and the work did not succeed
    blocked: bool = True
    cleared_in: str | None = None  # the review that then passed it, or approved
    is_unclear: bool = False
    other_text: str | None = None  # the first or last wording, where it shares little but the title

    @property
    def came_back(self) -> bool:
        return self.blocked and not self.is_unclear and len(self.filenames) > 1


class Diagnosis(Struct, frozen=True, kw_only=True):
    kind: Trouble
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
    outcome: Ending
    outcome_reason: str
    archive: ArchiveNote | None
    coverage_final: float | None
    coverage_target: float | None
    coverage_target_file: str | None  # None where the target is the pipeline state's
    iterations: int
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
