"""Kernel ridge regression with a wide Gaussian kernel, through landmark rows (Nyström)."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from annreg.cleaning.cross_fitting import LinearFit, Moments, TrainingSample
from annreg.inputs.points import Points, pairwise_squares
from annreg.runtime.runner import Runner

MAX_CLASSES = 1000  # With more classes than landmarks, the scores are mostly noise.
# The fit is cubic in the landmarks, so small data gets fewer.
ROWS_PER_LANDMARK, MIN_LANDMARKS, MAX_LANDMARKS = 5, 384, 1024
PENALTIES = (0.3, 2.0)  # The light one suits clean labels, and the heavy one noisy labels.
MIN_WIDTH = 1e-20  # for landmarks that coincide
MIN_EIGENVALUE = 1e-4  # Smaller ones would magnify float32 rounding.
MIN_EXPONENT = -30  # Stays clear of the slow denormal numbers.


def _solve(basis: np.ndarray, moments: Moments) -> LinearFit:
    """Least squares on the class indicators, with an intercept."""
    gram, sums, class_weights = moments
    total_weight, identity = class_weights.sum(), np.eye(len(gram))
    mean = sums.sum(axis=0) / total_weight
    scatter = gram - total_weight * np.outer(mean, mean)
    targets = sums - np.outer(class_weights, mean)
    solutions = [
        np.linalg.solve(scatter + penalty * identity, targets.T).T for penalty in PENALTIES
    ]
    weights = np.stack(solutions, axis=1)
    # Taken back to the landmarks, so that scoring a row needs no change of basis.
    on_landmarks = (weights.reshape(-1, len(gram)) @ basis.T).reshape(*weights.shape[:2], -1)
    return LinearFit(on_landmarks, (class_weights / total_weight)[:, None] - weights @ mean)


@dataclass(frozen=True)
class KernelRidge:
    # A row's product with these, after a 1 and its squared norm are appended, is the exponent.
    lifted_landmarks: np.ndarray
    fits: list[LinearFit]  # for each fold

    @classmethod
    def fit(cls, training: TrainingSample, rng: np.random.Generator, runner: Runner) -> Self:
        points, distinct = training.data.points, training.data.one_of_each_copy(training.rows)
        count = np.clip(len(distinct) // ROWS_PER_LANDMARK, MIN_LANDMARKS, MAX_LANDMARKS)
        rows = np.sort(rng.choice(distinct, min(len(distinct), count), replace=False))
        landmarks = points.take(rows, np.float64)
        squares = pairwise_squares(landmarks, landmarks)
        width = max(float(np.median(squares)), MIN_WIDTH)

        eigenvalues, eigenvectors = np.linalg.eigh(np.exp(-np.maximum(squares, 0) / width))
        kept = eigenvalues > MIN_EIGENVALUE
        basis = (eigenvectors[:, kept] / np.sqrt(eigenvalues[kept])).astype(np.float32)
        norms = np.vecdot(landmarks, landmarks)
        lifted = np.column_stack([2 * landmarks, -norms, -np.ones(len(rows))]) / width
        unfitted = cls(lifted.astype(np.float32), [])
        fits = training.cross_fit(
            lambda rows: unfitted.features(points, rows) @ basis, partial(_solve, basis), runner
        )
        return replace(unfitted, fits=fits)

    def features(self, points: Points, rows: np.ndarray) -> np.ndarray:
        """The kernel between each row and each landmark."""
        lifted = np.ones((len(rows), self.lifted_landmarks.shape[1]), np.float32)
        lifted[:, :-2] = points.take(rows)
        lifted[:, -1] = np.vecdot(lifted[:, :-2], lifted[:, :-2])
        exponents = lifted @ self.lifted_landmarks.T
        return np.exp(np.clip(exponents, MIN_EXPONENT, 0, out=exponents), out=exponents)
