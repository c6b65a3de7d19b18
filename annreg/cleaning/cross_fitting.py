"""Linear classifiers on some features, each fitted without the fold that it scores.

They are solved in closed form from sums over the folds, so ten fits cost about as much as one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse

from annreg.cleaning.features import RowFeatures
from annreg.cleaning.folds import Folds
from annreg.inputs.dataset import Dataset
from annreg.runtime.blocks import split_rows
from annreg.runtime.runner import Runner

TRAINING_ROWS = 60_000  # More no longer improve classifiers of this size.
TRAINING_ROWS_PER_CLASS = 50  # Enough for a class mean.
BLOCK_ROWS = 2048
MIN_WEIGHT = 1e-3  # for a class, or all rows, that lie wholly in the fold that is left out
SCORE_ALL_CLASSES = 1000  # Up to here, one matrix product beats gathering each row's candidates.


class Moments(NamedTuple):
    """Weighted sums over rows. A target's columns are the classes."""

    gram: np.ndarray
    class_sums: np.ndarray  # class × feature
    class_weights: np.ndarray
    feature_sums: np.ndarray
    weight: np.ndarray


class LinearFit(NamedTuple):
    weights: np.ndarray  # class × score × feature
    offsets: np.ndarray  # class × score

    def scores(self, features: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """row × candidate × score"""
        if len(self.weights) > SCORE_ALL_CLASSES:
            products = np.einsum("rcsf,rf->rcs", self.weights[candidates], features)
        else:
            every_class = features @ self.weights.reshape(-1, features.shape[1]).T
            every_class = every_class.reshape(len(features), *self.offsets.shape)
            products = every_class[np.arange(len(features))[:, None], candidates]
        return products + self.offsets[candidates]


@dataclass(frozen=True)
class TrainingSample:
    data: Dataset
    features: RowFeatures  # of all the data
    rows: np.ndarray
    weights: np.ndarray
    fold: np.ndarray  # of each of these rows
    n_folds: int
    targets: np.ndarray | scipy.sparse.csr_array  # row × class

    @classmethod
    def draw(
        cls, data: Dataset, features: RowFeatures, folds: Folds, rng: np.random.Generator
    ) -> Self:
        """A sample of the voters in which small classes keep all their rows."""
        voters = data.voters[folds.may_train[data.voters]]
        label = data.metadata.label[voters]
        class_sizes = np.bincount(label).clip(1)
        sampling_rate = np.maximum(
            TRAINING_ROWS / len(voters), TRAINING_ROWS_PER_CLASS / class_sizes
        )
        is_drawn = rng.random(len(voters), np.float32) < sampling_rate.astype(np.float32)[label]
        rows = voters[is_drawn]
        weights = data.metadata.vote[rows] / sampling_rate.clip(max=1)[label[is_drawn]]
        # The penalties assume that a distinct row weighs about 1.
        weights *= len(np.unique(data.metadata.copy[rows])) / weights.sum()
        targets = data.targets_of(rows).matrix(data.n_classes)
        fold = folds.of_row[rows]
        return cls(data, features, rows, weights.astype(np.float32), fold, folds.n_folds, targets)

    def cross_fit(
        self,
        features_of: Callable[[np.ndarray], np.ndarray],
        solve: Callable[[Moments], LinearFit],
        runner: Runner,
    ) -> list[LinearFit]:
        """For each fold, the fit to all the other folds. ``features_of`` takes row numbers."""
        folds = range(self.n_folds)
        by_fold = list(runner.map(partial(self._moments, features_of), folds, "Fitting"))
        totals = [
            sum(part.astype(np.float64) for part in parts) for parts in zip(*by_fold, strict=True)
        ]

        def fit_without(own: Moments) -> LinearFit:
            fit = solve(Moments(*(total - part for total, part in zip(totals, own, strict=True))))
            return LinearFit(*(np.ascontiguousarray(values, np.float32) for values in fit))

        return list(runner.map(fit_without, by_fold))

    def _moments(self, features_of: Callable[[np.ndarray], np.ndarray], fold: int) -> Moments:
        n_features, members = features_of(self.rows[:1]).shape[1], np.flatnonzero(self.fold == fold)
        gram, feature_sums = np.zeros((n_features, n_features)), np.zeros(n_features)
        sums = np.zeros((self.targets.shape[1], n_features), np.float32)
        for batch in split_rows(members, BLOCK_ROWS):
            root_weights = np.sqrt(self.weights[batch])
            block = features_of(self.rows[batch]) * root_weights[:, None]
            gram += block.T @ block
            feature_sums += root_weights @ block
            sums += (self.targets[batch].T * root_weights).astype(np.float32) @ block
        weights = self.weights[members].astype(np.float64)
        return Moments(gram, sums, weights @ self.targets[members], feature_sums, weights.sum())
