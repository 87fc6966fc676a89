"""Print a report as text, Markdown, LaTeX, CSV or JSON. Users' names stay text in each."""

import csv
import io
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Rows = list[list[str]]

LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    # In braces, since they would be read as arguments of the \\ that ends the row above.
    | {character: "{" + character + "}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


@dataclass
class TextTable:
    rows: Rows
    """The header first."""
    text_columns: int = 1
    """How many of the first columns hold names. Below the header, the others need no escaping."""


@dataclass
class Report:
    """The same results three ways: for people, for a spreadsheet and for a program."""

    blocks: list[str | TextTable] = field(default_factory=list)
    """Captions and tables."""
    sheet: list[dict[str, Any]] = field(default_factory=list)
    records: list[dict[str, Any]] = field(default_factory=list)


def as_json(report: Report, notes: list[str]) -> str:
    records = [record | {"notes": notes} for record in report.records]
    return json.dumps(records, indent=2, default=str)


def as_csv(report: Report, notes: list[str]) -> str:
    def inert(cell: Any) -> Any:
        """The apostrophe keeps a spreadsheet from running a name as a formula."""
        return "'" + cell if isinstance(cell, str) and cell.startswith(tuple("=+-@")) else cell

    output = io.StringIO()
    columns = dict.fromkeys(column for row in report.sheet for column in row)
    writer = csv.DictWriter(output, list(columns), lineterminator="\n")
    writer.writeheader()
    writer.writerows({column: inert(cell) for column, cell in row.items()} for row in report.sheet)
    return output.getvalue().rstrip("\n")


def _escaped(table: TextTable, escape: Callable[[str], str]) -> Rows:
    header, *body = table.rows
    names = table.text_columns
    return [[*map(escape, header)], *([*map(escape, row[:names]), *row[names:]] for row in body)]


def _aligned(rows: Rows, text_columns: int) -> Rows:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        [
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        for row in rows
    ]


def as_table(report: Report, notes: list[str]) -> str:
    def lines(table: TextTable) -> str:
        return "\n".join("  ".join(row) for row in _aligned(table.rows, table.text_columns))

    blocks = [block if isinstance(block, str) else lines(block) for block in report.blocks]
    return "\n\n".join([*blocks, "\n".join(f"note: {note}" for note in notes)]).rstrip()


def _escape_markdown(text: str) -> str:
    # An underscore inside a word is already literal.
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def as_markdown(report: Report, notes: list[str]) -> str:
    def lines(table: TextTable) -> str:
        header, *body = _escaped(table, _escape_markdown)
        rule = ["---"] * table.text_columns + ["---:"] * (len(header) - table.text_columns)
        rows = _aligned([header, rule, *body], table.text_columns)
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)

    blocks = [_escape_markdown(b) if isinstance(b, str) else lines(b) for b in report.blocks]
    blocks.append("\n".join(f"- Note: {_escape_markdown(note)}" for note in notes))
    return "\n\n".join(blocks).rstrip()


def as_latex(report: Report, notes: list[str]) -> str:
    def comments(*texts: str) -> str:
        return "\n".join(f"% {' '.join(text.split())}" for text in texts)

    def tabular(table: TextTable) -> str:
        rows = _escaped(table, lambda text: text.translate(LATEX_ESCAPES))
        alignment = "l" * table.text_columns + "r" * (len(rows[0]) - table.text_columns)
        header, *body = (" & ".join(row) + r" \\" for row in _aligned(rows, table.text_columns))
        lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule"]
        return "\n".join([*lines, *body, r"\bottomrule", r"\end{tabular}"])

    blocks = [comments(b) if isinstance(b, str) else tabular(b) for b in report.blocks]
    return "\n\n".join([comments(*notes, r"Needs \usepackage{booktabs}."), *blocks])


FORMATS = {
    "table": as_table,
    "json": as_json,
    "csv": as_csv,
    "markdown": as_markdown,
    "latex": as_latex,
}
