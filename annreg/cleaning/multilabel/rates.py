"""How often rows lose and gain a label, as far as the surest labels show it.

The likelihood alone can hardly tell a floor of wrong labels from a prior that is never quite sure.
"""

from typing import NamedTuple

import numpy as np

from annreg.cleaning.multilabel.evidence import LabelEvidence

SUREST_PARTS = np.array([0.1, 0.25, 0.5, 0.75])  # of the labels that are absent, or present
# Contrary labels are noise if they are this few, and as common among the very surest.
MAX_CONTRARY, MIN_SUREST_CONTRARY = 0.1, 2
EVEN_PART = 0.1  # of the rates, so that no kind of mistake drops out of the ranking
MAX_TOTAL = 0.75


class Bounds(NamedTuple):
    least: float
    most: float


class Rates(NamedTuple):
    """The fractions of rows that suffer each kind of mistake."""

    dropped: float
    added: float
    swapped: float

    def within(self, of_lost: Bounds, of_gained: Bounds) -> "Rates":
        lost, gained = self.dropped + self.swapped, self.added + self.swapped
        factors = np.clip(lost, *of_lost) / lost, np.clip(gained, *of_gained) / gained
        rates = np.multiply(self, [*factors, min(factors)])
        rates += EVEN_PART * (rates.mean() - rates)
        return Rates(*(rates * min(1, MAX_TOTAL / rates.sum())).tolist())


def _bounds(surest: list[np.ndarray], is_contrary: np.ndarray, n_choices: np.ndarray) -> Bounds:
    """``surest`` has the weights of each part, and a mistake picks among ``n_choices`` labels."""
    counts = np.array([np.sum(each * is_contrary) for each in surest])
    exposure = np.array([np.sum(each / np.maximum(n_choices, 1)) for each in surest])
    low, high = (counts - np.sqrt(counts)) / exposure, (counts + np.sqrt(counts) + 1) / exposure
    is_floor = counts[1] >= MIN_SUREST_CONTRARY and low[-1] <= high[1]
    if is_floor and counts[-1] < MAX_CONTRARY * surest[-1].sum():
        return Bounds(low[-1], high[-1])
    return Bounds(0, high.min())


def rate_bounds(
    evidence: LabelEvidence, log_odds: np.ndarray, n_labels: int
) -> tuple[Bounds, Bounds]:
    """Of the rows that lose a label, and of those that gain one."""
    has, weights = evidence.is_given, evidence.stands_for
    n_others, density = has.sum(axis=1, keepdims=True) - has, has.sum() / weights.sum()
    parts = np.array([SUREST_PARTS * (1 - density), 1 - SUREST_PARTS * density])
    lows, highs = np.quantile(log_odds, parts, weights=weights, method="inverted_cdf")
    return (
        _bounds([weights * (log_odds >= each) for each in highs], ~has, n_others + 1),
        _bounds([weights * (log_odds <= each) for each in lows], has, n_labels - n_others),
    )
