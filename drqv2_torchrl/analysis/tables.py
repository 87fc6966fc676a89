"""Read CSV files as programs and spreadsheets save them."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from drqv2_torchrl.analysis.runs import Floats
from drqv2_torchrl.errors import UserError

Row = tuple[str, ...]  # not a list, which the garbage collector would keep revisiting

STEP_NAMES = ("step", "steps", "timestep", "timesteps", "totalsteps", "globalstep")
# Compared without case, spaces or punctuation. The first name present wins.
COLUMN_NAMES = {
    "frame": ("frame", "frames", "envframes", "envstep", "envsteps", *STEP_NAMES),
    "return": (
        *("evalreturn", "evalreward", "evalepisodereturn", "evalepisodereward"),
        *("episodereturn", "episodereward", "episodicreturn", "meanreturn", "meanreward"),
        *("return", "returns", "reward", "rewards", "score"),
    ),
    "seed": ("seed", "randomseed", "run", "runid", "trial"),
    "task": ("task", "taskname", "env", "envname", "envid", "environment"),
    "method": ("method", "agent", "algorithm", "algo"),
    "episode": ("episode", "evalepisode"),
    "hours": ("hour", "hours"),
    "seconds": ("seconds", "totaltime"),
}
DELIMITERS = ",;\t|"
MOST_LINES_ABOVE_HEADER = 50
GROUP_MARKS = " '\N{RIGHT SINGLE QUOTATION MARK}"  # between thousands, besides point and comma
MISSING = frozenset({"", "nan", "na", "n/a", "#n/a", "null", "none"})


class NotCurvesError(UserError):
    """The file holds something other than learning curves."""


def plain_name(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands}{GROUP_MARKS}]\d{{3}})+)"
    return re.compile(rf"[-+−]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?")


NUMBER_PATTERNS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
TO_PYTHON_NUMBER = {
    ".": str.maketrans("−", "-", "," + GROUP_MARKS),
    ",": str.maketrans("−,", "-.", "." + GROUP_MARKS),
}


@dataclass
class Table:
    path: Path
    delimiter: str
    header: Row
    columns: dict[str, int]  # a key of COLUMN_NAMES -> its position
    rows: list[Row]
    lines: list[int]

    def heading(self, role: str) -> str:
        return self.header[self.columns[role]]

    def cells(self, role: str) -> list[str]:
        position = self.columns[role]
        return [row[position] for row in self.rows]

    def error(self, row: int, role: str, problem: str) -> UserError:
        cell = self.rows[row][self.columns[role]]
        return UserError(
            f"{self.path}, line {self.lines[row]}: {self.heading(role)} {cell!r} {problem}"
        )

    def labels(self, role: str) -> list[str]:
        cells = self.cells(role)
        if "" in cells:
            raise self.error(cells.index(""), role, "is empty; every row needs one")
        return cells

    def numbers(self, role: str) -> Floats:
        """The column's values, NaN where one is missing."""
        cells = self.cells(role)
        translation = TO_PYTHON_NUMBER[self._decimal_mark(role)]
        values = np.array(
            [
                np.nan if cell.lower() in MISSING else float(cell.translate(translation))
                for cell in cells
            ]
        )
        if np.isinf(values).any():
            raise self.error(int(np.isinf(values).argmax()), role, "is too large")
        return values

    def _possible_marks(self, role: str) -> list[str]:
        marks = list(NUMBER_PATTERNS)
        cells = self.cells(role)
        for cell in dict.fromkeys(cells):
            if cell.lower() not in MISSING:
                marks = [mark for mark in marks if NUMBER_PATTERNS[mark].fullmatch(cell)]
                if not marks:
                    problem = "is not a number, or not written like those above it"
                    raise self.error(cells.index(cell), role, problem)
        return marks

    def _decimal_mark(self, role: str) -> str:
        marks = self._possible_marks(role)
        if len(marks) == 1:
            return marks[0]
        cells = self.cells(role)
        row = next((row for row, cell in enumerate(cells) if "." in cell or "," in cell), None)
        if row is None:
            return "."
        # Every mark is followed by exactly three digits, as in 20.000.
        has_point = "." in cells[row]
        if role == "frame":  # a count, so the mark groups thousands
            return "," if has_point else "."
        if has_point and self.delimiter == ",":
            return "."
        for other in ("return", "hours", "seconds", "frame"):
            if other in self.columns and len(marks := self._possible_marks(other)) == 1:
                return marks[0]
        raise self.error(
            row,
            role,
            "may have a decimal mark or a thousands separator; "
            "save the column with two or four decimals",
        )


def read_table(path: Path, required: Sequence[str], growing: bool = False) -> Table:
    """Find the header that has the `required` columns and read the rows below it.

    A `growing` file is being appended to, so its last line may be incomplete.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
        table = _find_header(path, text, required)
        _read_rows(table, text, growing)
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from None
    except csv.Error as error:
        raise UserError(f"{path} is not valid CSV: {error}") from None
    return table


def _records(text: str, delimiter: str) -> Iterator[tuple[int, Row]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for record in reader:
        yield reader.line_num, tuple([" ".join(cell.split()) for cell in record])


def _find_header(path: Path, text: str, required: Sequence[str]) -> Table:
    missing = list(required)
    for delimiter in DELIMITERS:
        for _, header in itertools.islice(_records(text, delimiter), MOST_LINES_ABOVE_HEADER):
            names = [plain_name(heading) for heading in header]
            columns = {
                role: names.index(present[0])
                for role, known in COLUMN_NAMES.items()
                if (present := [name for name in known if name in names])
            }
            absent = [role for role in required if role not in columns]
            if not absent:
                for position in columns.values():
                    if names.count(names[position]) > 1:
                        raise UserError(f"{path} has two columns named {header[position]!r}")
                return Table(path, delimiter, header, columns, [], [])
            missing = min(missing, absent, key=len)
    raise NotCurvesError(f"{path} has no {' or '.join(missing)} column")


def _read_rows(table: Table, text: str, growing: bool) -> None:
    width, needed = len(table.header), max(table.columns.values()) + 1
    unfinished_line = text.count("\n") + 1 if growing else None
    ends_in_result = width - 1 in (table.columns["frame"], table.columns["return"])
    records = _records(text, table.delimiter)
    for line, row in itertools.dropwhile(lambda record: record[1] != table.header, records):
        if line == unfinished_line and (len(row) < width or ends_in_result):
            break
        # Files that were joined end to end repeat their header.
        if not any(row) or row == table.header or (row[0].startswith("#") and not any(row[1:])):
            continue
        if len(row) < needed or any(row[width:]):
            raise UserError(
                f"{table.path}, line {line}: the header has {width} cells and this row {len(row)}"
            )
        table.rows.append(row)
        table.lines.append(line)
