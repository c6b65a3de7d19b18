"""Numbers and vectors in cells of text."""

import re
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from annreg.files.arrow_types import Kind

# Numbers in any dress. Those that cannot be read are then an error, and not a column of text.
NUMBER = re.compile(r"[-+−($€£¥₹\s]*[.,]?\d[\d\s.,']*([eE][+-]?\d+)?[-)%$€£¥₹\s]*")
VECTOR = re.compile(r"\s*\[\s*[+-]?\.?\d")
READABLE = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
THOUSANDS = r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"
CODE = r"^\s*(\+|-?0\d|-?\d{19,}\s*$)"  # such as a phone number, or an id that is too long
FOR_FEATURES = "Correct it, or choose the features with --feature-columns."
SAMPLED_CELLS = 100  # A few odd cells cannot outvote the rest.


def is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell.strip()))


def kind_of_cells(column: Any) -> Kind:
    """What most cells hold. Any odd ones are then errors, not a reason to ignore the column."""
    filled = column.drop_null() if column.null_count else column
    step = max(1, len(filled) // SAMPLED_CELLS)
    cells = [filled[row].as_py() for row in range(0, len(filled), step)]
    for kind, matches in (Kind.NUMBERS, is_number), (Kind.VECTORS, VECTOR.match):
        if 2 * sum(bool(matches(cell)) for cell in cells) > len(cells):
            return kind
    return Kind.OTHER


def _floats(text: pa.Array, name: str, way_out: str, rows: pa.Array | None = None) -> pa.Array:
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        at = pc.index(pc.match_substring_regex(text, READABLE), False).as_py()
        raise ValueError(
            f"Column {name!r} has {text[at].as_py()!r} in row {at if rows is None else rows[at]}, "
            f"which is not a number. {way_out}"
        ) from None


def parse_numbers(column: pa.ChunkedArray, name: str, way_out: str = FOR_FEATURES) -> Any:
    try:
        return column.cast(pa.float64())
    except pa.ArrowInvalid:
        text = pc.utf8_trim_whitespace(column).combine_chunks()
    if len(with_comma := text.filter(pc.match_substring(text, ","))):
        has_points = pc.any(pc.match_substring(text, ".")).as_py()
        if has_points or pc.all(pc.match_substring_regex(with_comma, THOUSANDS)).as_py():
            raise ValueError(
                f"In column {name!r}, the comma of {with_comma[0].as_py()!r} could mark decimals "
                "or thousands. Save the numbers with a decimal point and no thousands separator."
            )
    return _floats(pc.replace_substring(text, ",", "."), name, way_out)


def typed(column: pa.ChunkedArray, kind: Kind, name: str) -> pa.ChunkedArray:
    """For a format with types: as numbers or vectors, unless that loses something, as in 007."""
    with suppress(ValueError):
        if kind is Kind.VECTORS and not column.null_count:
            return parse_vectors(column, name)
        if kind is Kind.NUMBERS and not pc.any(pc.match_substring_regex(column, CODE)).as_py():
            with suppress(pa.ArrowInvalid):
                return column.cast(pa.int64())
            return parse_numbers(column, name)
    return column


def parse_vectors(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """Cells such as "[0.1, 0.2]", or "[0.1 0.2]" as NumPy prints them."""
    pieces, first_row = [], 0
    for text in column.chunks:
        spaced = pc.replace_substring(pc.utf8_trim(text, "[], \t\r\n"), ",", " ")
        cells = pc.ascii_split_whitespace(spaced)
        rows = pc.add(pc.list_parent_indices(cells), first_row)
        pieces.append(
            pa.ListArray.from_arrays(cells.offsets, _floats(cells.values, name, FOR_FEATURES, rows))
        )
        first_row += len(text)
    return pa.chunked_array(pieces)
