"""Seeded data of several shapes."""

import numpy as np


def clusters(n_rows, n_features, n_classes, separation=1.0, seed=0):
    """Unit Gaussians around random centres, one for each class."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(n_rows) % n_classes
    X = rng.standard_normal((n_rows, n_features), np.float32)
    X += (separation * rng.standard_normal((n_classes, n_features), np.float32))[y]
    return X, y


def manifold(n_rows, n_features, n_classes, seed=0):
    """Overlapping classes on a curved 12-dimensional surface, as embeddings roughly are."""
    rng = np.random.default_rng(seed)
    latent, y = clusters(n_rows, 12, n_classes, seed=seed)
    X = np.tanh(latent @ (rng.standard_normal((12, n_features), np.float32) / 4))
    X += 0.1 * rng.standard_normal(X.shape, np.float32)
    return X, y


def spoil(y, rate, seed=1):
    """Move a share of the labels to any other class."""
    rng, n_classes = np.random.default_rng(seed), y.max() + 1
    moved = (y + rng.integers(1, n_classes, len(y))) % n_classes
    return np.where(rng.random(len(y)) < rate, moved, y)
