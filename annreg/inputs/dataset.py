"""Points with their labels and votes: all that the kernel sums need to know."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from annreg.inputs.exclusion import differs_within, first_rows_of_sets, is_excluded
from annreg.inputs.labels import UNLABELLED
from annreg.inputs.points import Points
from annreg.inputs.targets import Targets
from annreg.runtime.blocks import Rows


class RowMetadata(NamedTuple):
    label: np.ndarray  # class number, or UNLABELLED
    vote: np.ndarray  # weight, 0 for a row that casts none
    group: np.ndarray
    copy: np.ndarray  # the same number for copies of one row

    def take(self, rows: Rows) -> "RowMetadata":
        return RowMetadata(*(values[rows] for values in self))

    def may_vouch(self, rows: np.ndarray, queries: "RowMetadata") -> np.ndarray:
        """Whether these rows count for the queries. The two broadcast against each other."""
        return ~is_excluded(self.group[rows], self.copy[rows], queries.group, queries.copy)

    def copies_conflict(self) -> np.ndarray:
        """Whether a row and its copies carry more than one label."""
        return differs_within(self.copy, self.label, counts=self.label != UNLABELLED)


@dataclass(frozen=True)
class Dataset:
    points: Points
    metadata: RowMetadata
    n_classes: int
    targets: Targets | None = None
    """Summed in place of the labels. The classes are then their columns, and a row's label is one
    of its own, by which sigma and the metric are chosen."""

    def __len__(self) -> int:
        return len(self.points)

    @property
    def voters(self) -> np.ndarray:
        return np.flatnonzero(self.metadata.vote)

    def targets_of(self, rows: Rows) -> Targets:
        if self.targets is None:
            return Targets.of_classes(self.metadata.label[rows])
        return self.targets.take(rows)

    def one_of_each_copy(self, rows: np.ndarray) -> np.ndarray:
        """The rows, in order, without those that copy an earlier one."""
        return np.sort(rows[first_rows_of_sets(self.metadata.copy[rows])])

    def subset(self, rows: np.ndarray) -> "Dataset":
        points = self.points.with_rows(self.points.raw[rows])
        targets = self.targets and self.targets.take(rows)
        return Dataset(points, self.metadata.take(rows), self.n_classes, targets)

    def with_copies(self, copy: np.ndarray, one_vote: bool) -> Self:
        """Rows with the same ``copy`` number do not see each other, and may share one vote."""
        vote = self.metadata.vote
        if one_vote:
            n_voting_copies = np.bincount(copy, vote > 0)
            vote = vote / np.maximum(n_voting_copies, 1)[copy]
        return replace(self, metadata=self.metadata._replace(copy=copy, vote=vote))

    def new_points(self, raw: np.ndarray, label: np.ndarray | None = None) -> Self:
        """Other rows in the same space, which see every row of this set and cast no vote."""
        no_group = np.full(len(raw), -1, np.int32)
        label = np.full(len(raw), UNLABELLED, np.int32) if label is None else label
        metadata = RowMetadata(label, np.zeros(len(raw)), no_group, no_group)
        return replace(self, points=self.points.with_rows(raw), metadata=metadata, targets=None)
