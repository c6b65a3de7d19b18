"""Two smoother opinions beside the kernel posterior, each fitted without the fold that it judges.

Both are solved in closed form from sums over the folds, so ten fits cost about as much as one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse

from annreg.inputs.dataset import Dataset
from annreg.inputs.points import Points
from annreg.runtime.runner import Runner, spans
from annreg.sums.bandwidth import pair_squares

TRAINING_ROWS = 60_000
TRAINING_ROWS_PER_CLASS = 50
LINEAR_DIMENSIONS = 768
LANDMARKS = 1024
RIDGE_CLASSES = 1000  # With more classes than landmarks, ridge scores are mostly noise.
RIDGE_PENALTIES = (0.3, 2.0)

Features = Callable[[np.ndarray], np.ndarray]  # of row numbers


class Moments(NamedTuple):
    gram: np.ndarray
    class_sums: np.ndarray  # class × feature
    counts: np.ndarray


class Fit(NamedTuple):
    weights: np.ndarray  # class × score × feature
    offsets: np.ndarray  # class × score


@dataclass(frozen=True)
class View:
    features: Features
    fits: list[Fit]  # for each fold

    def scores(self, rows: np.ndarray, fold: int, candidates: np.ndarray) -> np.ndarray:
        """row × candidate × score, for rows of one fold."""
        (weights, offsets), features = self.fits[fold], self.features(rows)
        if len(weights) > RIDGE_CLASSES:
            return np.einsum("rcsf,rf->rcs", weights[candidates], features) + offsets[candidates]
        every = features @ weights.reshape(-1, weights.shape[2]).T
        every = every.reshape(len(rows), *offsets.shape)
        return every[np.arange(len(rows))[:, None], candidates] + offsets[candidates]


@dataclass(frozen=True)
class Training:
    data: Dataset
    rows: np.ndarray
    weights: np.ndarray
    folds: np.ndarray
    n_folds: int

    @staticmethod
    def draw(
        data: Dataset, folds: np.ndarray, n_folds: int, rng: np.random.Generator
    ) -> "Training":
        """A sample of the voters in which small classes keep all their rows."""
        rows = np.flatnonzero(data.tags.vote)
        label = data.tags.label[rows]
        by_class = np.maximum(
            TRAINING_ROWS / len(rows), TRAINING_ROWS_PER_CLASS / np.bincount(label).clip(1)
        )
        kept = rng.random(len(rows), np.float32) < by_class.astype(np.float32)[label]
        rows = rows[kept]
        weights = data.tags.vote[rows] / by_class.clip(max=1)[label[kept]]
        # The penalties assume that a distinct row weighs about 1.
        weights *= len(np.unique(data.tags.copy[rows])) / weights.sum()
        return Training(data, rows, weights.astype(np.float32), folds[rows], n_folds)

    def moments(self, features: Features, fold: int) -> Moments:
        size, n_classes = features(self.rows[:1]).shape[1], self.data.n_classes
        gram, sums = np.zeros((size, size)), np.zeros((n_classes, size), np.float32)
        members = np.flatnonzero(self.folds == fold)
        labels = self.data.tags.label[self.rows[members]]
        for part in spans(len(members), 2048):
            root = np.sqrt(self.weights[members[part]])
            block = features(self.rows[members[part]]) * root[:, None]
            gram += block.T @ block
            places = labels[part], np.arange(len(block))
            sums += scipy.sparse.csr_array((root, places), (n_classes, len(block))) @ block
        return Moments(gram, sums, np.bincount(labels, self.weights[members], n_classes))

    def fit(self, features: Features, solve: Callable[[Moments], Fit], runner: Runner) -> list[Fit]:
        each = list(runner.map(partial(self.moments, features), range(self.n_folds), "Fitting"))
        total = [
            sum(part.astype(np.float64) for part in parts) for parts in zip(*each, strict=True)
        ]

        def without(own: Moments) -> Fit:
            gram, sums, counts = (whole - part for whole, part in zip(total, own, strict=True))
            fit = solve(Moments(gram, sums, np.maximum(counts, 1e-3)))
            return Fit(*(np.ascontiguousarray(values, np.float32) for values in fit))

        return list(runner.map(without, each))


def _discriminant(moments: Moments) -> Fit:
    """Linear discriminant analysis, with a covariance shrunk more when rows are few."""
    gram, sums, counts = moments
    means = sums / counts[:, None]
    covariance = (gram - sums.T @ means) / counts.sum()
    shrinkage = min(0.9, 0.05 + len(gram) / counts.sum())
    sphere = max(np.trace(covariance) / len(gram), 1e-6) * np.eye(len(gram))
    weights = np.linalg.solve((1 - shrinkage) * covariance + shrinkage * sphere, means.T).T
    return Fit(weights[:, None], -0.5 * np.vecdot(weights, means)[:, None])


def linear_view(
    training: Training, points: Points, rng: np.random.Generator, runner: Runner
) -> View:
    sample = points.take(training.rows[:: -(-len(training.rows) // 1024)], np.float64)
    centre = np.median(sample, axis=0)
    scale = np.median(np.linalg.norm(sample - centre, axis=1)) / np.sqrt(len(centre)) or 1.0
    projection = None
    if len(centre) > LINEAR_DIMENSIONS:
        projection = (
            rng.standard_normal((len(centre), LINEAR_DIMENSIONS), np.float32) / len(centre) ** 0.5
        )
    shift, factor = centre.astype(np.float32), np.float32(min(1 / scale, 1e20))

    def features(rows: np.ndarray) -> np.ndarray:
        block = points.take(rows)
        block -= shift
        block *= factor
        np.clip(block, -30, 30, out=block)  # One wild row must not own the covariance.
        return block if projection is None else block @ projection

    return View(features, training.fit(features, _discriminant, runner))


def _ridge(basis: np.ndarray, moments: Moments) -> Fit:
    """Least squares on the class indicators, with an intercept."""
    gram, sums, counts = moments
    mean = sums.sum(axis=0) / counts.sum()
    scatter, target = gram - counts.sum() * np.outer(mean, mean), sums - np.outer(counts, mean)
    solved = [
        np.linalg.solve(scatter + penalty * np.eye(len(gram)), target.T).T
        for penalty in RIDGE_PENALTIES
    ]
    weights = np.stack(solved, axis=1)
    on_landmarks = (weights.reshape(-1, len(gram)) @ basis.T).reshape(*weights.shape[:2], -1)
    return Fit(on_landmarks, (counts / counts.sum())[:, None] - weights @ mean)


def ridge_view(training: Training, rng: np.random.Generator, runner: Runner) -> View:
    """Kernel ridge regression with a wide Gaussian kernel, through landmark rows (Nyström)."""
    points, copy = training.data.points, training.data.tags.copy
    distinct = training.rows[np.sort(np.unique(copy[training.rows], return_index=True)[1])]
    count = min(len(distinct), int(np.clip(len(distinct) // 5, 384, LANDMARKS)))
    landmarks = points.take(np.sort(rng.choice(distinct, count, replace=False)), np.float64)
    squares = pair_squares(landmarks, landmarks)
    width = max(float(np.median(squares)), 1e-20)
    values, vectors = np.linalg.eigh(np.exp(-np.maximum(squares, 0) / width))
    basis = (vectors[:, values > 1e-4] / np.sqrt(values[values > 1e-4])).astype(np.float32)
    norms = np.vecdot(landmarks, landmarks)
    lifted = (np.column_stack([2 * landmarks, -norms, -np.ones(count)]) / width).astype(np.float32)

    def kernel(rows: np.ndarray) -> np.ndarray:
        block = np.ones((len(rows), lifted.shape[1]), np.float32)
        block[:, :-2] = points.take(rows)
        block[:, -1] = np.vecdot(block[:, :-2], block[:, :-2])
        exponent = block @ lifted.T
        return np.exp(np.clip(exponent, -30, 0, out=exponent), out=exponent)

    return View(
        kernel, training.fit(lambda rows: kernel(rows) @ basis, partial(_ridge, basis), runner)
    )
