"""The paper's bandwidth: D²/N, where D is the largest distance between two rows."""

import numpy as np

from annreg.inputs.points import Points, pairwise_squares
from annreg.inputs.reading import row_blocks
from annreg.runtime.blocks import batches
from annreg.runtime.runner import Runner

EXACT_DIAMETER_ROWS = 20_000  # All pairs of more rows would take longer than the sums.
BLOCK_ROWS = 256  # against all the others: 40 MB a thread


def _squared_diameter(points: Points, runner: Runner) -> float:
    vectors = points.take(slice(None), np.float64)

    def largest_square(rows: slice) -> float:
        return pairwise_squares(vectors[rows], vectors[rows.start :]).max()

    return max(runner.map(largest_square, batches(len(points), BLOCK_ROWS)))


def _squared_diameter_bound(points: Points, runner: Runner) -> float:
    """From the two largest distances to the mean, added."""
    blocks = row_blocks(points.raw)
    total = sum(runner.map(lambda rows: points.take(rows, np.float64).sum(axis=0), blocks))

    def radii(rows: slice) -> np.ndarray:
        return np.linalg.norm(points.take(rows, np.float64) - total / len(points), axis=1)

    return np.sort(np.concatenate(list(runner.map(radii, blocks))))[-2:].sum() ** 2


def paper_sigma(points: Points, runner: Runner) -> float:
    is_small = len(points) <= EXACT_DIAMETER_ROWS
    square = (_squared_diameter if is_small else _squared_diameter_bound)(points, runner)
    return float(square / len(points)) if square > 0 else 1.0
