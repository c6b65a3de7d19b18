"""Whether the order of the rows is random: are neighbours close in it more often than by chance?"""

import numpy as np
from scipy.special import stdtr

SAMPLED_PAIRS = 150_000  # So many show an excess of a percent.
N_SHUFFLES = 60
MIN_EXPECTED_PAIRS = 5  # A scale with fewer is too coarse to standardise.
MIN_EXCEEDING = 3  # With fewer shuffles as extreme as the data, their fraction says too little.


def order_p_value(neighbors: np.ndarray) -> float:
    """The pairs are counted within 1, 2, 4, ... rows of each other, so that slow drift shows as
    well as short runs. The largest excess is compared with that of shuffled orders.
    """
    n_rows, rng = len(neighbors), np.random.default_rng(0)
    rows = rng.choice(n_rows, min(n_rows, SAMPLED_PAIRS // neighbors.shape[1]), replace=False)
    row, rank = np.nonzero(neighbors[rows] >= 0)
    positions, ends = np.unique([rows[row], neighbors[rows[row], rank]], return_inverse=True)
    positions, ends = positions.astype(np.float32), ends.reshape(2, -1)

    def pairs_within_each_scale(positions: np.ndarray) -> np.ndarray:
        scale = np.frexp(positions[ends[0]] - positions[ends[1]])[1]
        return np.bincount(scale, minlength=n_rows.bit_length() + 1).cumsum()

    orders = positions, *(rng.permutation(positions) for _ in range(N_SHUFFLES))
    counts = np.array([pairs_within_each_scale(order) for order in orders])
    is_usable = (counts[1:].mean(axis=0) >= MIN_EXPECTED_PAIRS) & (np.ptp(counts[1:], axis=0) > 0)
    if not is_usable.any():
        return 1.0
    roots = np.sqrt(counts[:, is_usable])  # These are nearly normal, even for small counts.

    def largest_excess(standard: np.ndarray) -> np.ndarray:
        return ((roots - standard.mean(axis=0)) / standard.std(axis=0, ddof=1)).max(axis=1)

    excess = largest_excess(roots)  # The data's own order is one of the sample, as chance would be.
    if (n_exceeding := np.count_nonzero(excess[1:] >= excess[0])) >= MIN_EXCEEDING:
        return float((n_exceeding + 1) / (N_SHUFFLES + 1))
    tail = stdtr(N_SHUFFLES - 1, -largest_excess(roots[1:])[0])
    return float(min(is_usable.sum() * tail, 1))
