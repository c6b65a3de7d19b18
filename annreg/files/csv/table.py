"""CSV as people save it: any usual separator, a title above the header, empty rows.

Every cell is read as text, so that labels stay as typed. Features become numbers afterwards.
"""

import io
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from annreg.files.arrow_types import Kind, as_text
from annreg.files.csv.layout import Layout, find_layout
from annreg.files.csv.records import QUOTE, Record, cells_of, records
from annreg.files.csv.rewrite import rewrite_csv
from annreg.files.relabelling import Relabelling, new_cells
from annreg.files.source import UNNAMED, Source, TextOptions
from annreg.files.spreadsheet import guarded, unguarded
from annreg.files.tables import held, slices, table_source
from annreg.files.text_files import open_text
from annreg.files.text_numbers import VECTOR, kind_of_cells, parse_numbers, parse_vectors, typed
from annreg.inputs.messages import listing
from annreg.runtime.blocks import ceil_div
from annreg.runtime.threads import in_order
from annreg.runtime.workspace import Workspace

CSV_SUFFIXES = (".csv", ".tsv", ".txt")
PIECE_CHARACTERS = 1 << 22  # Arrow parses this much at once, so the file is not held twice.
MAX_BLOCKS = 4  # of a piece. Smaller ones would leave each column in too many chunks.
TOTALS = ("total", "totals", "grand total", "sum")
SHOWN_CHARACTERS = 40  # of a line, in a message


def _checked(path: Path, row: Record, layout: Layout) -> str:
    if row.n_cells != len(layout.header):
        separator = layout.dialect.separator
        start = separator.join(cells_of(row, layout.dialect))[:SHOWN_CHARACTERS]
        raise ValueError(
            f"Line {row.line_number} of {path} has {row.n_cells} cells where the header has "
            f"{len(layout.header)}: {start!r}. Remove the line, or quote cells that hold "
            f"{separator!r}."
        )
    return row.text


def _parse_if_plain(text: str, layout: Layout) -> pa.Table | None:
    """Lines that have no quote, that all fit the header, and of which none can be blank."""
    if QUOTE in text or layout.dialect.spaced:
        return None
    try:
        table = _parse(text, layout, min(pa.cpu_count(), MAX_BLOCKS))
    except pa.ArrowInvalid:
        return None
    first = table.column(0)
    return None if first.null_count or pc.any(pc.utf8_is_space(first)).as_py() else table


def _pieces(path: Path, file: TextIO, layout: Layout) -> Iterator[pa.Table]:
    """Only a piece that is not plain is checked line by line, which takes twice as long."""
    *_, last = islice(records(path, file, layout.dialect), layout.n_records_before_rows)
    line_number = last.line_number + last.n_lines - 1
    while text := file.read(PIECE_CHARACTERS) + file.readline():
        if table := _parse_if_plain(text, layout):
            line_number += len(table)
            yield table
            continue
        lines, kept = io.StringIO(text, newline=""), []
        for row in records(path, chain(lines, file), layout.dialect, line_number):
            line_number += row.n_lines
            if not row.is_blank:
                kept.append(_checked(path, row, layout))
            if lines.tell() == len(text):
                break
        if kept:
            yield _parse("\n".join([*kept, ""]), layout)


def _parse(text: str, layout: Layout, n_blocks: int = 1) -> pa.Table:
    """The blocks are parsed side by side. A line that is longer than one is an error."""
    names, content = [str(place) for place in range(len(layout.header))], text.encode()
    return pyarrow.csv.read_csv(
        pa.BufferReader(content),
        pyarrow.csv.ReadOptions(column_names=names, block_size=ceil_div(len(content), n_blocks)),
        pyarrow.csv.ParseOptions(
            delimiter=layout.dialect.separator, newlines_in_values=True, ignore_empty_lines=False
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )


def _read_table(
    path: Path, file: TextIO, layout: Layout, workspace: Workspace
) -> dict[str, pa.ChunkedArray]:
    if not (pieces := held(_pieces(path, file, layout), workspace)):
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


def csv_source(path: Path, options: TextOptions, workspace: Workspace) -> Source:
    layout = find_layout(path, options)
    with open_text(path, options) as file:
        if layout.header:
            columns = _read_table(path, file, layout, workspace)
        else:
            columns = {UNNAMED: _read_list(records(path, file, layout.dialect), layout)}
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

    def table_of(names: list[str], convert: Callable[[str], Any]) -> pa.Table:
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            converted = in_order(lambda name: pool.submit(convert, name), names, pa.cpu_count())
            pairs = zip(names, converted, strict=True)
            parts = held((pa.table({name: values}) for name, values in pairs), workspace)
        return pa.table({name: part[name] for name, part in zip(names, parts, strict=True)})

    def numbers(names: list[str]) -> np.ndarray:
        return table_source(path, table_of(names, parsed), workspace).numbers(names)

    def stored(name: str) -> Any:
        return typed(unguarded(columns[name]), kinds[name], name)

    def rewrite(changes: list[Relabelling], out: BinaryIO) -> None:
        added = (guarded(as_text(pa.array(each.added))).to_pylist() for each in changes)
        changes = [replace(each, added=texts) for each, texts in zip(changes, added, strict=True)]
        cells = new_cells(changes, columns.__getitem__)
        rewrite_csv(path, options, layout, cells, changes[0].is_kept, out)

    return Source(
        path,
        kinds,
        column,
        numbers,
        stored,
        pieces=lambda: slices(table_of(list(columns), stored)),
        rewrite=rewrite,
        is_list=not layout.header,
    )
