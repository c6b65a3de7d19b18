"""X as a real matrix, without copying it where that can be avoided."""

from typing import Any

import numpy as np
import scipy.sparse

from annreg.inputs.containers import from_hugging_face, from_tensor, is_extension_number, is_frame
from annreg.inputs.messages import name_rows
from annreg.inputs.vectors import stack_vectors
from annreg.runtime.workspace import Allocator, require_memory


def _require_real(dtype: np.dtype) -> None:
    if dtype.kind not in "biuf" and not is_extension_number(dtype):
        raise ValueError(
            f"X must hold real numbers, not {dtype}. Convert it with astype(float) if it holds "
            "numbers; else embed or encode it."
        )


def as_matrix(X: Any, empty: Allocator = np.empty) -> np.ndarray:
    X = from_tensor(from_hugging_face(X))
    if is_frame(X):
        from annreg.inputs.frames import frame_to_matrix

        X = frame_to_matrix(X, empty)
    elif scipy.sparse.issparse(X):
        dense_bytes = X.shape[0] * X.shape[-1] * X.dtype.itemsize
        require_memory(dense_bytes, "Sparse X made dense", "TruncatedSVD to embed it first")
        X = X.toarray()
    elif np.ma.is_masked(X):
        masked = np.flatnonzero(X.mask.reshape(len(X), -1).any(axis=1))
        raise ValueError(f"X has masked values in {name_rows(masked)}. Drop or fill them.")
    try:
        matrix = np.asarray(X)
    except ValueError:
        matrix = stack_vectors(X)
    if matrix.dtype == object and matrix.ndim == 1 and len(matrix) and np.ndim(matrix[0]):
        matrix = stack_vectors(matrix)
    if matrix.dtype == object:
        try:
            matrix = matrix.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"X must hold real numbers ({error}). Embed or encode it.") from None
    _require_real(matrix.dtype)
    if matrix.ndim != 2:
        way_out = "X.reshape(-1, 1) for one feature" if matrix.ndim < 2 else "X.reshape(len(X), -1)"
        raise ValueError(f"X must be 2-D, rows × features, not {matrix.shape}. Use {way_out}.")
    if 0 in matrix.shape:
        raise ValueError(f"X is empty, with shape {matrix.shape}. It needs a row and a feature.")
    return matrix


def _as_declared(chunk: Any, block_info: dict[Any, Any]) -> np.ndarray:
    shape, dtype = block_info[None]["chunk-shape"], block_info[None]["dtype"]
    if np.ma.is_masked(chunk):
        raise ValueError("X has masked values. Drop or fill them.")
    chunk = np.asarray(chunk.toarray() if scipy.sparse.issparse(chunk) else from_tensor(chunk))
    if chunk.shape != shape:
        raise ValueError(
            f"A chunk of the Dask array X has shape {chunk.shape}, not the declared {shape}. "
            "Declare its chunks as they are."
        )
    _require_real(chunk.dtype)
    cast = chunk.astype(dtype, copy=False)
    if dtype.kind in "biu" and chunk.dtype != dtype and not np.array_equal(cast, chunk):
        raise ValueError(
            f"The Dask array X is declared as {dtype}, which cannot hold the values of its "
            f"{chunk.dtype} chunks. Declare it as {chunk.dtype}."
        )
    return cast


def with_checked_chunks(X: Any) -> Any:
    """A Dask array whose chunks are what it declares. Dask itself takes that on trust."""
    _require_real(X.dtype)
    if np.isnan(X.size):
        X = X.copy().compute_chunk_sizes()  # It works in place.
    return X.map_blocks(_as_declared, dtype=X.dtype, meta=np.empty((0, 0), X.dtype))
