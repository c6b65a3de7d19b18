"""A multinomial logistic model of how the first verdicts err, fitted to the reviewed rows.

It adds to the first log-probabilities, and its prior is centred on adding nothing.
docs/reviews.md gives the formula.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from annreg.cleaning.prior import softmax

# Prior standard deviations, in logits. The results change little within a factor of two.
BELIEF_SCALE, PRIOR_SCALE, GIVEN_SCALE, FREQUENCY_SCALE, CLUSTER_SCALE = 0.5, 0.5, 2.0, 0.5, 0.5
PAIR_SCALE, REGION_SCALE, NOISY_REGION_SCALE = 1.2, 1.5, 0.8
SCORE_SCALES = np.array(
    [BELIEF_SCALE, PRIOR_SCALE, GIVEN_SCALE, FREQUENCY_SCALE, CLUSTER_SCALE], np.float32
)
WRONG_REVIEWS = 0.02  # Allowed for, so that one slip cannot bend the model far.
MAX_CLASSES = 256  # that get weights of their own, which bounds the time for each row
MAX_STEPS, MIN_GAIN, MEMORY = 40, 1e-4, 5  # of L-BFGS; the gain is relative


class Inputs(NamedTuple):
    """What the model sees of some rows."""

    candidates: np.ndarray  # row × place
    given: np.ndarray  # UNLABELLED where it is unknown
    logits: np.ndarray  # row × place: the first verdicts
    scores: np.ndarray  # score × row × place, in the order of SCORE_SCALES
    vectors: np.ndarray  # row × feature

    @property
    def is_given(self) -> np.ndarray:
        return self.candidates == self.given[:, None]


class Examples(NamedTuple):
    inputs: Inputs
    targets: np.ndarray  # row × place; one-hot for a review
    weights: np.ndarray


@dataclass(frozen=True)
class Correction:
    slot: np.ndarray  # for each class and then for no label; the last slot has zero weights
    score_weights: np.ndarray
    pair_weights: np.ndarray  # given label's slot × candidate's slot
    region_weights: np.ndarray  # feature × slot, and then one more column for the given label

    def of(self, inputs: Inputs) -> np.ndarray:
        """What is added to the logits."""
        slots, regions = self.slot[inputs.candidates], inputs.vectors @ self.region_weights
        added = np.tensordot(self.score_weights, inputs.scores, 1)
        added += self.pair_weights[self.slot[inputs.given][:, None], slots]
        added += np.take_along_axis(regions, slots, axis=1)
        added += inputs.is_given * regions[:, -1:]
        return added


@dataclass(frozen=True)
class Objective:
    """The negative log-posterior, over weights in units of their prior deviations."""

    examples: Examples
    slot: np.ndarray
    pairs: np.ndarray  # the flat positions in pair_weights that the examples touch
    pair_of: np.ndarray  # row × place: a position in pairs
    region_scales: np.ndarray
    wrong_reviews: float = WRONG_REVIEWS

    @classmethod
    def prepare(cls, examples: Examples, n_classes: int) -> Self:
        inputs = examples.inputs
        surprise = abs(examples.targets - softmax(inputs.logits)) * examples.weights[:, None]
        involved = np.bincount(inputs.candidates.ravel(), surprise.ravel(), n_classes)
        classes = np.argsort(-involved, kind="stable")[: min(MAX_CLASSES, 2 * len(inputs.given))]
        n_slots = len(classes) + 1
        slot = np.full(n_classes + 1, n_slots - 1)
        slot[classes] = np.arange(len(classes))

        flat = slot[inputs.given][:, None] * n_slots + slot[inputs.candidates]
        pairs, pair_of = np.unique(flat, return_inverse=True)
        scales = np.array([*[REGION_SCALE] * len(classes), 0, NOISY_REGION_SCALE], np.float32)
        return cls(examples, slot, pairs, pair_of.reshape(flat.shape), scales)

    @property
    def _n_slots(self) -> int:
        return len(self.region_scales) - 1

    @property
    def _pair_scales(self) -> np.ndarray:
        has_slots = np.maximum(*np.divmod(self.pairs, self._n_slots)) < self._n_slots - 1
        return has_slots * np.float32(PAIR_SCALE)

    def correction(self, point: np.ndarray) -> Correction:
        ends = np.cumsum([len(SCORE_SCALES), len(self.pairs)])
        of_scores, of_pairs, of_regions = np.split(point.astype(np.float32), ends)
        pair_weights = np.zeros((self._n_slots, self._n_slots), np.float32)
        pair_weights.flat[self.pairs] = of_pairs * self._pair_scales
        regions = of_regions.reshape(-1, len(self.region_scales)) * self.region_scales
        return Correction(self.slot, of_scores * SCORE_SCALES, pair_weights, regions)

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        inputs, targets, weights = self.examples
        proba = softmax(inputs.logits + self.correction(point).of(inputs))
        if_careful = (1 - self.wrong_reviews) * proba
        as_reviewed = if_careful + self.wrong_reviews / proba.shape[1]
        value = point @ point / 2 - weights @ np.vecdot(targets, np.log(as_reviewed)).astype(float)

        believed = targets * if_careful / as_reviewed
        by_logit = (proba * believed.sum(axis=1, keepdims=True) - believed) * weights[:, None]
        by_region = np.zeros((len(proba), len(self.region_scales)), np.float32)
        np.put_along_axis(by_region, self.slot[inputs.candidates], by_logit, axis=1)
        by_region[:, -1] = np.vecdot(by_logit, inputs.is_given)
        gradient = [
            np.tensordot(inputs.scores, by_logit, 2) * SCORE_SCALES,
            np.bincount(self.pair_of.ravel(), by_logit.ravel()) * self._pair_scales,
            (inputs.vectors.T @ by_region * self.region_scales).ravel(),
        ]
        return value, point + np.concatenate(gradient)

    def minimize(self, start: np.ndarray | None = None) -> tuple[np.ndarray, float]:
        """The best point, and what it gains over no correction."""
        n_regions = self.examples.inputs.vectors.shape[1] * len(self.region_scales)
        origin = np.zeros(len(SCORE_SCALES) + len(self.pairs) + n_regions)
        limits = {"maxiter": MAX_STEPS, "ftol": MIN_GAIN, "maxcor": MEMORY}
        start = origin if start is None else start
        best = minimize(self, start, method="L-BFGS-B", jac=True, options=limits)
        return best.x, self(origin)[0] - best.fun
