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


def crowd(truth, accuracies=(0.9, 0.7, 0.6, 0.3), answered=0.7, seed=0):
    """rows × annotators, with NaN for no answer. Every row has the last one's."""
    rng = np.random.default_rng(seed)
    votes = np.column_stack(
        [spoil(truth, 1 - each, seed + at) for at, each in enumerate(accuracies, 1)]
    )
    is_answer = rng.random(votes.shape) < answered
    is_answer[:, -1] = True
    return np.where(is_answer, votes, np.nan)


def tagged(n_rows, n_labels=6, rate=0.1, seed=0):
    """X, a 0/1 matrix in which some rows have one entry flipped, and the true one."""
    rng = np.random.default_rng(seed)
    truth = (rng.random((n_rows, n_labels)) < 2 / n_labels).astype(np.int8)
    X = truth @ rng.normal(size=(n_labels, 24)) + 0.6 * rng.normal(size=(n_rows, 24))
    marks, rows = truth.copy(), np.flatnonzero(rng.random(n_rows) < rate)
    marks[rows, rng.integers(n_labels, size=len(rows))] ^= 1
    return X.astype(np.float32), marks, truth


def measured(n_rows, rate=0.05, seed=0):
    """X, targets of which some are far off, and the true ones. Their spread grows with X[:, 1]."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n_rows, 3))
    truth = (
        np.sin(2 * X[:, 0]) + X[:, 2] + 0.1 * np.exp(X[:, 1] / 2) * rng.normal(size=n_rows)
    ).round(3)
    shifts = rng.choice([-3, -2, 2, 3], n_rows) * (rng.random(n_rows) < rate)
    return X, truth + shifts, truth


def of_task(task, n_rows=600):
    """X, y and the truth."""
    if task == "annotators":
        X, truth = blobs(n_rows, separation=0.6)
        return X, crowd(truth), truth
    return (tagged if task == "multilabel" else measured)(n_rows)


TASKS = "annotators", "multilabel", "regression"
