"""Read CSV files as programs and spreadsheets save them."""

import csv
import functools
import io
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from drqv2_torchrl.analysis.names import plain_name
from drqv2_torchrl.analysis.notes import listing
from drqv2_torchrl.analysis.runs import Floats
from drqv2_torchrl.errors import UserError

Row = tuple[str, ...]  # not a list, which the garbage collector would keep revisiting
HeaderTest = Callable[[Row], object]

STEP_NAMES = ("step", "steps", "timestep", "timesteps", "totalsteps", "globalstep")
# Compared without case, spaces or punctuation. The first name present wins.
COLUMN_NAMES = {
    "frame": (
        *("frame", "frames", "envframes", "envstep", "envsteps", "evalframe", "totalframes"),
        *(*STEP_NAMES, "environmentstep", "environmentsteps", "totalenvsteps", "totaltimesteps"),
    ),
    "seed": ("seed", "randomseed", "run", "runid", "trial"),
    "task": ("task", "taskname", "env", "envname", "envid", "environment"),
    "method": ("method", "agent", "algorithm", "algo", "expname"),
    "observation": ("obs", "obstype", "observation", "modality"),
    "episode": ("episode", "evalepisode"),
    "hours": ("hour", "hours"),
    "minutes": ("minute", "minutes"),
    "seconds": ("seconds", "totaltime"),
    "clock": ("walltime",),
    "metric": ("metric", "metricname", "tag", "variable", "key"),
    "value": ("value", "metricvalue"),
}
DELIMITERS = ",;\t|"
MOST_LINES_ABOVE_HEADER = 50
GROUP_MARKS = " '\N{RIGHT SINGLE QUOTATION MARK}"  # between thousands, besides point and comma
WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(
    ("", "nan", "na", "n/a", "#n/a", "null", "none"), np.nan
)


class NotCurvesError(UserError):
    """The file holds something other than learning curves, as far as can be told."""


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands}{GROUP_MARKS}]\d{{3}})+)"
    return re.compile(rf"[-+−]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?")


NUMBER_PATTERNS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
TO_PYTHON_NUMBER = {
    ".": str.maketrans("−", "-", "," + GROUP_MARKS),
    ",": str.maketrans("−,", "-.", "." + GROUP_MARKS),
}


def tidy(cell: str) -> str:
    return " ".join(cell.split())


class Table:
    """The rows below the first line that has a frame column and headings that `has_scores`.

    A `growing` file is being appended to, so its last line may be incomplete. What is wrong with
    a row goes into `faults`, since that row's run may not be wanted.
    """

    def __init__(
        self, path: Path, has_scores: HeaderTest, wanted: str, growing: bool = False
    ) -> None:
        self.path, self.faults = path, dict[int, str]()
        self._text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
        self._is_utf8 = self._text.isascii() or not re.search("[\udc80-\udcff]", self._text)
        try:
            self.delimiter, first_record, self.header = self._find_header(has_scores, wanted)
            self.columns = _roles(self.header)
            self._read_rows(first_record, has_scores, growing)
        except csv.Error as error:
            raise NotCurvesError(f"{path} is not valid CSV ({error})") from None

    def __len__(self) -> int:
        return len(self._rows)

    def cells(self, position: int) -> list[str]:
        """As they were written; labels still need to be made `tidy`."""
        return [row[position] for row in self._rows]

    def line(self, row: int) -> int:
        return self._lines[self._record_numbers[row]]

    def refuse(self, row: int, position: int, problem: str) -> None:
        cell = f"{self.header[position]} {tidy(self._rows[row][position])!r}"
        self.faults.setdefault(row, f"{self.path}, line {self.line(row)}: {cell} {problem}")

    def refuse_all(self, problem: str) -> None:
        self.faults = dict.fromkeys(range(len(self)), f"{self.path} {problem}")

    def require_single(self, position: int) -> None:
        if [*map(plain_name, self.header)].count(plain_name(self.header[position])) > 1:
            self.refuse_all(f"has two columns named {self.header[position]!r}")

    def numbers(self, position: int) -> Floats:
        """The column's values, NaN where one is missing or at fault."""
        cells = self.cells(position)
        values = self._as_programs_write_them(cells, position)
        if values is None:
            values = self._as_people_write_them([*map(tidy, cells)], position)
        for row in np.flatnonzero(np.isinf(values)).tolist():
            self.refuse(row, position, "is too large")
        return values

    def _as_programs_write_them(self, cells: list[str], position: int) -> Floats | None:
        text = "\n".join(cells) + "\n"
        may_group = self.delimiter != "," or position == self.columns["frame"]
        if "_" not in text and not (may_group and re.search(r"\.\d{3}\s", text)):
            with suppress(ValueError):
                return np.array([float(cell or "nan") for cell in cells])
        return None

    def _as_people_write_them(self, cells: list[str], position: int) -> Floats:
        mark = self._decimal_mark(cells, position)
        values = np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            if cell.lower() in WORDS:
                values[row] = WORDS[cell.lower()]
            elif mark is None and _fitting_marks(cell) and re.search("[.,]", cell):
                problem = "may have a decimal mark or a thousands separator"
                self.refuse(row, position, f"{problem}; save the column with two or four decimals")
            elif NUMBER_PATTERNS[mark or "."].fullmatch(cell):
                values[row] = float(cell.translate(TO_PYTHON_NUMBER[mark or "."]))
            else:
                self.refuse(row, position, "is not a number, or not written like those above it")
        return values

    def _decimal_mark(self, cells: list[str], position: int) -> str | None:
        if mark := _telling_mark(cells):
            return mark
        # Every mark is followed by exactly three digits, as in 20.000.
        has_point = any("." in cell for cell in cells)
        if position == self.columns["frame"]:  # a count, so the mark groups thousands
            return "," if has_point else "."
        if has_point and self.delimiter == ",":
            return "."
        labels = {self.columns.get(role) for role in ("seed", "task", "method", "metric")}
        others = (other for other in range(len(self.header)) if other not in labels)
        return next(filter(None, (_telling_mark(self.cells(other)) for other in others)), None)

    def _reader(self, delimiter: str) -> Iterator[list[str]]:
        return csv.reader(io.StringIO(self._text), delimiter=delimiter, skipinitialspace=True)

    @functools.cached_property
    def _lines(self) -> list[int]:
        reader = self._reader(self.delimiter)
        return [reader.line_num for _ in reader]  # type: ignore[attr-defined]

    def _find_header(self, has_scores: HeaderTest, wanted: str) -> tuple[str, int, Row]:
        lack = "has no frame or step column" if self._is_utf8 else "is not UTF-8 text"
        for delimiter in DELIMITERS:
            records = itertools.islice(self._reader(delimiter), MOST_LINES_ABOVE_HEADER)
            for number, record in enumerate(records):
                if "frame" in _roles(header := tuple(map(tidy, record))):
                    if has_scores(header):
                        return delimiter, number, header
                    lack = f"has no {wanted} column (it has {listing(filter(None, header), 8)})"
        raise NotCurvesError(f"{self.path} {lack}")

    def _read_rows(self, header_number: int, has_scores: HeaderTest, growing: bool) -> None:
        records, width = list(map(tuple, self._reader(self.delimiter))), len(self.header)
        if growing and not self._text.endswith("\n") and len(records) > header_number + 1:
            ends_in_result = has_scores(self.header[-1:]) or self.columns["frame"] == width - 1
            if ends_in_result or len(records[-1]) < width:
                records.pop()
        header = records[header_number]  # Files that were joined end to end repeat it.
        self._record_numbers = [
            number
            for number, row in enumerate(records[header_number:], header_number)
            if (any(row[1:]) or (row and row[0].strip()[:1] not in ("", "#"))) and row != header
        ]
        self._rows = [records[number] for number in self._record_numbers]
        self._ragged_rows = {}
        for number, row in enumerate(self._rows):
            if len(row) != width:
                self._rows[number] = (row + ("",) * width)[:width]
                if any(row[width:]) or len(row) < width:
                    self._ragged_rows[number] = len(row)
        if not self._is_utf8:
            self.refuse_all("is not UTF-8 text; save it as 'CSV UTF-8'")

    def require_cells(self, positions: Sequence[int]) -> None:
        """A row may lack its last cells if none is needed, but may have no more than the header."""
        width = len(self.header)
        for row, length in self._ragged_rows.items():
            if not max(positions) < length <= width:
                problem = f"the header has {width} cells and this row {length}"
                self.faults[row] = f"{self.path}, line {self.line(row)}: {problem}"


def _roles(header: Row) -> dict[str, int]:
    names = [plain_name(heading) for heading in header]
    return {
        role: names.index(present[0])
        for role, known in COLUMN_NAMES.items()
        if (present := [name for name in known if name in names])
    }


def _fitting_marks(cell: str) -> list[str]:
    return [mark for mark, pattern in NUMBER_PATTERNS.items() if pattern.fullmatch(cell)]


def _telling_mark(cells: list[str]) -> str | None:
    """The decimal mark of the first cell that can be read in only one way."""
    fitting = (_fitting_marks(tidy(cell)) for cell in dict.fromkeys(cells))
    return next((marks[0] for marks in fitting if len(marks) == 1), None)
