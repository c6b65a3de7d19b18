"""Logistic regression on a few features, with a Gaussian prior around any weights."""

import numpy as np
from scipy.special import expit

MIN_GAIN, MAX_HALVINGS = 0.01, 20  # The first is far below one standard error of any weight.


def fit_logistic(
    features: np.ndarray,
    is_true: np.ndarray,
    start: np.ndarray,
    precision: np.ndarray | float,
    prior_mean: np.ndarray | float = 0.0,
    row_weights: np.ndarray | float = 1.0,
    max_steps: int = 20,
) -> np.ndarray:
    """By Newton's method. ``features`` is feature × row."""
    sign = np.where(is_true, 1, -1).astype(features.dtype)

    def margins_and_loss(weights: np.ndarray) -> tuple[np.ndarray, float]:
        margins = sign * (weights.astype(features.dtype) @ features)
        misfit = np.log1p(np.exp(-abs(margins))) - np.minimum(margins, 0)
        penalty = np.sum(precision * (weights - prior_mean) ** 2) / 2
        return margins, np.sum(misfit * row_weights, dtype=np.float64) + penalty

    weights, (margins, loss) = start, margins_and_loss(start)
    for _ in range(max_steps):
        missed = expit(-margins)
        gradient = features @ (sign * missed * row_weights) - precision * (weights - prior_mean)
        curvature = (features * (missed * (1 - missed) * row_weights)) @ features.T
        step = np.linalg.solve(curvature + precision * np.eye(len(weights)), gradient)
        if step @ gradient < 2 * MIN_GAIN:
            break
        for _ in range(MAX_HALVINGS):
            if (trial := margins_and_loss(weights + step))[1] < loss:
                weights, (margins, loss) = weights + step, trial
                break
            step /= 2
    return weights
