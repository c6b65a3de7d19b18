"""Each task's kernel sums, by every engine, against the float64 oracle."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from annreg import Effort, check_accuracy, find_label_issues
from annreg.engines.registry import ENGINES
from tests.samples import TASKS, errors, of_task

ROUNDING = {"exact": 2e-5, "approx": 2e-3, "knn": 2e-5}


def kernel_weights(X, sigma, groups, weights, is_labelled):
    """Each row's weight in each other's sums. Copies do not vouch, and share one vote."""
    squares = cdist(X, X, "sqeuclidean")
    is_copy = squares == 0
    votes = weights * is_labelled / np.maximum(is_copy.astype(int) @ is_labelled, 1)
    squares[is_copy | (groups[:, None] == groups) | (votes == 0)] = np.inf
    kernel = np.exp((squares.min(axis=1, keepdims=True) - squares) / sigma) * votes
    return kernel / kernel.sum(axis=1, keepdims=True)


def random_targets(task, n_rows, n_columns, rng):
    """y with a tenth of its rows blank, and what is averaged for it."""
    if task == "regression":
        y = rng.lognormal(size=n_rows)
        averaged = y.copy()
    elif task == "multilabel":
        y = 1.0 * (rng.random((n_rows, n_columns)) < 2 / n_columns)
        averaged = y.copy()
    else:
        y = np.where(
            rng.random((n_rows, 4)) < 0.6, rng.integers(n_columns, size=(n_rows, 4)), np.nan
        )
        y[:, 0] = np.arange(n_rows) % n_columns
        y[n_columns::10] = np.nan
        counts = (y[:, :, None] == np.arange(n_columns)).sum(axis=1)
        averaged = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    y[n_columns::10] = np.nan
    return y, averaged


def averages(found):
    if found.task == "regression":
        return found.kernel_estimate
    proba = found.posterior.proba
    return proba[:, :-1] / proba[:, -1:] if found.task == "multilabel" else proba


def assert_matches_oracle(task, method, X, n_columns, rng, groups=None):
    n_rows, sigma = len(X), X.shape[1] / 2
    y, averaged = random_targets(task, n_rows, n_columns, rng)
    weights = rng.uniform(0.1, 1, n_rows)
    exhaustive = {"n_neighbors": n_rows - 1} if method == "knn" else {"effort": Effort(1e9, 1e12)}
    options = {"sigma": sigma, "method": method, "copy_distance": 0, **exhaustive}
    found = find_label_issues(X, y, task=task, groups=groups, sample_weight=weights, **options)
    is_labelled = ~np.isnan(y.reshape(n_rows, -1)).all(axis=1)
    groups = np.arange(n_rows) if groups is None else groups
    expected = kernel_weights(X, sigma, groups, weights, is_labelled) @ averaged
    if found.posterior.sums.is_dense:
        assert_allclose(averages(found), expected, atol=ROUNDING[method] * averaged.max())
    else:  # Only the heaviest columns are kept.
        rows, columns = found.posterior.sparse_proba()[:, :n_columns].nonzero()
        assert_allclose(
            averages(found)[rows, columns], expected[rows, columns], atol=ROUNDING[method]
        )
        assert (
            averages(found)[rows, columns].reshape(n_rows, -1).max(axis=1)
            >= expected.max(axis=1) - ROUNDING[method]
        ).all()


@pytest.mark.parametrize("method", ENGINES)
@pytest.mark.parametrize("task", TASKS)
@given(st.integers(30, 120), st.integers(1, 12), st.integers(3, 20), st.integers(0, 99))
def test_sums_match_the_oracle(task, method, n_rows, n_features, n_columns, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features)).astype(np.float32)
    X[-5:] = X[:5]
    assert_matches_oracle(task, method, X, n_columns, rng, rng.integers(20, size=n_rows))


@pytest.mark.parametrize("method", ["exact", "approx"])
@pytest.mark.parametrize("task", ["annotators", "multilabel"])
def test_many_columns_keep_the_heaviest(task, method):
    rng = np.random.default_rng(0)
    assert_matches_oracle(task, method, rng.normal(size=(900, 8)).astype(np.float32), 300, rng)


@pytest.mark.parametrize("task", TASKS)
def test_copies_are_summed_as_one_row(task):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 4)).astype(np.float32)[rng.integers(60, size=2100)]
    assert_matches_oracle(task, "exact", X, 4, rng)


@pytest.mark.parametrize("task", TASKS)
def test_the_measured_error_is_the_true_one(task):
    X, y, _ = of_task(task, 3000)
    rough, exact = (find_label_issues(X, y, task=task, method=each) for each in ("approx", "exact"))
    assert rough.posterior.method == "approx"
    error = errors(rough.posterior.proba, exact.posterior.proba).mean()
    assert 0 < error < 0.02
    for accuracy in rough.posterior.accuracy, check_accuracy(X, y, task=task, method="approx"):
        assert accuracy.mean_error_interval[0] <= error <= accuracy.mean_error_interval[1]
    assert np.mean(rough.is_issue == exact.is_issue) > 0.99
