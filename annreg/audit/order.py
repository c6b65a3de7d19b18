"""Whether the order of the rows is random: are neighbours close in it more often than by chance?"""

import numpy as np
from scipy.special import stdtr

SAMPLED_ROWS, NEAREST = 12_000, 10  # So many pairs show an excess of a percent.
N_SHUFFLES = 60
MIN_EXPECTED_PAIRS = 5  # A scale with fewer is too coarse to standardise.
MIN_EXCEEDING = 3  # With fewer shuffles as extreme as the data, their fraction says too little.


def order_p_value(neighbors: np.ndarray) -> float:
    """The pairs are counted within 1, 2, 4, ... rows of each other, so that slow drift shows as
    well as short runs. The largest excess is compared with that of shuffled orders.
    """
    n_rows, rng = len(neighbors), np.random.default_rng(0)
    rows = rng.choice(n_rows, min(n_rows, SAMPLED_ROWS), replace=False)
    row, rank = np.nonzero(neighbors[rows, :NEAREST] >= 0)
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
    largest = ((roots - roots[1:].mean(axis=0)) / roots[1:].std(axis=0, ddof=1)).max(axis=1)
    n_exceeding = np.count_nonzero(largest[1:] >= largest[0])
    by_shuffles = (n_exceeding + 1) / (N_SHUFFLES + 1)
    by_tail = is_usable.sum() * stdtr(N_SHUFFLES - 1, -largest[0])
    return float(by_shuffles if n_exceeding >= MIN_EXCEEDING else min(by_tail, 1))
