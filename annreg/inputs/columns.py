"""Arguments that have one value a row, in whatever container they come."""

from typing import Any

import numpy as np
import scipy.sparse

from annreg.inputs.containers import from_hugging_face, from_tensor, is_instance, is_pandas
from annreg.inputs.messages import name_rows

MISSING = -1
ONE_LABEL = "For several labels or annotators a row, use find_label_issues and its task option."


def shared_index(**inputs: Any) -> Any:
    """The pandas index of the inputs that have one, or None."""
    indexes = [(name, value.index) for name, value in inputs.items() if is_pandas(value)]
    for name, index in indexes[1:]:
        if len(index) == len(indexes[0][1]) and not index.equals(indexes[0][1]):
            raise ValueError(
                f"{indexes[0][0]} and {name} have different pandas indexes, so their rows may not "
                f"match. Align them with {name}.loc[{indexes[0][0]}.index], or pass "
                f"{name}.to_numpy() to match by position."
            )
    return indexes[0][1] if indexes else None


def to_numpy(values: Any) -> np.ndarray:
    """Like ``np.asarray``, but a missing or odd value does not change the type of the others."""
    values = from_tensor(from_hugging_face(values))
    if np.ma.is_masked(values):
        return np.where(values.mask, np.array(None), values.data.astype(object))
    if isinstance(values, list | tuple):
        if len(set(map(type, values))) == 1 and not hasattr(values[0], "__iter__"):
            return np.asarray(values)
        return np.fromiter(values, object, len(values))
    if is_instance(values, "polars", "Series"):
        values = values.to_arrow()
    if hasattr(values, "to_pylist") and getattr(values, "null_count", False):
        return to_numpy(values.to_pylist())
    if getattr(values, "hasnans", False) and not isinstance(values.dtype, np.dtype):
        return np.asarray(values.astype(object))
    return np.asarray(values)


def require_rows(name: str, n_found: int, n_rows: int) -> None:
    if n_found != n_rows:
        raise ValueError(
            f"X has {n_rows:,} rows but {name} has {n_found:,}. They must have the same length."
        )


def as_column(values: Any, name: str, n_rows: int) -> np.ndarray:
    hint = f" {ONE_LABEL}" if name == "y" else ""
    if scipy.sparse.issparse(values):
        raise ValueError(f"{name} is a sparse matrix, not one value a row.{hint}")
    column = to_numpy(values)
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1:
        raise ValueError(f"{name} must be 1-D, one value a row, not of shape {column.shape}.{hint}")
    require_rows(name, len(column), n_rows)
    if column.dtype == object:
        nested: Any = tuple(kind for kind in set(map(type, column)) if is_collection(kind))
        if nested and all(isinstance(value, nested) and len(value) == 1 for value in column):
            return as_column([next(iter(value)) for value in column], name, n_rows)
        if nested:
            rows = np.flatnonzero([isinstance(value, nested) for value in column])
            raise ValueError(f"{name} has several values in {name_rows(rows)}.{hint}")
    return column


def is_collection(kind: type) -> bool:
    return hasattr(kind, "__len__") and not issubclass(kind, str | bytes)


def is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def encode(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values in order, and each row's position among them (-1 where missing)."""
    if column.dtype != object:
        present = column == column
        codes = np.full(len(column), MISSING, np.int32)
        distinct, codes[present] = np.unique(column[present], return_inverse=True)
        return distinct, codes
    values = [value for value in dict.fromkeys(column) if not is_missing(value)]
    try:
        values.sort()
    except TypeError:
        values.sort(key=lambda value: (type(value).__name__, str(value)))
    position = {value: code for code, value in enumerate(values)}
    codes = np.fromiter((position.get(value, MISSING) for value in column), np.int32, len(column))
    return np.fromiter(values, object, len(values)), codes


def as_groups(groups: Any, n_rows: int) -> np.ndarray:
    """Group numbers, with a group of its own for each row that has none."""
    if groups is None:
        return np.arange(n_rows, dtype=np.int32)
    distinct, codes = encode(as_column(groups, "groups", n_rows))
    if len(distinct) == 1 and n_rows > 1 and codes.min() == 0:
        raise ValueError("All rows are in one group, so none can vouch for another. Omit groups.")
    codes[codes < 0] = len(distinct) + np.arange(np.count_nonzero(codes < 0))
    return codes


def as_mask(mask: Any, name: str, n_rows: int) -> np.ndarray:
    if mask is None:
        return np.zeros(n_rows, bool)
    column = as_column(mask, name, n_rows)
    if column.dtype != bool and not all(
        value is not None and value in {0, 1} for value in set(column)
    ):
        raise ValueError(f"{name} must be a mask with True or False for each row, not row numbers.")
    return column.astype(bool)
