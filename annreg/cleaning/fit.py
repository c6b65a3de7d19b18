"""Fitting the cleaning model to the rows and their leave-one-out sums."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from annreg.cleaning.choice import choose
from annreg.cleaning.evidence import Classifiers, Queries
from annreg.cleaning.hypotheses import Fit, fit_hypotheses
from annreg.cleaning.model import CleaningModel
from annreg.cleaning.prior import Prior, Weights
from annreg.cleaning.reliability import class_reliability
from annreg.runtime.blocks import strided_sample
from annreg.runtime.runner import Runner

MODEL_ROWS, MODEL_ROWS_PER_CLASS = 60_000, 10  # whichever is more; plenty for the noise counts
# In few dimensions, a broad class that lies over a narrow one looks like noise in it.
MIN_DIMENSIONS, EXPLAINED_VARIANCE = 20, 0.9
# The fraction of a row's neighbours that share its predicted class is over 0.8 for topics and
# objects, and under 0.65 for moods, ratings and other classes that shade into each other.
CLUSTERED_PURITY, PURITY_ROWS, PURITY_NEIGHBORS = 0.75, 500, 10


@dataclass(frozen=True)
class ModelSample:
    """The fitted classifiers, and the rows on which the rest of the model is fitted."""

    classifiers: Classifiers
    rows: np.ndarray
    random_classes: np.ndarray  # for each of these rows, as is the next
    trusted: np.ndarray
    frequency: np.ndarray  # of each label, among distinct rows

    @classmethod
    def draw(
        cls, fitted: Queries, trusted: np.ndarray, rng: np.random.Generator, runner: Runner
    ) -> Self:
        data = fitted.data
        classifiers = Classifiers.fit(fitted, rng, runner)
        distinct = data.one_of_each_copy(data.voters)
        n_sampled = min(len(distinct), max(MODEL_ROWS, MODEL_ROWS_PER_CLASS * data.n_classes))
        rows = np.sort(rng.choice(distinct, n_sampled, replace=False))
        counts = np.bincount(data.metadata.label[distinct], minlength=data.n_classes)
        random_classes = rng.integers(data.n_classes, size=len(rows))
        return cls(classifiers, rows, random_classes, trusted[rows], counts / len(distinct))

    def fit(self, fitted: Queries, runner: Runner) -> tuple[CleaningModel, Fit]:
        """The model, and what it says about the sampled rows."""
        classifiers, rows = self.classifiers, self.rows
        evidence = classifiers.evidence_in_blocks(fitted, rows, self.random_classes, runner)
        fits = fit_hypotheses(evidence, self.trusted, self.frequency, fitted.folds.n_folds, runner)
        believed, doubted = choose(fits, partial(_classes_are_clusters, classifiers, fitted, rows))

        error = believed.error_probability * ~self.trusted
        wrong_into = np.bincount(evidence.given, error, len(self.frequency)) / len(rows)
        model = CleaningModel(
            classifiers,
            believed=believed.hypothesis(),
            doubted=doubted.hypothesis() if doubted else None,
            noise_rate=float(error.mean()),
            class_reliability=class_reliability(fitted.data, fitted.sums, wrong_into),
        )
        return model, believed


def _count_dimensions(sample: np.ndarray) -> int:
    """The principal components that hold most of the variance, once no feature dominates."""
    centred, deviations = sample - sample.mean(axis=0), sample.std(axis=0)
    standardised = centred / np.where(deviations > 0, deviations, 1)
    held = np.cumsum(np.linalg.eigvalsh(standardised @ standardised.T)[::-1])
    return int(np.argmax(held >= EXPLAINED_VARIANCE * held[-1])) + 1


def _classes_are_clusters(
    classifiers: Classifiers, fitted: Queries, rows: np.ndarray, weights: Weights
) -> bool:
    """Whether these are embeddings in which each class has a region of its own."""
    rows = rows[strided_sample(len(rows), PURITY_ROWS)]
    if _count_dimensions(fitted.data.points.take(rows, np.float64)) < MIN_DIMENSIONS:
        return False

    def predicted(rows: np.ndarray) -> np.ndarray:
        return Prior.of(classifiers.evidence(fitted, rows), weights).predicted

    neighbors = fitted.sums.neighbors[rows, :PURITY_NEIGHBORS]
    row, rank = np.nonzero(neighbors >= 0)
    if not len(row):
        return False
    return bool(np.mean(predicted(rows)[row] == predicted(neighbors[row, rank])) > CLUSTERED_PURITY)
