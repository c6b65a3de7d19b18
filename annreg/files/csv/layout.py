"""Finding a text file's separator and header from its first lines."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path

from annreg.files.csv.records import Dialect
from annreg.files.names import plain
from annreg.files.source import TextOptions
from annreg.files.text_files import open_text
from annreg.files.text_numbers import is_number
from annreg.inputs.messages import listing

SEPARATORS = "\t;|,"  # The comma loses a tie, since it also occurs inside numbers and texts.
HEAD_LINES = 200  # Enough for the rows to outnumber the lines of any title.
TABLE_SHARE = 0.5  # If fewer lines split alike, the separators are part of one column's text.


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    header: list[str]  # empty for a file of one column
    n_records_before_rows: int = 0


def _n_filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _evenness(records: list[list[str]]) -> tuple[float, int]:
    """The commonest number of cells, after the share of records that have it (0 for one cell)."""
    widths = Counter(len(cells) for cells in records if _n_filled(cells))
    count, width = max(((count, width) for width, count in widths.items()), default=(0, 1))
    return (count / widths.total() if width > 1 else 0), width


def _is_data(first: list[str], below: list[list[str]], expected_names: frozenset[str]) -> bool:
    """Numbers are names only if they count up, as pandas writes them, or a known name is beside."""
    numbers = [cell.strip() for cell in first if is_number(cell)]
    counts_up = all(cell.isdecimal() for cell in numbers) and all(
        int(right) == int(left) + 1 for left, right in pairwise(numbers)
    )
    has_known_name = any(
        plain(cell) in expected_names and all(row[place] != cell for row in below)
        for place, cell in enumerate(first)
    )
    return not (counts_up or has_known_name)


def _header_position(path: Path, records: list[list[str]], width: int, options: TextOptions) -> int:
    """The first full line. Titles are narrower, or padded with empty cells."""
    fitting = {at: row for at, row in enumerate(records) if len(row) == width and _n_filled(row)}
    most = max(map(_n_filled, fitting.values()))
    # pandas leaves the name of its index empty.
    at = next(at for at, row in fitting.items() if _n_filled(row) + (not row[0].strip()) >= most)
    # If that line is data, the one above may be a header that leaves a few columns unnamed.
    for header in at, at - 1:
        below = [row for place, row in fitting.items() if place > header]
        is_named = header == at or 2 * _n_filled(fitting.get(header, [])) > most
        if is_named and not _is_data(fitting[header], below, options.expected_names):
            return header
    raise ValueError(
        f"{path} has no header: it starts with {listing(fitting[at])}. Add a first line of column "
        "names or, if these are names, choose among them with --feature-columns."
    )


def find_layout(path: Path, options: TextOptions) -> Layout:
    with open_text(path, options) as file:
        lines = list(islice(file, HEAD_LINES))
        if lines and "\0" in lines[0]:  # UTF-16 without a byte-order mark is valid UTF-8.
            raise UnicodeError
    if not any(map(str.strip, lines)):
        raise ValueError(f"{path} is empty.")
    dialects = [
        Dialect(separator, options.quotes, spaced)
        for separator in SEPARATORS
        for spaced in (False, True)
    ]
    split = {dialect: list(dialect.reader(iter(lines))) for dialect in dialects}
    dialect = max(dialects, key=lambda dialect: _evenness(split[dialect])[0])
    records = split[dialect]
    share, width = _evenness(records)
    if share < TABLE_SHARE:
        return Layout(Dialect(",", options.quotes), [])

    at = _header_position(path, records, width, options)
    header = records[at]
    if all(name.startswith(" ") for name in header[1:]):
        dialect = replace(dialect, spaced=True)
        header = split[dialect][at]
    return Layout(dialect, [name.strip() for name in header], at + 1)
