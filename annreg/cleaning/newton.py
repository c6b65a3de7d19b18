"""Newton's method, for likelihoods of a handful of parameters."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

MAX_STEPS = 8  # Callers start near the optimum.
STEP_LENGTHS = (1, 0.25, 0.06)  # tried in turn, until the loss falls


class Quadratic(NamedTuple):
    """A loss around one point."""

    value: float
    gradient: np.ndarray
    curvature: np.ndarray


def minimize(
    loss: Callable[[np.ndarray], Quadratic],
    start: np.ndarray,
    min_gain: float,
    lower_bounds: np.ndarray | float = -np.inf,
) -> tuple[np.ndarray, Quadratic]:
    """The best point, and the loss there. It stops at a step that gains less than ``min_gain``."""
    point, current = start, loss(start)
    for _ in range(MAX_STEPS):
        free = (point > lower_bounds) | (current.gradient < 0)
        step = np.zeros(len(point))
        step[free] = np.linalg.solve(current.curvature[np.ix_(free, free)], -current.gradient[free])
        for length in STEP_LENGTHS:
            trial_point = np.maximum(point + length * step, lower_bounds)
            if (trial := loss(trial_point)).value < current.value:
                break
        else:
            break
        gain, point, current = current.value - trial.value, trial_point, trial
        if gain < min_gain:
            break
    return point, current
