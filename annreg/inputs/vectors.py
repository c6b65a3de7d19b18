"""Columns that hold a vector in each row."""

from typing import Any

import numpy as np

from annreg.inputs.messages import name_rows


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
