import faiss
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from annreg import Effort, api, check_accuracy, find_label_issues, loo_posterior
from annreg.engines.ivf import quantizer
from annreg.engines.ivf.engine import IvfEngine
from annreg.planning import selection, verification
from annreg.tuning import bandwidth, effort
from tests.samples import blobs, errors, oracle, oracle_squares, posterior_from, spoil


def shapes():
    rng = np.random.default_rng(0)
    X, y = blobs(3000, 48, 30, separation=0.6)
    yield "clusters", X, spoil(y, 0.2), "auto"
    yield "sorted", X[np.argsort(y)], np.sort(y), "auto"
    yield "copies", np.repeat(X[:150], 20, axis=0), y, 10.0
    yield "plane", *blobs(3000, 2, 6), "auto"
    yield "wide", *blobs(2000, 700, 10, separation=0.15), "auto"
    yield "no structure", rng.normal(size=(3000, 64)), y, 4.0
    centres = 30 * rng.normal(size=(400, 48))
    yield "more tight clusters than cells", X / 20 + centres[np.arange(3000) % 400], y, 0.03
    yield "one wild row", np.vstack([X[1:], 1e9 * X[:1]]), y, 10.0
    yield "a few large features", X * np.where(np.arange(48) < 2, 30, 1), y, 20.0
    yield "narrow kernel", X, spoil(y, 0.2), 1e-4
    yield "flat kernel", X, y, 1e4
    yield "far apart", X + 1e5 * (y[:, None] % 2), spoil(y, 0.2), 10.0


@pytest.mark.parametrize("shape", list(shapes()), ids=lambda shape: shape[0])
def test_meets_the_tolerance_and_reports_truly(shape):
    _, X, y, sigma = shape
    post = loo_posterior(X, y, sigma=sigma, method="approx")
    assert post.method == "approx"
    error = errors(post.proba, oracle(X, y, post.sigma))
    low, high = post.accuracy.mean_error_interval
    assert error.mean() <= 0.02
    assert np.quantile(error, 0.99) <= 0.25
    assert low - 1e-5 <= error.mean() <= high + 1e-5
    assert (post.neighbors != np.arange(len(X))[:, None]).all()
    assert (np.diff(post.distances) >= 0).all()
    true = np.linalg.norm(X[post.neighbors[:200]] - X[:200, None], axis=2)
    assert_allclose(post.distances[:200], true, atol=2e-3 * true.max() + 1e-3)


@pytest.mark.parametrize("gap", [1e-3, 1e-2, 0.1])
def test_near_copies_are_told_apart(gap):
    X, y = blobs(3000, 64, 5, separation=0.5)
    X = np.repeat(X[:60], 50, axis=0) + gap * X[::-1]
    post = loo_posterior(X, y, sigma=8 * gap**2, effort=Effort(500, 1000))
    assert_allclose(post.distances**2, np.sort(oracle_squares(X))[:, :32], rtol=0.04)
    assert errors(post.proba, oracle(X, y, post.sigma)).mean() < 0.02


@pytest.mark.parametrize("votes", ["equal", "skewed", "few"])
def test_sampling_is_unbiased(votes):
    """Under a flat kernel nearly all the weight is in cells that are only sampled."""
    X, y = blobs(40_000, 8, 2, separation=1.5)
    rng = np.random.default_rng(0)
    weights = {"equal": 1, "skewed": rng.lognormal(0, 2, len(y)), "few": rng.random(len(y)) < 0.1}
    weights = weights[votes] * (1.0 + 2 * y)
    post = loo_posterior(X, y, sigma=1e6, sample_weight=weights, effort=Effort(1, 2000))
    assert abs(post.proba[:, 1].mean() - np.average(y, weights=weights)) < 0.02
    assert abs(np.mean(post.sums.log_total) - np.log(weights.sum() / weights.max())) < 0.05


def test_cells_in_a_subspace(monkeypatch):
    monkeypatch.setattr(quantizer, "MIN_AXES", 4)
    monkeypatch.setattr(quantizer, "AXIS_COST", 0)
    X, y = blobs(4000, 36, 8, separation=0.6)
    post = loo_posterior(X, y, sigma=8, method="approx")
    assert post.method == "approx"
    assert errors(post.proba, oracle(X, y, 8)).mean() <= 0.02


def test_sigma_from_rough_neighbours(monkeypatch):
    X, y = blobs(6000, 40, 8, separation=0.4)
    X, y = np.vstack([X, X[:2000]]), np.r_[y, y[:2000]]
    exact = loo_posterior(X, y, effort=Effort(1, 1)).sigma
    monkeypatch.setattr(bandwidth, "ROUGH_FROM_VALUES", 0)
    assert loo_posterior(X, y, effort=Effort(1, 1)).sigma == pytest.approx(exact, rel=0.01)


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


@pytest.fixture
def audits(monkeypatch):
    """The rows and the engine of each independent check."""
    calls = []

    def recording(rows, engine, runner):
        calls.append((rows, engine))
        return selection.accuracy_on(rows, engine, runner)

    monkeypatch.setattr(verification, "accuracy_on", recording)
    return calls


@pytest.mark.parametrize("n_rows", [100, 1500])
def test_check_accuracy_measures_the_real_calls_plan(audits, n_rows):
    X, y = blobs(4000, 32, 10, separation=0.4)
    post = loo_posterior(X, y, sigma=8, method="approx", random_state=5)
    checked = check_accuracy(X, y, n_rows, sigma=8, random_state=5)
    [(rows, engine)] = audits
    assert engine.effort == post.effort
    assert checked.n_rows == len(set(rows)) == n_rows
    true_errors = errors(post.proba, oracle(X, y, 8))
    assert checked.mean_error == pytest.approx(true_errors[rows].mean(), rel=1e-3)


def test_check_accuracy_uses_rows_that_the_plan_never_saw(audits, monkeypatch):
    seen, real = set(), IvfEngine.sums_of

    def recording(engine, rows, runner):
        if not audits:
            seen.update(rows)
        return real(engine, rows, runner)

    monkeypatch.setattr(IvfEngine, "sums_of", recording)
    check_accuracy(*blobs(2000), n_rows=2000, sigma=4)
    assert set(audits[0][0]) == set(range(2000)) - seen
    assert check_accuracy(*blobs(600), n_rows=100, sigma=4).n_rows == 600


def test_check_accuracy_can_fail(monkeypatch):
    monkeypatch.setattr(effort, "tune_effort", lambda engine, *_: engine)
    monkeypatch.setattr(effort, "meets_tolerance", lambda *_: True)
    checked = check_accuracy(*blobs(3000, 32, 10, separation=0.4), sigma=8, tolerance=1e-3)
    assert checked.method == "approx"
    assert checked.mean_error > 1e-3


def test_check_accuracy_measures_the_plan_for_cleaning(monkeypatch):
    X, y = blobs(1500, 32, 10, separation=0.6)
    X *= np.random.default_rng(0).uniform(0.1, 10, (1500, 1)).astype(np.float32)
    X, y = np.tile(X, (2, 1)), np.tile(y, 2)
    assert check_accuracy(X, y, for_cleaning=True).method == "exact"
    post, plans = find_label_issues(X, y, method="approx").posterior, []
    monkeypatch.setattr(api, "verify", lambda plan, *_: plans.append(plan))
    check_accuracy(X, y, for_cleaning=True, method="approx")
    assert plans[0].data.points.metric == post.metric == "cosine"
    assert (plans[0].sigma, plans[0].engine.effort) == (post.sigma, post.effort)
    assert plans[0].accuracy == post.accuracy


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


def test_copies_are_at_no_distance():
    X, y = blobs(3000, 32, 10)
    X[:500] = X[500:1000]
    post = loo_posterior(X, y, sigma=8, method="approx")
    assert_array_equal(post.neighbors[:500, 0], np.arange(500, 1000))
    assert (post.distances[:1000, 0] == 0).all()


def test_the_effort_does_not_chase_neighbours_that_are_hardly_near():
    X = np.random.default_rng(0).normal(size=(60_000, 128)).astype(np.float32)
    accuracy = check_accuracy(X, np.arange(len(X)) % 1000 == 0, sigma=4)
    assert accuracy.mean_error < 0.002
    assert accuracy.neighbor_recall < effort.MIN_RECALL


def test_threads_change_nothing_in_a_tuned_job(monkeypatch):
    monkeypatch.setattr(effort, "PILOT_FROM_ROWS", 1000)
    monkeypatch.setattr(quantizer, "MIN_AXES", 4)
    monkeypatch.setattr(quantizer, "AXIS_COST", 0)
    X, y = blobs(8000, 36, 8, separation=0.6)
    one, many = (loo_posterior(X, y, method="approx", n_jobs=n) for n in (1, 5))
    assert one.effort == many.effort
    assert_array_equal(one.proba, many.proba)
