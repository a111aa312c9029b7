"""pytest-cov's part of a test run: the table, and the line that judges its total."""

import re
from dataclasses import dataclass, field

from cleanupd.summary.phrases import quote

MOST_FILES = 20
BARELY_RUN = 30  # percent: what importing a module alone can cover
_WELL_RUN = 60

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
class Spread:
    """How the coverage is spread over the files."""

    files: int = 0
    barely_run: int = 0
    missed_in_barely_run: int = 0
    most_run: tuple[int, str, float] | None = None  # of the well covered files: statements run, path and percentage

    def add(self, path: str, statements: int, missed: int, cover: float) -> None:
        if statements:
            self.files += 1
        if statements and cover <= BARELY_RUN:
            self.barely_run += 1
            self.missed_in_barely_run += missed
        elif cover >= _WELL_RUN and statements - missed > (self.most_run[0] if self.most_run else 0):
            self.most_run = (statements - missed, _path(path), cover)


@dataclass(slots=True)
class CoverageTable:
    target: float | None = None
    reached: bool | None = None
    measure: str = "statements"  # what the total is a percentage of
    exact: float | None = None
    rounded: float | None = None
    statements: int | None = None
    missed: int | None = None
    gaps: list[FileGap] = field(default_factory=list)  # largest first
    spread: Spread = field(default_factory=Spread)
    _rows: list[FileGap] = field(default_factory=list)
    _spread: Spread = field(default_factory=Spread)

    @property
    def total(self) -> float | None:
        return self.rounded if self.exact is None else self.exact

    def feed(self, line: str) -> None:
        if line.startswith("Name Stmts Miss"):
            self._rows = []
            self._spread = Spread()
        elif "%" not in line or line.endswith("%]"):
            return
        elif (judged := _TOTAL_LINE.match(line)) and judged.lastindex:
            if judged[1]:
                self.target = float(judged[1])
                self.reached = not judged[2]
            if judged[3]:
                self.exact = float(judged[3])
        elif row := _ROW.fullmatch(line):
            self._add_row(row[1], int(row[2]), int(row[3]), float(row[5]), row[6] or "")
            self.measure = "statements and branches" if row[4] else "statements"

    def _add_row(self, name: str, statements: int, missed: int, cover: float, lines: str) -> None:
        if name == "TOTAL":
            self.rounded = cover
            self.statements = statements
            self.missed = missed
            self.gaps = self._rows
            self._rows = []
            self.spread = self._spread
            self._spread = Spread()
            return
        self._spread.add(name, statements, missed, cover)
        if (missed or lines) and (len(self._rows) < MOST_FILES or missed > self._rows[-1].missed):
            self._rows.append(FileGap(_path(name), missed, quote(lines), cover))
            self._rows.sort(key=lambda gap: -gap.missed)
            del self._rows[MOST_FILES:]


def _path(name: str) -> str:
    return quote(name).replace("\\", "/")
