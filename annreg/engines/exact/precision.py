"""The cheapest arithmetic that still resolves sigma and the gaps between neighbours."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from annreg.engines.base import Problem
from annreg.inputs.dataset import Dataset
from annreg.inputs.points import pairwise_squares, squared_norms
from annreg.runtime.blocks import Rows, strided_sample
from annreg.runtime.runner import Runner

# |a|² + |b|² - 2ab is good to about 3e-7 |a|² in float32. Scales finer than this need float64.
FINEST_FLOAT32_SCALE = 5e-4
SMALLEST_FLOAT32_SQUARE = 1e-25  # Leaves room above float32's underflow.
# Below these, for float64 and for narrower input, float64 products too would lose the answer.
FINEST_PRODUCT_SCALES = {np.float64: 1e-6, np.float32: 1e-11}
FLOAT64_ROUNDING = 1e-13  # of |a|²; a pair that is closer is a row and its copy
GAP_QUERIES, GAP_ROWS = 64, 1024  # The gap only has to be right in its order of magnitude.


class Arithmetic(NamedTuple):
    precision: DTypeLike
    by_differences: bool  # and not by products: slow, but good at any scale


def _typical_gap(data: Dataset) -> float:
    """The median squared distance to the nearest other row of a sample."""
    sample = data.points.take(strided_sample(len(data), GAP_ROWS), np.float64)
    queries = sample[:GAP_QUERIES]
    squares = pairwise_squares(queries, sample)
    squares[squares <= FLOAT64_ROUNDING * squared_norms(queries)[:, None]] = np.inf
    return float(np.median(squares.min(axis=1)))


def float32_resolves(data: Dataset, largest_norm: float, sigma: float = np.inf) -> bool:
    resolved = max(FINEST_FLOAT32_SCALE * largest_norm, SMALLEST_FLOAT32_SQUARE)
    return min(sigma, _typical_gap(data)) >= resolved


def choose_arithmetic(
    problem: Problem, queries: Dataset, blocks: Sequence[Rows], runner: Runner
) -> Arithmetic:
    precision = problem.layout.precision

    def largest_norm_of(rows: Rows) -> float:
        return squared_norms(queries.points.take(rows, precision)).max().item()

    largest_norm = max(runner.map(largest_norm_of, blocks))
    if problem.sigma < FINEST_PRODUCT_SCALES[np.dtype(precision).type] * largest_norm:
        return Arithmetic(np.float64, by_differences=True)
    if precision == np.float32 and not float32_resolves(problem.data, largest_norm, problem.sigma):
        precision = np.float64
    return Arithmetic(precision, by_differences=False)
