"""How labels go wrong, counted on the rows whose class the evidence makes plain.

A row's ambiguity is its rank by margin among the rows of the same predicted class: 0 is the
plainest. The odds of a wrong label may grow with it, since people err on the hard rows.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
import scipy.sparse

ANCHOR_AMBIGUITY = 0.25
STEEPEST_GROWTH = 4.0
HUMAN_GROWTH, HUMAN_VARIANCE = 2.5, 2.0
FLAT_VARIANCE = 0.2  # Mistakes of the evidence itself give even flat noise a little slope.
# Fitted on the plain half alone, growth comes out lower than it is over all rows.
GROWTH_EXTRAPOLATION = 1.3


class Anchors(NamedTuple):
    """The plain rows."""

    predicted: np.ndarray
    given: np.ndarray
    belief: np.ndarray  # that the predicted class is the true one
    ambiguity: np.ndarray
    fold: np.ndarray


def _growth(anchors: Anchors) -> float:
    """The slope of the log-odds of disagreement in ambiguity.

    Its posterior mean, if noise is as likely to be flat as to grow the way that people's does.
    """
    design = np.column_stack([np.ones(len(anchors.given)), anchors.ambiguity])
    wrong = anchors.predicted != anchors.given
    line, prior = (
        np.array([np.log((wrong.sum() + 0.5) / ((~wrong).sum() + 0.5)), 0]),
        np.array([0.01, 0.1]),
    )
    for _ in range(8):
        chance = (1 + np.tanh(design @ line / 2)) / 2
        covariance = np.linalg.inv((design.T * chance * (1 - chance)) @ design + np.diag(prior))
        line += np.clip(covariance @ (design.T @ (wrong - chance) - prior * line), -2, 2)
    slope, variance = GROWTH_EXTRAPOLATION * line[1], GROWTH_EXTRAPOLATION**2 * covariance[1, 1]
    spreads = variance + np.array([FLAT_VARIANCE, HUMAN_VARIANCE])
    flat, human = -((slope - np.array([0, HUMAN_GROWTH])) ** 2 / spreads + np.log(spreads)) / 2
    if_human = slope + (HUMAN_GROWTH - slope) * variance / spreads[1]
    return float(np.clip(if_human * (1 + np.tanh((human - flat) / 2)) / 2, 0, STEEPEST_GROWTH))


@dataclass(frozen=True)
class Noise:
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
    pair_prior: float = 1.0
    label_prior: float = 1.0

    @staticmethod
    def fit(anchors: Anchors, frequency: np.ndarray, n_folds: int) -> "Noise":
        size, growth = len(frequency), _growth(anchors)
        predicted, given, belief, ambiguity, fold = anchors
        wrong = predicted != given
        others = 1 - np.eye(n_folds)

        def by_class(classes: np.ndarray, weights: np.ndarray) -> np.ndarray:
            places = fold.astype(np.intp) * size + classes
            return others @ np.bincount(places, weights, n_folds * size).reshape(n_folds, size)

        user, flip = np.nonzero(np.arange(n_folds)[:, None] != fold[wrong])
        places = user * size + given[wrong][flip], predicted[wrong][flip]
        flips = scipy.sparse.csr_array((belief[wrong][flip], places), (n_folds * size, size))
        boost = np.exp(growth * (ambiguity - ANCHOR_AMBIGUITY))
        counts = by_class(predicted, belief * wrong), by_class(given, belief * wrong)
        noise = Noise(
            growth, flips, *counts, by_class(predicted, belief * ~wrong * boost), frequency
        )

        some = Anchors(*(values[:: -(-len(given) // 10_000) or 1] for values in anchors))
        seen = noise._seen(some.predicted[:, None], some.given, some.fold)

        def merit(trial: Noise) -> float:
            chance = trial._chance(
                seen, some.predicted[:, None], some.given, some.fold, some.ambiguity
            )
            # Without a clear gain, the simpler noise is the better guess.
            return some.belief @ np.log(chance[:, 0]) + 0.7 * np.log(
                trial.pair_prior * trial.label_prior
            )

        strengths = product(4.0 ** np.arange(1, 8), 16.0 ** np.arange(2, 5))
        return max((replace(noise, pair_prior=a, label_prior=b) for a, b in strengths), key=merit)

    @property
    def wrong_into(self) -> np.ndarray:
        """For each label, the share of all rows that carry it wrongly."""
        return self.flips_to.sum(axis=0) / (self.flips_to.sum() + self.exposure.sum() + 1)

    def likelihood(
        self, candidates: np.ndarray, given: np.ndarray, fold: np.ndarray, ambiguity: np.ndarray
    ) -> np.ndarray:
        """P(the given label | each candidate is the true class)."""
        return self._chance(self._seen(candidates, given, fold), candidates, given, fold, ambiguity)

    def _seen(self, candidates: np.ndarray, given: np.ndarray, fold: np.ndarray) -> np.ndarray:
        if not len(given):
            return np.zeros(candidates.shape)
        rows = np.repeat(fold.astype(np.intp) * len(self.frequency) + given, candidates.shape[1])
        return self.flips[rows, candidates.ravel()].reshape(candidates.shape)

    def _chance(
        self,
        seen: np.ndarray,
        candidates: np.ndarray,
        given: np.ndarray,
        fold: np.ndarray,
        ambiguity: np.ndarray,
    ) -> np.ndarray:
        size, exposed = len(self.frequency), self.exposure.sum(axis=1, keepdims=True)
        overall = (self.flips_to.sum(axis=1, keepdims=True) + 0.5) / (exposed + 5)
        expected = overall * np.clip(self.frequency * size / (size - 1), 1e-12, 1)
        to_label = (self.flips_to + self.label_prior * expected) / (
            exposed - self.exposure + self.label_prior
        )
        to_others = to_label.sum(axis=1, keepdims=True) - to_label
        room = self.exposure + self.pair_prior
        any_flip = (self.flips_from + self.pair_prior * to_others) / room
        # Unchecked growth would explain the overlap of a few classes as noise.
        most_boost = np.maximum(0.09 * (size - 1) ** 1.25 / any_flip, 1.5)

        at = fold.astype(np.intp)[:, None] * size + candidates
        odds = (seen + self.pair_prior * to_label[fold, given][:, None]) / room.ravel()[at]
        boost = np.minimum(
            np.exp(self.growth * (ambiguity - ANCHOR_AMBIGUITY))[:, None], most_boost.ravel()[at]
        )
        return np.where(candidates == given[:, None], 1, boost * odds) / (
            1 + boost * any_flip.ravel()[at]
        )
