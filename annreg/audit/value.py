"""What each row adds to a nearest-neighbour classifier: KNN-Shapley (Jia et al. 2019)."""

import numpy as np

from annreg.runtime.blocks import batches

VOTING_NEIGHBORS = 10  # of the classifier that is valued; the usual choice


def knn_shapley(neighbors: np.ndarray, given: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Each row in turn is the test row, with the class ``true``, and its neighbours the players.

    With m = 1 where a neighbour's ``given`` label is that class, the one of rank i is worth
    m[i] / r - sum(m[j] / (j (j - 1)) for j > r), where r = max(i, VOTING_NEIGHBORS).
    """
    values, ranks = np.zeros(len(given)), np.arange(1, neighbors.shape[1] + 1)
    displaces = np.where(ranks > VOTING_NEIGHBORS, 1 / np.maximum(ranks * (ranks - 1), 1), 0)
    for rows in batches(len(given)):
        near = neighbors[rows]
        plays = (near >= 0) & (given[near] >= 0) & (true[rows, None] >= 0)
        matches = plays & (given[near] == true[rows, None])
        displaced = matches * displaces
        behind = displaced.sum(axis=1, keepdims=True) - displaced.cumsum(axis=1)
        worth = matches / np.maximum(ranks, VOTING_NEIGHBORS) - behind
        np.add.at(values, near[plays], worth[plays])
    return values / max(int(np.count_nonzero(true >= 0)), 1)
