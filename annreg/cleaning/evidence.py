"""What the other rows say about each row's class. No row's own label is any part of it."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from annreg.cleaning import discriminant, ridge
from annreg.cleaning.cross_fitting import TrainingSample
from annreg.cleaning.discriminant import Discriminant
from annreg.cleaning.features import RowFeatures
from annreg.cleaning.folds import Folds
from annreg.cleaning.ridge import KernelRidge
from annreg.engines.sums import KernelSums
from annreg.inputs.dataset import Dataset
from annreg.runtime.blocks import Rows, batches, concatenated
from annreg.runtime.runner import Runner

N_CANDIDATES = 13  # The true class is hardly ever further down, and memory grows with them.
# Each fold keeps its own weights, so very many classes get fewer folds.
MIN_FOLDS, MAX_FOLDS, MAX_WEIGHTS = 3, 10, 3e7
# Added before taking logarithms, so that no single classifier can rule a class out.
KERNEL_FLOOR, RIDGE_FLOOR, FREQUENCY_FLOOR = 0.02, 0.03, 1e-4  # the first over all classes
PRED_PROBS_FLOOR = 0.002  # likewise, over all classes
BLOCK_ROWS = 2048
LINEAR_GAP = 40  # The discriminant is too sure far from a class: longer gaps are compressed.


@dataclass(frozen=True)
class Queries:
    """Rows to be scored, fitted or new, with their kernel sums against the fitted rows."""

    data: Dataset
    sums: KernelSums
    folds: Folds
    features: RowFeatures
    pred_probs: np.ndarray | None = None  # the caller's, row × class

    @classmethod
    def of(cls, data: Dataset, sums: KernelSums, folds: Folds) -> Self:
        return cls(data, sums, folds, RowFeatures(data.points))

    @classmethod
    def of_fitted(cls, data: Dataset, sums: KernelSums, rng: np.random.Generator) -> Self:
        weights_per_fold = data.n_classes * min(data.points.n_features, discriminant.MAX_FEATURES)
        n_folds = int(np.clip(MAX_WEIGHTS // weights_per_fold, MIN_FOLDS, MAX_FOLDS))
        return cls.of(data, sums, Folds.draw(data.metadata, n_folds, rng))


class Evidence(NamedTuple):
    candidates: np.ndarray  # row × place. With many classes, the last place is for the given label.
    features: np.ndarray  # row × place × feature; the last feature is the class's log frequency
    given: np.ndarray
    fold: np.ndarray
    last_place_classes: np.ndarray  # how many classes each row's last candidate stands for

    def take(self, rows: Rows) -> "Evidence":
        return Evidence(*(values[rows] for values in self))

    @property
    def is_given(self) -> np.ndarray:
        return self.candidates == self.given[:, None]


def _candidates(
    queries: Queries, rows: np.ndarray, random_classes: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The kernel posterior's likeliest classes and the given one, with their probabilities, and
    how many classes the last one stands for.
    """
    kept, kept_proba = queries.sums.kept_classes[rows], queries.sums.proba[rows]
    n_classes, stands_for = queries.data.n_classes, np.ones(len(rows), np.float32)
    if n_classes <= N_CANDIDATES:
        return kept, kept_proba, stands_for
    merit = kept_proba
    if queries.pred_probs is not None:
        merit = merit + queries.pred_probs[rows[:, None], kept]
    top = np.argpartition(-merit, N_CANDIDATES - 1, axis=1)[:, :N_CANDIDATES]
    classes, proba = np.take_along_axis(kept, top, 1), np.take_along_axis(kept_proba, top, 1)

    def is_left_out(wanted: np.ndarray) -> np.ndarray:
        return (wanted >= 0) & ~(classes[:, :-1] == wanted[:, None]).any(axis=1)

    if random_classes is not None:
        at = is_left_out(random_classes)
        classes[at, -1], stands_for[at] = random_classes[at], n_classes
        proba[at, -1] = np.vecdot(kept_proba, kept == random_classes[:, None])[at]
    given = queries.data.metadata.label[rows]
    at = is_left_out(given)
    classes[at, -1], proba[at, -1], stands_for[at] = given[at], queries.sums.own_proba[rows[at]], 1
    return classes, proba, stands_for


def own_and_likeliest(
    queries: Queries, rows: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns of each row's targets, and then the likeliest others, as far as they go.

    A place that is left empty has -1.
    Also gives their part of the kernel sums, and which of them are the row's own.
    """
    own = queries.data.targets_of(rows)
    kept, kept_proba = queries.sums.kept_classes[rows], queries.sums.proba[rows]
    row, n_own = own.row_of_entry, int(np.diff(own.starts).max())
    if queries.sums.is_dense:
        columns, proba, is_own = kept, kept_proba, np.zeros(kept.shape, bool)
        merit, place = proba.copy(), own.columns
    else:  # An own column that was not kept comes after those that were, with no weight.
        is_match = kept[row] == own.columns[:, None]
        place = np.arange(len(row)) - own.starts[row] + kept.shape[1]
        place = np.where(is_match.any(axis=1), is_match.argmax(axis=1), place)
        spare = (0, 0), (0, n_own)
        columns, proba = np.pad(kept, spare, constant_values=-1), np.pad(kept_proba, spare)
        is_own, merit = np.zeros(columns.shape, bool), proba.copy()
        merit[:, kept.shape[1] :], columns[row, place] = -1, own.columns
    is_own[row, place], merit[row, place] = True, 1 + own.values
    top = np.argsort(-merit, axis=1)[:, :width]
    columns, proba, is_own = (np.take_along_axis(each, top, 1) for each in (columns, proba, is_own))
    return columns, proba, is_own


def out_of_fold_scores(
    classifier: Discriminant | KernelRidge,
    queries: Queries,
    rows: np.ndarray,
    candidates: np.ndarray,
) -> np.ndarray:
    """score × row × candidate"""
    folds = queries.folds.of_row[rows] % len(classifier.fits)  # For new rows there is only one.
    scores = np.empty((*candidates.shape, classifier.fits[0].offsets.shape[1]), np.float32)
    for fold in np.unique(folds):
        at = np.flatnonzero(folds == fold)
        features = queries.features.of(classifier, rows[at])
        scores[at] = classifier.fits[fold].scores(features, candidates[at])
    return np.moveaxis(scores, 2, 0)


@dataclass(frozen=True)
class Classifiers:
    """Smoother classifiers beside the kernel posterior."""

    discriminant: Discriminant
    ridge: KernelRidge | None
    log_frequency: np.ndarray

    @classmethod
    def fit(cls, fitted: Queries, rng: np.random.Generator, runner: Runner) -> Self:
        return cls.fit_to(
            TrainingSample.draw(fitted.data, fitted.features, fitted.folds, rng), rng, runner
        )

    @classmethod
    def fit_to(cls, training: TrainingSample, rng: np.random.Generator, runner: Runner) -> Self:
        data = training.data
        linear = Discriminant.fit(training, rng, runner)
        curved = (
            KernelRidge.fit(training, rng, runner) if data.n_classes <= ridge.MAX_CLASSES else None
        )
        voters = data.voters
        votes = np.bincount(data.metadata.label[voters], data.metadata.vote[voters], data.n_classes)
        return cls(linear, curved, np.log(votes / votes.mean() + FREQUENCY_FLOOR))

    def refit(self, training: TrainingSample, runner: Runner) -> "Classifiers":
        """To other targets of the same rows."""
        linear = self.discriminant.refit(training, discriminant.solve, runner)
        curved = self.ridge and self.ridge.refit(training, ridge.PENALTIES, runner)
        return Classifiers(linear, curved, self.log_frequency)

    def evidence_in_blocks(
        self, queries: Queries, rows: np.ndarray, random_classes: np.ndarray, runner: Runner
    ) -> Evidence:
        parts = runner.map(
            lambda block: self.evidence(queries, rows[block], random_classes[block]),
            batches(len(rows), BLOCK_ROWS),
        )
        return Evidence(*concatenated(parts))

    def evidence(
        self, queries: Queries, rows: np.ndarray, random_classes: np.ndarray | None = None
    ) -> Evidence:
        """For fitting, ``random_classes`` stand for the classes left out (sampled softmax)."""
        return self.evidence_for(queries, rows, *_candidates(queries, rows, random_classes))

    def evidence_for(
        self,
        queries: Queries,
        rows: np.ndarray,
        candidates: np.ndarray,
        proba: np.ndarray,
        stands_for: np.ndarray,
    ) -> Evidence:
        n_classes = queries.data.n_classes
        (linear,) = out_of_fold_scores(self.discriminant, queries, rows, candidates)
        n_unbiased = N_CANDIDATES - (n_classes > N_CANDIDATES)  # The last place may be the label's.
        gaps = linear - linear[:, :n_unbiased].max(axis=1, keepdims=True)
        features = [
            np.log(proba + KERNEL_FLOOR / n_classes),
            LINEAR_GAP * np.arcsinh(gaps / LINEAR_GAP),
        ]
        if self.ridge:
            light, heavy = out_of_fold_scores(self.ridge, queries, rows, candidates)
            features += [light, heavy, np.log(np.maximum(light, 0) + RIDGE_FLOOR)]
        if queries.pred_probs is not None:
            theirs = queries.pred_probs[rows[:, None], candidates].astype(np.float32)
            features.append(np.log(theirs + PRED_PROBS_FLOOR / n_classes))
        features.append(self.log_frequency[candidates])
        stacked = np.stack(features, axis=2, dtype=np.float32)
        given, fold = queries.data.metadata.label[rows], queries.folds.of_row[rows]
        return Evidence(candidates, stacked, given, fold, stands_for)
