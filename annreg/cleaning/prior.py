"""The class probabilities before a row's own label is seen: a softmax over weighted evidence."""

from typing import NamedTuple, Self

import numpy as np

from annreg.cleaning.evidence import Evidence

# Floors that keep logarithms finite, and float32 and float64 clear of denormal numbers.
MIN_FLOAT32_LOGIT, MIN_FLOAT64_LOGIT = -40, -200


def softmax(logits: np.ndarray, axis: int = 1) -> np.ndarray:
    """Never exactly 0, unlike SciPy's."""
    floor = MIN_FLOAT32_LOGIT if logits.dtype == np.float32 else MIN_FLOAT64_LOGIT
    exponentials = np.exp(np.maximum(logits - logits.max(axis=axis, keepdims=True), floor))
    return exponentials / exponentials.sum(axis=axis, keepdims=True)


class Weights(NamedTuple):
    of_features: np.ndarray
    intercepts: np.ndarray  # for each class


class Prior(NamedTuple):
    proba: np.ndarray  # row × candidate
    predicted: np.ndarray
    sort_key: np.ndarray  # sorts by predicted class, then from the widest margin to the narrowest

    @classmethod
    def of(cls, evidence: Evidence, weights: Weights) -> Self:
        features = evidence.features.reshape(-1, evidence.features.shape[2])
        logits = (features @ weights.of_features.astype(np.float32)).reshape(
            evidence.candidates.shape
        )
        logits = logits + weights.intercepts[evidence.candidates]
        predicted = evidence.candidates[np.arange(len(logits)), logits.argmax(axis=1)]
        ordered = np.sort(logits, axis=1)
        narrowness = 1 / (2 + ordered[:, -1] - ordered[:, -2])  # between 0 and 1/2
        return cls(softmax(logits), predicted, predicted + narrowness)

    def ambiguity(self, fitted_keys: np.ndarray | None = None) -> np.ndarray:
        """From 0 to 1: the rank by margin among the fitted rows of the same predicted class.

        ``fitted_keys`` are their sorted keys; by default, those of these rows.
        """
        keys = np.sort(self.sort_key) if fitted_keys is None else fitted_keys
        class_starts = np.searchsorted(keys, np.arange(self.predicted.max() + 2))
        first, count = class_starts[self.predicted], np.diff(class_starts)[self.predicted]
        # The middle of any ties, so that a row's rank is the same in the sample and out of it.
        order = np.argsort(self.sort_key)  # Searching in order is faster.
        rank = np.empty(len(first))
        in_order = self.sort_key[order]
        rank[order] = (
            np.searchsorted(keys, in_order) + np.searchsorted(keys, in_order, "right")
        ) / 2
        return (rank - first + 0.5) / (count + 1)
