"""The lines of a text file as records, with the quoting checked.

Arrow's reader lets an unclosed quote swallow the following rows, and does not know line numbers.
"""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from annreg.files.text_numbers import is_number

QUOTE = '"'
SPACES = " \t\r\n\N{NO-BREAK SPACE}"
LONGEST_CELL = 2**31 - 1  # The most that Python's reader accepts on every platform.


@dataclass(frozen=True)
class Dialect:
    separator: str
    quotes: bool
    spaced: bool = False  # Whether a space follows each separator.

    def reader(self, lines: Iterator[str], strict: bool = False) -> Iterator[list[str]]:
        csv.field_size_limit(LONGEST_CELL)
        return csv.reader(
            lines,
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            strict=strict,
        )


class Record(NamedTuple):
    line_number: int
    text: str  # as Arrow's reader takes it
    n_cells: int
    is_blank: bool
    n_lines: int = 1


def _swallows_rows(lines: list[str], cells: list[str], dialect: Dialect) -> bool:
    """Whether a quote that spans lines is a stray one, not the start of a text with line breaks."""
    try:
        next(dialect.reader(iter(lines), strict=True))
    except csv.Error:
        return True
    # Two stray quotes can pair up. Each line between them is then a whole row by itself.
    numeric = [place for place, cell in enumerate(cells) if is_number(cell)]
    first, last = (line.split(dialect.separator) for line in (lines[0], lines[-1]))
    return bool(numeric) and all(
        len(row) == len(cells) and any(is_number(row[place]) for place in numeric)
        for row in (first, last)
    )


def quoted(cell: str) -> str:
    return QUOTE + cell.replace(QUOTE, 2 * QUOTE) + QUOTE


def noting(lines: Iterator[str], seen: list[str]) -> Iterator[str]:
    for line in lines:
        seen.append(line)
        yield line


def records(
    path: Path, file: Iterator[str], dialect: Dialect, line_number: int = 0
) -> Iterator[Record]:
    """It reads no further than it has to. ``line_number`` is that of the line before."""
    separator = dialect.separator
    for line in file:
        line_number += 1
        if QUOTE not in line and not dialect.spaced:
            is_blank = not line.strip(separator + SPACES)
            yield Record(line_number, line.rstrip("\r\n"), line.count(separator) + 1, is_blank)
            continue
        lines: list[str] = []
        cells = next(dialect.reader(noting(chain([line], file), lines)))
        runs_on = len(lines) > 1 or (cells and cells[-1].endswith(("\r", "\n")))
        if runs_on and _swallows_rows(lines, cells, dialect):
            raise ValueError(
                f"Line {line_number} of {path} opens a quote that it does not close. Close it, or "
                "pass --no-quotes if quotes in this file are ordinary characters."
            )
        text = separator.join(map(quoted, cells))
        yield Record(line_number, text, len(cells), not "".join(cells).strip(), len(lines))
        line_number += len(lines) - 1


def cells_of(record: Record, dialect: Dialect) -> list[str]:
    return next(Dialect(dialect.separator, quotes=True).reader(iter([record.text])), [])
