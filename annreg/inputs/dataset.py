"""Points with their votes: all that the kernel sums need to know."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from annreg.inputs.points import Points, Rows


class Tags(NamedTuple):
    """Two rows that share a ``group`` or a ``copy`` number do not see each other."""

    label: np.ndarray  # class number, or -1
    vote: np.ndarray  # weight, 0 for a row that casts none
    group: np.ndarray
    copy: np.ndarray

    def take(self, rows: Rows) -> "Tags":
        return Tags(*(values[rows] for values in self))


@dataclass(frozen=True)
class Dataset:
    points: Points
    tags: Tags
    n_classes: int

    def __len__(self) -> int:
        return len(self.points)

    def subset(self, rows: np.ndarray) -> Self:
        points = self.points.with_rows(self.points.raw[rows])
        return replace(self, points=points, tags=self.tags.take(rows))

    def with_copies(self, copy: np.ndarray, one_vote: bool) -> Self:
        """Rows with the same ``copy`` number do not see each other, and may share one vote."""
        vote = self.tags.vote
        if one_vote:
            vote = vote / np.maximum(np.bincount(copy, vote > 0), 1)[copy]
        return replace(self, tags=self.tags._replace(copy=copy, vote=vote))

    def new_points(self, raw: np.ndarray) -> Self:
        """Unlabelled rows in the same space, which see every row of this set."""
        none = np.full(len(raw), -1, np.int32)
        tags = Tags(none, np.zeros(len(raw)), none, none)
        return replace(self, points=self.points.with_rows(raw), tags=tags)
