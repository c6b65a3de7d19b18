"""Linear discriminant analysis, which stays steady under heavy label noise."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from annreg.cleaning.cross_fitting import MIN_WEIGHT, LinearFit, Moments, TrainingSample
from annreg.inputs.points import Points, column_medians, squared_norms
from annreg.runtime.blocks import strided_sample
from annreg.runtime.runner import Runner

MAX_FEATURES = 768  # Wider rows are projected at random, since the solve is cubic.
SCALE_ROWS = 1024  # Plenty for medians.
MAX_SCALE = 1e20  # Keeps float32 finite.
MAX_DEVIATIONS = 30  # One wild row must not own the covariance.
# The covariance is shrunk toward a sphere by this much, plus features over rows.
MIN_SHRINKAGE, MAX_SHRINKAGE = 0.05, 0.9
MIN_VARIANCE = 1e-6  # for classes that are single points


def solve_discriminant(gram: np.ndarray, sums: np.ndarray, sizes: np.ndarray) -> LinearFit:
    class_weights = np.maximum(sizes, MIN_WEIGHT)
    n_features, total_weight = len(gram), class_weights.sum()
    means = sums / class_weights[:, None]
    covariance = (gram - sums.T @ means) / total_weight
    shrinkage = min(MAX_SHRINKAGE, MIN_SHRINKAGE + n_features / total_weight)
    sphere = max(np.trace(covariance) / n_features, MIN_VARIANCE) * np.eye(n_features)
    weights = np.linalg.solve((1 - shrinkage) * covariance + shrinkage * sphere, means.T).T
    return LinearFit(weights[:, None], -0.5 * np.vecdot(weights, means)[:, None])


def solve(moments: Moments) -> LinearFit:
    return solve_discriminant(moments.gram, moments.class_sums, moments.class_weights)


def _with_lengths(points: Points) -> Points:
    """Length often shows how typical a row is, even where cosine is the better metric."""
    return replace(points.uncentred(), metric="euclidean") if points.metric == "cosine" else points


@dataclass(frozen=True)
class Discriminant:
    centre: np.ndarray
    scale: np.float32
    projection: np.ndarray | None
    fits: list[LinearFit]  # for each fold

    @classmethod
    def fit(
        cls,
        training: TrainingSample,
        rng: np.random.Generator,
        runner: Runner,
        solve: Callable[[Moments], LinearFit] = solve,
    ) -> Self:
        points = training.data.points
        rows = training.rows[strided_sample(len(training.rows), SCALE_ROWS)]
        sample = _with_lengths(points).take(rows)
        centre, n_features = column_medians(sample), points.n_features
        deviation = (
            np.sqrt(np.median(squared_norms((sample - centre).astype(np.float64))) / n_features)
            or 1.0
        )
        projection = None
        if n_features > MAX_FEATURES:
            projection = rng.standard_normal((n_features, MAX_FEATURES), np.float32)
            projection /= n_features**0.5
        scale = np.float32(min(1 / deviation, MAX_SCALE))
        unfitted = cls(centre, scale, projection, [])
        training.features.keep_if_few(unfitted, runner)
        return unfitted.refit(training, solve, runner)

    def refit(
        self, training: TrainingSample, solve: Callable[[Moments], LinearFit], runner: Runner
    ) -> Self:
        return replace(self, fits=training.cross_fit(self, solve, runner))

    def features(self, points: Points, rows: np.ndarray) -> np.ndarray:
        block = _with_lengths(points).take(rows)
        block -= self.centre
        block *= self.scale
        np.clip(block, -MAX_DEVIATIONS, MAX_DEVIATIONS, out=block)
        return block if self.projection is None else block @ self.projection
