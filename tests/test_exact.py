import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

from annreg import Effort, loo_posterior
from annreg.tuning import paper_sigma
from tests.samples import blobs, oracle, oracle_squares, spoil


@pytest.mark.parametrize(("dtype", "bound"), [(np.float64, 1e-8), (np.float32, 1e-4)])
@pytest.mark.parametrize("sigma", [1e-3, 4.0, 1e4])
@pytest.mark.parametrize("offsets", [(0, 0), (1e4, 1e4), (-1e4, 1e4)])
def test_matches_the_oracle(dtype, bound, sigma, offsets):
    X, y = blobs(1200, dtype=np.float64)
    X = (X + np.resize(offsets, (len(X), 1))).astype(dtype)
    post = loo_posterior(X, y, sigma=sigma, method="exact")
    assert_allclose(post.proba, oracle(X, y, sigma), atol=bound)
    if dtype == np.float64 and offsets[0] == offsets[1]:  # One cloud loses nothing to centring.
        assert_allclose(post.proba, oracle(X, y, sigma), atol=1e-10)
    assert_allclose(post.distances**2, np.sort(oracle_squares(X))[:, :32], rtol=1e-4)


@pytest.mark.parametrize("method", ["exact", "knn", "approx"])
def test_groups_weights_and_unlabelled_rows(method):
    X, y = blobs(700)
    rng = np.random.default_rng(0)
    groups, weights, missing = rng.integers(9, size=700), rng.random(700), rng.random(700) < 0.2
    options = {"n_neighbors": 699} if method == "knn" else {}
    if method == "approx":  # A tight tolerance would hand the job to exact sums.
        options["effort"] = Effort(1e9, 1e12)
    post = loo_posterior(
        X,
        np.where(missing, np.nan, y),
        sigma=5,
        groups=groups,
        sample_weight=weights,
        method=method,
        **options,
    )
    assert post.method == method
    assert_allclose(post.proba, oracle(X, y, 5, groups, weights * ~missing), atol=2e-3)
    assert (groups[post.neighbors[:, :32]] != groups[:, None]).all()
    assert_array_equal(np.isnan(post.consistency), missing)
    assert not post.inconsistent()[missing].any()
    assert not np.isnan(post.relabeled).any()


def test_metrics():
    X, y = blobs(300, dtype=np.float64)
    X *= np.arange(1, 17) ** 2
    unit, scaled = X / np.linalg.norm(X, axis=1, keepdims=True), X / X.std(axis=0)
    for metric, placed in (("cosine", unit), ("standardized", scaled)):
        post = loo_posterior(X, y, sigma=0.7, metric=metric)
        assert_allclose(post.proba, oracle(placed, y, 0.7), atol=1e-10)
        assert_allclose(post.distances[:, 0] ** 2, oracle_squares(placed).min(axis=1))


def test_the_papers_outputs():
    post = loo_posterior([[0], [1], [2], [10], [11]], list("abaab"), sigma=1)
    assert post.relabeled.tolist() == list("babba")
    assert_allclose(post.consistency[0], 1 / (1 + np.exp(3)))
    assert post.inconsistent(ratio=25).tolist() == [False, True, False, True, True]
    tie = loo_posterior([[0], [1], [2]], list("abb"), sigma=1)
    assert tie.relabeled[1] == "b"


def test_paper_sigma_and_its_bound(monkeypatch):
    X, y = blobs(900)
    expected = pdist(X).max() ** 2 / 900
    assert loo_posterior(X, y, sigma="paper").sigma == pytest.approx(expected)
    monkeypatch.setattr(paper_sigma, "EXACT_DIAMETER_ROWS", 100)
    assert expected <= loo_posterior(X, y, sigma="paper").sigma <= 4 * expected


def test_auto_sigma_is_near_the_best_and_survives_copies():
    X, y = blobs(2500, separation=0.6)
    y = spoil(y, 0.1)

    def likelihood(sigma):
        return np.log(0.97 * oracle(X, y, sigma)[np.arange(len(y)), y] + 0.03 / 4).mean()

    sigma = loo_posterior(X, y).sigma
    assert likelihood(sigma) > max(map(likelihood, np.geomspace(0.5, 20, 10))) - 0.02
    assert 0.7 < loo_posterior(np.tile(X, (3, 1)), np.tile(y, 3)).sigma / sigma < 1.4


def test_small_jobs_import_no_heavy_library():
    script = (
        "import sys, numpy, annreg; annreg.find_label_issues(numpy.eye(9), [0, 1, 2] * 3);"
        "annreg.loo_posterior(numpy.eye(9), [0, 1, 2] * 3, method='approx', effort=(9, 9));"
        "assert not {'faiss', 'sklearn', 'pandas', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
