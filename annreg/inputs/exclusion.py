"""Who may vouch for whom. Every engine, the choice of sigma and the folds follow this one rule."""

from typing import Any

import numpy as np
import scipy.sparse

from annreg.runtime.jit import shared_with_python


@shared_with_python
def is_excluded(group: Any, copy: Any, other_group: Any, other_copy: Any) -> Any:
    """Whether two rows are left out of each other's sums. Every row shares its own group."""
    return (group == other_group) | (copy == other_copy)


def connected_components(a: np.ndarray, b: np.ndarray, n_nodes: int) -> np.ndarray:
    """Each node's component, given the edges a–b."""
    if not len(a):
        return np.arange(n_nodes, dtype=np.int32)
    from scipy.sparse import csgraph

    graph = scipy.sparse.csr_array((np.ones(len(a), bool), (a, b)), (n_nodes, n_nodes))
    return csgraph.connected_components(graph, directed=False)[1]


def inseparable_sets(group: np.ndarray, copy: np.ndarray) -> np.ndarray:
    """Numbers the smallest sets of rows that no excluded pair straddles."""
    n_groups, n_copy_sets = int(group.max()) + 1, int(copy.max()) + 1
    if n_groups == len(group):
        return copy
    # Groups and copy sets are the nodes, and each row joins its group to its copy set.
    return connected_components(group, n_groups + copy, n_groups + n_copy_sets)[group]


def differs_within(sets: np.ndarray, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each row, whether its set holds two different values among the rows that count."""
    some_value = np.zeros(sets.max() + 1, values.dtype)
    some_value[sets[counts]] = values[counts]
    is_mixed = np.zeros(len(some_value), bool)
    is_mixed[sets[counts & (values != some_value[sets])]] = True
    return is_mixed[sets]


def bridges_groups(group: np.ndarray, copy: np.ndarray) -> np.ndarray:
    """Whether a row and its copies lie in several groups that have other rows too."""
    return differs_within(copy, group, counts=np.bincount(group)[group] > 1)


def first_rows_of_sets(set_of_row: np.ndarray) -> np.ndarray:
    """In the order of the sets' numbers. As ``np.unique(return_index=True)``, without its sort."""
    n_rows = len(set_of_row)
    first_rows = np.full(set_of_row.max(initial=0) + 1, n_rows, np.int32)
    np.minimum.at(first_rows, set_of_row, np.arange(n_rows, dtype=np.int32))
    return first_rows[first_rows < n_rows]
