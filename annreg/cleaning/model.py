"""Bayes' rule over the true class: prior from evidence, times noise. See docs/cleaning-model.md."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from annreg.cleaning.evidence import Evidence
from annreg.cleaning.noise import Anchors, Noise

ROUNDS = 4
WEIGHT_ROWS = 12_000
PENALTY = 0.1
PLAIN_AMBIGUITY, PLAIN_PROBABILITY = 0.5, 0.85


def softmax(logits: np.ndarray) -> np.ndarray:
    shares = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -200))
    return shares / shares.sum(axis=1, keepdims=True)


class Opinion(NamedTuple):
    """What the evidence says before the given label is seen."""

    prior: np.ndarray
    place: np.ndarray  # of the most probable candidate
    predicted: np.ndarray
    key: np.ndarray  # sorts by predicted class, then from plain to ambiguous

    @staticmethod
    def of(evidence: Evidence, weights: np.ndarray) -> "Opinion":
        flat = evidence.features.reshape(-1, len(weights)) @ weights.astype(np.float32)
        logits = flat.reshape(evidence.candidates.shape).astype(np.float64)
        place, ordered = logits.argmax(axis=1), np.sort(logits, axis=1)
        predicted = evidence.candidates[np.arange(len(place)), place]
        return Opinion(
            softmax(logits), place, predicted, predicted + 1 / (2 + ordered[:, -1] - ordered[:, -2])
        )

    def ambiguity(self, sorted_keys: np.ndarray) -> np.ndarray:
        starts = np.searchsorted(sorted_keys, np.arange(self.predicted.max() + 2))
        first, count = starts[self.predicted], np.diff(starts)[self.predicted]
        # The middle of any ties, so that a row's rank is the same in the sample and out of it.
        rank = sum(np.searchsorted(sorted_keys, self.key, side) for side in ("left", "right")) / 2
        return (rank - first + 0.5) / (count + 1)


@dataclass(frozen=True)
class Model:
    weights: np.ndarray
    noise: Noise
    keys: np.ndarray  # of the rows that it was fitted on, sorted

    def judge(self, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
        """Each candidate's prior, and the likelihood of the given label under it."""
        opinion = Opinion.of(evidence, self.weights)
        given = np.maximum(evidence.given, 0)
        likelihood = self.noise.likelihood(
            evidence.candidates, given, evidence.fold, opinion.ambiguity(self.keys)
        )
        likelihood[evidence.given < 0] = 1
        return opinion.prior, likelihood


def _fit_weights(features: np.ndarray, likelihood: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Newton's method on the likelihood of the given labels. Only the last weight may be negative.

    ``features`` is feature × place × row, and ``likelihood`` place × row.
    """
    floor = np.append(np.zeros(len(start) - 1), -np.inf)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        logits = np.tensordot(weights.astype(np.float32), features, 1)
        prior = np.exp(np.maximum(logits - logits.max(axis=0), -40))
        prior /= prior.sum(axis=0)
        joint = prior * likelihood
        total = joint.sum(axis=0)
        slopes = np.einsum("fpr,pr->fr", features, joint / total - prior).astype(np.float64)
        value = PENALTY * weights @ weights / 2 - np.log(total).sum(dtype=np.float64)
        return value, slopes.sum(axis=1) - PENALTY * weights, slopes @ slopes.T

    weights, (value, ascent, information) = start, loss(start)
    for _ in range(8):
        free, step = (weights > floor) | (ascent > 0), np.zeros(len(start))
        curvature = information + PENALTY * np.eye(len(start))
        step[free] = np.linalg.solve(curvature[np.ix_(free, free)], ascent[free])
        for length in (1, 0.25, 0.06):
            trial = np.maximum(weights + length * step, floor)
            if (outcome := loss(trial))[0] < value:
                break
        else:
            break
        gain, weights, (value, ascent, information) = value - outcome[0], trial, outcome
        if gain < 0.03:
            break
    return weights


def fit_model(
    evidence: Evidence, n_free: int, doubted: np.ndarray, frequency: np.ndarray, n_folds: int
) -> Model:
    """Alternate between the weights of the evidence and the noise.

    Fitted together by likelihood, the weights would absorb any noise that follows the classes. So
    the noise is counted on plain rows only, and of those on the ``doubted`` (not trusted) ones.
    """
    some = slice(None, None, -(-len(doubted) // WEIGHT_ROWS))
    features = np.ascontiguousarray(evidence.features[some, :n_free].T)
    features -= features.mean(axis=1, keepdims=True)
    spread = np.sqrt(np.mean(features**2, axis=(1, 2))) + 1e-3
    spread[-1] = max(spread[-1], 0.3)  # Nearly equal classes say nothing about frequency's weight.
    features /= spread[:, None, None]

    def refit(likelihood: np.ndarray, start: np.ndarray) -> np.ndarray:
        certain = np.where(evidence.is_given, 1, 1e-6)
        likelihood = np.where(doubted[some, None], likelihood[some], certain[some])[:, :n_free]
        return _fit_weights(
            features, np.maximum(likelihood.T, 1e-12).astype(np.float32, order="C"), start
        )

    likelihood = np.where(evidence.is_given, 0.9, 0.1 / (len(frequency) - 1))
    weights, rows = refit(likelihood, np.full(len(spread), 0.5)), np.arange(len(doubted))
    for round_ in range(ROUNDS):
        opinion = Opinion.of(evidence, weights / spread)
        keys = np.sort(opinion.key)
        ambiguity, sureness = opinion.ambiguity(keys), opinion.prior[rows, opinion.place]
        plain, belief = doubted & (ambiguity <= PLAIN_AMBIGUITY), np.ones(len(rows))
        if round_:
            plain &= sureness >= min(PLAIN_PROBABILITY, np.quantile(sureness, 0.8))
            belief = (
                sureness * likelihood[rows, opinion.place] / np.vecdot(opinion.prior, likelihood)
            )
        anchors = (opinion.predicted, evidence.given, belief, ambiguity, evidence.fold)
        noise = Noise.fit(Anchors(*(values[plain] for values in anchors)), frequency, n_folds)
        likelihood = noise.likelihood(evidence.candidates, evidence.given, evidence.fold, ambiguity)
        weights = refit(likelihood, weights)
    return Model(weights / spread, noise, np.sort(Opinion.of(evidence, weights / spread).key))
