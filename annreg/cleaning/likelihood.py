"""Fitting the weights of the evidence and the amount of noise, by the likelihood of the labels."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize

from annreg.cleaning.evidence import Evidence
from annreg.cleaning.flips import Odds
from annreg.cleaning.noise import Level
from annreg.cleaning.prior import Weights, softmax
from annreg.runtime.blocks import strided_sample

SAMPLED_ROWS = 20_000  # Plenty for a few weights, and for noise of a tenth of a percent.
FIRST_WEIGHT = 0.5  # of each standardised feature
MIN_SPREAD = 1e-3  # for a constant feature
MIN_FREQUENCY_SPREAD = 0.3  # Nearly equal classes say nothing about the weight of frequency.
WEIGHT_PENALTY = 0.1  # Only keeps the weights finite where the classes are separable.
KNOWN_WEIGHT_ERROR = 0.02  # relative: how far new rows may differ from the fitted ones
INTERCEPT_PENALTY = 4.0  # The classifiers have intercepts; these mend them by about a half.
GROWTH_PENALTY = 2.0  # of log-likelihood for each unit, so that growth is 0 unless it shows
WRONG_PSEUDOCOUNT = 1.0  # Gives about the posterior mean of the noise, where little is known.
LOG_SCALE_BOUNDS, MAX_GROWTH = (-14, 3), 8.0
MIN_LIKELIHOOD = 1e-12  # for a trusted label that the evidence rules out
MIN_GAIN, MAX_STEPS = 0.01, 60  # The first is far below one standard error of anything fitted.


def standardised(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The evidence's features as feature × place × row, and the spread that each is over."""
    features = features.T.copy()
    features -= features.mean(axis=1, keepdims=True)
    spread = np.sqrt(np.mean(features**2, axis=(1, 2))) + MIN_SPREAD
    spread[-1] = max(spread[-1], MIN_FREQUENCY_SPREAD)
    features /= spread[:, None, None]
    return features, spread


@dataclass(frozen=True)
class LabelLikelihood:
    """A sample of the rows. Arrays are place × row, so that sums over the places vectorise."""

    sample: slice
    features: np.ndarray  # feature × place × row, standardised
    spread: np.ndarray
    offsets: np.ndarray
    candidates: np.ndarray
    is_given: np.ndarray
    may_be_wrong: np.ndarray  # for each row
    n_classes: int
    known: Weights | None

    @classmethod
    def prepare(
        cls, evidence: Evidence, trusted: np.ndarray, n_classes: int, known: Weights | None
    ) -> Self:
        sample = strided_sample(len(trusted), SAMPLED_ROWS)
        evidence = evidence.take(sample)
        features, spread = standardised(evidence.features)
        offsets = np.zeros(features.shape[1:], np.float32)
        offsets[-1] = np.log(evidence.last_place_classes)
        candidates = np.ascontiguousarray(evidence.candidates.T, np.intp)
        is_given = candidates == evidence.given
        return cls(
            sample,
            features,
            spread,
            offsets,
            candidates,
            is_given,
            ~trusted[sample],
            n_classes,
            known,
        )

    def first_weights(self) -> Weights:
        return self.known or Weights(FIRST_WEIGHT / self.spread, np.zeros(self.n_classes))

    def _prior(self) -> tuple[np.ndarray | float, np.ndarray | float, np.ndarray | float]:
        """The mean and precision of the standardised weights, and the intercepts' mean."""
        if self.known is None:
            return 0.0, WEIGHT_PENALTY, 0.0
        mean = self.known.of_features * self.spread
        return (
            mean,
            (KNOWN_WEIGHT_ERROR * (abs(mean) + FIRST_WEIGHT)) ** -2.0,
            self.known.intercepts,
        )

    def maximize(
        self, odds: Odds, start: Weights, level: Level, ambiguity: np.ndarray | None = None
    ) -> tuple[Weights, Level, float]:
        """The best weights and level of the odds, and their log-likelihood.

        Without ``ambiguity``, the level stays as it is.
        """
        n_weights, n_rows = len(self.spread), len(self.may_be_wrong)
        of_given, of_any = (
            np.ascontiguousarray(values[self.sample].T * self.may_be_wrong, np.float32)
            for values in odds
        )
        sampled_ambiguity = np.zeros(n_rows) if ambiguity is None else ambiguity[self.sample]
        # The intercepts' curvature is about that many times less than the weights'.
        intercept_unit = np.sqrt(self.n_classes)

        weight_mean, weight_precision, intercept_mean = self._prior()

        def unpack(point: np.ndarray) -> tuple[np.ndarray, np.ndarray, float, float]:
            return point[:n_weights], point[n_weights:-2] * intercept_unit, point[-2], point[-1]

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            weights, intercepts, log_scale, growth = unpack(point)
            logits = np.tensordot(weights.astype(np.float32), self.features, 1) + self.offsets
            prior = softmax(logits + intercepts.astype(np.float32)[self.candidates], axis=0)
            factor = Level(log_scale, growth).factor(sampled_ambiguity).astype(np.float32)
            p_right = 1 / (1 + of_any * factor)
            joint = prior * (
                np.where(self.is_given, 1, of_given * factor) * p_right + MIN_LIKELIHOOD
            )
            marginal = joint.sum(axis=0)
            belief = joint / marginal
            weight_shift, intercept_shift = weights - weight_mean, intercepts - intercept_mean
            value = (
                weight_precision * weight_shift @ weight_shift / 2
                + INTERCEPT_PENALTY * intercept_shift @ intercept_shift / 2
                + GROWTH_PENALTY * growth
                - WRONG_PSEUDOCOUNT * log_scale
                - np.log(marginal).sum(dtype=np.float64)
            )
            by_logit = prior - belief
            by_log_factor = np.sum(belief * (self.is_given - p_right), axis=0, dtype=np.float64)
            by_weight = self.features.reshape(n_weights, -1) @ by_logit.ravel()
            by_intercept = np.bincount(self.candidates.ravel(), by_logit.ravel(), self.n_classes)
            gradient = [
                by_weight + weight_precision * weight_shift,
                (by_intercept + INTERCEPT_PENALTY * intercept_shift) * intercept_unit,
                [
                    by_log_factor.sum() - WRONG_PSEUDOCOUNT,
                    by_log_factor @ (sampled_ambiguity - 0.5) + GROWTH_PENALTY,
                ],
            ]
            return value, np.concatenate(gradient)

        # No classifier counts against a class; only frequency, which they all include, may.
        bounds: list[tuple[float | None, float | None]] = [(0, None)] * (n_weights - 1)
        bounds += [(None, None)] * (1 + self.n_classes)
        if ambiguity is None:
            bounds += [(value, value) for value in level]
        else:  # Between two classes, noise that grows with ambiguity is just overlap.
            bounds += [LOG_SCALE_BOUNDS, (0, MAX_GROWTH if self.n_classes > 2 else 0)]
        first = [start.of_features * self.spread, start.intercepts / intercept_unit, level]
        limits = {"maxiter": MAX_STEPS, "ftol": MIN_GAIN / n_rows}
        best = minimize(
            loss, np.concatenate(first), method="L-BFGS-B", jac=True, bounds=bounds, options=limits
        )
        weights, intercepts, log_scale, growth = unpack(best.x)
        log_likelihood = -best.fun - WRONG_PSEUDOCOUNT * log_scale
        return Weights(weights / self.spread, intercepts), Level(log_scale, growth), log_likelihood
