"""Several annotators' answers: rows × annotators with gaps, or a long table of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import scipy.sparse

from annreg.arrays import sum_by_row
from annreg.inputs.columns import as_column, encode, is_collection, require_rows, to_numpy
from annreg.inputs.containers import column_names, is_table, unboxed
from annreg.inputs.forms import BLOCK_VALUES, Grid, as_grid
from annreg.inputs.labels import UNLABELLED, Labels, as_labels, as_numbers, looks_measured
from annreg.inputs.messages import listing, name_rows
from annreg.inputs.targets import entries_of_rows
from annreg.runtime.blocks import Rows, batches, concatenated

# The second names are those of Toloka's crowd-kit.
LONG_COLUMNS = ("row", "task"), ("annotator", "worker"), ("label",)


@dataclass(frozen=True)
class Annotations:
    """The answers, in the order of their rows."""

    starts: np.ndarray  # of each row's
    annotator: np.ndarray  # a position in annotators
    label: np.ndarray  # a class number
    annotators: np.ndarray

    @cached_property
    def row(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), np.diff(self.starts))

    def take(self, rows: Rows) -> "Annotations":
        starts, at = entries_of_rows(self.starts, rows)
        return Annotations(starts, self.annotator[at], self.label[at], self.annotators)

    def sum_by_row(self, values: np.ndarray) -> np.ndarray:
        """Of values that have a row for each answer."""
        return sum_by_row(values, self.row, len(self.starts) - 1)

    def counts(self, n_classes: int) -> scipy.sparse.csr_array:
        """row × class"""
        places, shape = (self.row, self.label), (len(self.starts) - 1, n_classes)
        return scipy.sparse.csr_array((np.ones(len(self.label)), places), shape)


@dataclass(frozen=True, kw_only=True)
class Consensus(Labels):
    """Each row's class as the first job found it. Until then, only the classes hold."""

    task: ClassVar[str] = "annotators"

    annotations: Annotations


def long_columns(y: Any) -> list[Any] | None:
    """The row, annotator and label of a table that has such names."""
    if not (is_table(y) or isinstance(y, Mapping)):
        return None
    names = {str(name).casefold(): name for name in column_names(y)}
    found = [next((names[each] for each in usual if each in names), None) for usual in LONG_COLUMNS]
    return None if None in found else [y[name] for name in found]


def _positions(rows: np.ndarray, n_rows: int, index: Any) -> np.ndarray:
    """From positions, or from labels of X's pandas index."""
    numbers = rows.astype(float) if rows.dtype.kind in "iuf" else np.full(len(rows), np.nan)
    is_position = (numbers >= 0) & (numbers < n_rows) & (numbers == np.floor(numbers))
    if index is not None and index.is_unique and (at := index.get_indexer(rows)).min() >= 0:
        if is_position.all() and (at != numbers).any():
            raise ValueError(
                "The answers' rows could be positions in X, or labels of its pandas index. For "
                "positions pass X.to_numpy(); for labels, also use X.index.get_indexer(rows)."
            )
        return at
    if absent := list(dict.fromkeys(rows[~is_position].tolist())):
        raise ValueError(
            f"The answers name rows that X does not have: {listing(absent)}. Use positions from 0 "
            f"to {n_rows - 1}, or labels of X's pandas index."
        )
    return numbers.astype(np.intp)


def _from_long(columns: list[Any], n_rows: int, index: Any) -> tuple[np.ndarray, ...]:
    rows, annotators, labels = map(to_numpy, columns)
    if not len(rows) or not rows.shape == annotators.shape == labels.shape:
        raise ValueError("The long table of answers needs a row, an annotator and a label in each.")
    names, annotator = encode(as_column(annotators, "annotator", len(rows)))
    if len(nameless := np.flatnonzero(annotator < 0)):
        raise ValueError(f"The answers have no annotator in their {name_rows(nameless)}. Name one.")
    return _positions(unboxed(rows), n_rows, index), annotator, labels, unboxed(names)


def _from_wide(grid: Grid) -> tuple[np.ndarray, ...]:
    """Of a sparse matrix, the stored values are the answers."""
    if scipy.sparse.issparse(values := grid.values):
        entries = values.tocoo()
        return entries.row, entries.col, entries.data, grid.columns
    parts = []
    for rows in batches(len(values), max(BLOCK_VALUES // values.shape[1], 1)):
        block = values[rows]
        row, column = np.nonzero(
            np.ones(block.shape, bool) if block.dtype == object else block == block
        )
        parts.append((rows.start + row, column, block[row, column]))
    return *concatenated(parts), grid.columns


def _is_long(grid: Grid, n_rows: int) -> bool:
    """Whether three columns without those names are row, annotator and label."""
    if len(grid.columns) != len(LONG_COLUMNS) or scipy.sparse.issparse(grid.values):
        return False
    if len(grid.values) != n_rows:
        return True
    # With one answer a row, only the row numbers in its first column show it.
    rows = encode(grid.values[:, 0])[0]
    numbers = as_numbers(rows)
    counts_rows = numbers is not None and np.array_equal(np.sort(numbers), np.arange(len(rows)))
    return counts_rows and len(rows) > n_rows / 2 > len(encode(grid.values[:, 2])[0])


def _answers(y: Any, n_rows: int, index: Any) -> tuple[np.ndarray, ...]:
    """Each one's row, annotator and label, and the annotators' names."""
    if (columns := long_columns(y)) is not None:
        return _from_long(columns, n_rows, index)
    if isinstance(y, tuple) and len(y) == len(LONG_COLUMNS) != n_rows:
        return _from_long(list(y), n_rows, index)
    if (grid := as_grid(y)) is None:
        raise ValueError(
            "For the task 'annotators', y must be rows × annotators, with None or NaN for no "
            "answer, or a table with the columns row, annotator and label."
        )
    if grid.values.dtype == object and any(map(is_collection, set(map(type, grid.values.flat)))):
        raise ValueError("Some answers are lists. Give each annotator one label a row, or None.")
    if _is_long(grid, n_rows):
        return _from_long(list(grid.values.T), n_rows, index)
    require_rows("y", grid.values.shape[0], n_rows)
    return _from_wide(grid)


def _marker(labels: np.ndarray, has_gaps: bool, unlabelled: Any) -> Any:
    """Rules that abstain write -1, which beside 0 and 1 may also be a class."""
    if str(unlabelled) != "auto" or has_gaps:
        return unlabelled
    distinct, codes = encode(labels)
    numbers = as_numbers(distinct)
    if numbers is None or sorted(numbers.tolist()) != [-1, 0, 1] or (codes < 0).any():
        return unlabelled
    if np.mean(numbers[codes] == -1) > 1 / 2:
        return UNLABELLED
    raise ValueError(
        "The answers are -1, 0 and 1. Pass unlabelled=-1 if -1 means no answer, or unlabelled=None "
        "if it is a class."
    )


def as_annotations(y: Any, n_rows: int, index: Any, unlabelled: Any) -> Consensus:
    row, annotator, values, annotators = _answers(y, n_rows, index)
    if values.dtype.kind in "OU":  # An empty cell is no answer.
        values = np.where(
            [isinstance(each, str) and not each for each in values], np.array(None), values
        )
    has_gaps = len(values) < n_rows * len(annotators)
    of_answers = as_labels(values, len(values), _marker(values, has_gaps, unlabelled))
    is_answer, classes = of_answers.codes != UNLABELLED, unboxed(of_answers.classes)
    if looks_measured(classes, int(is_answer.sum())):
        raise ValueError(
            "The answers look continuous, and annotators must choose among classes. Bin them, or "
            "give their mean to the task 'regression'."
        )
    if classes.dtype.kind == "f" and np.all(
        (classes == np.round(classes)) & (abs(classes) < 2**53)
    ):
        classes = classes.astype(np.int64)  # Only the gaps made them floats.

    # An answer that is listed twice counts once.
    row, label = row[is_answer], of_answers.codes[is_answer]
    choice = annotator[is_answer].astype(np.int64) * len(classes) + label
    shape = n_rows, len(annotators) * len(classes)
    chosen = scipy.sparse.csr_array((np.ones(len(row), bool), (row, choice)), shape)
    annotator, label = (each.astype(np.int32) for each in np.divmod(chosen.indices, len(classes)))
    annotations = Annotations(chosen.indptr.astype(np.int64), annotator, label, annotators)
    unknown = np.full(n_rows, UNLABELLED, np.int32)
    consensus = Consensus(
        classes, classes, unknown, of_answers.marker, of_answers.names, annotations=annotations
    )
    return consensus.with_codes(unknown)
