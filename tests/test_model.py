"""The fitted cleaning model, apart from the public result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from annreg.cleaning.evidence import Classifiers, Queries
from annreg.cleaning.folds import Folds
from annreg.inputs.arguments import read_inputs
from annreg.inputs.dataset import RowMetadata
from annreg.inputs.options import Options
from annreg.planning.plan import make_plan


@pytest.fixture
def runner():
    with Options().runner() as runner:
        yield runner


def engine_for(X, y, runner):
    inputs = read_inputs(X, y, None, None, Options(), runner)
    return make_plan(inputs, Options(sigma=5), runner, for_cleaning=True).engine


def test_a_rows_own_label_is_no_part_of_the_evidence_about_it(noisy, runner):
    def features(y):
        engine, rng = engine_for(noisy[0], y, runner), np.random.default_rng(0)
        data = engine.problem.data
        fitted = Queries.of(data, engine.leave_one_out(runner), Folds.draw(data.metadata, 10, rng))
        classifiers = Classifiers.fit(fitted, rng, runner)
        return classifiers.evidence(fitted, np.array([0])).features[..., :-1]

    y = noisy[1]
    assert_allclose(features(y), features(np.r_[(y[0] + 1) % 5, y[1:]]), atol=1e-4)


def test_rows_that_exclude_each_other_share_a_fold():
    rng = np.random.default_rng(0)
    group, copy = (np.unique(rng.integers(900, size=300), return_inverse=True)[1] for _ in "ab")
    metadata = RowMetadata(np.zeros(300), np.ones(300), group, copy)
    fold = Folds.draw(metadata, 10, rng).of_row
    rows = np.arange(300)
    assert (fold[:, None] == fold)[~metadata.may_vouch(rows, metadata.take(rows[:, None]))].all()
    assert len(set(fold)) == 10
