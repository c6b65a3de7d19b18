"""Fitting explanations of the labels that the evidence disagrees with: overlap alone, noise that
is uniform, and noise by pairs of classes.
"""

import operator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse

from annreg.cleaning.evidence import Evidence
from annreg.cleaning.flips import FlipCounts, Odds
from annreg.cleaning.likelihood import LabelLikelihood
from annreg.cleaning.model import Hypothesis
from annreg.cleaning.noise import Level, NoiseModel
from annreg.cleaning.prior import Prior, Weights
from annreg.runtime.runner import Runner

FIRST_NOISE = Level(np.log(0.1 / 0.9))  # Enough that wrong labels do not blunt the first weights.
CLEAN_WRONG_LABELS = 0.5  # in all, so that a glaring one can still be flagged
ROUNDS = 3  # of counting flips and refitting; the likelihood has settled by then
SURE_PROBABILITY = 0.95  # The first count takes these rows, and the clearer half of each class.


@dataclass(frozen=True)
class Fit:
    """A hypothesis, with what it says about the rows that it was fitted on."""

    evidence: Evidence
    weights: Weights
    noise: NoiseModel
    log_likelihood: float

    def hypothesis(self) -> Hypothesis:
        return Hypothesis(self.weights, np.sort(self.prior.sort_key), self.noise)

    @cached_property
    def prior(self) -> Prior:
        return Prior.of(self.evidence, self.weights)

    @cached_property
    def ambiguity(self) -> np.ndarray:
        return self.prior.ambiguity()

    @cached_property
    def odds(self) -> Odds:
        return self.noise.odds(self.evidence, self.ambiguity)

    @cached_property
    def belief(self) -> np.ndarray:
        """That each candidate is the true class, given the label too."""
        return self.belief_under(self.odds)

    def belief_under(self, odds: Odds) -> np.ndarray:
        joint = self.prior.proba * odds.likelihood(self.evidence.is_given)
        return joint / joint.sum(axis=1, keepdims=True)

    @cached_property
    def error_probability(self) -> np.ndarray:
        return np.vecdot(self.belief, ~self.evidence.is_given)

    @cached_property
    def wrong_labels(self) -> scipy.sparse.csr_array:
        """true class × given label: their expected numbers."""
        row, place = np.nonzero(~self.evidence.is_given)
        pairs = self.evidence.candidates[row, place], self.evidence.given[row]
        return scipy.sparse.csr_array((self.belief[row, place], pairs), (self.noise.n_classes,) * 2)

    @cached_property
    def overlap(self) -> scipy.sparse.csr_array:
        """predicted class × given label: the expected numbers of wrong predictions."""
        predicted, given = self.prior.predicted, self.evidence.given
        counts = (1 - self.error_probability) * (predicted != given)
        return scipy.sparse.csr_array((counts, (predicted, given)), (self.noise.n_classes,) * 2)


@dataclass(frozen=True)
class Fits:
    pairwise: Fit
    uniform: Fit
    clean: Fit


def fit_hypotheses(
    evidence: Evidence,
    trusted: np.ndarray,
    frequency: np.ndarray,
    n_folds: int,
    runner: Runner,
    known: Weights | None = None,
) -> Fits:
    """The weights stay near any that are ``known`` from other rows."""
    n_classes = len(frequency)
    likelihood = LabelLikelihood.prepare(evidence, trusted, n_classes, known)
    even_odds = Odds.uniform(evidence.candidates.shape, n_classes)

    def fit_uniform(start: Weights, level: Level, ambiguity: np.ndarray | None = None) -> Fit:
        weights, level, log_likelihood = likelihood.maximize(even_odds, start, level, ambiguity)
        return Fit(evidence, weights, NoiseModel(n_classes, level), log_likelihood)

    def fit_pairwise(start: Fit, belief: np.ndarray) -> Fit:
        flips = FlipCounts.fit(
            evidence, np.where(trusted[:, None], 0.0, belief), frequency, n_folds
        )
        odds = flips.odds(evidence.candidates, evidence.given, evidence.fold)
        weights, level, log_likelihood = likelihood.maximize(
            odds, start.weights, Level(0.0), start.ambiguity
        )
        return Fit(evidence, weights, NoiseModel(n_classes, level, flips), log_likelihood)

    first = fit_uniform(likelihood.first_weights(), FIRST_NOISE)
    ambiguity = first.ambiguity

    def clean() -> Fit:
        level = Level(np.log(CLEAN_WRONG_LABELS / len(trusted)))
        return fit_uniform(likelihood.first_weights(), level)

    def uniform() -> Fit:
        return fit_uniform(first.weights, FIRST_NOISE, ambiguity)

    def pairwise() -> Fit:
        """Expectation-maximisation. It starts from the clear rows' predictions, since weights that
        are fitted without knowing the pairs absorb any noise that follows them."""
        is_clear = (ambiguity < 0.5) | (first.prior.proba.max(axis=1) > SURE_PROBABILITY)
        is_predicted = evidence.candidates == first.prior.predicted[:, None]
        fit = fit_pairwise(first, is_predicted & is_clear[:, None])
        for _ in range(ROUNDS - 1):
            fit = fit_pairwise(fit, fit.belief)
        return fit

    return Fits(*runner.map(operator.call, [pairwise, uniform, clean]))
