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


def shape(X, y):
    return f"{len(X):,} × {X.shape[1]:,}, {len(np.unique(y)):,} classes"


def spoil(y, rate, seed=1):
    """Move a share of the labels to any other class."""
    rng, n_classes = np.random.default_rng(seed), y.max() + 1
    moved = (y + rng.integers(1, n_classes, len(y))) % n_classes
    return np.where(rng.random(len(y)) < rate, moved, y)


def labels_of_each_task(X, truth):
    """With some wrong ones."""
    rng, classes = np.random.default_rng(0), np.arange(truth.max() + 1)
    noisy = spoil(truth, 0.1)
    votes = np.column_stack([spoil(truth, 0.3, seed) for seed in range(5)]).astype(float)
    votes[:, 1:][rng.random((len(X), 4)) < 0.5] = np.nan
    values = X[:, 0] + X[:, 1] ** 2 + 0.1 * rng.normal(size=len(X))
    return {
        "classes": noisy,
        "annotators": votes,
        "multilabel": 1 * np.column_stack([noisy[:, None] == classes, X[:, :3] > 0.5]),
        "regression": values + 3 * (noisy != truth),
    }


def clean_but_hard(seed=0):
    """Sets without a wrong label, whose classes overlap, are rare, or have discrete features."""
    rng = np.random.default_rng(seed)

    def gaussians(n_rows, n_features, separation, frequencies, widths=None):
        y = rng.choice(len(frequencies), n_rows, p=np.divide(frequencies, np.sum(frequencies)))
        centres = separation * rng.normal(size=(len(frequencies), n_features))
        width = 1 if widths is None else np.take(widths, y)[:, None]
        return centres[y] + width * rng.normal(size=(n_rows, n_features)), y

    def drawn_from_softmax(X, n_classes):
        logits = X @ rng.normal(size=(X.shape[1], n_classes)) * 2 / np.sqrt(X.shape[1])
        return X, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)

    y, X = np.arange(3000) % 2, rng.normal(size=(3000, 32))
    rating = np.digitize(X[:, :3].sum(axis=1) + rng.normal(size=3000), [-2, -0.6, 0.6, 2])
    keyword = (X[:, 0] > 1.5) & (rng.random(3000) < 0.4)
    widths, classes = gaussians(3000, 4, 1.2, [1] * 4, widths=[0.5, 1, 2, 3])
    return {
        "shifted": (X + np.eye(32)[0] * y[:, None], y),
        "one twice as wide": (X[:, :2] * (1 + y[:, None]), y),
        "four widths": (widths, classes),
        "four widths in 64 features": (widths @ rng.normal(size=(4, 64)), classes),
        "rare class": gaussians(4000, 32, 0.25, [97, 3]),
        "rare in its own region": (X, keyword * 1),
        "long tail": gaussians(3000, 16, 0.5, 0.6 ** np.arange(8)),
        "softmax": drawn_from_softmax(X[:, :20], 6),
        "ratings": (X, rating),
        "discrete, no signal": (rng.integers(0, 2, (1000, 3)), (rng.random(1000) < 0.1) * 1),
        "discrete, some signal": drawn_from_softmax(rng.integers(0, 2, (2000, 5)) - 0.5, 3),
    }
