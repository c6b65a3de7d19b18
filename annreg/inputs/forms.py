"""Labels that come as a 0/1 matrix or as a list for each row, and go back in the same form."""

from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from annreg.inputs.columns import encode, is_collection, is_missing, to_numpy
from annreg.inputs.containers import column_names, is_instance, is_table
from annreg.inputs.messages import name_rows
from annreg.runtime.blocks import batches
from annreg.runtime.workspace import require_memory

BLOCK_VALUES = 1 << 22  # of a dense matrix, compared at once
LISTS = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
# How 0 and 1 may be held: a text would be a label.
NUMBER_KINDS = "biuf"


@dataclass(frozen=True)
class Form:
    container: str  # "array", "frame", the name of a SciPy class, or one of LISTS
    dtype: str  # of a matrix
    columns: np.ndarray  # the labels: a matrix's columns, or all that the lists hold

    @property
    def is_matrix(self) -> bool:
        return self.container not in LISTS

    def matrix(self, marks: scipy.sparse.csr_array, is_blank: np.ndarray, index: Any) -> Any:
        """Rows that are blank are NaN if the type has it."""
        marks = marks.astype(self.dtype if self.dtype != "float16" else np.float32)
        if self.container not in ("array", "frame"):
            return getattr(scipy.sparse, self.container)(marks)
        size = np.prod(marks.shape, dtype=float) * marks.dtype.itemsize
        require_memory(int(size), "A dense matrix of labels", "a sparse y")
        dense = marks.toarray().astype(self.dtype, copy=False)
        if dense.dtype.kind == "f":
            dense[is_blank] = np.nan
        if self.container == "array":
            return dense
        import pandas as pd

        return pd.DataFrame(dense, index, self.columns)


class Marks(NamedTuple):
    """Which labels each row has."""

    matrix: scipy.sparse.csr_array  # of ones; those of lists are in the order given
    is_blank: np.ndarray  # for a row that is unlabelled, which differs from having no label
    form: Form


class Grid(NamedTuple):
    """A y with as many values in every row."""

    values: Any  # two-dimensional, dense or sparse
    columns: np.ndarray
    container: str


def as_grid(y: Any) -> Grid | None:
    if scipy.sparse.issparse(y):
        return Grid(y, np.arange(y.shape[1]), type(y).__name__) if y.ndim == 2 else None
    if is_table(y):
        names = column_names(y)
        is_pandas = is_instance(y, "pandas", "DataFrame")
        columns = [
            to_numpy(y.iloc[:, at] if is_pandas else y[name]) for at, name in enumerate(names)
        ]
        # Side by side, NumPy would turn numbers into text.
        is_mixed = len({column.dtype.kind in NUMBER_KINDS for column in columns}) > 1
        values = np.stack(columns, axis=1, dtype=object if is_mixed else None)
        return Grid(values, to_numpy(names), "frame" if is_pandas else "array")
    values = to_numpy(y)
    if values.ndim == 1 and values.dtype == object and len(values):
        if not set(map(type, values)) <= {list, tuple, np.ndarray}:
            return None
        if len(set(map(len, values))) > 1 or not len(values[0]):
            return None
        values = to_numpy(list(chain.from_iterable(values))).reshape(len(values), -1)
    return Grid(values, np.arange(values.shape[1]), "array") if values.ndim == 2 else None


def _dense_marks(values: np.ndarray) -> tuple[scipy.sparse.csr_array, np.ndarray] | None:
    """Also how many values each row lacks."""
    if values.dtype.kind not in NUMBER_KINDS + "O":
        return None
    parts, n_gaps = [], np.empty(len(values), np.intp)
    for rows in batches(len(values), max(BLOCK_VALUES // values.shape[1], 1)):
        block = values[rows]
        is_gap = (
            np.vectorize(is_missing, [bool])(block) if block.dtype == object else block != block
        )
        block = np.where(is_gap, 0, block) if is_gap.any() else block
        if not np.all((is_one := block == 1) | (block == 0)):
            return None
        parts.append(scipy.sparse.csr_array(is_one))
        n_gaps[rows] = is_gap.sum(axis=1)
    return scipy.sparse.vstack(parts, format="csr"), n_gaps


def marks_of_grid(grid: Grid) -> tuple[Marks, np.ndarray] | None:
    """None unless it holds only 0, 1 and gaps. Also gives the rows that are blank only in part."""
    values = grid.values
    if scipy.sparse.issparse(values):
        matrix, n_gaps = scipy.sparse.csr_array(values, copy=True), np.zeros(values.shape[0])
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        if (matrix.data != 1).any():
            return None
    elif (found := _dense_marks(values)) is None:
        return None
    else:
        matrix, n_gaps = found
    is_blank = n_gaps == values.shape[1]
    form = Form(
        grid.container, "float64" if values.dtype == object else values.dtype.name, grid.columns
    )
    return Marks(matrix.astype(np.int8), is_blank, form), np.flatnonzero((n_gaps > 0) & ~is_blank)


def marks_of_lists(y: Any, name: str) -> Marks:
    """A label on its own is a list of one."""
    rows: list[Any] = np.atleast_1d(to_numpy(y)).tolist()
    kinds = {kind for kind in set(map(type, rows)) if is_collection(kind)}
    is_blank = np.zeros(len(rows), bool)
    for at in [at for at, row in enumerate(rows) if type(row) not in kinds]:
        is_blank[at] = is_missing(rows[at])
        rows[at] = () if is_blank[at] else (rows[at],)
    if np.ndarray in kinds:
        rows = [row.tolist() if isinstance(row, np.ndarray) else row for row in rows]
    starts = np.append(0, np.cumsum(np.fromiter(map(len, rows), np.int64, len(rows))))
    flat = list(chain.from_iterable(rows))
    if any(map(is_collection, set(map(type, flat)))) or any(
        issubclass(each, dict) for each in kinds
    ):
        raise ValueError(f"{name} must hold a flat list of labels for each row.")
    labels, codes = encode(to_numpy(flat) if flat else np.empty(0, object))
    if len(gaps := np.flatnonzero(codes < 0)):
        bad = np.unique(np.searchsorted(starts, gaps, "right") - 1)
        raise ValueError(
            f"{name} has a missing value among the labels of {name_rows(bad)}. Remove it; None in "
            "place of the whole list leaves a row unlabelled."
        )
    matrix = scipy.sparse.csr_array(
        (np.ones(len(codes), np.int8), codes, starts), (len(rows), len(labels))
    )
    container = kinds.pop().__name__ if len(kinds) == 1 else "list"
    return Marks(matrix, is_blank, Form(container if container in LISTS else "list", "", labels))


def read_marks(y: Any, name: str, n_columns: int | None = None) -> Marks:
    """A matrix if it holds only 0 and 1, in ``n_columns`` if those are known; else lists."""
    grid = as_grid(y)
    is_nested = grid is not None and len(getattr(y, "shape", ())) != 2
    if grid is None or (is_nested and n_columns not in (None, len(grid.columns))):
        return marks_of_lists(y, name)
    # Lists of one label each may well hold only 0 and 1.
    found = None if is_nested and len(grid.columns) == 1 != n_columns else marks_of_grid(grid)
    if found is None:
        if is_nested or grid.values.dtype.kind == "U":
            return marks_of_lists(y, name)
        raise ValueError(
            f"{name} is a matrix with values other than 0 and 1. Give each label a column of 0 and "
            "1, or give each row a list of its labels."
        )
    marks, partly_blank = found
    if len(partly_blank):
        raise ValueError(
            f"{name} has gaps beside values in {name_rows(partly_blank)}. Fill them with 0, or "
            "leave the whole row blank to make it unlabelled."
        )
    if n_columns not in (None, len(grid.columns)):
        raise ValueError(f"{name} has {len(grid.columns):,} columns, and y has {n_columns:,}.")
    return marks


def one_hot_column(marks: Marks, columns: np.ndarray, name: str) -> np.ndarray:
    """The one label of each row, or None."""
    sizes = np.diff(marks.matrix.indptr)
    if len(several := np.flatnonzero(sizes > 1)):
        raise ValueError(
            f"{name} has several labels in {name_rows(several)}. For that, use task 'multilabel'."
        )
    if sizes.all():
        return columns[marks.matrix.indices]
    column = np.full(len(sizes), None)
    column[sizes > 0] = columns[marks.matrix.indices]
    return column
