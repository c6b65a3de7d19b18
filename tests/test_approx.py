import faiss
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from annreg import Effort, check_accuracy, loo_posterior
from annreg.tuning import effort
from tests.samples import blobs, errors, oracle, oracle_squares, posterior_from, spoil


def shapes():
    rng = np.random.default_rng(0)
    X, y = blobs(5000, 48, 30, separation=0.6)
    yield "clusters", X, spoil(y, 0.2), "auto"
    yield "sorted", X[np.argsort(y)], np.sort(y), "auto"
    yield "copies", np.repeat(X[:250], 20, axis=0), y, 10.0
    yield "plane", *blobs(5000, 2, 6), "auto"
    yield "wide", *blobs(2000, 700, 10, separation=0.15), "auto"
    yield "no structure", rng.normal(size=(5000, 64)), y, 4.0
    yield "far apart", X + 1e5 * (y[:, None] % 2), spoil(y, 0.2), 10.0


@pytest.mark.parametrize("shape", list(shapes()), ids=lambda shape: shape[0])
def test_meets_the_tolerance_and_reports_truly(shape):
    _, X, y, sigma = shape
    post = loo_posterior(X, y, sigma=sigma, method="approx")
    error = errors(post.proba, oracle(X, y, post.sigma))
    low, high = post.accuracy.mean_error_interval
    assert error.mean() <= 0.02
    assert np.quantile(error, 0.99) <= 0.25
    assert low - 1e-5 <= error.mean() <= high + 1e-5
    assert (post.neighbors != np.arange(len(X))[:, None]).all()
    assert (np.diff(post.distances) >= 0).all()
    true = np.linalg.norm(X[post.neighbors[:200]] - X[:200, None], axis=2)
    assert_allclose(post.distances[:200], true, atol=2e-3 * true.max() + 1e-3)


def test_the_pilot_sample_of_large_data(monkeypatch):
    monkeypatch.setattr(effort, "PILOT_FROM_ROWS", 1000)
    X, y = blobs(8000, 32, 30, separation=0.6)
    post = loo_posterior(X, y, sigma=6, method="approx", tolerance=0.01)
    assert post.method == "approx"
    assert 0.002 < errors(post.proba, oracle(X, y, 6)).mean() <= 0.01


def test_full_effort_is_exact_row_by_row():
    X, y = blobs(3000, 40, 7, separation=0.4)
    post = loo_posterior(X, y, sigma=6, effort=Effort(1e9, 1e12))
    assert post.method == "approx"
    assert_allclose(post.proba, oracle(X, y, 6), atol=1e-3)


def test_a_hopeless_tolerance_goes_exact():
    assert (
        loo_posterior(*blobs(1000, separation=0.3), method="approx", tolerance=1e-9).method
        == "exact"
    )


def test_check_accuracy_splits_search_from_truncation():
    X, y = blobs(3000, 32, 10, separation=0.4)
    flat = check_accuracy(X, y, 3000, sigma=10, method="knn", index="Flat")
    truth = errors(loo_posterior(X, y, sigma=10, method="knn").proba, oracle(X, y, 10))
    assert flat.mean_error == pytest.approx(truth.mean(), rel=1e-4)
    assert flat.search_error < 1e-4 < flat.truncation_error
    assert flat.neighbor_recall == 1
    coarse = check_accuracy(X, y, sigma=1, method="knn", index="SQ4", n_neighbors=2)
    assert coarse.neighbor_recall < 1
    assert coarse.search_error > 0.003
    assert "neighbour recall" in str(coarse)
    assert check_accuracy(X, y, 700).n_rows == 700


@pytest.mark.parametrize("index", ["Flat", "IVF8,Flat", "own"])
def test_knn_is_the_truncated_sum(index):
    X, y = blobs(600)
    if index == "own":
        index = faiss.IndexFlatL2(16)
        index.add(X)
    squares = oracle_squares(X)
    squares[squares > np.sort(squares)[:, 9:10]] = np.inf
    post = loo_posterior(X, y, sigma=9, index=index, n_neighbors=10)
    assert_allclose(post.proba, posterior_from(squares, y, 9), atol=1e-5)


def test_missing_neighbours_cast_no_vote():
    X, y = blobs(200)
    y[-1], index = 9, faiss.index_factory(16, "IVF40,Flat")
    index.train(X)
    index.add(X)
    post = loo_posterior(X, y, sigma=1e6, index=index)
    alone = (post.neighbors < 0).all(axis=1)
    assert_array_equal(np.isinf(post.distances), post.neighbors < 0)
    assert_array_equal((post.proba[:, -1] > 0)[~alone], (post.neighbors == 199).any(axis=1)[~alone])


def test_indexes_that_do_not_fit():
    X, y = blobs(100)
    for index, method, message in [
        ("nonsense", "knn", "cannot make"),
        ("IVF1000,Flat", "knn", "fewer cells"),
        (faiss.IndexFlatL2(16), "knn", "holds 0 vectors"),
        ("HNSW32", "approx", "method='knn'"),
    ]:
        with pytest.raises(ValueError, match=message):
            loo_posterior(X, y, index=index, method=method)
