"""Array routines that several layers share, mostly for rows that keep a few of many columns."""

import numpy as np
import scipy.sparse

from annreg.runtime.blocks import batches
from annreg.runtime.workspace import require_memory

SORTED_ROWS = 4096  # at a time, since argsort takes eight bytes a value


def rows_to_csr(
    values: np.ndarray, columns: np.ndarray, keep: np.ndarray, n_columns: int
) -> scipy.sparse.csr_array:
    starts = np.concatenate([[0], np.cumsum(keep.sum(axis=1))])
    starts = starts.astype(np.int32 if starts[-1] <= np.iinfo(np.int32).max else np.int64)
    return scipy.sparse.csr_array((values[keep], columns[keep], starts), (len(values), n_columns))


def sum_by_row(values: np.ndarray, row: np.ndarray, n_rows: int) -> np.ndarray:
    """Adds up the rows of ``values`` that have the same ``row``, which is sorted."""
    starts = np.append(0, np.cumsum(np.bincount(row, minlength=n_rows)))
    members = np.ones(len(row), np.float32), np.arange(len(row)), starts
    return scipy.sparse.csr_array(members, (n_rows, len(row))) @ values


def dense_probabilities(
    proba: np.ndarray, columns: np.ndarray, n_classes: int, what: str, instead: str
) -> np.ndarray:
    """The classes that were not kept split what is left evenly.

    If that does not fit in memory, the error says ``what`` was asked for and what to use instead.
    """
    n_rows, n_kept = proba.shape
    require_memory(
        n_rows * n_classes * proba.itemsize, f"{what} of {n_rows:,} × {n_classes:,}", instead
    )
    remainder = np.maximum(1 - proba.sum(axis=1, keepdims=True), 0)
    dense = np.empty((n_rows, n_classes), proba.dtype)
    dense[:] = remainder / max(n_classes - n_kept, 1)
    np.put_along_axis(dense, columns, proba, axis=1)
    return dense


def largest_of_rows(
    values: np.ndarray, columns: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's ``count`` largest values, largest first, and their columns."""
    order = np.empty((len(values), min(count, values.shape[1])), np.intp)
    for rows in batches(len(values), SORTED_ROWS):
        order[rows] = np.argsort(-values[rows], axis=1)[:, :count]
    return np.take_along_axis(values, order, axis=1), np.take_along_axis(columns, order, axis=1)


def rows_with(wanted: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """For each wanted code, a row that has it, or -1. A code may be -1 too."""
    row_of_code = np.full(max(codes.max(), wanted.max()) + 2, -1)
    row_of_code[codes] = np.arange(len(codes))
    return row_of_code[wanted]


def leading_axes(
    sample: np.ndarray, count: int, n_iterations: int, rng: np.random.Generator
) -> np.ndarray:
    """feature × axis, spanning about the principal subspace, in time linear in the features."""
    axes = rng.standard_normal((sample.shape[1], count), np.float32)
    for _ in range(n_iterations):
        axes = np.linalg.qr(sample.T @ (sample @ axes))[0]
    return axes


def is_among(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each int32 of ``values``, whether the same row of ``others`` holds it."""
    row_offsets = np.arange(len(values), dtype=np.int64)[:, None] << 32
    wanted, held = values + row_offsets, (np.sort(others) + row_offsets).ravel()
    return held[np.searchsorted(held, wanted).clip(max=len(held) - 1)] == wanted
