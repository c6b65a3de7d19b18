"""Cases for several annotators, several labels a row, and numeric targets.

Each generator takes the folder of the sets and a seed, and yields a name, X, y and the truth.
"""

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import RidgeClassifier

MOST_ANSWERS, SPOILED, SHIFTS = 3, 0.1, (1.5, 4)


def _stored(folder, name, max_rows=None):
    with np.load(folder / f"{name}.npz") as stored:
        arrays = dict(stored)
    if max_rows:
        rows = np.random.default_rng(0).permutation(len(arrays["X"]))[:max_rows]
        arrays = {key: arrays[key][rows] for key in ("X", "y_true")}
    return arrays["X"].astype(np.float32), arrays


def _crowd(arrays, rng, most):
    """Rows × annotators, with a random few of each row's answers."""
    order = np.lexsort([rng.random(len(arrays["row"])), arrays["row"]])
    row, annotator, label = (arrays[key][order] for key in ("row", "annotator", "label"))
    kept = (
        np.arange(len(row)) - np.searchsorted(row, row)
        < np.broadcast_to(most, len(arrays["X"]))[row]
    )
    votes = np.full((len(arrays["X"]), annotator.max() + 1), np.nan)
    votes[row[kept], annotator[kept]] = label[kept]
    return votes[:, ~np.isnan(votes).all(axis=0)]


def simulated_crowd(truth, rng, n_annotators, per_row):
    """Each annotator has an error rate, and half of the errors follow a habit of their own."""
    n_classes, rows = truth.max() + 1, np.arange(len(truth))
    error_rate = rng.beta(2, 4, n_annotators)
    habit = rng.integers(n_classes, size=(n_annotators, n_classes))
    votes = np.full((len(truth), n_annotators), np.nan)
    for _ in range(per_row):
        who = rng.integers(n_annotators, size=len(truth))
        at_random = rng.integers(n_classes, size=len(truth))
        wrong = np.where(rng.random(len(truth)) < 0.5, habit[who, truth], at_random)
        votes[rows, who] = np.where(rng.random(len(truth)) < error_rate[who], wrong, truth)
    return votes[:, ~np.isnan(votes).all(axis=0)]


def _keyword_rules(path, truth, n_words=300):
    """A common word votes for the class of most rows that hold it, if that is over half."""
    texts = pd.read_json(path, lines=True)["text"]
    holds = CountVectorizer(binary=True, max_features=n_words).fit_transform(texts).toarray() > 0
    counts = holds.T @ np.eye(truth.max() + 1)[truth]
    is_rule = counts.max(axis=1) > counts.sum(axis=1) / 2
    return np.where(holds, counts.argmax(axis=1), np.nan)[:, is_rule]


def _weak_models(X, truth, rng, rows_per_class=(2, 3, 5, 8)):
    """Each has learnt from a few rows of every class, in a third of the features."""
    order, answers = rng.permutation(len(X)), []
    for count in rows_per_class:
        rows = pd.Series(order := rng.permutation(order)).groupby(truth[order]).head(count)
        seen = X[:, rng.permutation(X.shape[1])[: X.shape[1] // 3]]
        answers.append(RidgeClassifier(0.1).fit(seen[rows], truth[rows]).predict(seen))
    return np.column_stack(answers).astype(float)


def real_crowds(folder, seed):
    for name in "music", "noisyag_votes", "weather":
        X, arrays = _stored(folder, name)
        yield name, X, _crowd(arrays, np.random.default_rng(seed), MOST_ANSWERS), arrays["y_true"]


def other_crowds(folder, seed):
    rng = np.random.default_rng(seed)
    for name in "music", "noisyag_votes", "weather":
        X, arrays = _stored(folder, name)
        most = 1 + (np.arange(len(X)) % 20 == 0)  # CROWDLAB refuses single answers throughout.
        yield f"{name}, mostly one answer", X, _crowd(arrays, rng, most), arrays["y_true"]
        votes = _crowd(arrays, rng, MOST_ANSWERS)
        yield f"{name}, X shuffled", rng.permutation(X), votes, arrays["y_true"]
        if name != "noisyag_votes":
            yield f"{name}, up to 7 answers", X, _crowd(arrays, rng, 7), arrays["y_true"]
    yield "weather, 20 answers", X, _crowd(arrays, rng, len(X)), arrays["y_true"]
    X, arrays = _stored(folder, "noisyag")
    votes = _keyword_rules(folder / "noisyag.texts.jsonl.gz", arrays["y_true"])
    is_covered = ~np.isnan(votes).all(axis=1)
    yield "noisyag, keyword rules", X[is_covered], votes[is_covered], arrays["y_true"][is_covered]
    for name in "trec", "clinc150":
        X, arrays = _stored(folder, name, 5000)
        yield f"{name}, weak models", X, _weak_models(X, arrays["y_true"], rng), arrays["y_true"]
    for name, n_annotators, per_row in ("banking77", 20, 3), ("cifar10n", 2000, 2), ("trec", 5, 5):
        X, arrays = _stored(folder, name, 5000)
        votes = simulated_crowd(arrays["y_true"], rng, n_annotators, per_row)
        yield f"{name}, {n_annotators:,} simulated", X, votes, arrays["y_true"]


def spoil_sets(truth, rng, rate=SPOILED):
    """In some rows a label is dropped, added, or swapped for another."""
    marks = truth.copy()
    for row in np.flatnonzero(rng.random(len(truth)) < rate):
        present, absent = np.flatnonzero(truth[row]), np.flatnonzero(truth[row] == 0)
        kind = rng.choice(["drop", "add", "swap"])
        if kind != "add" and len(present):
            marks[row, rng.choice(present)] = 0
        if kind != "drop" and len(absent):
            marks[row, rng.choice(absent)] = 1
    return marks


def _mixtures(folder, name, rng, n_rows=6000):
    """A row is the sum of one to three rows, and has all their labels."""
    X, arrays = _stored(folder, name)
    parts = rng.integers(len(X), size=(n_rows, 3))
    is_used = np.arange(3) < rng.choice([1, 2, 3], n_rows, p=[0.4, 0.4, 0.2])[:, None]
    mixed = np.einsum("rp,rpf->rf", is_used, X[parts])
    marks = np.zeros((n_rows, arrays["y_true"].max() + 1), np.uint8)
    marks[np.nonzero(is_used)[0], arrays["y_true"][parts[is_used]]] = 1
    return mixed / np.linalg.norm(mixed, axis=1, keepdims=True), marks


def label_sets(folder, seed):
    """Without noise."""
    X, arrays = _stored(folder, "goemotions")
    yield "goemotions", X, arrays["Y_true"]
    rng = np.random.default_rng(seed)
    for name in "banking77", "cifar10n":
        yield f"mixtures of {name}", *_mixtures(folder, name, rng)
    X, marks = datasets.make_multilabel_classification(
        3000, 100, n_classes=8, length=100, random_state=seed
    )
    yield "generated bags of words", X.astype(np.float32), marks.astype(np.uint8)
    X, digit = datasets.load_digits(return_X_y=True)
    traits = digit % 2 == 0, digit > 4, np.isin(digit, [2, 3, 5, 7]), np.isin(digit, [0, 6, 8, 9])
    yield "traits of digits", X.astype(np.float32), np.column_stack(traits).astype(np.uint8)
    X = rng.normal(size=(2000, 10)).astype(np.float32)
    scores = X @ rng.normal(size=(10, 6)) / 2 + rng.logistic(size=(len(X), 6))
    yield "logistic", X, (scores > 1).astype(np.uint8)


def spoil_numbers(truth, rng, rate=SPOILED):
    """Some targets move up or down by a few standard deviations."""
    shifts = rng.choice([-1, 1], len(truth)) * rng.uniform(*SHIFTS, len(truth)) * truth.std()
    return np.where(rng.random(len(truth)) < rate, truth + shifts, truth)


def measurements(folder, seed):
    """Without gross errors."""
    X, arrays = _stored(folder, "emobank")
    yield "emobank", X, arrays["y_true"].astype(float)
    yield "diabetes", *datasets.load_diabetes(return_X_y=True)
    yield "friedman1", *datasets.make_friedman1(3000, noise=2, random_state=seed)
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(3000, 8))
    signal = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] / 2
    yield "prices, log-normal", X, np.exp(signal / 2 + 0.3 * rng.normal(size=len(X)))
    yield "counts, Poisson", X, rng.poisson(np.exp(signal / 2)).astype(float)
    yield from gaussian_measurements(folder, seed)


def gaussian_measurements(folder, seed):
    rng = np.random.default_rng(seed)
    X = _stored(folder, "banking77", 6000)[0]
    signal, other = (X @ rng.normal(size=(X.shape[1], 2))).T
    signal, other = signal / signal.std(), (other - other.mean()) / other.std()
    yield "linear in banking77", X, signal + 0.6 * rng.normal(size=len(X))
    yield "the same, spread varies", X, signal + 0.4 * np.exp(0.7 * other) * rng.normal(size=len(X))
    X = rng.uniform(-3, 3, (3000, 2))
    spread = 0.1 + 0.5 * (X[:, 1] > 0) + 0.1 * abs(X[:, 0])
    yield (
        "waves, spread varies",
        X,
        np.sin(2 * X[:, 0]) * X[:, 1] + spread * rng.normal(size=len(X)),
    )
