"""The residuals of numeric targets, as a mixture of ordinary ones and gross errors."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import gammaln

MIN_SPREAD = 0.01  # of the targets' own: a residual within a few of these is no gross error
MEDIAN_OF_NORMAL, MEAN_OF_NORMAL = 0.6745, 0.7979  # for the absolute value of a standard one
MAX_FEATURE = 4.0  # standard deviations. The spread is not extrapolated further.
WEIGHT_PENALTY = 10.0  # on each standardised feature of the spread, and on the skew
MAX_SKEW = 0.8  # One side is then nine times as wide as the other.
# Ordinary residuals have Student's tails, since their spread is only estimated.
DEGREES_BOUNDS, GROSS_DEGREES = (6.0, 100.0), 3.0
# A gross error moves a target by at least this many typical spreads, give or take this part.
MIN_SHIFT, SHIFT_VARIATION_BOUNDS = 3.0, (0.2, 1.0)
FIRST_ODDS, MAX_ODDS = 0.03, 0.5
CLEAN_WRONG_TARGETS = 0.5  # in all, so that a glaring one can still be flagged
DIFFERENCE, MIN_GAIN = 1e-6, 0.01  # for derivatives; and of log-likelihood, to go on


def _log_student(values: np.ndarray, log_scale: np.ndarray, degrees: float) -> np.ndarray:
    """The density of values that are in units of the scale."""
    constant = gammaln((degrees + 1) / 2) - gammaln(degrees / 2) - np.log(np.pi * degrees) / 2
    return constant - log_scale - (degrees + 1) / 2 * np.log1p(values**2 / degrees)


class Shape(NamedTuple):
    skew: float
    log_degrees: float
    log_odds: float  # of a gross error
    log_shift: float
    log_shift_variation: float

    def log_ordinary(self, residuals: np.ndarray, log_spread: np.ndarray) -> np.ndarray:
        """Two halves of different widths, with a mean of about 0."""
        from_mode = residuals * np.exp(-log_spread) + 2 * MEAN_OF_NORMAL * self.skew
        standard = from_mode / (1 + np.sign(from_mode) * self.skew)
        return _log_student(standard, log_spread, np.exp(self.log_degrees))

    def log_gross(self, residuals: np.ndarray, log_spread: np.ndarray) -> np.ndarray:
        """Shifted up or down, and times the odds of that."""
        shift = np.exp(self.log_shift)
        scale = np.hypot(np.exp(log_spread), shift * np.exp(self.log_shift_variation))
        up, down = (
            _log_student((residuals + each) / scale, np.log(2 * scale), GROSS_DEGREES)
            for each in (shift, -shift)
        )
        return _log_sum(up, down) + self.log_odds


def _log_sum(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """As ``np.logaddexp``, which is not vectorised."""
    return np.maximum(a, b) + np.log1p(np.exp(-abs(a - b)))


@dataclass(frozen=True)
class ResidualModel:
    centre: np.ndarray  # of the spread's features, as is the next
    scale: np.ndarray
    weights: np.ndarray  # in the log spread: of a constant, and then of each feature
    shape: Shape

    @classmethod
    def fit(cls, residuals: np.ndarray, features: np.ndarray, trusted: np.ndarray) -> Self:
        centre, scale = features.mean(axis=0), features.std(axis=0) + MIN_SPREAD
        design, n_shapes = _design(features, centre, scale), len(Shape._fields)
        typical = np.log(max(np.median(abs(residuals)) / MEDIAN_OF_NORMAL, MIN_SPREAD))
        # The skew and the features' weights lie side by side.
        penalised = slice(1, design.shape[1] + 1)

        def likelihoods(log_spread: np.ndarray, point: np.ndarray) -> np.ndarray:
            shape, log_spread = Shape(*point), np.maximum(log_spread, np.log(MIN_SPREAD))
            ordinary = shape.log_ordinary(residuals, log_spread)
            either = _log_sum(ordinary, shape.log_gross(residuals, log_spread))
            return np.where(trusted, ordinary, either - np.logaddexp(0, shape.log_odds))

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            log_spread, shape = design @ point[:-n_shapes], point[-n_shapes:]
            here = likelihoods(log_spread, shape)
            by_weight = (likelihoods(log_spread + DIFFERENCE, shape) - here) @ design
            moved = shape + DIFFERENCE * np.eye(n_shapes)
            by_shape = [np.sum(likelihoods(log_spread, each) - here) for each in moved]
            gradient = -np.append(by_weight, by_shape) / DIFFERENCE
            gradient[penalised] += WEIGHT_PENALTY * point[penalised]
            value = WEIGHT_PENALTY * np.sum(point[penalised] ** 2) / 2 - here.sum()
            return value / len(here), gradient / len(here)

        least_shift = typical + np.log(MIN_SHIFT)
        most_shift = max(np.log(abs(residuals).max() + MIN_SPREAD), least_shift) + 1
        least_odds = min(CLEAN_WRONG_TARGETS / len(residuals), FIRST_ODDS)
        tails, variations = np.log(DEGREES_BOUNDS), np.log(SHIFT_VARIATION_BOUNDS)
        first = Shape(0, tails.mean(), np.log(FIRST_ODDS), least_shift + 0.5, variations.mean())
        limits = (
            (-MAX_SKEW, MAX_SKEW),
            tails,
            np.log([least_odds, MAX_ODDS]),
            (least_shift, most_shift),
            variations,
        )
        best = minimize(
            loss,
            [typical, *np.zeros(len(centre)), *first],
            method="L-BFGS-B",
            jac=True,
            bounds=[(np.log(MIN_SPREAD), most_shift), *[(-1, 1)] * len(centre), *limits],
            options={"ftol": MIN_GAIN / len(residuals)},
        ).x
        return cls(centre, scale, best[:-n_shapes], Shape(*best[-n_shapes:]))

    def judge(self, residuals: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-odds of a gross error, and the standard deviation of an ordinary residual."""
        shape, log_spread = self.shape, _design(features, self.centre, self.scale) @ self.weights
        log_spread = np.maximum(log_spread, np.log(MIN_SPREAD))
        log_odds = shape.log_gross(residuals, log_spread) - shape.log_ordinary(
            residuals, log_spread
        )
        variance = (1 + 3 * shape.skew**2) / (1 - 2 * np.exp(-shape.log_degrees))
        variance -= (2 * MEAN_OF_NORMAL * shape.skew) ** 2
        return log_odds, np.exp(log_spread) * np.sqrt(variance)


def _design(features: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    standard = np.clip((features - centre) / scale, -MAX_FEATURE, MAX_FEATURE)
    return np.column_stack([np.ones(len(features)), standard])
