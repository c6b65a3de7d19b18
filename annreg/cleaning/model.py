"""The fitted model. It holds arrays only, and none of X. See docs/cleaning-model.md."""

from dataclasses import dataclass

import numpy as np

from annreg.cleaning.evidence import Classifiers, Evidence
from annreg.cleaning.noise import NoiseModel
from annreg.cleaning.prior import Prior


@dataclass(frozen=True)
class CleaningModel:
    classifiers: Classifiers
    weights: np.ndarray  # of the evidence
    sort_keys: np.ndarray  # of the rows that it was fitted on, sorted, which define ambiguity
    noise: NoiseModel
    class_reliability: np.ndarray

    def prior_and_likelihood(self, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
        """Each candidate's prior, and the likelihood of the given label under it."""
        prior = Prior.of(evidence, self.weights)
        given, ambiguity = np.maximum(evidence.given, 0), prior.ambiguity(self.sort_keys)
        likelihood = self.noise.likelihood(evidence.candidates, given, evidence.fold, ambiguity)
        likelihood[evidence.given < 0] = 1
        return prior.proba, likelihood
