"""A compact form of X, in which a few reviews can be spread to similar rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from annreg.arrays import leading_axes
from annreg.inputs.points import Points, squared_norms
from annreg.runtime.blocks import Rows, batches, strided_sample
from annreg.runtime.runner import Runner

OWN_DIMENSIONS, SMOOTHED_DIMENSIONS = 128, 64  # More gain nothing from a few hundred reviews.
# Averaged with their neighbours, the rows of a class lie closer together.
SMOOTHING_NEIGHBORS, OWN_WEIGHT = 12, 0.2
SAMPLED_ROWS, POWER_ITERATIONS = 4000, 2  # Rough principal axes serve as well as exact ones.
# Each axis is divided by this power of its variance, plus this fraction of the largest.
WHITENING, VARIANCE_FLOOR = 0.125, 0.01
# With more features, a row's direction says more than its length.
MAX_PLAIN_FEATURES, MAX_PLAIN_LENGTH = 8, 3.0
BLOCK_ROWS = 2048  # Their neighbours' vectors stay in the cache.
STEPS_PER_UNIT = np.float32(8192)  # Rows fit int16, which NumPy converts far faster than float16.
TINY = 1e-30


def _bounded(vectors: np.ndarray, to_unit: bool) -> np.ndarray:
    """In place: of unit length, or else no longer than a few typical rows."""
    lengths = np.sqrt(squared_norms(vectors))
    divisors = np.maximum(lengths, TINY) if to_unit else np.maximum(lengths / MAX_PLAIN_LENGTH, 1)
    vectors /= divisors[:, None]
    return vectors


def _principal_axes(sample: np.ndarray) -> np.ndarray:
    """Partly whitened."""
    if sample.shape[1] <= OWN_DIMENSIONS:
        axes = np.eye(sample.shape[1], dtype=np.float32)
    else:
        axes = leading_axes(sample, OWN_DIMENSIONS, POWER_ITERATIONS, np.random.default_rng(0))
    projected = sample @ axes
    variances, rotation = np.linalg.eigh(projected.T @ projected)
    relative = np.maximum(variances, 0) / max(variances[-1], TINY) + VARIANCE_FLOOR
    return np.ascontiguousarray((axes @ rotation / relative**WHITENING)[:, ::-1])


@dataclass(frozen=True)
class Embedding:
    own: np.ndarray  # in steps of 1 / STEPS_PER_UNIT, as is the next
    smoothed: np.ndarray

    @classmethod
    def build(cls, points: Points, neighbors: np.ndarray, runner: Runner) -> Self:
        n_rows, to_unit = len(points), points.n_features > MAX_PLAIN_FEATURES
        sample = points.take(strided_sample(n_rows, SAMPLED_ROWS), np.float64)
        typical_length = np.median(np.linalg.norm(sample, axis=1)) or 1.0
        sample = _bounded(sample / typical_length, to_unit=False).astype(np.float32)
        mean = sample.mean(axis=0)
        axes = _principal_axes(sample - mean)
        shift, axes = mean @ axes, axes / np.float32(max(typical_length, np.sqrt(TINY)))

        n_smoothed = min(SMOOTHED_DIMENSIONS, axes.shape[1])
        own = runner.workspace.empty((n_rows, axes.shape[1]), np.int16)
        smoothed = runner.workspace.empty((n_rows, n_smoothed), np.int16)

        def project(rows: slice) -> None:
            own[rows] = STEPS_PER_UNIT * _bounded(points.take(rows) @ axes - shift, to_unit)

        def smooth(rows: slice) -> None:
            itself = np.arange(rows.start, rows.stop)[:, None]
            near = neighbors[rows, :SMOOTHING_NEIGHBORS]
            near = np.where(near >= 0, near, itself)
            leading = own[:, :n_smoothed]
            around = leading[near.T].mean(axis=0, dtype=np.float32)
            mixed = np.float32(OWN_WEIGHT) * leading[rows] + (1 - OWN_WEIGHT) * around
            smoothed[rows] = STEPS_PER_UNIT * _bounded(mixed / STEPS_PER_UNIT, to_unit)

        runner.run(project, batches(n_rows, BLOCK_ROWS))
        runner.run(smooth, batches(n_rows, BLOCK_ROWS))
        return cls(own, smoothed)

    def take(self, rows: Rows) -> np.ndarray:
        return np.hstack([self.own[rows], self.smoothed[rows]]) / STEPS_PER_UNIT

    def directions(self, rows: Rows) -> np.ndarray:
        return _bounded(self.own[rows] / STEPS_PER_UNIT, to_unit=True)
