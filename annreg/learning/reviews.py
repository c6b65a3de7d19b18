"""What reviewers have said, and what follows from it for copies of the reviewed rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from annreg.inputs.labels import Labels
from annreg.inputs.messages import name_rows
from annreg.runtime.blocks import concatenated

# In place of a class number; the first is that of no label.
# A review that is UNKNOWN or SKIPPED withdraws any earlier one.
DROPPED, UNKNOWN, SKIPPED = -1, -2, -3


@dataclass(frozen=True)
class Reviews:
    """In the order in which they were made."""

    rows: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))
    codes: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    in_bulk: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    """Decided with many others, unseen. It is applied, but teaches nothing."""

    @classmethod
    def of(cls, rows: Any, codes: Any, in_bulk: Any = False) -> Self:
        """``codes`` and ``in_bulk`` may be one value for all the rows."""
        rows = np.asarray(rows, np.intp)
        return cls(rows, np.full(len(rows), codes, np.int32), np.full(len(rows), in_bulk, bool))

    @classmethod
    def joined(cls, parts: Sequence["Reviews"]) -> Self:
        arrays = ((part.rows, part.codes, part.in_bulk) for part in [Reviews(), *parts])
        return cls(*concatenated(arrays))

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: Any) -> "Reviews":
        return Reviews(self.rows[positions], self.codes[positions], self.in_bulk[positions])

    def latest(self) -> "Reviews":
        """The last review of each row."""
        from_the_end = np.unique(self.rows[::-1], return_index=True)[1]
        return self.take(np.sort(len(self) - 1 - from_the_end))

    def absent_from(self, other: "Reviews") -> "Reviews":
        """Those that give their row a class which ``other`` never gave it."""

        def keys(some: Reviews) -> np.ndarray:
            return some.rows.astype(np.int64) << 32 | some.codes.astype(np.uint32)

        return self.take(~np.isin(keys(self), keys(other)))

    def followed_by(self, later: "Reviews") -> "Reviews":
        """Those that then stand: one for each reviewed row."""
        latest = Reviews.joined([self, later]).latest()
        return latest.take(latest.codes >= DROPPED)

    @cached_property
    def examined(self) -> "Reviews":
        """Those of rows that someone looked at, and answered."""
        return self.take(~self.in_bulk & (self.codes >= DROPPED))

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
    if (n_labels := getattr(labels, "shape", None) or [len(labels)])[0] != len(positions):
        raise ValueError(
            f"There are {len(positions):,} rows but {n_labels[0]:,} labels. Give one each."
        )
    if not len(positions):
        return Reviews(), known
    codes, extended = known.read(labels, len(positions))
    return Reviews.of(positions, codes), extended
