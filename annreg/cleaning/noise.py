"""How labels go wrong, counted on anchor rows, whose class the evidence makes clear.

The odds of a wrong label may grow with a row's ambiguity, since people err on the hard rows.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse
from scipy.special import expit

from annreg.cleaning.newton import Quadratic, minimize
from annreg.runtime.blocks import strided_sample

# Growth is the slope of the log-odds of a wrong label in ambiguity.
ANCHOR_AMBIGUITY = 0.25  # The anchors' mean, where the counted odds hold as they are.
MAX_GROWTH = 4.0
HUMAN_GROWTH, HUMAN_VARIANCE = 2.5, 2.0  # as on labels by crowd workers
FLAT_VARIANCE = 0.2  # Mistakes of the evidence itself give even flat noise a little slope.
GROWTH_EXTRAPOLATION = 1.3  # Fitted on the clear half alone, growth comes out too low.
LINE_PENALTIES = np.array([0.01, 0.1])  # Keep intercept and slope finite without wrong labels.
LINE_MIN_GAIN = 1e-12
# Unchecked growth would explain the overlap of a few classes as noise. So it may raise the odds
# to this, times the other classes to this power, or else by this factor.
MAX_ODDS_PER_CLASS, MAX_ODDS_POWER, ALWAYS_ALLOWED_BOOST = 0.09, 1.25, 1.5

# Shrinkage, in rows.
OVERALL_WRONG, OVERALL_RIGHT = 0.5, 5  # Before any anchor, one label in ten is wrong.
PAIR_STRENGTHS, LABEL_STRENGTHS = 4.0 ** np.arange(1, 8), 16.0 ** np.arange(2, 5)
SIMPLICITY_BONUS = 0.7  # for each e-fold of strength: without a clear gain, simpler is better
STRENGTH_ROWS = 10_000  # Plenty to choose among those.
MIN_FREQUENCY = 1e-12


class Anchors(NamedTuple):
    predicted: np.ndarray
    given: np.ndarray
    belief: np.ndarray  # that the predicted class is the true one
    ambiguity: np.ndarray
    fold: np.ndarray

    def take(self, rows: slice | np.ndarray) -> "Anchors":
        return Anchors(*(values[rows] for values in self))


def _disagreement_slope(anchors: Anchors) -> tuple[float, float]:
    """The slope of a logistic regression of disagreement on ambiguity, and its variance."""
    design = np.column_stack([np.ones(len(anchors.given)), anchors.ambiguity])
    is_wrong = anchors.predicted != anchors.given

    def loss(line: np.ndarray) -> Quadratic:
        logits = design @ line
        proba = expit(logits)
        return Quadratic(
            np.sum(np.logaddexp(0, logits) - is_wrong * logits) + LINE_PENALTIES @ line**2 / 2,
            design.T @ (proba - is_wrong) + LINE_PENALTIES * line,
            (design.T * proba * (1 - proba)) @ design + np.diag(LINE_PENALTIES),
        )

    flat_log_odds = np.log((is_wrong.sum() + 0.5) / ((~is_wrong).sum() + 0.5))
    line, at_optimum = minimize(loss, np.array([flat_log_odds, 0]), LINE_MIN_GAIN)
    return line[1], np.linalg.inv(at_optimum.curvature)[1, 1]


def _growth(anchors: Anchors) -> float:
    """Its posterior mean, if noise is as likely to be flat as to grow the way people's does."""
    slope, variance = _disagreement_slope(anchors)
    slope, variance = GROWTH_EXTRAPOLATION * slope, GROWTH_EXTRAPOLATION**2 * variance

    def log_density(mean: float, prior_variance: float) -> float:
        total_variance = variance + prior_variance
        return -((slope - mean) ** 2 / total_variance + np.log(total_variance)) / 2

    log_odds_human = log_density(HUMAN_GROWTH, HUMAN_VARIANCE) - log_density(0, FLAT_VARIANCE)
    if_human = slope + (HUMAN_GROWTH - slope) * variance / (variance + HUMAN_VARIANCE)
    return float(np.clip(if_human * expit(log_odds_human), 0, MAX_GROWTH))


@dataclass(frozen=True)
class NoiseModel:
    """Counts for each fold, taken from the other folds so that no label excuses itself.

    The odds of class c getting label y are shrunk toward those of any class getting label y, and
    these toward the overall odds. Held-out likelihood sets the strength of both.
    """

    growth: float
    flips: scipy.sparse.csr_array  # (fold, given label) × true class
    flips_from: np.ndarray  # fold × class, as are the next two
    flips_to: np.ndarray
    exposure: np.ndarray  # right labels, each counted by its ambiguity's boost
    frequency: np.ndarray
    pair_strength: float = 1.0
    label_strength: float = 1.0

    @classmethod
    def fit(cls, anchors: Anchors, frequency: np.ndarray, n_folds: int) -> Self:
        n_classes, growth = len(frequency), _growth(anchors)
        predicted, given, belief, ambiguity, fold = anchors
        is_wrong = predicted != given

        def in_other_folds(classes: np.ndarray, weights: np.ndarray) -> np.ndarray:
            places = fold.astype(np.intp) * n_classes + classes
            by_fold = np.bincount(places, weights, n_folds * n_classes).reshape(n_folds, n_classes)
            return (1 - np.eye(n_folds)) @ by_fold

        wrong = anchors.take(is_wrong)
        other_fold, flip = np.nonzero(np.arange(n_folds)[:, None] != wrong.fold)
        places = other_fold * n_classes + wrong.given[flip], wrong.predicted[flip]
        boost = np.exp(growth * (ambiguity - ANCHOR_AMBIGUITY))
        counts = cls(
            growth,
            scipy.sparse.csr_array((wrong.belief[flip], places), (n_folds * n_classes, n_classes)),
            flips_from=in_other_folds(predicted, belief * is_wrong),
            flips_to=in_other_folds(given, belief * is_wrong),
            exposure=in_other_folds(predicted, belief * ~is_wrong * boost),
            frequency=frequency,
        )
        return counts.with_best_strengths(anchors.take(strided_sample(len(given), STRENGTH_ROWS)))

    def with_best_strengths(self, anchors: Anchors) -> Self:
        rows = anchors.predicted[:, None], anchors.given, anchors.fold
        pair_flips = self._pair_flips(*rows)

        def merit(trial: Self) -> float:
            likelihood = trial.likelihood(*rows, anchors.ambiguity, pair_flips)[:, 0]
            simplicity = np.log(trial.pair_strength * trial.label_strength)
            return anchors.belief @ np.log(likelihood) + SIMPLICITY_BONUS * simplicity

        strengths = product(PAIR_STRENGTHS, LABEL_STRENGTHS)
        return max(
            (replace(self, pair_strength=a, label_strength=b) for a, b in strengths), key=merit
        )

    @property
    def wrong_into(self) -> np.ndarray:
        """For each label, the fraction of all rows that carry it wrongly."""
        return self.flips_to.sum(axis=0) / (self.flips_to.sum() + self.exposure.sum() + 1)

    def likelihood(
        self,
        candidates: np.ndarray,
        given: np.ndarray,
        fold: np.ndarray,
        ambiguity: np.ndarray,
        pair_flips: np.ndarray | None = None,
    ) -> np.ndarray:
        """P(the given label | each candidate is the true class)."""
        if pair_flips is None:
            pair_flips = self._pair_flips(candidates, given, fold)
        label_odds = self._label_odds()
        exposure = self.exposure + self.pair_strength
        other_label_odds = label_odds.sum(axis=1, keepdims=True) - label_odds
        class_odds = (self.flips_from + self.pair_strength * other_label_odds) / exposure
        max_odds = MAX_ODDS_PER_CLASS * (len(self.frequency) - 1) ** MAX_ODDS_POWER
        max_boost = np.maximum(max_odds / class_odds, ALWAYS_ALLOWED_BOOST)

        at = fold[:, None], candidates
        pair_odds = (pair_flips + self.pair_strength * label_odds[fold, given][:, None]) / exposure[
            at
        ]
        boost = np.exp(self.growth * (ambiguity - ANCHOR_AMBIGUITY))
        boost = np.minimum(boost[:, None], max_boost[at])
        odds = np.where(candidates == given[:, None], 1, boost * pair_odds)
        return odds / (1 + boost * class_odds[at])

    def _pair_flips(
        self, candidates: np.ndarray, given: np.ndarray, fold: np.ndarray
    ) -> np.ndarray:
        if not len(given):
            return np.zeros(candidates.shape)
        rows = np.repeat(fold.astype(np.intp) * len(self.frequency) + given, candidates.shape[1])
        return self.flips[rows, candidates.ravel()].reshape(candidates.shape)

    def _label_odds(self) -> np.ndarray:
        """fold × label: the odds that a row of any other class gets it."""
        n_classes = len(self.frequency)
        n_right = self.exposure.sum(axis=1, keepdims=True)
        n_wrong = self.flips_to.sum(axis=1, keepdims=True)
        overall = (n_wrong + OVERALL_WRONG) / (n_right + OVERALL_RIGHT)
        expected = overall * np.clip(self.frequency * n_classes / (n_classes - 1), MIN_FREQUENCY, 1)
        n_right_elsewhere = n_right - self.exposure
        strength = self.label_strength
        return (self.flips_to + strength * expected) / (n_right_elsewhere + strength)
