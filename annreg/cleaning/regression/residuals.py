"""The residuals of numeric targets, as a mixture of ordinary ones and gross errors."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, gammaln

MIN_SPREAD = 0.01  # of the targets' own: a residual within a few of these is no gross error
# The least spread of counts and ratings, in steps. With less, a rare 1 among zeros looks gross.
STEP_SPREAD = 0.4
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


def _log_student_peak(degrees: float) -> float:
    return gammaln((degrees + 1) / 2) - gammaln(degrees / 2) - np.log(np.pi * degrees) / 2


def _student_fall(values: np.ndarray, degrees: float) -> np.ndarray:
    """The density is its peak over a power of this."""
    return 1 + values**2 / degrees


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
        degrees = np.exp(self.log_degrees)
        log_fall = (degrees + 1) / 2 * np.log(_student_fall(standard, degrees))
        return _log_student_peak(degrees) - log_spread - log_fall

    def log_gross(self, residuals: np.ndarray, log_spread: np.ndarray) -> np.ndarray:
        """Shifted up or down, and times the odds of that."""
        shift = np.exp(self.log_shift)
        scale = np.sqrt(np.exp(2 * log_spread) + (shift * np.exp(self.log_shift_variation)) ** 2)
        up, down = (
            _student_fall((residuals + each) / scale, GROSS_DEGREES) ** ((GROSS_DEGREES + 1) / 2)
            for each in (shift, -shift)
        )
        log_peak = _log_student_peak(GROSS_DEGREES) + self.log_odds
        return log_peak + np.log((1 / up + 1 / down) / (2 * scale))


def _log_sum(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """As ``np.logaddexp``, which is not vectorised."""
    return np.maximum(a, b) + np.log1p(np.exp(-abs(a - b)))


def _log_likelihood(
    shape: Shape, residuals: np.ndarray, log_spread: np.ndarray, least: float, trusted: np.ndarray
) -> tuple[float, np.ndarray, Shape]:
    """Also its derivatives, by each row's log spread, which is at least ``least``, and by shape."""

    def ordinary(shape: Shape, step: float = 0) -> np.ndarray:
        return shape.log_ordinary(residuals, np.maximum(log_spread + step, least))

    def gross(shape: Shape, step: float = 0) -> np.ndarray:
        return shape.log_gross(residuals, np.maximum(log_spread + step, least))

    def moved(name: str) -> Shape:
        return shape._replace(**{name: getattr(shape, name) + DIFFERENCE})

    if_ordinary, if_gross = ordinary(shape), gross(shape)
    either = _log_sum(if_ordinary, if_gross)
    is_gross = np.exp(if_gross - either) * ~trusted

    # Each part's change counts as far as the row belongs to it.
    def ordinary_slope(shape: Shape, step: float = 0) -> np.ndarray:
        return (1 - is_gross) * (ordinary(shape, step) - if_ordinary) / DIFFERENCE

    def gross_slope(shape: Shape, step: float = 0) -> np.ndarray:
        return is_gross * (gross(shape, step) - if_gross) / DIFFERENCE

    by_spread = ordinary_slope(shape, DIFFERENCE) + gross_slope(shape, DIFFERENCE)
    by_shape = Shape(
        skew=ordinary_slope(moved("skew")).sum(),
        log_degrees=ordinary_slope(moved("log_degrees")).sum(),
        log_odds=is_gross.sum() - expit(shape.log_odds) * np.sum(~trusted),
        log_shift=gross_slope(moved("log_shift")).sum(),
        log_shift_variation=gross_slope(moved("log_shift_variation")).sum(),
    )
    by_row = np.where(trusted, if_ordinary, either - np.logaddexp(0, shape.log_odds))
    return by_row.sum(), by_spread, by_shape


@dataclass(frozen=True)
class ResidualModel:
    centre: np.ndarray  # of the spread's features, as is the next
    scale: np.ndarray
    weights: np.ndarray  # in the log spread: of a constant, and then of each feature
    least_log_spread: float
    shape: Shape

    @classmethod
    def fit(
        cls, residuals: np.ndarray, features: np.ndarray, trusted: np.ndarray, step: float
    ) -> Self:
        """``step`` is that between the values that a target can take."""
        least = np.log(max(MIN_SPREAD, STEP_SPREAD * step))
        centre, scale = features.mean(axis=0), features.std(axis=0) + MIN_SPREAD
        design, n_shapes = _design(features, centre, scale), len(Shape._fields)
        typical = np.log(max(np.median(abs(residuals)) / MEDIAN_OF_NORMAL, np.exp(least)))
        # The skew and the features' weights lie side by side.
        penalised = slice(1, design.shape[1] + 1)

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            log_spread, shape = design @ point[:-n_shapes], Shape(*point[-n_shapes:])
            total, by_spread, by_shape = _log_likelihood(
                shape, residuals, log_spread, least, trusted
            )
            gradient = -np.append(by_spread @ design, by_shape)
            gradient[penalised] += WEIGHT_PENALTY * point[penalised]
            value = WEIGHT_PENALTY * np.sum(point[penalised] ** 2) / 2 - total
            return value / len(residuals), gradient / len(residuals)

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
            bounds=[(least, most_shift), *[(-1, 1)] * len(centre), *limits],
            options={"ftol": MIN_GAIN / len(residuals)},
        ).x
        return cls(centre, scale, best[:-n_shapes], least, Shape(*best[-n_shapes:]))

    def judge(self, residuals: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-odds of a gross error, and the standard deviation of an ordinary residual."""
        shape, log_spread = self.shape, _design(features, self.centre, self.scale) @ self.weights
        log_spread = np.maximum(log_spread, self.least_log_spread)
        log_odds = shape.log_gross(residuals, log_spread) - shape.log_ordinary(
            residuals, log_spread
        )
        variance = (1 + 3 * shape.skew**2) / (1 - 2 * np.exp(-shape.log_degrees))
        variance -= (2 * MEAN_OF_NORMAL * shape.skew) ** 2
        return log_odds, np.exp(log_spread) * np.sqrt(variance)


def _design(features: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    standard = np.clip((features - centre) / scale, -MAX_FEATURE, MAX_FEATURE)
    return np.column_stack([np.ones(len(features)), standard])
