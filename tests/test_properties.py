import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from annreg import Effort, loo_posterior
from annreg.engines import base
from annreg.engines.exact import engine as exact
from tests.samples import blobs

METHODS = pytest.mark.parametrize("method", ["exact", "approx", "knn"])
FIXED = {"sigma": 3.0, "effort": Effort(300, 50)}
seeds = st.integers(0, 2**16)
sets = st.builds(
    blobs,
    st.integers(12, 300),
    st.integers(1, 12),
    st.integers(2, 5),
    st.floats(0, 3),
    seeds,
    st.just(np.float64),
)


@METHODS
@given(
    data=sets,
    sigma=st.sampled_from(["auto", "paper", 1e-300, 1e-6, 1.0, 1e300]),
    single=st.booleans(),
)
def test_rows_are_distributions(method, data, sigma, single):
    X, y = data
    proba = loo_posterior(
        X.astype(np.float32) if single else X, y, sigma=sigma, method=method
    ).proba
    assert ((proba >= 0) & (proba <= 1)).all()
    assert_allclose(proba.sum(axis=1), 1, atol=1e-12)


@METHODS
@given(data=sets, seed=seeds)
def test_own_label_never_counts(method, data, seed):
    X, y = data
    row, changed = seed % len(y), y.copy()
    changed[row] = (y[row] + 1) % (y.max() + 1)
    before, after = (
        loo_posterior(X, labels, method=method, **FIXED).proba[row] for labels in (y, changed)
    )
    assert_array_equal(before, after)


@given(data=sets, seed=seeds, scale=st.sampled_from([1e-100, 0.3, 7, 1e100]))
def test_exact_sums_ignore_order_names_origin_and_scale(data, seed, scale):
    X, y = data
    order = np.random.default_rng(seed).permutation(len(y))
    expected = loo_posterior(X, y, sigma=2, method="exact").proba
    moved = loo_posterior((X[order] + 1e3) * scale, -y[order], sigma=2 * scale**2, method="exact")
    assert_allclose(moved.proba[:, ::-1], expected[order], atol=1e-9)


@given(data=sets, seed=seeds)
def test_auto_sigma_ignores_order_and_follows_scale(data, seed):
    X, y = data
    order = np.random.default_rng(seed).permutation(len(y))
    sigma = loo_posterior(X, y).sigma
    assert loo_posterior(8 * X, y).sigma == pytest.approx(64 * sigma, rel=1e-4)
    assert loo_posterior(X[order], y[order]).sigma == pytest.approx(sigma, rel=1e-3)


@given(data=sets)
def test_knn_over_all_rows_is_exact(data):
    X, y = data
    knn = loo_posterior(X, y, sigma=2, method="knn", index="Flat", n_neighbors=len(y) - 1)
    assert_allclose(knn.proba, loo_posterior(X, y, sigma=2, method="exact").proba, atol=1e-9)


@METHODS
@given(data=sets, block=st.integers(16, 100), n_jobs=st.integers(2, 5))
def test_blocks_and_threads_change_nothing(method, data, block, n_jobs):
    expected = loo_posterior(*data, method=method, n_jobs=1, **FIXED)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exact, "TILE", block)
        patch.setattr(base, "MAX_BLOCK_ROWS", block)
        other = loo_posterior(*data, method=method, n_jobs=n_jobs, **FIXED)
    assert_allclose(other.proba, expected.proba, atol=1e-6)
    assert_allclose(other.distances, expected.distances, atol=1e-6)


@METHODS
@given(data=sets, seed=seeds)
def test_same_seed_same_result(method, data, seed):
    first, second = (loo_posterior(*data, method=method, random_state=seed) for _ in range(2))
    assert_array_equal(first.proba, second.proba)
    assert first.accuracy == second.accuracy
