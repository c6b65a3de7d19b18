"""pandas, Polars and Arrow data, through narwhals."""

from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from annreg.inputs.arrow_vectors import is_list_type, stack_pieces
from annreg.inputs.vectors import stack_vectors
from annreg.runtime.workspace import Allocator

PEEKED_ROWS = 100  # of a column of objects, enough to get past a few missing values


def _arrow_pieces(column: nw.Series[Any]) -> list[pa.Array]:
    """Left in pieces, since one Arrow list array holds at most 2³¹ values."""
    native = column.to_native()
    if column.implementation.is_pandas():
        native = pa.array(native)
    elif not isinstance(native, pa.ChunkedArray):
        native = column.to_arrow()
    return native.chunks if isinstance(native, pa.ChunkedArray) else [native]


def holds_vectors(column: nw.Series[Any]) -> bool:
    if column.dtype == nw.Object:
        return any(
            isinstance(value, list | tuple | np.ndarray) for value in column.head(PEEKED_ROWS)
        )
    if column.dtype == nw.Unknown:  # narwhals knows neither tensors nor list views.
        native = column.to_native()
        if isinstance(native, pa.ChunkedArray):
            return is_list_type(native.type)
        return is_list_type(getattr(native.dtype, "pyarrow_dtype", pa.null()))
    return column.dtype in (nw.List, nw.Array)


def holds_numbers(column: nw.Series[Any]) -> bool:
    return column.dtype.is_numeric() or column.dtype == nw.Boolean


def _column_block(column: nw.Series[Any], empty: Allocator) -> np.ndarray:
    if holds_vectors(column) and column.dtype == nw.Object:
        return stack_vectors(column.to_numpy())
    if holds_vectors(column):
        return stack_pieces(_arrow_pieces(column), len(column), empty)
    values = column.to_numpy()
    # narwhals knows neither float16 nor numbers held as objects; NumPy judges those.
    if holds_numbers(column) or column.dtype in (nw.Object, nw.Unknown) or values.dtype.kind == "f":
        return values[:, None]
    raise ValueError(
        f"Column {column.name!r} of X holds {column.dtype}, not numbers. Drop, encode or embed it."
    )


def frame_to_matrix(X: Any, empty: Allocator) -> np.ndarray:
    """Numeric columns and columns of vectors, side by side."""
    if isinstance(X, pa.Array):
        X = pa.chunked_array([X])
    elif isinstance(X, pa.RecordBatch):
        X = pa.table(X)
    frame = nw.from_native(X, allow_series=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if 0 in frame.shape:
        return np.empty((len(frame), 0))
    if isinstance(frame, nw.Series):
        return _column_block(frame, empty)
    if all(dtype.is_float() for dtype in frame.schema.values()):
        return frame.to_numpy()  # No copy, for a frame that wraps one array.
    blocks = [_column_block(column, empty) for column in frame.iter_columns()]
    return blocks[0] if len(blocks) == 1 else np.concatenate([block.T for block in blocks]).T
