"""Kernel ridge regression with a wide Gaussian kernel, through landmark rows (Nyström)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.linalg import lapack, lu_factor, lu_solve

from annreg.cleaning.cross_fitting import MIN_WEIGHT, LinearFit, Moments, TrainingSample
from annreg.inputs.points import Points, pairwise_squares
from annreg.runtime.runner import Runner

MAX_CLASSES = 1000  # With more classes than landmarks, the scores are mostly noise.
# The fit is cubic in the landmarks, so small data gets fewer.
ROWS_PER_LANDMARK, MIN_LANDMARKS, MAX_LANDMARKS = 5, 384, 1024
PENALTIES = (0.3, 2.0)  # The light one suits clean labels, and the heavy one noisy labels.
MIN_WIDTH = 1e-20  # for landmarks that coincide
MIN_PIVOT = 1e-5  # A landmark that adds less to the others would magnify float32 rounding.
MIN_EXPONENT = -30  # Stays clear of the slow denormal numbers.


def _orthonormal_basis(kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By pivoted Cholesky: the landmarks that are needed, and the basis in terms of them."""
    factor, pivots, rank, _ = lapack.dpstrf(kernel, MIN_PIVOT)
    return pivots[:rank] - 1, np.triu(lapack.dtrtri(factor[:rank, :rank])[0]).astype(np.float32)


def solve_ridge(penalties: Sequence[float], moments: Moments) -> LinearFit:
    """Least squares on the targets, with an intercept: one score for each penalty."""
    gram, sums, class_weights, feature_sums, weight = moments
    total_weight = max(float(weight), MIN_WEIGHT)
    mean = feature_sums / total_weight
    # Once centred and penalised, it is well enough conditioned for float32.
    scatter = (gram - np.outer(total_weight * mean, mean)).astype(np.float32)
    targets = (sums - np.outer(class_weights, mean)).astype(np.float32)
    identity = np.eye(len(gram), dtype=np.float32)
    factors = (
        lu_factor((scatter + penalty * identity).T, overwrite_a=True) for penalty in penalties
    )
    solutions = [lu_solve(each, targets.T).T for each in factors]
    weights = np.stack(solutions, axis=1)
    return LinearFit(weights, (class_weights / total_weight)[:, None] - weights @ mean)


def _solve(basis: np.ndarray, penalties: Sequence[float], moments: Moments) -> LinearFit:
    weights, offsets = solve_ridge(penalties, moments)
    # Taken back to the landmarks, so that scoring a row needs no change of basis.
    on_landmarks = weights.reshape(-1, basis.shape[1]) @ basis.T
    return LinearFit(on_landmarks.reshape(*weights.shape[:2], -1), offsets)


@dataclass(frozen=True)
class KernelRidge:
    # A row's product with these, after a 1 and its squared norm are appended, is the exponent.
    lifted_landmarks: np.ndarray
    fits: list[LinearFit]  # for each fold
    basis: np.ndarray | None = None  # for fitting again

    @classmethod
    def fit(
        cls,
        training: TrainingSample,
        rng: np.random.Generator,
        runner: Runner,
        penalties: Sequence[float] = PENALTIES,
    ) -> Self:
        points, distinct = training.data.points, training.data.one_of_each_copy(training.rows)
        count = np.clip(len(distinct) // ROWS_PER_LANDMARK, MIN_LANDMARKS, MAX_LANDMARKS)
        rows = np.sort(rng.choice(distinct, min(len(distinct), count), replace=False))
        landmarks = points.take(rows, np.float64)
        squares = pairwise_squares(landmarks, landmarks)
        width = max(float(np.median(squares)), MIN_WIDTH)

        kept, basis = _orthonormal_basis(np.exp(-np.maximum(squares, 0) / width))
        landmarks = landmarks[kept]
        norms = np.vecdot(landmarks, landmarks)
        lifted = np.column_stack([2 * landmarks, -norms, -np.ones(len(kept))]) / width
        unfitted = cls(lifted.astype(np.float32), [], basis)
        training.features.keep_if_few(unfitted, runner)
        return unfitted.refit(training, penalties, runner)

    def refit(self, training: TrainingSample, penalties: Sequence[float], runner: Runner) -> Self:
        """To other targets, on the same landmarks."""
        assert self.basis is not None
        fits = training.cross_fit(self, partial(_solve, self.basis, penalties), runner, self.basis)
        return replace(self, fits=fits)

    def features(self, points: Points, rows: np.ndarray) -> np.ndarray:
        """The kernel between each row and each landmark."""
        lifted = np.ones((len(rows), self.lifted_landmarks.shape[1]), np.float32)
        lifted[:, :-2] = points.take(rows)
        lifted[:, -1] = np.vecdot(lifted[:, :-2], lifted[:, :-2])
        exponents = lifted @ self.lifted_landmarks.T
        return np.exp(np.clip(exponents, MIN_EXPONENT, 0, out=exponents), out=exponents)
