"""How often each class gets each wrong label."""

import math
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse

from annreg.cleaning.evidence import Evidence
from annreg.runtime.blocks import strided_sample

MIN_BELIEF = 0.01  # Leaving out less keeps the counts sparse.
# Shrinkage, in rows.
OVERALL_WRONG, OVERALL_RIGHT = 0.5, 5  # Before any row is counted, one label in ten is wrong.
PAIR_STRENGTHS, LABEL_STRENGTHS = 4.0 ** np.arange(1, 8), 16.0 ** np.arange(2, 5)
SIMPLICITY_BONUS = 0.7  # for each e-fold of strength: without a clear gain, simpler is better
STRENGTH_ROWS = 10_000  # Plenty to choose among those.
DENSE_FLIPS = 1 << 18  # A table of this size is quicker to fill than to search.
MIN_FREQUENCY = 1e-12


class Odds(NamedTuple):
    """Against a right label, if each candidate is the true class. Both are row × candidate."""

    of_given: np.ndarray  # of the row's own label
    of_any: np.ndarray  # of any wrong label

    @classmethod
    def uniform(cls, shape: tuple[int, ...], n_classes: int) -> Self:
        """Even odds, shared alike by all wrong labels."""
        return cls(np.full(shape, 1 / (n_classes - 1)), np.ones(shape))

    def times(self, row_factors: np.ndarray) -> "Odds":
        return Odds(self.of_given * row_factors[:, None], self.of_any * row_factors[:, None])

    def likelihood(self, is_given: np.ndarray) -> np.ndarray:
        """P(the given label | each candidate is the true class)."""
        return np.where(is_given, 1, self.of_given) / (1 + self.of_any)


@dataclass(frozen=True)
class FlipCounts:
    """Counts for each fold, taken from the other folds so that no label excuses itself.

    The odds of class c getting label y are shrunk toward those of any class getting label y, and
    these toward the overall odds. Held-out likelihood sets the strength of both.
    """

    flips: scipy.sparse.csr_array  # (fold, given label) × true class
    flips_from: np.ndarray  # fold × class, as are the next two
    flips_to: np.ndarray
    right: np.ndarray
    frequency: np.ndarray
    pair_strength: float = 1.0
    label_strength: float = 1.0

    @classmethod
    def fit(
        cls, evidence: Evidence, belief: np.ndarray, frequency: np.ndarray, n_folds: int
    ) -> Self:
        """Each row counts for each candidate by the ``belief`` that it is the true class."""
        row, place = np.nonzero(belief > MIN_BELIEF)
        true, weight = evidence.candidates[row, place], belief[row, place]
        given, fold = evidence.given[row], evidence.fold[row]
        n_classes, is_wrong = len(frequency), true != given

        def in_other_folds(classes: np.ndarray, weights: np.ndarray) -> np.ndarray:
            places = fold.astype(np.intp) * n_classes + classes
            by_fold = np.bincount(places, weights, n_folds * n_classes).reshape(n_folds, n_classes)
            return by_fold.sum(axis=0) - by_fold

        other_fold, flip = np.nonzero((np.arange(n_folds)[:, None] != fold) & is_wrong)
        places = other_fold * n_classes + given[flip], true[flip]
        counts = cls(
            scipy.sparse.csr_array((weight[flip], places), (n_folds * n_classes, n_classes)),
            flips_from=in_other_folds(true, weight * is_wrong),
            flips_to=in_other_folds(given, weight * is_wrong),
            right=in_other_folds(true, weight * ~is_wrong),
            frequency=frequency,
        )

        some = strided_sample(len(row), STRENGTH_ROWS)
        held_out = true[some, None], given[some], fold[some]
        pair_flips = counts.pair_flips(*held_out)

        def merit(trial: FlipCounts) -> float:
            likelihood = trial.odds(*held_out, pair_flips).likelihood(~is_wrong[some, None])
            simplicity = np.log(trial.pair_strength * trial.label_strength)
            return weight[some] @ np.log(likelihood[:, 0]) + SIMPLICITY_BONUS * simplicity

        strengths = product(PAIR_STRENGTHS, LABEL_STRENGTHS)
        trials = (replace(counts, pair_strength=a, label_strength=b) for a, b in strengths)
        return max(trials, key=merit)

    def of_first_fold(self) -> Self:
        """Its counts then serve for every fold."""
        by_class = {name: getattr(self, name)[:1] for name in ("flips_from", "flips_to", "right")}
        return replace(self, flips=self.flips[: len(self.frequency)], **by_class)

    def odds(
        self,
        candidates: np.ndarray,
        given: np.ndarray,
        fold: np.ndarray,
        pair_flips: np.ndarray | None = None,
    ) -> Odds:
        fold = fold % len(self.right)
        if pair_flips is None:
            pair_flips = self.pair_flips(candidates, given, fold)
        label_odds, strength = self._label_odds(), self.pair_strength
        other_label_odds = label_odds.sum(axis=1, keepdims=True) - label_odds
        wrong = self.flips_from + strength * other_label_odds
        wrong_as_given = pair_flips + strength * label_odds[fold, given][:, None]
        at = fold[:, None], candidates
        right = self.right[at] + strength
        return Odds(wrong_as_given / right, wrong[at] / right)

    def pair_flips(self, candidates: np.ndarray, given: np.ndarray, fold: np.ndarray) -> np.ndarray:
        if not len(given):
            return np.zeros(candidates.shape)
        rows = fold.astype(np.intp) * len(self.frequency) + given
        if math.prod(self.flips.shape) <= DENSE_FLIPS:
            return self.flips.toarray()[rows[:, None], candidates]
        rows = np.repeat(rows, candidates.shape[1])
        return self.flips[rows, candidates.ravel()].reshape(candidates.shape)

    def _label_odds(self) -> np.ndarray:
        """fold × label: the odds that a row of any other class gets it."""
        n_classes, strength = len(self.frequency), self.label_strength
        n_right = self.right.sum(axis=1, keepdims=True)
        n_wrong = self.flips_to.sum(axis=1, keepdims=True)
        overall = (n_wrong + OVERALL_WRONG) / (n_right + OVERALL_RIGHT)
        expected = overall * np.clip(self.frequency * n_classes / (n_classes - 1), MIN_FREQUENCY, 1)
        return (self.flips_to + strength * expected) / (n_right - self.right + strength)
