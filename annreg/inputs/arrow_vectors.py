"""Arrow's list and tensor columns as a matrix."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annreg.inputs.vectors import require_one_length


def storage_type(arrow_type: pa.DataType) -> pa.DataType:
    return getattr(arrow_type, "storage_type", arrow_type)


def is_list_type(arrow_type: pa.DataType) -> bool:
    """Lists of every layout, and tensors, which are stored as lists."""
    return hasattr(storage_type(arrow_type), "value_field")


def stack_pieces(pieces: Iterable[pa.Array], n_rows: int) -> np.ndarray:
    """Copies a piece at a time, so that a reader can hand them over as it goes."""
    matrix, lengths, start = np.empty((0, 0)), np.zeros(n_rows, np.int64), 0
    for piece in filter(len, pieces):
        vectors = getattr(piece, "storage", piece)
        rows = slice(start, start + len(vectors))
        start = rows.stop
        lengths[rows] = pc.list_value_length(vectors).fill_null(0).to_numpy()
        if not lengths[0] or (lengths[rows] != lengths[0]).any():
            continue  # The error below needs every row's length.
        block = vectors.flatten().to_numpy(zero_copy_only=False).reshape(len(vectors), -1)
        if len(block) == n_rows:
            return block
        if not rows.start:
            matrix = np.empty((n_rows, block.shape[1]), block.dtype)
        if len(matrix):
            matrix = matrix.astype(np.result_type(matrix, block), copy=False)
            matrix[rows] = block
    require_one_length(lengths)
    return matrix
