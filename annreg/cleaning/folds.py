"""Cross-validation folds that keep apart what the kernel sums keep apart."""

from typing import NamedTuple, Self

import numpy as np

from annreg.inputs.dataset import RowMetadata
from annreg.inputs.exclusion import bridges_groups, first_rows_of_sets, inseparable_sets

MAX_SET_FOLDS = 2  # A set of rows that would fill more folds leaves too little to learn from.


class Folds(NamedTuple):
    of_row: np.ndarray
    n_folds: int
    may_train: np.ndarray  # False for a row that has a copy in another fold

    @classmethod
    def draw(cls, metadata: RowMetadata, n_folds: int, rng: np.random.Generator) -> Self:
        """Rows that may not vouch for each other share a fold.

        Copies can chain all groups into one, as a blank row in each does. Such copies stay in
        their own groups' folds, and out of training.
        """
        group, copy, n_rows = metadata.group, metadata.copy, len(metadata.group)
        set_of_row, may_train = inseparable_sets(group, copy), np.ones(n_rows, bool)
        if np.bincount(set_of_row).max() > MAX_SET_FOLDS * n_rows / n_folds:
            is_bridge = bridges_groups(group, copy)
            own_numbers = copy.max() + np.cumsum(is_bridge)
            set_of_row = inseparable_sets(group, np.where(is_bridge, own_numbers, copy))
            if metadata.vote[is_bridge].sum() < metadata.vote.sum() / 2:
                may_train = ~is_bridge

        # Taken in the order of their first rows, so that repeating the data changes no fold.
        in_order = set_of_row[np.sort(first_rows_of_sets(set_of_row))]
        fold_of_set = np.empty(set_of_row.max() + 1, np.int8)
        fold_of_set[in_order] = rng.permutation(len(in_order)) % n_folds
        return cls(fold_of_set[set_of_row], n_folds, may_train)
