"""Seeded data, and the naive float64 oracle."""

import numpy as np
from scipy.spatial.distance import cdist


def blobs(n_rows, n_features=16, n_classes=4, separation=1.5, seed=0, dtype=np.float32):
    rng = np.random.default_rng(seed)
    y = rng.permutation(n_rows) % n_classes
    centres = separation * rng.normal(size=(n_classes, n_features))
    return (centres[y] + rng.normal(size=(n_rows, n_features))).astype(dtype), y


def spoil(y, rate, seed=1, pairs=False):
    rng, n_classes = np.random.default_rng(seed), y.max() + 1
    step = 1 if pairs else rng.integers(1, n_classes, len(y))
    return np.where(rng.random(len(y)) < rate, (y + step) % n_classes, y)


def oracle_squares(X, groups=None):
    squares = cdist(X, X, "sqeuclidean")
    groups = np.arange(len(X)) if groups is None else groups
    squares[groups[:, None] == groups] = np.inf
    return squares


def posterior_from(squares, y, sigma, weights=1.0):
    kernel = np.exp((squares.min(axis=1, keepdims=True) - squares) / sigma) * weights
    sums = kernel @ (y[:, None] == np.unique(y))
    return sums / sums.sum(axis=1, keepdims=True)


def oracle(X, y, sigma, groups=None, weights=1.0):
    return posterior_from(oracle_squares(X, groups), y, sigma, weights)


def errors(proba, reference):
    return np.abs(proba - reference).sum(axis=1) / 2
