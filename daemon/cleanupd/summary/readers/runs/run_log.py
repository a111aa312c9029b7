"""Defines `RunLog`, which holds what one file of test output says, whichever runner wrote the file."""

from dataclasses import dataclass, field

from cleanupd.summary.failing_tests import quote_error
from cleanupd.summary.model import Failure, RunProblem
from cleanupd.summary.phrases import quote
from cleanupd.summary.readers.runs.coverage_table import CoverageTable

MAX_FAILURES = 50


@dataclass(slots=True)
class RunLog:
    runner: str | None = None
    coverage: CoverageTable = field(default_factory=CoverageTable)
    passed: int | None = None  # None if the output does not count them, as that of `go test` without -v
    failed: int | None = None  # errors included
    xfailed: int = 0
    skipped: int = 0
    failures: list[Failure] = field(default_factory=list)
    xfailed_tests: set[str] = field(default_factory=set)  # only the XFAIL tests that the log names
    no_data: bool = False
    never_imported: str | None = None  # the module that coverage.py says was never imported
    problem: RunProblem | None = None
    problem_line: str = ""  # the line that shows the problem

    def add_failure(self, test: str, error: str | None) -> None:
        """Records a failing test, unless the test is already recorded: some runners print a failure twice."""
        name = quote(test)
        if len(self.failures) < MAX_FAILURES and all(known.test != name for known in self.failures):
            self.failures.append(Failure(name, quote_error(error) if error else None))

    def add_tally(self, *, passed: int, failed: int, skipped: int = 0, xfailed: int = 0) -> None:
        self.passed = (self.passed or 0) + passed
        self.failed = (self.failed or 0) + failed
        self.skipped += skipped
        self.xfailed += xfailed

    def set_problem(self, problem: RunProblem, problem_line: str = "") -> None:
        """Records the problem, unless an earlier problem is already recorded."""
        if self.problem is None:
            self.problem = problem
            self.problem_line = quote_error(problem_line)
