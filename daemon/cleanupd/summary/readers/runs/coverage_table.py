"""Holds the coverage of a test run, and parses the table and the total line that pytest-cov prints."""

import re
from dataclasses import dataclass, field

from cleanupd.summary.phrases import quote

MAX_FILE_GAPS = 20
BARELY_RUN_PERCENT = 30  # importing a module alone can cover this much
_WELL_RUN_PERCENT = 60

_FIGURE = r"([0-9]{1,3}(?:\.[0-9]{1,20})?) ?%"
_TOTAL_LINE = re.compile(
    rf"(?:FAIL )?(?:Required test coverage of {_FIGURE} (not )?reached\.? ?)?(?:Total coverage: {_FIGURE})?"
)
_COUNT = "[0-9]{1,9}"
_ROW = re.compile(rf"(.{{1,400}}?) ({_COUNT}) ({_COUNT})( {_COUNT} {_COUNT})? {_FIGURE}(?: (.*))?")


@dataclass(frozen=True, slots=True)
class FileGap:
    path: str
    missed: int
    lines: str  # empty where the report has no Missing column
    cover: float


@dataclass(slots=True)
class CoverageSpread:
    """Counts the measured files and those that the tests barely run, to detect a coverage scope that is too wide."""

    files: int = 0
    barely_run: int = 0
    missed_in_barely_run: int = 0
    # The well covered file that ran the most statements: (statements run, path, percentage).
    most_run: tuple[int, str, float] | None = None

    def add(self, path: str, statements: int, missed: int, cover: float) -> None:
        if statements:
            self.files += 1
        if statements and cover <= BARELY_RUN_PERCENT:
            self.barely_run += 1
            self.missed_in_barely_run += missed
        elif cover >= _WELL_RUN_PERCENT and statements - missed > (self.most_run[0] if self.most_run else 0):
            self.most_run = (statements - missed, _path(path), cover)


@dataclass(slots=True)
class CoverageTable:
    target: float | None = None
    reached: bool | None = None  # whether the runner says that the target was met
    measure: str = "statements"  # what the total is a percentage of
    exact: float | None = None  # the total, from a line such as `Total coverage: 94.12%`
    rounded: float | None = None  # the total, from the table
    statements: int | None = None
    missed: int | None = None
    gaps: list[FileGap] = field(default_factory=list)  # the worst file first
    spread: CoverageSpread = field(default_factory=CoverageSpread)
    _pending_gaps: list[FileGap] = field(default_factory=list)  # becomes `gaps` when the TOTAL row is read
    _pending_spread: CoverageSpread = field(default_factory=CoverageSpread)

    @property
    def total(self) -> float | None:
        return self.rounded if self.exact is None else self.exact

    def feed(self, line: str) -> None:
        if line.startswith("Name Stmts Miss"):
            self._pending_gaps = []
            self._pending_spread = CoverageSpread()
        elif "%" not in line or line.endswith("%]"):
            return
        elif (total_line := _TOTAL_LINE.match(line)) and total_line.lastindex:
            if total_line[1]:
                self.target = float(total_line[1])
                self.reached = not total_line[2]
            if total_line[3]:
                self.exact = float(total_line[3])
        elif row := _ROW.fullmatch(line):
            self._add_row(row[1], int(row[2]), int(row[3]), float(row[5]), row[6] or "")
            self.measure = "statements and branches" if row[4] else "statements"

    def _add_row(self, name: str, statements: int, missed: int, cover: float, lines: str) -> None:
        if name == "TOTAL":
            self.rounded = cover
            self.statements = statements
            self.missed = missed
            self.gaps, self._pending_gaps = self._pending_gaps, []
            self.spread, self._pending_spread = self._pending_spread, CoverageSpread()
            return
        self._pending_spread.add(name, statements, missed, cover)
        if (missed or lines) and (len(self._pending_gaps) < MAX_FILE_GAPS or missed > self._pending_gaps[-1].missed):
            self._pending_gaps.append(FileGap(_path(name), missed, quote(lines), cover))
            self._pending_gaps.sort(key=lambda gap: -gap.missed)
            del self._pending_gaps[MAX_FILE_GAPS:]


def _path(name: str) -> str:
    return quote(name).replace("\\", "/")
