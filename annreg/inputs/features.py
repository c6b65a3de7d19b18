"""X as a real matrix, without copying it where that can be avoided."""

import sys
from typing import Any

import numpy as np
import scipy.sparse

from annreg.runtime.workspace import require_memory


def name_rows(rows: np.ndarray) -> str:
    shown = ", ".join(str(row) for row in rows[:5])
    more = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
    return f"row{'s' * (len(rows) > 1)} {shown}{more}"


def is_instance(value: object, module: str, name: str) -> bool:
    """``isinstance`` that does not import the module."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def is_frame(value: object) -> bool:
    """Whether this is a table or column of pandas, Polars or Arrow."""
    homes = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    return not homes.isdisjoint(("pandas", "polars", "pyarrow", "narwhals"))


def from_tensor(value: Any) -> Any:
    if not is_instance(value, "torch", "Tensor"):
        return value
    value = value.detach().cpu()
    return (value.float() if "bfloat" in str(value.dtype) else value).numpy()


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


def require_one_length(lengths: np.ndarray) -> None:
    """Check the lengths of the rows' vectors, where 0 stands for a missing one."""
    if not lengths.all():
        raise ValueError(
            f"No vector in {name_rows(np.flatnonzero(lengths == 0))}. Drop or embed it."
        )
    usual = np.bincount(lengths).argmax()
    if len(odd := np.flatnonzero(lengths != usual)):
        raise ValueError(
            f"The vectors are ragged: most have length {usual}, but not {name_rows(odd)} "
            f"(length {lengths[odd[0]]}). Embed all rows with one model."
        )


def stack_vectors(vectors: Any) -> np.ndarray:
    require_one_length(np.array([len(row) if hasattr(row, "__len__") else 0 for row in vectors]))
    return np.stack(list(vectors))
