"""What the other rows say about each row's class. No row's own label is any part of it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from annreg.cleaning import views
from annreg.cleaning.duplicates import linked
from annreg.inputs.dataset import Dataset
from annreg.runtime.runner import Runner
from annreg.sums.tally import Sums

CANDIDATES = 13
FOLDS = 10


class Evidence(NamedTuple):
    candidates: np.ndarray  # row × place. With many classes, the last place is for the given label.
    features: np.ndarray  # row × place × feature; the last feature is the class's log frequency
    given: np.ndarray
    fold: np.ndarray

    @property
    def is_given(self) -> np.ndarray:
        return self.candidates == self.given[:, None]


def _folds(data: Dataset, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """Rows that may not vouch for each other share a fold."""
    group, copy = data.tags.group, data.tags.copy
    if group.max() + 1 == len(data):
        unit = copy
    else:
        unit = linked(group, group.max() + 1 + copy, int(group.max()) + int(copy.max()) + 2)[group]
    # Numbered by first row, so that repeating the data set leaves the folds as they were.
    first = np.full(unit.max() + 1, len(data), np.int32)
    np.minimum.at(first, unit, np.arange(len(data), dtype=np.int32))
    fold = np.empty(len(first), np.int8)
    fold[np.argsort(first)] = rng.permutation(len(first)) % n_folds
    return fold[unit]


@dataclass(frozen=True)
class Witnesses:
    data: Dataset
    sums: Sums
    folds: np.ndarray
    linear: views.View
    ridge: views.View | None
    log_frequency: np.ndarray

    @staticmethod
    def fit(data: Dataset, sums: Sums, rng: np.random.Generator, runner: Runner) -> "Witnesses":
        per_fold = data.n_classes * min(data.points.n_features, views.LINEAR_DIMENSIONS)
        n_folds = int(np.clip(3e7 // per_fold, 3, FOLDS))
        folds = _folds(data, n_folds, rng)
        training = views.Training.draw(data, folds, n_folds, rng)
        points = data.points
        if points.metric == "cosine":  # Length often shows how typical a row is.
            points = replace(points, metric="euclidean", centre=0 * points.centre)
        linear = views.linear_view(training, points, rng, runner)
        ridge = (
            views.ridge_view(training, rng, runner)
            if data.n_classes <= views.RIDGE_CLASSES
            else None
        )
        counts = np.bincount(data.tags.label + 1, data.tags.vote, data.n_classes + 1)[1:]
        return Witnesses(data, sums, folds, linear, ridge, np.log(counts / counts.mean() + 1e-4))

    @property
    def n_free(self) -> int:
        """How many of the candidates are chosen without a look at the given label."""
        return self.data.n_classes if self.data.n_classes <= CANDIDATES else CANDIDATES - 1

    def _candidates(self, rows: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        share = self.sums.share[rows]
        classes = self.sums.kept_classes[rows]
        if self.data.n_classes <= CANDIDATES:
            return classes, share
        top = np.argpartition(-share, CANDIDATES - 1, axis=1)[:, :CANDIDATES]
        classes, share = np.take_along_axis(classes, top, 1), np.take_along_axis(share, top, 1)
        absent = (given >= 0) & ~(classes == given[:, None]).any(axis=1)
        classes[absent, -1], share[absent, -1] = given[absent], self.sums.own_share[rows[absent]]
        return classes, share

    def evidence(self, rows: np.ndarray) -> Evidence:
        given, fold = self.data.tags.label[rows], self.folds[rows]
        candidates, share = self._candidates(rows, given)
        fitted = [self.linear, self.ridge] if self.ridge else [self.linear]
        scores = np.empty((*candidates.shape, 3 if self.ridge else 1), np.float32)
        for each in np.unique(fold):
            at = np.flatnonzero(fold == each)
            scores[at] = np.dstack([view.scores(rows[at], each, candidates[at]) for view in fitted])
        # The discriminant is too sure far from a class, so its long gaps are compressed.
        gap = scores[..., 0] - scores[:, : self.n_free, 0].max(axis=1, keepdims=True)
        features = [np.log(share + 0.02 / self.data.n_classes), 40 * np.arcsinh(gap / 40)]
        if self.ridge:
            features += [
                scores[..., 1],
                scores[..., 2],
                np.log(np.maximum(scores[..., 1], 0) + 0.03),
            ]
        features.append(self.log_frequency[candidates])
        return Evidence(candidates, np.stack(features, axis=2, dtype=np.float32), given, fold)
