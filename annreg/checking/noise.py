"""A batch's own noise: of the reference's kind at any rate, or of a kind of its own."""

from dataclasses import replace

import numpy as np

from annreg.cleaning.choice import choose
from annreg.cleaning.evidence import Evidence, Queries
from annreg.cleaning.hypotheses import Fit, fit_hypotheses
from annreg.cleaning.likelihood import LabelLikelihood
from annreg.cleaning.model import CleaningModel, Hypothesis
from annreg.cleaning.noise import Level, NoiseModel
from annreg.runtime.runner import Runner

MIN_NOISE_ROWS = 50  # Fewer cannot show their own noise, and are given the reference's,
MIN_NOISE_RATE = 0.01  # or at least this, so that a glaring error is flagged.
# The reference has shown that its pairs of classes occur, so they need less gain than new ones.
KNOWN_PAIRS_GAIN = 1.0


def _with_known_pairs(known: Hypothesis, evidence: Evidence, ambiguity: np.ndarray) -> Fit:
    noise, none_trusted = known.noise, np.zeros(len(ambiguity), bool)
    assert noise.flips
    likelihood = LabelLikelihood.prepare(evidence, none_trusted, noise.n_classes, known.weights)
    odds = noise.flips.odds(evidence.candidates, evidence.given, evidence.fold)
    weights, level, log_likelihood = likelihood.maximize(
        odds, known.weights, noise.level, ambiguity
    )
    return Fit(evidence, weights, replace(noise, level=level), log_likelihood)


def fit_noise(
    known: CleaningModel, queries: Queries, rows: np.ndarray, runner: Runner
) -> CleaningModel:
    """On these labelled rows of the batch."""
    believed, n_classes = known.believed, queries.data.n_classes
    if len(rows) < MIN_NOISE_ROWS:
        if known.noise_rate >= MIN_NOISE_RATE:
            return known
        least = NoiseModel(n_classes, Level(np.log(MIN_NOISE_RATE)))
        return replace(known, believed=replace(believed, noise=least))

    random_classes = np.random.default_rng(0).integers(n_classes, size=len(rows))
    evidence = known.classifiers.evidence_in_blocks(queries, rows, random_classes, runner)
    frequency = (np.bincount(evidence.given, minlength=n_classes) + 1) / (len(rows) + n_classes)
    none_trusted, n_folds = np.zeros(len(rows), bool), queries.folds.n_folds
    fits = fit_hypotheses(evidence, none_trusted, frequency, n_folds, runner, believed.weights)
    # New pairs must stand clear of overlap, since a batch may also just differ from the reference.
    fit, doubted = choose(fits, classes_are_clusters=lambda weights: False)
    if believed.noise.flips:
        inherited = _with_known_pairs(believed, evidence, fits.uniform.ambiguity)
        if inherited.log_likelihood > fit.log_likelihood + KNOWN_PAIRS_GAIN:
            fit, doubted = inherited, None
    return replace(
        known,
        believed=fit.hypothesis(),
        doubted=doubted.hypothesis() if doubted else None,
        noise_rate=float(fit.error_probability.mean()),
    )
