"""Arrow's list and tensor columns as a matrix."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annreg.inputs.vectors import require_one_length
from annreg.runtime.workspace import Allocator


def storage_type(arrow_type: pa.DataType) -> pa.DataType:
    return getattr(arrow_type, "storage_type", arrow_type)


def is_list_type(arrow_type: pa.DataType) -> bool:
    """Lists of every layout, and tensors, which are stored as lists."""
    return hasattr(storage_type(arrow_type), "value_field")


def stack_blocks(blocks: Iterable[np.ndarray], n_rows: int, empty: Allocator) -> np.ndarray:
    """Copies a block of rows at a time, so that a reader can hand them over as it goes."""
    matrix, start = np.empty((0, 0)), 0
    for block in blocks:
        if len(block) == n_rows:
            return block
        dtype = np.result_type(matrix, block) if start else block.dtype
        if not start or dtype != matrix.dtype:
            matrix, narrower = empty((n_rows, block.shape[1]), dtype), matrix
            matrix[:start] = narrower[:start] if start else 0
        matrix[start : start + len(block)], start = block, start + len(block)
    return matrix


def stack_pieces(pieces: Iterable[pa.Array], n_rows: int, empty: Allocator) -> np.ndarray:
    lengths = np.zeros(n_rows, np.int64)

    def blocks() -> Iterator[np.ndarray]:
        start = 0
        for piece in filter(len, pieces):
            vectors = getattr(piece, "storage", piece)
            rows = slice(start, start + len(vectors))
            start = rows.stop
            lengths[rows] = pc.list_value_length(vectors).fill_null(0).to_numpy()
            # Else the error is raised below.
            if lengths[0] and (lengths[rows] == lengths[0]).all():
                yield vectors.flatten().to_numpy(zero_copy_only=False).reshape(len(vectors), -1)

    matrix = stack_blocks(blocks(), n_rows, empty)
    require_one_length(lengths)
    return matrix
