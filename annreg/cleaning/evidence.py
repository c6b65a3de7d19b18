"""What the other rows say about each row's class. No row's own label is any part of it."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from annreg.cleaning import discriminant, ridge
from annreg.cleaning.cross_fitting import TrainingSample
from annreg.cleaning.discriminant import Discriminant
from annreg.cleaning.folds import Folds
from annreg.cleaning.ridge import KernelRidge
from annreg.engines.sums import KernelSums
from annreg.inputs.dataset import Dataset
from annreg.runtime.runner import Runner

N_CANDIDATES = 13  # The true class is hardly ever further down, and memory grows with them.
# Each fold keeps its own weights, so very many classes get fewer folds.
MIN_FOLDS, MAX_FOLDS, MAX_WEIGHTS = 3, 10, 3e7
# Added before taking logarithms, so that no single classifier can rule a class out.
KERNEL_FLOOR, RIDGE_FLOOR, FREQUENCY_FLOOR = 0.02, 0.03, 1e-4  # the first over all classes
LINEAR_GAP = 40  # The discriminant is too sure far from a class: longer gaps are compressed.


@dataclass(frozen=True)
class Queries:
    """Rows to be scored, fitted or new, with their kernel sums against the fitted rows."""

    data: Dataset
    sums: KernelSums
    folds: Folds


class Evidence(NamedTuple):
    candidates: np.ndarray  # row × place. With many classes, the last place is for the given label.
    features: np.ndarray  # row × place × feature; the last feature is the class's log frequency
    given: np.ndarray
    fold: np.ndarray

    @property
    def is_given(self) -> np.ndarray:
        return self.candidates == self.given[:, None]


def count_folds(data: Dataset) -> int:
    weights_per_fold = data.n_classes * min(data.points.n_features, discriminant.MAX_FEATURES)
    return int(np.clip(MAX_WEIGHTS // weights_per_fold, MIN_FOLDS, MAX_FOLDS))


def count_unbiased_candidates(n_classes: int) -> int:
    """How many of the candidates are chosen without a look at the given label."""
    return n_classes if n_classes <= N_CANDIDATES else N_CANDIDATES - 1


def _candidates(queries: Queries, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The kernel posterior's likeliest classes and the given one, with their probabilities."""
    classes, proba = queries.sums.kept_classes[rows], queries.sums.proba[rows]
    if queries.data.n_classes <= N_CANDIDATES:
        return classes, proba
    top = np.argpartition(-proba, N_CANDIDATES - 1, axis=1)[:, :N_CANDIDATES]
    classes, proba = np.take_along_axis(classes, top, 1), np.take_along_axis(proba, top, 1)
    given = queries.data.metadata.label[rows]
    absent = (given >= 0) & ~(classes == given[:, None]).any(axis=1)
    classes[absent, -1], proba[absent, -1] = given[absent], queries.sums.own_proba[rows[absent]]
    return classes, proba


def _out_of_fold_scores(
    classifier: Discriminant | KernelRidge,
    queries: Queries,
    rows: np.ndarray,
    candidates: np.ndarray,
) -> np.ndarray:
    """score × row × candidate"""
    folds = queries.folds.of_row[rows]
    scores = np.empty((*candidates.shape, classifier.fits[0].offsets.shape[1]), np.float32)
    for fold in np.unique(folds):
        at = np.flatnonzero(folds == fold)
        features = classifier.features(queries.data.points, rows[at])
        scores[at] = classifier.fits[fold].scores(features, candidates[at])
    return np.moveaxis(scores, 2, 0)


@dataclass(frozen=True)
class Classifiers:
    """Smoother classifiers beside the kernel posterior."""

    discriminant: Discriminant
    ridge: KernelRidge | None
    log_frequency: np.ndarray

    @classmethod
    def fit(cls, data: Dataset, folds: Folds, rng: np.random.Generator, runner: Runner) -> Self:
        training = TrainingSample.draw(data, folds, rng)
        linear = Discriminant.fit(training, rng, runner)
        curved = (
            KernelRidge.fit(training, rng, runner) if data.n_classes <= ridge.MAX_CLASSES else None
        )
        voters = data.voters
        votes = np.bincount(data.metadata.label[voters], data.metadata.vote[voters], data.n_classes)
        return cls(linear, curved, np.log(votes / votes.mean() + FREQUENCY_FLOOR))

    def evidence(self, queries: Queries, rows: np.ndarray) -> Evidence:
        n_classes = queries.data.n_classes
        candidates, proba = _candidates(queries, rows)
        (linear,) = _out_of_fold_scores(self.discriminant, queries, rows, candidates)
        gaps = linear - linear[:, : count_unbiased_candidates(n_classes)].max(axis=1, keepdims=True)
        features = [
            np.log(proba + KERNEL_FLOOR / n_classes),
            LINEAR_GAP * np.arcsinh(gaps / LINEAR_GAP),
        ]
        if self.ridge:
            light, heavy = _out_of_fold_scores(self.ridge, queries, rows, candidates)
            features += [light, heavy, np.log(np.maximum(light, 0) + RIDGE_FLOOR)]
        features.append(self.log_frequency[candidates])
        stacked = np.stack(features, axis=2, dtype=np.float32)
        given, fold = queries.data.metadata.label[rows], queries.folds.of_row[rows]
        return Evidence(candidates, stacked, given, fold)
