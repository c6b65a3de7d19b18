"""A CSV file with new labels. Every line that needs no change stays as it was typed."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from annreg.files.csv_layout import Layout
from annreg.files.csv_records import (
    QUOTE,
    Dialect,
    cells_of,
    noting,
    open_text,
    records,
    text_writer,
)
from annreg.files.source import TextOptions
from annreg.files.spreadsheet import unguarded


def _line(cells: list[str], dialect: Dialect) -> str:
    def quoted(cell: str) -> str:
        is_plain = not dialect.quotes or not any(
            mark in cell for mark in f'{dialect.separator}"\r\n'
        )
        return cell if is_plain else QUOTE + cell.replace(QUOTE, 2 * QUOTE) + QUOTE

    return (dialect.separator + " " * dialect.spaced).join(map(quoted, cells))


def rewrite_csv(
    path: Path,
    options: TextOptions,
    layout: Layout,
    changed: dict[int, dict[str, Any]],
    is_kept: np.ndarray,
    out: BinaryIO,
) -> None:
    dialect, row, lines = layout.dialect, 0, list[str]()
    names = unguarded(pa.array(layout.header)).to_pylist()
    with open_text(path, options) as file, text_writer(out, path, options) as writer:
        for number, record in enumerate(records(path, noting(file, lines), dialect)):
            text = "".join(lines)
            lines.clear()
            if number >= layout.n_records_before_rows and not record.is_blank:
                if row in changed:
                    cells = cells_of(record, dialect)
                    for name, label in changed[row].items():
                        cells[names.index(name)] = label or ""
                    text = _line(cells, dialect) + text[len(text.rstrip("\r\n")) :]
                text, row = text if is_kept[row] else "", row + 1
            writer.write(text)
