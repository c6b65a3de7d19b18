"""Cross-validation folds that keep apart what the kernel sums keep apart."""

from typing import NamedTuple, Self

import numpy as np

from annreg.inputs.dataset import RowMetadata
from annreg.inputs.exclusion import inseparable_sets


class Folds(NamedTuple):
    of_row: np.ndarray
    n_folds: int

    @classmethod
    def draw(cls, metadata: RowMetadata, n_folds: int, rng: np.random.Generator) -> Self:
        """Rows that may not vouch for each other share a fold."""
        set_of_row = inseparable_sets(metadata.group, metadata.copy)
        n_rows, n_sets = len(set_of_row), set_of_row.max() + 1
        # Taken in the order of their first rows, so that repeating the data changes no fold.
        first_row = np.full(n_sets, n_rows, np.int32)
        np.minimum.at(first_row, set_of_row, np.arange(n_rows, dtype=np.int32))
        fold_of_set = np.empty(n_sets, np.int8)
        fold_of_set[np.argsort(first_row)] = rng.permutation(n_sets) % n_folds
        return cls(fold_of_set[set_of_row], n_folds)

    @classmethod
    def of_new_rows(cls, n_rows: int, n_folds: int) -> Self:
        """No fold's fit has seen them, so one serves for all, whatever batch a row comes in."""
        return cls(np.zeros(n_rows, np.int8), n_folds)
