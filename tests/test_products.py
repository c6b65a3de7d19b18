"""The kernels' building blocks, against NumPy."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba.core.registry import cpu_target
from numpy.testing import assert_allclose, assert_array_equal

from annreg.engines.accumulator import neighbor_lists
from annreg.engines.ivf import codes, products
from annreg.engines.ivf.routing import nearest_cells
from annreg.engines.lanes import LANES
from annreg.engines.primitives import keep_smallest

seeds = st.integers(0, 2**16)


@pytest.mark.parametrize("name", products.INSTRUCTION_SETS)
def test_every_instruction_set_gives_the_same_integers(name):
    if name not in products.available(cpu_target.target_context):
        pytest.skip("This processor lacks it.")
    multiply = products.products_with(name)
    run = numba.njit(lambda panel, rows, out: multiply(panel, rows, out, 3, 21))
    rng = np.random.default_rng(0)
    for width in (4, 12, 100, 3072):
        queries = rng.integers(0, 128, (LANES, width), np.int8)
        rows = rng.integers(-127, 128, (40, width), np.int8)
        queries[0], rows[3], rows[4] = 127, 127, -127  # These would saturate 16 bits first.
        out = np.zeros((32, LANES), np.int32)
        run(queries.view(np.int32).T.copy(), rows, out)
        assert_array_equal(out[:21], rows[3:24].astype(int) @ queries.T)


@given(seed=seeds, n_features=st.integers(1, 70), scale=st.sampled_from([1e-15, 1.0, 1e15]))
def test_codes_keep_fifteen_bits(seed, n_features, scale):
    vectors = np.random.default_rng(seed).normal(0, scale, (9, n_features)).astype(np.float32)
    vectors[0] = 0
    decoded = codes.Stored.of(vectors, vectors[:1], np.zeros(9, np.int32)).vectors(slice(None))
    assert (abs(decoded - vectors) <= abs(vectors).max(axis=1, keepdims=True) / 2**15).all()


@given(seed=seeds, n_cells=st.integers(1, 300), offset=st.sampled_from([0, 100]))
def test_first_cells_are_about_the_nearest_cells(seed, n_cells, offset):
    rng = np.random.default_rng(seed)
    centroids, vectors = (rng.normal(offset, 1, (n, 30)).astype(np.float32) for n in (n_cells, 37))
    squares = ((vectors[:, None] - centroids) ** 2).sum(axis=2)
    first_cells = nearest_cells(codes.Codes.of(centroids), vectors)
    assert_allclose(np.take_along_axis(squares, first_cells, 1), np.sort(squares)[:, :3], rtol=0.04)


@given(seed=seeds, count=st.integers(1, 50), dtype=st.sampled_from([np.float32, np.float64]))
def test_keep_smallest_is_a_stable_sort(seed, count, dtype):
    values = np.random.default_rng(seed).integers(0, 40, 100).astype(dtype)
    keys, ids = neighbor_lists(2, count, dtype)
    offer_all(keys, ids, values)
    assert_array_equal(ids[1, :count], np.argsort(values, kind="stable")[:count])
    assert_array_equal(keys[1, :count], np.sort(values)[:count])
    assert (ids[0] == -1).all()


@numba.njit
def offer_all(keys, ids, values):
    for i, value in enumerate(values):
        keep_smallest(keys, ids, 1, value, i)
