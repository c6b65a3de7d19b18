"""Several labels a row. Each distinct set of them counts as one answer."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse

from annreg.inputs.columns import is_collection, require_rows
from annreg.inputs.containers import class_names_of
from annreg.inputs.forms import LISTS, Form, Marks, read_marks
from annreg.inputs.labels import UNLABELLED, Labels, label_text
from annreg.inputs.messages import listing


def as_tuples(matrix: scipy.sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    flat = labels.astype(object)[matrix.indices].tolist()
    rows = (tuple(flat[start:stop]) for start, stop in pairwise(matrix.indptr.tolist()))
    return np.fromiter(rows, object, matrix.shape[0])


def distinct_sets(matrix: scipy.sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """The first row with each set, and each row's number among those. No row repeats a label."""
    keys = np.random.default_rng(0).integers(2**64, size=matrix.shape[1], dtype=np.uint64)
    # Two sets' sums of random keys agree once in 2⁶⁴ pairs.
    running = np.append(np.uint64(0), np.cumsum(keys[matrix.indices]))
    _, firsts, codes = np.unique(
        np.diff(running[matrix.indptr]), return_index=True, return_inverse=True
    )
    return firsts, codes.astype(np.int32)


@dataclass(frozen=True, kw_only=True)
class LabelSets(Labels):
    """The classes are tuples of labels."""

    task: ClassVar[str] = "multilabel"
    are_classes: ClassVar[bool] = False

    form: Form

    def text_of(self, label: Any) -> str:
        """A set is a JSON array."""
        if not is_collection(type(label)):
            return super().text_of(label)
        texts = sorted(set(map(self.text_of, label)))
        return json.dumps(texts, ensure_ascii=False, separators=(",", ":"))

    def choices(self) -> list[str]:
        return list(map(self.text_of, self.form.columns.tolist()))

    def parse(self, text: str) -> tuple[Any, ...]:
        try:
            texts = json.loads(text)
        except (ValueError, RecursionError):
            texts = None
        if not isinstance(texts, list) or not all(isinstance(each, str | int) for each in texts):
            raise ValueError(f'{text!r} is no list of labels. Write it as ["one", "other"].')
        return self._known(texts)

    def marks(self, sets: np.ndarray) -> scipy.sparse.csr_array:
        """Over the labels of y, so without any that reviews added."""
        rows = [
            [at for at in map(self._column_of.get, each or ()) if at is not None] for each in sets
        ]
        starts = np.cumsum([0, *map(len, rows)])
        columns = np.fromiter(chain.from_iterable(rows), np.int32, starts[-1])
        shape = len(sets), len(self.form.columns)
        return scipy.sparse.csr_array((np.ones(len(columns), np.int8), columns, starts), shape)

    def as_given(self, labels: np.ndarray, index: Any) -> Any:
        if not self.form.is_matrix:
            container = LISTS[self.form.container]
            return [None if each is None else container(each) for each in labels]
        is_blank = np.array([each is None for each in labels])
        # Most rows share their set with many others.
        distinct: dict[Any, int] = {}
        codes = [distinct.setdefault(each, len(distinct)) for each in labels]
        marks = self.marks(np.fromiter(distinct, object, len(distinct)))[codes]
        return self.form.matrix(marks, is_blank, index)

    def read(self, labels: Any, n_rows: int) -> tuple[np.ndarray, Self]:
        marks = read_marks(labels, "labels", len(self.form.columns) * self.form.is_matrix)
        require_rows("labels", len(marks.is_blank), n_rows)
        is_by_position = marks.form.is_matrix and marks.form.container != "frame"
        if is_by_position and not self.form.is_matrix:
            raise ValueError("y holds lists of labels, so give the reviews as lists too.")
        sets = as_tuples(marks.matrix, (self if is_by_position else marks).form.columns)
        codes, extended = self._codes_of_sets(map(self._known, sets))
        return np.where(marks.is_blank, UNLABELLED, codes), extended

    def with_marks(self, marks: scipy.sparse.csr_array) -> tuple[np.ndarray, Self]:
        """The codes of these rows' sets, whose columns are in order, and the labels with those."""
        firsts, codes = distinct_sets(marks)
        distinct_codes, extended = self._codes_of_sets(as_tuples(marks[firsts], self.form.columns))
        return distinct_codes[codes], extended

    def _codes_of_sets(self, sets: Iterable[tuple[Any, ...]]) -> tuple[np.ndarray, Self]:
        code_of = {each: code for code, each in enumerate(self.classes)}
        codes = np.array([code_of.setdefault(each, len(code_of)) for each in sets], np.int32)
        return codes, self.with_classes(list(code_of)[len(self.classes) :])

    def with_classes(self, new: list[Any]) -> Self:
        if not new:
            return self
        return replace(self, classes=np.append(self.classes, np.fromiter(new, object, len(new))))

    def _known(self, labels: Iterable[Any]) -> tuple[Any, ...]:
        """As the classes have them: in the order of the columns, and then any new labels."""
        columns, by_text = self.form.columns, self._column_of_text
        places = {self.text_of(each): by_text.get(self.text_of(each)) for each in labels}
        new = sorted(text for text, at in places.items() if at is None)
        if new and (self.form.is_matrix or not isinstance(columns[0], str) or "" in new):
            raise ValueError(
                f"y has no label {listing(new)}, only {listing(self.choices())}. Only lists of "
                "texts can gain a new one."
            )
        known = sorted({at for at in places.values() if at is not None})
        return (*columns[known].tolist(), *new)

    @cached_property
    def _column_of(self) -> dict[Any, int]:
        return {each: at for at, each in enumerate(self.form.columns.tolist())}

    @cached_property
    def _column_of_text(self) -> dict[str, int]:
        by_number = {label_text(each): at for each, at in self._column_of.items()}
        return by_number | {text: at for at, text in enumerate(self.choices())}


def as_label_sets(y: Any, n_rows: int) -> tuple[LabelSets, Marks]:
    marks = read_marks(y, "y")
    require_rows("y", len(marks.is_blank), n_rows)
    if not marks.matrix.nnz:
        raise ValueError("No row of y has any label. Label at least one row.")
    columns, matrix = marks.form.columns, marks.matrix.copy()
    if len(set(map(label_text, columns.tolist()))) < len(columns):
        raise ValueError(f"Two of y's labels are spelled alike: {listing(columns.tolist())}.")
    matrix.sum_duplicates()
    matrix.data[:] = 1
    firsts, codes = distinct_sets(matrix)
    classes = as_tuples(matrix[firsts], columns)
    # A list that needs no change goes back in its own order.
    given = classes[codes] if marks.form.is_matrix else as_tuples(marks.matrix, columns)
    given[marks.is_blank], codes[marks.is_blank] = None, UNLABELLED
    labels = LabelSets(given, classes, codes, names=class_names_of(y), form=marks.form)
    return labels, marks._replace(matrix=matrix)
