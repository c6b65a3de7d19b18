"""Linear classifiers on some features, each fitted without the fold that it scores.

They are solved in closed form from sums over the folds, so ten fits cost about as much as one.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse

from annreg.cleaning.features import FeatureMap, RowFeatures
from annreg.cleaning.folds import Folds
from annreg.inputs.dataset import Dataset
from annreg.runtime.blocks import split_rows
from annreg.runtime.runner import Runner

TRAINING_ROWS = 60_000  # More no longer improve classifiers of this size.
TRAINING_ROWS_PER_CLASS = 50  # Enough for a class mean.
BLOCK_ROWS = 2048
DENSE_TARGETS = 100_000  # entries. Up to here, a sparse matrix is mostly overhead.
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
    # By kind of classifier and fold. They take most of the time, and serve for any targets.
    _grams: dict[tuple[type, int], np.ndarray] = field(default_factory=dict)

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
        if len(rows) * data.n_classes <= DENSE_TARGETS:
            targets = targets.toarray()
        fold = folds.of_row[rows]
        return cls(data, features, rows, weights.astype(np.float32), fold, folds.n_folds, targets)

    def cross_fit(
        self,
        classifier: FeatureMap,
        solve: Callable[[Moments], LinearFit],
        runner: Runner,
        basis: np.ndarray | None = None,
    ) -> list[LinearFit]:
        """For each fold, the fit to all the other folds, on the features times any ``basis``."""
        moments_of = partial(self._moments, classifier, basis)
        by_fold = list(runner.map(moments_of, range(self.n_folds), "Fitting"))
        totals = [
            sum(part.astype(np.float64) for part in parts) for parts in zip(*by_fold, strict=True)
        ]

        def fit_without(own: Moments) -> LinearFit:
            fit = solve(Moments(*(total - part for total, part in zip(totals, own, strict=True))))
            return LinearFit(*(np.ascontiguousarray(values, np.float32) for values in fit))

        return list(runner.map(fit_without, by_fold))

    def _moments(self, classifier: FeatureMap, basis: np.ndarray | None, fold: int) -> Moments:
        def in_basis(values: np.ndarray) -> np.ndarray:
            return values if basis is None else values @ basis

        members, key = np.flatnonzero(self.fold == fold), (type(classifier), fold)
        first_row = self.features.of(classifier, self.rows[:1])
        is_gram_known, n_axes = key in self._grams, in_basis(first_row).shape[1]
        gram = self._grams.setdefault(key, np.zeros((n_axes, n_axes)))
        # A change of basis magnifies the rounding of the sums.
        dtype = np.float32 if basis is None else np.float64
        feature_sums = np.zeros(first_row.shape[1])
        sums = np.zeros((self.targets.shape[1], first_row.shape[1]), dtype)
        for batch in split_rows(members, BLOCK_ROWS):
            root_weights = np.sqrt(self.weights[batch])
            block = self.features.of(classifier, self.rows[batch]) * root_weights[:, None]
            if not is_gram_known:
                rotated = in_basis(block)
                gram += rotated.T @ rotated
            block = block.astype(dtype, copy=False)
            feature_sums += root_weights @ block
            sums += (self.targets[batch].T * root_weights).astype(dtype) @ block
        weights = self.weights[members].astype(np.float64)
        class_weights = weights @ self.targets[members]
        return Moments(gram, in_basis(sums), class_weights, in_basis(feature_sums), weights.sum())
