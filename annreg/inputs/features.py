"""X as a real matrix, without copying it where that can be avoided."""

from typing import Any

import numpy as np
import scipy.sparse

from annreg.inputs.containers import from_tensor, is_frame
from annreg.inputs.messages import name_rows
from annreg.inputs.vectors import stack_vectors
from annreg.runtime.workspace import require_memory


def as_matrix(X: Any) -> np.ndarray:
    X = from_tensor(X)
    if is_frame(X):
        from annreg.inputs.frames import frame_to_matrix

        X = frame_to_matrix(X)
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
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"X must hold real numbers, not {matrix.dtype}. Embed or encode it.")
    if matrix.ndim != 2:
        way_out = "X.reshape(-1, 1) for one feature" if matrix.ndim < 2 else "X.reshape(len(X), -1)"
        raise ValueError(f"X must be 2-D, rows × features, not {matrix.shape}. Use {way_out}.")
    if 0 in matrix.shape:
        raise ValueError(f"X is empty, with shape {matrix.shape}. It needs a row and a feature.")
    return matrix
