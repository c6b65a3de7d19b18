"""CSV as people save it: any usual separator, a title above the header, empty rows.

Every cell is read as text, so that labels stay as typed. Features become numbers afterwards.
"""

import csv
import io
from collections import Counter
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

SEPARATORS = ",;\t|"
HEAD_CHARACTERS = 1 << 20
# Numbers in any dress. Those that cannot be read are then an error, and not a column of text.
NUMBER = r"^[-+−(\p{Sc}\pZ]*[.,]?\pN[\pN\pZ.,']*([eE][+-]?\d+)?[-)%\p{Sc}\pZ]*$"
TOTALS = ("total", "totals", "grand total", "sum")


def _head(path: Path, encoding: str) -> str:
    try:
        with path.open(encoding=encoding, newline="") as file:
            head = file.read(HEAD_CHARACTERS)
    except LookupError:
        raise ValueError(
            f"There is no encoding called {encoding!r}. Try cp1252 or utf-16."
        ) from None
    if "\0" in head:
        raise UnicodeError
    return head


def _records(head: str, separator: str) -> list[list[str]]:
    csv.field_size_limit(HEAD_CHARACTERS)
    records = list(csv.reader(io.StringIO(head, newline=""), delimiter=separator))
    return records[:-1][:200] if len(head) == HEAD_CHARACTERS else records[:200]


def _filled(record: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in record)


def _fit(records: list[list[str]]) -> tuple[float, int]:
    """How well a separator splits the lines evenly, and into how many cells."""
    widths = Counter(len(record) for record in records if _filled(record))
    width, count = max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
    share = count / max(widths.total(), 1)
    return (share if width > 1 and share >= 0.5 else 0), width


def _header_position(records: list[list[str]], width: int) -> int:
    """The first full line. Titles are narrower, or padded with empty cells."""
    fitting = [at for at, record in enumerate(records) if _filled(record) and len(record) == width]
    most = max(_filled(records[at]) for at in fitting)
    for at in fitting:
        unnamed_index = not records[at][0].strip()  # as pandas writes it
        if _filled(records[at]) + unnamed_index >= most:
            return at
    return fitting[0]


def _read(path: Path, encoding: str) -> pa.Table:
    head = _head(path, encoding)
    if not head.strip():
        raise ValueError(f"{path} is empty.")
    split = {separator: _records(head, separator) for separator in SEPARATORS}
    separator = max(split, key=lambda separator: _fit(split[separator])[0])
    share, width = _fit(split[separator])
    if not share:  # One column: an empty line may be an empty cell, which the caller decides.
        with path.open(encoding=encoding, newline="") as file:
            cells = [",".join(record) for record in csv.reader(file)]
        return pa.table(
            {"": pa.array([cell if cell.strip() else None for cell in cells], pa.string())}
        )

    at = _header_position(split[separator], width)
    names, uneven = [f"c{place}" for place in range(width)], []

    def skip_blank(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(separator + ' \t"') and row.number > at + 1:
            uneven.append(row)
        return "skip"

    table = pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(
            column_names=names,
            encoding=encoding,
            use_threads=False,
            block_size=1 << 24,
            skip_rows_after_names=at + 1,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=skip_blank,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    if uneven:
        row = uneven[0]
        raise ValueError(
            f"Line {row.number} of {path} has {row.actual_columns} cells where the header has "
            f"{width}: {row.text[:40]!r}. Remove the line, or quote cells that hold {separator!r}."
        )
    return _tidy(table.columns, split[separator][at], path)


def _tidy(columns: list[pa.ChunkedArray], header: list[str], path: Path) -> pa.Table:
    """Without blank rows and columns, or the space that some put after each separator."""
    if all(name.startswith(" ") for name in header[1:]):
        columns = [pc.utf8_ltrim(column, " ") for column in columns]
    blank = [pc.fill_null(pc.or_(pc.utf8_is_space(c), pc.equal(c, "")), True) for c in columns]
    kept = {
        at: pc.if_else(blank[at], None, column) if pc.any(blank[at]).as_py() else column
        for at, column in enumerate(columns)
        if header[at].strip() or not pc.all(blank[at]).as_py()
    }
    table = pa.table(list(kept.values()), [header[at].strip() for at in kept])
    if pc.any(empty := reduce(pc.and_, blank)).as_py():
        table = table.filter(pc.invert(empty))
    last = [column[-1].as_py() for column in table.columns if len(column)]
    if None in last and any(cell and cell.strip().casefold() in TOTALS for cell in last):
        raise ValueError(f"The last row of {path} looks like a row of totals. Remove it.")
    return table


def read_csv(path: Path, encoding: str) -> pa.Table:
    """A table of strings. A file of one column comes back whole, header and all, under no name."""
    try:
        return _read(path, encoding)
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Save it as UTF-8, or name its "
            "encoding, such as --encoding cp1252 or utf-16."
        ) from None


def _share(column: pa.ChunkedArray, pattern: str) -> float:
    return pc.mean(pc.match_substring_regex(column, pattern)).as_py() or 0.0


def looks_numeric(column: pa.ChunkedArray) -> bool:
    """Mostly numbers or vectors. Any odd cells are then errors, not a reason to ignore it."""
    head = pc.utf8_trim_whitespace(column.drop_null()[:1000])
    return _share(head, NUMBER) > 0.5 or _share(head, r"^\[\s*[+-]?\.?\d") > 0.5


def parse_numbers(column: pa.ChunkedArray, name: str) -> pa.Array:
    """Floats, or lists of floats for cells such as "[0.1, 0.2]"."""
    text = pc.utf8_trim_whitespace(column).combine_chunks()
    if _share(text[:1000], r"^\[") > 0.5:
        cells = pc.split_pattern_regex(pc.utf8_trim(text, "[] \t\r\n"), r"[,\s]+")
        values = _floats(cells.flatten(), name, pc.list_parent_indices(cells))
        return pa.ListArray.from_arrays(cells.offsets, values)
    if pc.any(pc.match_substring(text, ",")).as_py():
        with_comma = text.filter(pc.match_substring(text, ","))
        if (
            _share(with_comma, r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$") == 1
            or _share(text, r"\.") > 0
        ):
            raise ValueError(
                f"In column {name!r}, the comma of {with_comma[0].as_py()!r} could mark decimals "
                "or thousands. Save the numbers with a decimal point and no thousands separator."
            )
        text = pc.replace_substring(text, ",", ".")
    return _floats(text, name, None)


def _floats(text: pa.Array, name: str, rows: pa.Array | None) -> pa.Array:
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        valid = pc.match_substring_regex(text, r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$")
        at = pc.index(valid, False).as_py()
        raise ValueError(
            f"Column {name!r} has {text[at].as_py()!r} in row {at if rows is None else rows[at]}, "
            "which is not a number. Correct it, or choose the features with --feature-columns."
        ) from None
