"""The groups of near copies, each listed under the member whose label is likeliest right."""

import numpy as np

from annreg.inputs.labels import UNLABELLED
from annreg.learning.state import ReviewState


class CopyGroups:
    def __init__(self, state: ReviewState) -> None:
        self._group = state.duplicate_group
        rows = np.flatnonzero(self._group >= 0)
        doubt = state.first.error_probability[rows] + (state.labels.codes[rows] == UNLABELLED)
        self._members = rows[np.lexsort([doubt, self._group[rows]])]
        sizes = np.bincount(self._group[rows])
        self._starts = np.append(0, np.cumsum(sizes))
        leaders = self._members[self._starts[:-1]]
        # Conflicting labels first, and then the largest.
        self.leaders = leaders[np.lexsort([-sizes, ~state.duplicate_conflict[leaders]])]

    def members(self, row: int) -> np.ndarray:
        """Of the row's group, with its leader first. Empty for a row without copies."""
        if (group := self._group[row]) < 0:
            return self._members[:0]
        return self._members[self._starts[group] : self._starts[group + 1]]

    def others(self, rows: np.ndarray) -> np.ndarray:
        """The rest of these rows' groups."""
        in_group = np.isin(self._group[self._members], self._group[rows])
        return np.setdiff1d(self._members[in_group], rows, assume_unique=True)

    def spread(self, rows: np.ndarray, values: np.ndarray, others: np.ndarray) -> np.ndarray:
        """For each of the ``others``, the value of its group's member among ``rows``."""
        of_group = np.zeros(len(self._starts), values.dtype)
        of_group[self._group[rows]] = values
        return of_group[self._group[others]]
