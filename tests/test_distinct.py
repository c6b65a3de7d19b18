"""Data that is largely copies is summed over its distinct rows, to the same result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from annreg import Effort, KernelClassifier, find_label_issues, loo_posterior
from annreg.engines import distinct, sums
from tests.samples import blobs, errors, oracle, posterior_from, spoil

N_ROWS = 2400
rng = np.random.default_rng(0)
source = (rng.random(N_ROWS) ** 3 * 300).astype(int)
X, truth = (values[source] for values in blobs(300, 8, 5, separation=0.7))
y = spoil(truth, 0.1)
METHODS = pytest.mark.parametrize(
    "options", [{"method": "exact"}, {"method": "approx", "effort": Effort(1e9, 1e20)}]
)


@pytest.fixture(autouse=True)
def must_merge(monkeypatch):
    sizes, real = [], distinct.Merger.merged
    monkeypatch.setattr(distinct.Merger, "merged", lambda *a: sizes.append(len(a[0])) or real(*a))
    yield
    assert sizes
    assert max(sizes) <= N_ROWS / 2


@METHODS
@pytest.mark.parametrize("sigma", [0.2, 4.0])
def test_matches_the_oracle(options, sigma):
    groups = np.where(np.arange(N_ROWS) % 5, 3 + np.arange(N_ROWS), source % 3)
    weights, missing = np.linspace(0, 1, N_ROWS), np.arange(N_ROWS) % 19 == 0
    labels = np.where(missing, np.nan, y)
    post = loo_posterior(X, labels, sigma=sigma, groups=groups, sample_weight=weights, **options)
    expected = oracle(X, y, sigma, groups, weights * ~missing)
    assert errors(post.proba, expected).max() < 1e-3
    squares = np.where(groups[:, None] == groups, np.inf, cdist(X, X, "sqeuclidean"))
    assert_allclose(post.distances**2, np.sort(squares)[:, :32], atol=2e-3)
    assert_allclose(np.take_along_axis(squares, post.neighbors, 1), post.distances**2, atol=2e-3)
    assert (np.diff(np.sort(post.neighbors)) > 0).all()


def test_keeps_the_heaviest_of_many_classes(monkeypatch):
    for name, value in (("DENSE_CLASSES", 0), ("DENSE_ENTRIES", 0), ("KEPT_CLASSES", 2)):
        monkeypatch.setattr(sums, name, value)
    post, expected = loo_posterior(X, y, sigma=9), oracle(X, y, 9)
    assert_allclose(post.top_classes(2)[1], -np.sort(-expected)[:, :2], atol=1e-5)
    assert_allclose(post.consistency, expected[np.arange(N_ROWS), y], atol=1e-5)


@METHODS
def test_copies_do_not_vouch_in_cleaning(options, monkeypatch):
    merged = find_label_issues(X, y, **options)
    monkeypatch.setattr(distinct, "MIN_ROWS", np.inf)
    plain = find_label_issues(X, y, **options)
    assert_allclose(merged.posterior.proba, plain.posterior.proba, atol=1e-3)
    assert_allclose(merged.posterior.distances, plain.posterior.distances, atol=1e-3)
    assert_array_equal(merged.is_issue, plain.is_issue)


@METHODS
def test_new_points(options):
    new = blobs(30, 8, seed=1)[0]
    proba = KernelClassifier(sigma=4, **options).fit(X, y).predict_proba(new)
    assert_allclose(proba, posterior_from(cdist(new, X, "sqeuclidean"), y, 4), atol=1e-3)


def test_the_error_is_that_of_all_rows():
    post = loo_posterior(X, y, sigma=4, method="approx", tolerance=0.01)
    assert post.method == "approx"
    assert errors(post.proba, oracle(X, y, 4)).mean() <= 0.01


def test_a_single_distinct_row():
    post = loo_posterior(np.ones((N_ROWS, 3)), np.zeros(N_ROWS), method="approx")
    assert (post.proba == 1).all()
    assert (post.distances == 0).all()
    assert (post.neighbors != np.arange(N_ROWS)[:, None]).all()
