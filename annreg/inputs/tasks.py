"""Which kind of label y holds."""

from typing import Any

import numpy as np
import scipy.sparse

from annreg.inputs.annotations import long_columns
from annreg.inputs.columns import encode, is_collection, to_numpy
from annreg.inputs.forms import Grid, as_grid, marks_of_grid
from annreg.inputs.labels import (
    MAX_FRACTIONAL_CLASSES,
    MIN_ROWS_PER_FRACTION,
    as_numbers,
    looks_measured,
)

READINGS = {
    "classes": "one class a row",
    "annotators": "one answer from each annotator",
    "multilabel": "several labels a row",
    "regression": "measurements",
}
MEASURED_FRACTIONS = 50  # Nobody names so many classes by fractions that are not text.
SPAN_OF_CODES = 2  # Class numbers, with gaps, span at most this many times their count.


def _ambiguous(what: str, *tasks: str) -> ValueError:
    choices = ", or ".join(f"{task!r} for {READINGS[task]}" for task in tasks)
    return ValueError(f"y {what}, which can be read in more than one way. Set the task: {choices}.")


def _of_grid(grid: Grid, is_nested: bool) -> str:
    if (found := marks_of_grid(grid)) is None:
        if not is_nested:
            raise ValueError(
                f"y has {len(grid.columns):,} columns. If each is an annotator's, set the task "
                "'annotators'. For 'multilabel' they must hold 0 and 1. 'classes' and "
                "'regression' take one column."
            )
        raise _ambiguous(
            f"has {len(grid.columns):,} values in every row", "annotators", "multilabel"
        )
    marks, partly_blank = found
    sizes = np.diff(marks.matrix.indptr)[~marks.is_blank]
    if not len(partly_blank) and np.all(sizes == 1):
        return "classes"
    tasks = ["classes"] * int(not len(partly_blank) and sizes.max() <= 1) + ["multilabel"]
    tasks += ["annotators"] * (not scipy.sparse.issparse(grid.values))
    if len(tasks) > 1:
        raise _ambiguous("is a matrix of 0 and 1", *tasks)
    return tasks[0]


def _of_values(column: np.ndarray) -> str:
    distinct, codes = encode(column)
    if len(distinct) <= MAX_FRACTIONAL_CLASSES or (numbers := as_numbers(distinct)) is None:
        return "classes"
    sizes, is_text = np.bincount(codes[codes >= 0]), isinstance(distinct[0], str)
    what = f"has {len(distinct):,} different numbers in {sizes.sum():,} rows"
    if looks_measured(distinct, sizes.sum()):
        return "regression"
    if is_text:
        return "classes"
    if np.any(numbers != np.round(numbers)):
        if len(distinct) > MEASURED_FRACTIONS:
            return "regression"
        raise _ambiguous(what, "regression", "classes")
    # Whole numbers are prices, counts or ages as often as they are the ids of tiny classes.
    is_dense = np.ptp(numbers) <= SPAN_OF_CODES * len(numbers)
    is_float = column.dtype.kind == "f" and codes.min() >= 0
    has_few_rows = len(distinct) > sizes.sum() / MIN_ROWS_PER_FRACTION
    if (is_float and has_few_rows and numbers.min() > 1) or (
        not is_dense and np.count_nonzero(sizes == 1) > sizes.sum() / 2
    ):
        raise _ambiguous(what, "regression", "classes")
    return "classes"


def recognise_task(y: Any) -> str:
    if long_columns(y) is not None:
        return "annotators"
    if (grid := as_grid(y)) is not None and len(grid.columns) > 1:
        return _of_grid(grid, is_nested=len(getattr(y, "shape", ())) != 2)
    if (
        scipy.sparse.issparse(y)
        or (column := to_numpy(y) if grid is None else grid.values[:, 0]).ndim != 1
    ):
        return "classes"  # Which has the error for it.
    if column.dtype == object and any(map(is_collection, set(map(type, column)))):
        is_boxed = all(is_collection(type(each)) and len(each) == 1 for each in column)
        return "classes" if is_boxed else "multilabel"
    return _of_values(column)
