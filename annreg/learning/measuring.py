"""The noise rate, measured on the rows that ``to_review`` drew at random.

Each draw gives an unbiased estimate: the model's total at the time, plus its error on that row over
the row's probability of being drawn. docs/reviews.md explains why nothing else can enter.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

from annreg.learning.reviews import UNKNOWN

UPPER_QUANTILE = 0.975  # of a 95% interval
MIN_DRAWS = 10  # Fewer give no variance worth the name.
# Rare errors of the model may not have shown yet, so a draw never counts for more plain ones.
MAX_EFFICIENCY = 2.5
# A round ends where its answers less this much for each skip are at their most. Where under a third
# of its draws are answered, others picked the rows.
SKIP_COST = 0.5
# An answer counts for next to nothing there if it may have come another way: through a copy, or
# because the row is doubtful, and so this many times as likely to be drawn as the others.
INCIDENTAL_WORTH, DOUBTFUL_PROBABILITY = 0.01, 2.0
MAX_REVIEWS_PER_DRAW = 8  # in the batch that starts a round; more are not mostly from it
# Before any draw, the model is taken to see this fraction of the errors that it leaves.
FIRST_SEEN_FRACTION = 2 / 3
PATIENCE = 20  # reviews without an answer to a round's draws, after which it is closed


class Draws(NamedTuple):
    """Random rows, with replacement, in the order offered, and what the model said of them then."""

    rows: np.ndarray
    probability: np.ndarray  # of drawing that row
    error_probability: np.ndarray
    likeliest: np.ndarray  # class
    doubt: np.ndarray  # the probability that it is wrong

    def take(self, positions: slice) -> "Draws":
        return Draws(*(values[positions].copy() for values in self))


@dataclass(frozen=True)
class Round:
    draws: Draws
    predicted_total: float  # of wrong labels, among all rows that count toward the noise rate
    n_earlier_reviews: int
    n_reached: int = 0  # the draws up to the last answer; those without one were skipped
    idle_reviews: int = 0

    def advanced(self, is_met: np.ndarray, is_examined: np.ndarray, n_new_reviews: int) -> Self:
        """After more reviews. ``is_met`` marks the rows that are answered, or known as skipped."""
        rows, probability = self.draws.take(slice(self.n_reached, None))[:2]
        if not len(rows):
            return self
        is_answered = is_met[rows]
        is_ordinary = probability < DOUBTFUL_PROBABILITY * self.draws.probability.min()
        worth = np.where(is_examined[rows] & is_ordinary, 1, INCIDENTAL_WORTH)
        n_more = int(np.argmax(np.cumsum(np.append(0, np.where(is_answered, worth, -SKIP_COST)))))
        n_answered = np.count_nonzero(is_answered[:n_more])
        if n_more and (n_answered + 1) * MAX_REVIEWS_PER_DRAW > n_new_reviews:
            return replace(self, n_reached=self.n_reached + n_more, idle_reviews=0)
        return replace(self, idle_reviews=self.idle_reviews + n_new_reviews)

    @property
    def reached(self) -> Draws:
        return self.draws.take(slice(self.n_reached))

    @property
    def key(self) -> tuple[int, ...]:
        """Rounds that share it were drawn with the same random numbers."""
        return self.n_earlier_reviews, *self.draws.rows[:1].tolist()


def merge_rounds(rounds: Iterable[Round]) -> tuple[Round, ...]:
    """Each round once, as far as it was reached, so that no draw counts twice."""
    furthest: dict[tuple[int, ...], Round] = {}
    for each in rounds:
        if each.key not in furthest or each.n_reached > furthest[each.key].n_reached:
            furthest[each.key] = each
    return tuple(furthest.values())


def advance_rounds(
    rounds: Sequence[Round], is_met: np.ndarray, is_examined: np.ndarray, n_new_reviews: int
) -> tuple[Round, ...]:
    """A round stays open for a while, since its list may be handed in piece by piece."""
    advanced = (each.advanced(is_met, is_examined, n_new_reviews) for each in rounds)
    kept = (
        replace(each, draws=each.reached) if each.idle_reviews >= PATIENCE else each
        for each in advanced
    )
    return tuple(each for each in kept if len(each.draws.rows))


def overconfidence(rounds: Sequence[Round], answers: np.ndarray) -> float:
    """How many times as often as it expected a model that had learnt was wrong on a draw."""
    n_wrong, n_expected = 1.0, FIRST_SEEN_FRACTION
    for draws in (each.reached for each in rounds if each.n_earlier_reviews):
        weights = (answers[draws.rows] != UNKNOWN) / (draws.probability * len(answers))
        n_wrong += weights @ (answers[draws.rows] != draws.likeliest)
        n_expected += weights @ draws.doubt
    return float(n_wrong / n_expected)


class Measurement(NamedTuple):
    rate: float
    interval: tuple[float, float]
    efficiency: float  # how many plain random reviews a draw is worth


def _wilson_bounds(rate: float, n_draws: int, efficiency: float) -> tuple[float, float]:
    """With Student's quantile and a continuity correction, since few draws set the variance."""
    n_effective = n_draws * efficiency
    weight = stdtrit(n_draws - 1, UPPER_QUANTILE) ** 2 / n_effective

    def bound(side: int) -> float:
        edge = np.clip(rate + side / (2 * n_effective), 0, 1)
        spread = np.sqrt(weight * edge * (1 - edge) + weight**2 / 4)
        return (edge + weight / 2 + side * spread) / (1 + weight)

    return bound(-1), bound(1)


def measure(
    rounds: Sequence[Round], answers: np.ndarray, given: np.ndarray, counted: np.ndarray
) -> Measurement | None:
    """The fraction of the ``counted`` rows whose given label is wrong, if that can be told yet."""
    n_counted, is_known = np.count_nonzero(counted), answers != UNKNOWN
    if not n_counted:
        return None
    lowest = np.count_nonzero(counted & is_known & (answers != given)) / n_counted
    highest = lowest + np.count_nonzero(counted & ~is_known) / n_counted
    if lowest == highest:
        return Measurement(lowest, (lowest, highest), MAX_EFFICIENCY)

    def estimates(if_skipped: float | None) -> np.ndarray:
        parts = [np.empty(0)]
        for each in rounds:
            rows, probability, predicted = each.reached[:3]
            assumed = predicted if if_skipped is None else if_skipped
            residuals = np.where(is_known[rows], answers[rows] != given[rows], assumed) - predicted
            parts.append(each.predicted_total + residuals / probability)
        return np.concatenate(parts) / n_counted

    def bounds(draws: np.ndarray) -> tuple[float, float, float]:
        rate = float(np.clip(draws.mean(), lowest, highest))
        # Toward a half, as a sample without any wrong label does not show that there is none.
        centre = (rate * len(draws) + 1) / (len(draws) + 2)
        plain_variance = centre * (1 - centre)
        efficiency = plain_variance / max(draws.var(ddof=1), plain_variance / MAX_EFFICIENCY)
        return *_wilson_bounds(rate, len(draws), efficiency), efficiency

    if len(draws := estimates(None)) < MIN_DRAWS:
        return None
    # People skip the hard rows, so nothing is assumed about those: all may be right, or all wrong.
    low, high = bounds(estimates(0.0))[0], bounds(estimates(1.0))[1]
    low = low if lowest else 0.0  # No wrong label has been seen.
    low, rate, high = np.clip([low, draws.mean(), high], lowest, highest).tolist()
    return Measurement(rate, (low, high), bounds(draws)[2])
