"""What one file of raw test output says, whichever runner wrote it."""

from dataclasses import dataclass, field

from cleanupd.summary.failing_tests import quote_error
from cleanupd.summary.model import Failure, Problem
from cleanupd.summary.phrases import quote
from cleanupd.summary.readers.runs.coverage_table import CoverageTable

MOST_FAILURES = 50


@dataclass(slots=True)
class RunLog:
    runner: str | None = None
    coverage: CoverageTable = field(default_factory=CoverageTable)
    passed: int | None = None  # None with no problem: some passed, and the runner does not count them
    failed: int | None = None  # errors included
    xfailed: int = 0
    skipped: int = 0
    failures: list[Failure] = field(default_factory=list)
    xfailed_tests: set[str] = field(default_factory=set)  # those that the log names
    no_data: bool = False
    never_imported: str | None = None
    problem: Problem | None = None
    last_words: str = ""  # the line that shows the problem

    def add_failure(self, test: str, error: str | None) -> None:
        """Once for each test, since some runners print a failure twice."""
        name = quote(test)
        if len(self.failures) < MOST_FAILURES and all(known.test != name for known in self.failures):
            self.failures.append(Failure(name, quote_error(error) if error else None))

    def add_tally(self, *, passed: int, failed: int, skipped: int = 0, xfailed: int = 0) -> None:
        self.passed = (self.passed or 0) + passed
        self.failed = (self.failed or 0) + failed
        self.skipped = self.skipped + skipped
        self.xfailed = self.xfailed + xfailed

    def set_problem(self, problem: Problem, last_words: str = "") -> None:
        if self.problem is None:
            self.problem = problem
            self.last_words = quote_error(last_words)
