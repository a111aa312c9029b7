"""pytest-cov's part of a test run: the table, and the line that judges its total."""

import re
from dataclasses import dataclass, field

from cleanupd.summary.phrases import quote

MOST_FILES = 20

_FIGURE = r"([0-9]{1,3}(?:\.[0-9]{1,20})?) ?%"
_TOTAL_LINE = re.compile(
    rf"(?:FAIL )?(?:Required test coverage of {_FIGURE} (not )?reached\.? ?)?(?:Total coverage: {_FIGURE})?"
)
_COUNT = "[0-9]{1,9}"
_ROW = re.compile(rf"(.{{1,400}}?) ({_COUNT}) ({_COUNT})(?: {_COUNT} {_COUNT})? {_FIGURE}(?: (.*))?")


@dataclass(frozen=True, slots=True)
class FileGap:
    path: str
    missed: int
    lines: str  # empty where the report has no Missing column


@dataclass(slots=True)
class CoverageTable:
    target: float | None = None
    reached: bool | None = None
    exact: float | None = None
    rounded: float | None = None
    statements: int | None = None
    missed: int | None = None
    gaps: list[FileGap] = field(default_factory=list)  # largest first
    _rows: list[FileGap] = field(default_factory=list)

    @property
    def total(self) -> float | None:
        return self.rounded if self.exact is None else self.exact

    def feed(self, line: str) -> None:
        if line.startswith("Name Stmts Miss"):
            self._rows = []
        elif "%" not in line or line.endswith("%]"):
            return
        elif (judged := _TOTAL_LINE.match(line)) and judged.lastindex:
            if judged[1]:
                self.target, self.reached = float(judged[1]), not judged[2]
            if judged[3]:
                self.exact = float(judged[3])
        elif row := _ROW.fullmatch(line):
            self._add_row(row[1], int(row[2]), int(row[3]), float(row[4]), row[5] or "")

    def _add_row(self, name: str, statements: int, missed: int, cover: float, lines: str) -> None:
        if name == "TOTAL":
            self.rounded, self.statements, self.missed = cover, statements, missed
            self.gaps, self._rows = self._rows, []
        elif (missed or lines) and (len(self._rows) < MOST_FILES or missed > self._rows[-1].missed):
            self._rows.append(FileGap(quote(name).replace("\\", "/"), missed, quote(lines)))
            self._rows.sort(key=lambda gap: -gap.missed)
            del self._rows[MOST_FILES:]
