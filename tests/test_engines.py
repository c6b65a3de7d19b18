"""The contract that every engine keeps. Each runs at settings under which it leaves nothing out."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from annreg import Effort
from annreg.engines.registry import ENGINES
from annreg.inputs.arguments import read_inputs
from annreg.inputs.options import Options
from annreg.planning.plan import make_plan
from tests.samples import blobs, posterior_from

N_ROWS, SIGMA = 400, 6.0
EXHAUSTIVE = {"n_neighbors": N_ROWS - 1, "effort": Effort(1e9, 1e12)}
ROUNDING = {"exact": 1e-5, "approx": 1e-3, "knn": 1e-5}

rng = np.random.default_rng(0)
X, y = blobs(N_ROWS, separation=0.5)
X[-40:] = X[:40]
groups, weights = rng.integers(50, size=N_ROWS), rng.uniform(0.1, 1, N_ROWS)
unlabelled = np.arange(N_ROWS) % 9 == 0
squares = cdist(X, X, "sqeuclidean")
is_copy = squares == 0
excluded = is_copy | (groups[:, None] == groups)
votes = weights * ~unlabelled
votes /= np.maximum(is_copy.astype(int) @ ~unlabelled, 1)


@pytest.fixture
def runner():
    with Options().runner() as runner:
        yield runner


@pytest.fixture(params=ENGINES)
def engine(request, runner):
    inputs = read_inputs(X, np.where(unlabelled, np.nan, y), groups, weights, Options(), runner)
    options = Options(sigma=SIGMA, method=request.param, **EXHAUSTIVE)
    engine = make_plan(inputs, options, runner, for_cleaning=True).engine
    assert engine.method == request.param
    return engine


def assert_same(sums, others):
    assert_allclose(sums.proba, others.proba, atol=1e-5)
    assert_allclose(sums.distances, others.distances, atol=1e-5)


def test_leaves_out_the_row_its_group_and_its_copies(engine, runner):
    sums = engine.leave_one_out(runner)
    expected = posterior_from(np.where(excluded, np.inf, squares), y, SIGMA, votes)
    assert_allclose(sums.proba, expected, atol=ROUNDING[engine.method])
    own = np.where(unlabelled, np.nan, sums.proba[np.arange(N_ROWS), y])
    assert_allclose(sums.own_proba, own)


def test_neighbours_are_the_nearest_that_may_vouch(engine, runner):
    sums = engine.leave_one_out(runner)
    distances = sums.distances * engine.problem.data.points.unit_length
    expected = np.sqrt(np.sort(np.where(excluded, np.inf, squares)))[:, :-1]
    assert_allclose(distances, expected, atol=5e-3)
    assert_array_equal(sums.neighbors < 0, np.isinf(expected))
    row, rank = np.nonzero(sums.neighbors >= 0)
    assert_allclose(
        np.sqrt(squares[row, sums.neighbors[row, rank]]), expected[row, rank], atol=5e-3
    )


def test_a_sample_has_the_same_sums_as_the_whole(engine, runner):
    rows = np.array([399, 3, 250, 3])
    assert_same(engine.sums_of(rows, runner), engine.leave_one_out(runner).take(rows))


@pytest.mark.parametrize("with_neighbors", [True, False])
def test_new_points_see_every_row(engine, runner, with_neighbors):
    new = np.vstack([X[:5], blobs(20, seed=1)[0]])
    sums = engine.predict(engine.problem.data.new_points(new), runner, with_neighbors)
    expected = posterior_from(cdist(new, X, "sqeuclidean"), y, SIGMA, votes)
    assert_allclose(sums.proba, expected, atol=2 * ROUNDING[engine.method])
    assert np.isnan(sums.own_proba).all()
    assert (sums.distances[:5, 0] < 1e-3).all()


def test_more_effort_or_a_perfect_search_cannot_improve_on_everything(engine, runner):
    sums, refined = engine.leave_one_out(runner), engine.leave_one_out(runner)
    engine.refine(refined, np.arange(0, N_ROWS, 3), 2, runner)
    assert_same(refined, sums)
    assert_same(engine.with_more_effort(2, 2).leave_one_out(runner), sums)
    assert_allclose(engine.after_perfect_search(sums, sums).proba, sums.proba, atol=1e-3)


def test_survives_pickling(engine, runner):
    assert_same(
        pickle.loads(pickle.dumps(engine)).leave_one_out(runner), engine.leave_one_out(runner)
    )
