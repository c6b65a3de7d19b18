"""X as the metric sees it.

Rows are centred and scaled to about unit size, so that float32 products neither overflow nor lose
close pairs far from the origin.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from annreg.inputs.reading import FeatureSummary, read_rows, row_blocks
from annreg.runtime.blocks import Rows, batches, strided_sample
from annreg.runtime.jit import kernel
from annreg.runtime.runner import Runner

CENTRE_ROWS = 256  # The centre only has to lie among the rows.
OFFSET_VALUES = 1 << 17  # at a time, so that they stay in the cache
LARGEST_COORDINATE = 1e15  # New points may lie anywhere; this keeps their float32 squares finite.
LARGEST_EXPONENT = 1000  # of a scale factor, so that it is a finite float64


@dataclass(frozen=True)
class Points:
    """Row i stands for ``(raw[i] * prescale, made unit for cosine, - centre) * scale``."""

    raw: np.ndarray
    metric: str
    prescale: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    unit_length: float  # the length, in the metric's own units, of one unit here

    def __len__(self) -> int:
        return len(self.raw)

    @property
    def n_features(self) -> int:
        return self.raw.shape[1]

    def take(self, rows: Rows, dtype: DTypeLike = np.float32) -> np.ndarray:
        block = read_rows(self.raw, rows)
        out = np.empty(block.shape, dtype)
        _transform(block, self.metric == "cosine", self.prescale, self.centre, self.scale, out)
        return out

    def squares_to(self, queries: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
        """From each query to its row of ``neighbors``, by differences; -1 is infinitely far."""
        squares = np.empty(neighbors.shape, queries.dtype)
        batch_rows = max(1, OFFSET_VALUES // neighbors.shape[1] // self.n_features)
        for batch in batches(len(queries), batch_rows):
            offsets = self.take(neighbors[batch].ravel(), queries.dtype)
            offsets = offsets.reshape(*neighbors[batch].shape, self.n_features)
            offsets -= queries[batch, None]
            squares[batch] = squared_norms(offsets)
        squares[neighbors < 0] = np.inf
        return squares

    def with_rows(self, raw: np.ndarray) -> Self:
        return replace(self, raw=raw)

    def uncentred(self) -> Self:
        return replace(self, centre=np.zeros_like(self.centre))


@kernel
def _transform(
    block: np.ndarray,
    to_unit: bool,
    prescale: np.ndarray,
    centre: np.ndarray,
    scale: np.ndarray,
    out: np.ndarray,
) -> None:
    for i in range(len(block)):
        square = 0.0
        if to_unit:
            for j in range(block.shape[1]):
                square += (block[i, j] * prescale[j]) ** 2
        factor = 1.0 / np.sqrt(square) if square > 0 else 1.0
        for j in range(block.shape[1]):
            value = (block[i, j] * prescale[j] * factor - centre[j]) * scale[j]
            value = value if value < LARGEST_COORDINATE else LARGEST_COORDINATE
            out[i, j] = value if value > -LARGEST_COORDINATE else -LARGEST_COORDINATE


def squared_norms(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", vectors, vectors)


def column_medians(values: np.ndarray) -> np.ndarray:
    """The lower one, where there are two. Sorting is several times faster than ``np.median``."""
    return np.sort(values.T.copy())[:, (len(values) - 1) // 2].copy()


def pairwise_squares(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The squared distance from each row of ``a`` to each row of ``b``, from their products."""
    squares = a @ b.T
    squares *= -2
    squares += squared_norms(a)[:, None]
    squares += squared_norms(b)
    return squares


def _inverse_power_of_two(magnitude: Any) -> Any:
    """The power of two that brings ``magnitude`` to about 1. Multiplying by it is exact."""
    exponent = np.frexp(magnitude)[1]
    return np.ldexp(1.0, -np.clip(exponent, -LARGEST_EXPONENT, LARGEST_EXPONENT))


def _standard_deviations(points: Points, runner: Runner) -> np.ndarray:
    def moments(rows: slice) -> np.ndarray:
        block = points.take(rows, np.float64)
        return np.array([block.sum(axis=0), np.einsum("ij,ij->j", block, block)])

    totals = np.sum(list(runner.map(moments, row_blocks(points.raw))), axis=0)
    mean, mean_square = totals / len(points)
    return np.sqrt(np.maximum(mean_square - mean**2, 0))


def points_for(raw: np.ndarray, metric: str, summary: FeatureSummary, runner: Runner) -> Points:
    ones, zeros = np.ones(raw.shape[1]), np.zeros(raw.shape[1])
    magnitude = np.maximum(np.abs(summary.column_min), np.abs(summary.column_max))
    prescale = ones * _inverse_power_of_two(
        magnitude if metric == "standardized" else magnitude.max()
    )
    points = Points(raw, metric, prescale, zeros, ones, 1.0)
    # The median stays among the rows when a few of them are very far away.
    sample = points.take(strided_sample(len(raw), CENTRE_ROWS), np.float64)
    points = replace(points, centre=column_medians(sample))
    if metric == "cosine":
        return points
    if metric == "euclidean":
        widest_range = np.max(summary.column_max * prescale - summary.column_min * prescale)
        scale = _inverse_power_of_two(widest_range)
        unit_length = 1 / float(scale) / float(prescale[0])
        return replace(points, scale=scale * ones, unit_length=unit_length)
    deviations = _standard_deviations(points, runner)
    return replace(points, scale=np.divide(1, deviations, out=zeros.copy(), where=deviations > 0))
