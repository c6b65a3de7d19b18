"""The fitted cleaning model, apart from the public result."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from annreg.audit.outliers import OutlierModel
from annreg.cleaning.evidence import Classifiers, Queries
from annreg.cleaning.findings import examine_classes
from annreg.cleaning.folds import Folds
from annreg.cleaning.score import Scorer
from annreg.inputs.arguments import read_inputs
from annreg.inputs.dataset import RowMetadata
from annreg.inputs.labels import as_labels
from annreg.inputs.options import Options
from annreg.planning.plan import make_plan

NO_ROWS = np.empty(0, int)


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


def test_scores_rows_that_it_was_not_fitted_on(noisy, runner):
    X, y, truth = noisy
    engine = engine_for(X[:1000], y[:1000], runner)
    findings = examine_classes(
        engine, as_labels(y[:1000], 1000, None), np.zeros(1000, bool), NO_ROWS, None, 0.5, 0, runner
    )
    model = pickle.loads(pickle.dumps(findings.model))

    new = engine.problem.data.new_points(X[1000:], y[1000:].astype(np.int32))
    one_fold = Folds(np.zeros(500, np.int8), 10, np.zeros(500, bool))
    queries = Queries.of(new, engine.predict(new, runner), one_fold)
    outlier_z = OutlierModel.fit(findings.sums).z_scores(queries.sums)
    verdicts = Scorer.prepare(model, queries, outlier_z, np.zeros(500, bool), NO_ROWS).score_all(
        runner
    )
    assert np.mean((verdicts.error_probability > 0.5) == (y != truth)[1000:]) > 0.98


def test_rows_that_exclude_each_other_share_a_fold():
    rng = np.random.default_rng(0)
    group, copy = (np.unique(rng.integers(900, size=300), return_inverse=True)[1] for _ in "ab")
    metadata = RowMetadata(np.zeros(300), np.ones(300), group, copy)
    fold = Folds.draw(metadata, 10, rng).of_row
    rows = np.arange(300)
    assert (fold[:, None] == fold)[~metadata.may_vouch(rows, metadata.take(rows[:, None]))].all()
    assert len(set(fold)) == 10
