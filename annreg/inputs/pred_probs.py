"""A model's out-of-fold probabilities, checked against the labels."""

from typing import Any

import numpy as np
import scipy.sparse

from annreg.inputs.arguments import Given
from annreg.inputs.containers import column_names, is_table
from annreg.inputs.features import as_matrix
from annreg.inputs.labels import UNLABELLED, label_text
from annreg.inputs.messages import listing, name_rows
from annreg.inputs.reading import read_rows, row_blocks
from annreg.runtime.blocks import strided_sample

SUM_TOLERANCE = 0.02  # Allows for float16, and for files with two decimals.
ORDER_ROWS, MAX_ORDER_CLASSES = 20_000, 2000  # The assignment is cubic in the classes.
# Two classes are in the wrong order if another order doubles what each gives its own label, and
# that gain is this many standard errors.
ORDER_GAIN, ORDER_Z = 2.0, 5.0


def as_pred_probs(pred_probs: Any, given: Given) -> np.ndarray:
    """rows × classes, in the order of the classes."""
    if not given.labels.are_classes:
        raise ValueError(f"The task {given.labels.task!r} takes no pred_probs. Leave them out.")
    labels = given.columns
    try:
        matrix = as_matrix(pred_probs)
    except ValueError as error:
        raise ValueError(f"pred_probs must be numbers, rows × classes. As for X: {error}") from None
    shape, names = (len(labels.codes), len(labels.classes)), list(map(label_text, labels.classes))
    if matrix.shape != shape:
        raise ValueError(
            f"pred_probs has shape {matrix.shape}, not {shape}. It needs a row for each row of X, "
            f"and a column for each class: {listing(names)}."
        )
    if is_table(pred_probs):
        columns = list(map(label_text, column_names(pred_probs)))
        if columns != names and sorted(columns) == sorted(names):
            matrix = matrix[:, [columns.index(name) for name in names]]
    _check_values(matrix)
    _check_order(matrix, labels.codes, names)
    return matrix


def _check_values(matrix: np.ndarray) -> None:
    for rows in row_blocks(matrix):
        block = read_rows(matrix, rows)
        is_valid = (block >= 0).all(axis=1) & (abs(block.sum(axis=1) - 1) <= SUM_TOLERANCE)
        if len(bad_rows := rows.start + np.flatnonzero(~is_valid)):
            raise ValueError(
                "pred_probs must not be negative, and must add up to 1 in each row; see "
                f"{name_rows(bad_rows)}. Take the softmax of logits."
            )


def _check_order(matrix: np.ndarray, codes: np.ndarray, names: list[str]) -> None:
    if len(names) > MAX_ORDER_CLASSES:
        return
    from scipy.optimize import linear_sum_assignment

    rows = np.flatnonzero(codes != UNLABELLED)
    rows = rows[strided_sample(len(rows), ORDER_ROWS)]
    proba, label, at = read_rows(matrix, rows), codes[rows], np.arange(len(rows))
    members = scipy.sparse.csr_array((np.ones(len(rows)), (label, at)), (len(names), len(rows)))
    best_column = linear_sum_assignment(members @ proba, maximize=True)[1]
    moved = np.flatnonzero(best_column[label] != label)
    if not len(moved):
        return
    as_given, reordered = proba[moved, label[moved]], proba[moved, best_column[label[moved]]]
    gains = reordered - as_given
    is_significant = gains.mean() > ORDER_Z * gains.std() / np.sqrt(len(moved))
    if is_significant and reordered.sum() > ORDER_GAIN * as_given.sum() and len(moved) > ORDER_Z**2:
        code = np.bincount(label[moved]).argmax()
        raise ValueError(
            f"The columns of pred_probs seem to be in another order: class {names[code]!r} matches "
            f"column {best_column[code]}, not {code}. Order them as {listing(names)}, or pass a "
            "data frame with the classes as column names."
        )
