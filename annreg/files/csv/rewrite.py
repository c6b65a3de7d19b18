"""A CSV file with new labels. Every line that needs no change stays as it was typed."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from annreg.files.csv.layout import Layout
from annreg.files.csv.records import QUOTE, Dialect, cells_of, noting, quoted, records
from annreg.files.source import TextOptions
from annreg.files.spreadsheet import unguarded
from annreg.files.text_files import open_text, text_writer


def _cell(text: str, dialect: Dialect) -> str:
    breaks_line = any(mark in text for mark in f"{dialect.separator}\r\n")
    if dialect.quotes:
        return quoted(text) if breaks_line or QUOTE in text else text
    if breaks_line:
        raise ValueError(f"A file without quotes cannot hold {text!r}. Write another format.")
    return text


def _line(cells: list[str], dialect: Dialect) -> str:
    separator = dialect.separator + " " * dialect.spaced
    return separator.join(_cell(text, dialect) for text in cells)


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
