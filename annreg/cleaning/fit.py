"""Fitting the cleaning model to the rows and their leave-one-out sums."""

from functools import partial

import numpy as np

from annreg.cleaning.evidence import Classifiers, Evidence, Queries, count_unbiased_candidates
from annreg.cleaning.model import CleaningModel
from annreg.cleaning.noise import Anchors, NoiseModel
from annreg.cleaning.prior import Prior, WeightFitter
from annreg.cleaning.reliability import class_reliability
from annreg.runtime.blocks import split_rows
from annreg.runtime.runner import Runner

MODEL_ROWS, MODEL_ROWS_PER_CLASS = 60_000, 10  # whichever is more; plenty for the noise counts
BLOCK_ROWS = 4096
ROUNDS = 4  # The weights have settled by then.
FIRST_NOISE_RATE = 0.1
TRUSTED_NOISE_RATE = 1e-6
# An anchor lies in the clearer half of its class, and is this sure, or else among the surest fifth.
ANCHOR_AMBIGUITY, ANCHOR_PROBABILITY, ANCHOR_QUANTILE = 0.5, 0.85, 0.8


def fit_model(
    fitted: Queries, trusted: np.ndarray, rng: np.random.Generator, runner: Runner
) -> CleaningModel:
    data = fitted.data
    classifiers = Classifiers.fit(data, fitted.folds, rng, runner)

    distinct = data.one_of_each_copy(data.voters)
    n_sampled = min(len(distinct), max(MODEL_ROWS, MODEL_ROWS_PER_CLASS * data.n_classes))
    rows = np.sort(rng.choice(distinct, n_sampled, replace=False))
    parts = runner.map(partial(classifiers.evidence, fitted), split_rows(rows, BLOCK_ROWS))
    evidence = Evidence(*map(np.concatenate, zip(*parts, strict=True)))

    frequency = np.bincount(data.metadata.label[distinct], minlength=data.n_classes) / len(distinct)
    weights, noise = _fit_weights_and_noise(
        evidence, trusted[rows], frequency, fitted.folds.n_folds
    )
    sort_keys = np.sort(Prior.of(evidence, weights).sort_key)
    reliability = class_reliability(data, fitted.sums, noise.wrong_into)
    return CleaningModel(classifiers, weights, sort_keys, noise, reliability)


def _fit_weights_and_noise(
    evidence: Evidence, trusted: np.ndarray, frequency: np.ndarray, n_folds: int
) -> tuple[np.ndarray, NoiseModel]:
    """Alternate between the two.

    Fitted together by likelihood, the weights would absorb any noise that follows the classes. So
    the noise is counted on anchor rows only.
    """
    n_classes, rows = len(frequency), np.arange(len(trusted))
    fitter = WeightFitter.prepare(evidence, count_unbiased_candidates(n_classes))
    if_trusted = np.where(evidence.is_given, 1, TRUSTED_NOISE_RATE)
    likelihood = np.where(
        evidence.is_given, 1 - FIRST_NOISE_RATE, FIRST_NOISE_RATE / (n_classes - 1)
    )
    weights = fitter.fit(np.where(trusted[:, None], if_trusted, likelihood))

    for round_ in range(ROUNDS):
        prior = Prior.of(evidence, weights)
        ambiguity, top_proba = (
            prior.ambiguity(np.sort(prior.sort_key)),
            prior.proba[rows, prior.top_place],
        )
        is_anchor, belief = ~trusted & (ambiguity <= ANCHOR_AMBIGUITY), np.ones(len(rows))
        if round_:  # The first weights are too timid for their probabilities to be used.
            is_anchor &= top_proba >= min(
                ANCHOR_PROBABILITY, np.quantile(top_proba, ANCHOR_QUANTILE)
            )
            belief = (
                top_proba * likelihood[rows, prior.top_place] / np.vecdot(prior.proba, likelihood)
            )
        anchors = Anchors(prior.predicted, evidence.given, belief, ambiguity, evidence.fold)
        noise = NoiseModel.fit(anchors.take(is_anchor), frequency, n_folds)
        likelihood = noise.likelihood(evidence.candidates, evidence.given, evidence.fold, ambiguity)
        weights = fitter.fit(np.where(trusted[:, None], if_trusted, likelihood), weights)
    return weights, noise
