"""A text file with one label a line, where neither a header nor an empty line declares itself."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from annreg.files.arrow_types import Kind
from annreg.files.names import LABEL, LABEL_NAMES, plain
from annreg.files.text_numbers import is_number, kind_of_cells

TITLE_LINES = 20  # The header is looked for among this many.


class LabelList(NamedTuple):
    header: str  # empty if there is none
    labels: Any  # The caller reports a wrong number of them.
    warnings: tuple[str, ...] = ()


def _fitted(lines: Any, n_rows: int) -> Any:
    """The lines as ``n_rows`` labels, or None. Empty lines are unlabelled rows if need be."""
    if len(lines) - lines.null_count == n_rows:
        return lines.drop_null()
    if len(lines) >= n_rows and lines[n_rows:].null_count == len(lines) - n_rows:
        return lines[:n_rows]
    return None


def _is_unique(line: str, lines: Any) -> bool:
    return bool(pc.sum(pc.equal(lines, line)).as_py() == 1)


def _below(at: int, lines: Any, n_rows: int) -> LabelList:
    labels = _fitted(lines[at + 1 :], n_rows)
    header = lines[at].as_py().strip()
    return LabelList(header, lines[at + 1 :].drop_null() if labels is None else labels)


def _by_row_count(path: Path, lines: Any, head: dict[int, str], n_rows: int) -> LabelList:
    """Tries the first line as a label and as a header. Exactly one of them must make sense."""
    start, first = next(iter(head.items()))
    among_numbers = is_number(first) and kind_of_cells(lines) is Kind.NUMBERS
    is_like_a_label = among_numbers or not _is_unique(first, lines)
    may_be_header = not is_like_a_label or plain(first) in LABEL_NAMES
    fits_as_header = may_be_header and _fitted(lines[start + 1 :], n_rows) is not None
    if (as_labels := _fitted(lines, n_rows)) is None:
        for at, line in head.items():  # A usual name may have a title above it.
            if plain(line) in LABEL_NAMES and _is_unique(line, lines):
                return _below(at, lines, n_rows)
        if fits_as_header or not is_like_a_label:
            return _below(start, lines, n_rows)
        return LabelList("", lines.drop_null())
    if is_like_a_label and not fits_as_header:
        return LabelList("", as_labels)
    way_out = f"if it is a label, add the line {LABEL!r} above it"
    if fits_as_header and not is_like_a_label and lines[start : start + n_rows].null_count:
        # An empty line amid the labels is how spreadsheets save an unlabelled row.
        warning = f"took {first!r} in {path} for a header, and empty lines for rows; {way_out}"
        return _below(start, lines, n_rows)._replace(warnings=(warning,))
    raise ValueError(
        f"The first line of {path}, {first!r}, is ambiguous: it could be a header or a label. "
        f"If it is a header, name it with --label-column; {way_out}."
    )


def read_label_list(path: Path, lines: Any, asked: str | None, n_rows: int) -> LabelList:
    filled = np.flatnonzero(lines.is_valid())[:TITLE_LINES].tolist()
    if not (head := {at: lines[at].as_py() for at in filled}):
        raise ValueError(f"{path} holds no labels.")
    for at, line in head.items():
        if plain(line) == plain(asked or LABEL) and (asked or _is_unique(line, lines)):
            return _below(at, lines, n_rows)
    if asked:
        raise ValueError(f"{path} has no column {asked!r}: it starts with {head[filled[0]]!r}.")
    return _by_row_count(path, lines, head, n_rows)
