"""The fitted model. It holds arrays only, and none of X. See docs/cleaning-model.md."""

from dataclasses import dataclass

import numpy as np

from annreg.cleaning.evidence import Classifiers, Evidence
from annreg.cleaning.noise import NoiseModel
from annreg.cleaning.prior import Prior, Weights


@dataclass(frozen=True)
class Hypothesis:
    """One explanation of the given labels: what the evidence says, and how labels go wrong."""

    weights: Weights
    sort_keys: np.ndarray  # of the rows that it was fitted on, sorted, which define ambiguity
    noise: NoiseModel

    def prior_and_likelihood(self, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
        """Each candidate's prior, and the likelihood of the given label under it."""
        prior = Prior.of(evidence, self.weights)
        odds = self.noise.odds(evidence, prior.ambiguity(self.sort_keys))
        likelihood = odds.likelihood(evidence.is_given)
        likelihood[evidence.given < 0] = 1
        return prior.proba, likelihood


@dataclass(frozen=True)
class CleaningModel:
    classifiers: Classifiers
    believed: Hypothesis
    doubted: Hypothesis | None  # Too unsure to flag by, but the better guide to the ranking.
    noise_rate: float  # among the rows that it was fitted on
    class_reliability: np.ndarray
