"""What reviewers have said, and what follows from it for copies of the reviewed rows."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from annreg.inputs.columns import as_column, encode
from annreg.inputs.labels import Labels, label_text
from annreg.inputs.messages import name_rows

DROPPED, UNKNOWN = -1, -2  # in place of a class number


@dataclass(frozen=True)
class Reviews:
    """Each reviewed row once, with its latest review. Later reviews come last."""

    rows: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))
    codes: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))

    def __len__(self) -> int:
        return len(self.rows)

    def followed_by(self, later: Self) -> "Reviews":
        rows, codes = np.append(self.rows, later.rows), np.append(self.codes, later.codes)
        from_the_end = np.unique(rows[::-1], return_index=True)[1]
        latest = np.sort(len(rows) - 1 - from_the_end)
        return Reviews(rows[latest], codes[latest])

    def answers(self, unit: np.ndarray) -> np.ndarray:
        """For every row: its own review, or else that of a row in its ``unit``, or UNKNOWN."""
        of_unit = np.full(len(unit), UNKNOWN, np.int32)
        has_class = self.codes != DROPPED  # A row may be dropped just for being a copy.
        of_unit[unit[self.rows[has_class]]] = self.codes[has_class]
        answers = of_unit[unit]
        answers[self.rows] = self.codes
        return answers


def _positions(rows: Any, n_rows: int) -> np.ndarray:
    positions = np.atleast_1d(np.asarray(rows))
    if positions.dtype == bool and positions.shape == (n_rows,):
        return np.flatnonzero(positions)
    if positions.ndim != 1 or (positions.size and positions.dtype.kind not in "iu"):
        raise ValueError(
            "rows must be positions, as to_review gives them, or a mask over all rows. For labels "
            "of a pandas index, use index.get_indexer(rows)."
        )
    if len(outside := positions[(positions < 0) | (positions >= n_rows)]):
        raise ValueError(f"There is no {name_rows(outside)}: positions run from 0 to {n_rows - 1}.")
    return positions.astype(np.intp)


def read_reviews(rows: Any, labels: Any, known: Labels) -> tuple[Reviews, Labels]:
    """The reviews, and the labels with any new classes after the known ones."""
    positions = _positions(rows, len(known.codes))
    if labels is None or np.isscalar(labels):
        labels = [labels] * len(positions)
    if len(labels) != len(positions):
        raise ValueError(
            f"There are {len(positions):,} rows but {len(labels):,} labels. Give one each."
        )
    distinct, codes = encode(as_column(labels, "labels", len(positions)))

    # By text too, so that "3" from a form is the class 3 and not a new one.
    code_of: dict[Any, int] = {label_text(each): code for code, each in enumerate(known.classes)}
    code_of |= {each: code for code, each in enumerate(known.classes)}
    code_of |= {known.marker: DROPPED} if known.marker else {}
    new_classes: list[Any] = []
    translated = []
    for label in distinct:
        if label not in code_of and label_text(label) not in code_of:
            code_of[label_text(label)] = len(known.classes) + len(new_classes)
            new_classes.append(label)
        translated.append(code_of[label] if label in code_of else code_of[label_text(label)])
    codes = np.array([*translated, DROPPED], np.int32)[codes]  # A missing label is the last.
    return Reviews(positions, codes), known.with_classes(new_classes)
