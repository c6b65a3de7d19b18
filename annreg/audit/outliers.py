"""How far a row lies from its neighbours, by the standard of the fitted rows."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from annreg.engines.sums import KernelSums
from annreg.runtime.blocks import strided_sample
from annreg.runtime.jit import kernel

NEAREST = 8  # A stray handful of rows is still isolated.
SCORED_NEAREST = 10  # More would favour foreign rows that are alike, and miss those that are alone.
FENCE = 1.5  # Tukey's, in interquartile ranges beyond the upper quartile
SMALLEST_ISOLATION = 1e-30  # Its logarithm is needed.
SAMPLED_ROWS = 100_000  # Plenty for quantiles.
ONE_SIGMA_QUANTILE = 0.84
MIN_SPREAD = 0.02  # of log distances, so that a regular grid has no outliers
MIN_SQUARES_RANGE = 4 * MIN_SPREAD  # likewise, between the quartiles of squared distances


@kernel
def _mean_of_nearest(distances: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        total, count = 0.0, 0
        for distance in distances[row]:
            if distance < np.inf:
                total, count = total + distance, count + 1
        out[row] = max(total / max(count, 1), SMALLEST_ISOLATION)


@kernel
def _mean_excess(
    own: np.ndarray, fitted: np.ndarray, neighbors: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(out)):
        total, count = 0.0, 0
        for neighbor in neighbors[row, :NEAREST]:
            if neighbor >= 0:
                total, count = total + own[row] - fitted[neighbor], count + 1
        out[row] = total / max(count, 1)


def _isolation(sums: KernelSums, n_nearest: int = NEAREST) -> np.ndarray:
    """The mean distance to the nearest rows."""
    isolation = np.empty(sums.n_rows, sums.distances.dtype)
    _mean_of_nearest(sums.distances[:, :n_nearest], isolation)
    return isolation


def _beyond_neighbors(own: np.ndarray, fitted: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    """Each row's log isolation, less the mean of its neighbours'."""
    excess = np.empty_like(own)
    _mean_excess(own, fitted, neighbors, excess)
    return excess


class _RobustScale(NamedTuple):
    median: np.float32
    spread: np.float32

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        sample = values[strided_sample(len(values), SAMPLED_ROWS)]
        median, high = np.quantile(sample, [0.5, ONE_SIGMA_QUANTILE])
        return cls(np.float32(median), np.float32(max(high - median, MIN_SPREAD)))

    def z_scores(self, values: np.ndarray) -> np.ndarray:
        return (values - self.median) / self.spread


@dataclass(frozen=True)
class OutlierScale:
    """The scores and flags that users see."""

    median: float
    fence: float  # for the squared isolation, in units of that median

    @classmethod
    def fit(cls, sums: KernelSums) -> Self:
        isolation = _isolation(sums, SCORED_NEAREST).astype(np.float64)
        low, median, high = np.quantile(isolation, [0.25, 0.5, 0.75])
        low, high = (low / median) ** 2, (high / median) ** 2
        return cls(median, high + FENCE * max(high - low, MIN_SQUARES_RANGE))

    def scores(self, sums: KernelSums) -> np.ndarray:
        """From 0 to 1, with 0.5 for a typical row."""
        isolation = _isolation(sums, SCORED_NEAREST)
        return isolation / (isolation + np.float64(self.median))

    def flags(self, sums: KernelSums) -> np.ndarray:
        return _isolation(sums, SCORED_NEAREST) > np.float64(self.median * np.sqrt(self.fence))


@dataclass(frozen=True)
class OutlierModel:
    """For cleaning, which must not judge a row that has no real neighbours."""

    log_isolation: np.ndarray  # of each fitted row
    overall: _RobustScale
    local: _RobustScale

    @classmethod
    def fit(cls, sums: KernelSums) -> Self:
        logs = np.log(_isolation(sums))
        local = _RobustScale.fit(_beyond_neighbors(logs, logs, sums.neighbors))
        return cls(logs, _RobustScale.fit(logs), local)

    def z_scores(self, sums: KernelSums) -> np.ndarray:
        """High only for a row that is isolated both among all rows and beside its neighbours.

        The thin edge of a cloud is far from others too, but so are its neighbours.
        """
        logs = np.log(_isolation(sums))
        excess = _beyond_neighbors(logs, self.log_isolation, sums.neighbors)
        return np.minimum(self.overall.z_scores(logs), self.local.z_scores(excess))
