"""CSV as people save it: any usual separator, a title above the header, empty rows.

Every cell is read as text, so that labels stay as typed. Features become numbers afterwards.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from annreg.files.csv_layout import Layout, find_layout
from annreg.files.csv_numbers import VECTOR, kind_of_cells, parse_numbers, parse_vectors
from annreg.files.csv_records import Record, cells_of, open_text, records
from annreg.files.source import UNNAMED, Kind, Source, TextOptions
from annreg.files.spreadsheet import unguarded
from annreg.inputs.messages import listing

PIECE_CHARACTERS = 1 << 24  # Arrow parses this much at once, so the file is not held twice.
TOTALS = ("total", "totals", "grand total", "sum")
SHOWN_CHARACTERS = 40  # of a line, in a message


def _pieces(path: Path, rows: Iterator[Record], layout: Layout) -> Iterator[list[str]]:
    piece, size = [], 0
    for row in rows:
        if row.is_blank:
            continue
        if row.n_cells != len(layout.header):
            separator = layout.dialect.separator
            start = separator.join(cells_of(row, layout.dialect))[:SHOWN_CHARACTERS]
            raise ValueError(
                f"Line {row.line_number} of {path} has {row.n_cells} cells where the header has "
                f"{len(layout.header)}: {start!r}. Remove the line, or quote cells that hold "
                f"{separator!r}."
            )
        piece.append(row.text)
        size += len(row.text)
        if size >= PIECE_CHARACTERS:
            yield piece
            piece, size = [], 0
    if piece:
        yield piece


def _parse(piece: list[str], layout: Layout) -> pa.Table:
    names = [str(place) for place in range(len(layout.header))]
    content = "\n".join([*piece, ""]).encode()
    return pyarrow.csv.read_csv(
        pa.BufferReader(content),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content)),
        pyarrow.csv.ParseOptions(delimiter=layout.dialect.separator, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )


def _read_table(path: Path, rows: Iterator[Record], layout: Layout) -> dict[str, pa.ChunkedArray]:
    rows = islice(rows, layout.n_records_before_rows, None)
    if not (pieces := [_parse(piece, layout) for piece in _pieces(path, rows, layout)]):
        raise ValueError(f"{path} has a header but no rows.")
    names = unguarded(pa.array(layout.header)).to_pylist()
    columns = [
        (name, column)
        for name, column in zip(names, pa.concat_tables(pieces).columns, strict=True)
        if name or column.null_count < len(column)
    ]
    if repeated := [name for name, n in Counter(name for name, _ in columns).items() if n > 1]:
        raise ValueError(
            f"{path} repeats {listing(repeated)} in its header. Give each column its own name."
        )
    last = [(column[-1].as_py() or "").strip().casefold() for _, column in columns]
    if "" in last and any(cell in TOTALS for cell in last):
        raise ValueError(f"The last row of {path} looks like a row of totals. Remove it.")
    return dict(columns)


def _read_list(rows: Iterator[Record], layout: Layout) -> pa.ChunkedArray:
    """Empty lines are kept: only the number of rows tells whether they are unlabelled rows."""
    separator = layout.dialect.separator
    lines = [
        None if row.is_blank else separator.join(cells_of(row, layout.dialect)) for row in rows
    ]
    return pa.chunked_array([pa.array(lines, pa.string())])


def csv_source(path: Path, options: TextOptions) -> Source:
    layout = find_layout(path, options)
    with open_text(path, options) as file:
        rows = records(path, file, layout.dialect)
        if layout.header:
            columns = _read_table(path, rows, layout)
        else:
            columns = {UNNAMED: _read_list(rows, layout)}
    kinds = {name: kind_of_cells(cells) for name, cells in columns.items()}

    def column(name: str) -> Any:
        return unguarded(pc.if_else(pc.utf8_is_space(columns[name]), None, columns[name]))

    def parsed(name: str) -> Any:
        cells = columns[name]
        if kinds[name] is not Kind.VECTORS:
            return parse_numbers(cells, name)
        if not layout.header:
            cells = cells.drop_null()
            cells = cells if VECTOR.match(cells[0].as_py()) else cells[1:]
        return parse_vectors(cells, name)

    def numbers(names: list[str]) -> pa.Table:
        return pa.table({name: parsed(name) for name in names})

    return Source(path, kinds, column, numbers, is_list=not layout.header)
