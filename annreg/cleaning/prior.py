"""The class probabilities before a row's own label is seen: a softmax over weighted evidence."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from annreg.cleaning.evidence import Evidence
from annreg.cleaning.newton import Quadratic, minimize
from annreg.runtime.blocks import strided_sample

WEIGHT_ROWS = 12_000  # Plenty for six weights.
PENALTY = 0.1  # Only keeps the weights finite where the classes are separable.
MIN_GAIN = 0.03  # of log-likelihood: far below one standard error of the weights
FIRST_WEIGHT = 0.5  # of each standardised feature
MIN_SPREAD = 1e-3  # for a constant feature
MIN_FREQUENCY_SPREAD = 0.3  # Nearly equal classes say nothing about the weight of frequency.
# Floors that keep logarithms finite, and float32 and float64 clear of denormal numbers.
MIN_LIKELIHOOD, MIN_FLOAT32_LOGIT, MIN_FLOAT64_LOGIT = 1e-12, -40, -200


def softmax(logits: np.ndarray, axis: int = 1) -> np.ndarray:
    """Never exactly 0, unlike SciPy's."""
    floor = MIN_FLOAT32_LOGIT if logits.dtype == np.float32 else MIN_FLOAT64_LOGIT
    exponentials = np.exp(np.maximum(logits - logits.max(axis=axis, keepdims=True), floor))
    return exponentials / exponentials.sum(axis=axis, keepdims=True)


class Prior(NamedTuple):
    proba: np.ndarray  # row × candidate
    top_place: np.ndarray
    predicted: np.ndarray  # the class in that place
    sort_key: np.ndarray  # sorts by predicted class, then from the widest margin to the narrowest

    @classmethod
    def of(cls, evidence: Evidence, weights: np.ndarray) -> Self:
        flat = evidence.features.reshape(-1, len(weights)) @ weights.astype(np.float32)
        logits = flat.reshape(evidence.candidates.shape).astype(np.float64)
        top_place, ordered = logits.argmax(axis=1), np.sort(logits, axis=1)
        predicted = evidence.candidates[np.arange(len(top_place)), top_place]
        narrowness = 1 / (2 + ordered[:, -1] - ordered[:, -2])  # between 0 and 1/2
        return cls(softmax(logits), top_place, predicted, predicted + narrowness)

    def ambiguity(self, fitted_keys: np.ndarray) -> np.ndarray:
        """From 0 to 1: the rank by margin among the fitted rows of the same predicted class."""
        class_starts = np.searchsorted(fitted_keys, np.arange(self.predicted.max() + 2))
        first, count = class_starts[self.predicted], np.diff(class_starts)[self.predicted]
        # The middle of any ties, so that a row's rank is the same in the sample and out of it.
        left, right = (np.searchsorted(fitted_keys, self.sort_key, s) for s in ("left", "right"))
        return ((left + right) / 2 - first + 0.5) / (count + 1)


@dataclass(frozen=True)
class WeightFitter:
    """Fits the weights of the evidence by the likelihood of the given labels."""

    sample: slice
    features: np.ndarray  # feature × place × row, standardised
    spread: np.ndarray

    @classmethod
    def prepare(cls, evidence: Evidence, n_places: int) -> Self:
        sample = strided_sample(len(evidence.given), WEIGHT_ROWS)
        features = np.ascontiguousarray(evidence.features[sample, :n_places].T)
        features -= features.mean(axis=1, keepdims=True)
        spread = np.sqrt(np.mean(features**2, axis=(1, 2))) + MIN_SPREAD
        spread[-1] = max(spread[-1], MIN_FREQUENCY_SPREAD)
        features /= spread[:, None, None]
        return cls(sample, features, spread)

    def fit(self, likelihood: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
        """``likelihood`` is that of each row's label under each candidate."""
        n_weights, n_places = self.features.shape[:2]
        sampled = np.maximum(likelihood[self.sample, :n_places].T, MIN_LIKELIHOOD)
        sampled = sampled.astype(np.float32, order="C")

        def loss(weights: np.ndarray) -> Quadratic:
            prior = softmax(np.tensordot(weights.astype(np.float32), self.features, 1), axis=0)
            joint = prior * sampled
            marginal = joint.sum(axis=0)
            slopes = np.einsum("fpr,pr->fr", self.features, joint / marginal - prior)
            slopes = slopes.astype(np.float64)
            return Quadratic(
                PENALTY * weights @ weights / 2 - np.log(marginal).sum(dtype=np.float64),
                PENALTY * weights - slopes.sum(axis=1),
                PENALTY * np.eye(n_weights) + slopes @ slopes.T,
            )

        # No classifier counts against a class; only frequency, which they all include, may.
        lower_bounds = np.append(np.zeros(n_weights - 1), -np.inf)
        first = np.full(n_weights, FIRST_WEIGHT) if start is None else start * self.spread
        return minimize(loss, first, MIN_GAIN, lower_bounds)[0] / self.spread
