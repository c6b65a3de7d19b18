import pickle
import subprocess
import sys

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pytest
from cleanlab import Datalab
from cleanlab.filter import find_label_issues as cleanlab_issues
from imblearn.pipeline import make_pipeline
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from annreg import KernelClassifier, LabelCleaner, loo_posterior, plots
from tests.samples import blobs, errors, posterior_from


@parametrize_with_checks([KernelClassifier(), LabelCleaner()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("method", "bound"), [("exact", 1e-6), ("approx", 0.02), ("knn", 0.06)])
def test_prediction_is_equation_7(method, bound):
    X, y = blobs(4000, separation=0.6)
    model = KernelClassifier(sigma=2, method=method).fit(X[:3000], y[:3000])
    new = np.vstack([X[2900:], np.full((1, 16), 1e4)])
    proba = pickle.loads(pickle.dumps(model)).predict_proba(new)
    assert (
        errors(proba, posterior_from(cdist(new, X[:3000], "sqeuclidean"), y[:3000], 2)).mean()
        < bound
    )
    assert_array_equal(model.predict(new), proba.argmax(axis=1))


def test_the_cleaner_keeps_order_and_containers(noisy, found):
    index = np.arange(1500)[::-1]
    X, y = pd.DataFrame(noisy[0], index), pd.Series(noisy[1], index, "category", "label")
    remover = LabelCleaner()
    kept_X, kept_y = remover.fit_resample(X, y)
    assert_array_equal(remover.sample_indices_, np.flatnonzero(~found.is_issue))
    assert kept_X.equals(X[~found.is_issue])
    assert kept_y.equals(y[~found.is_issue])
    cleaned = LabelCleaner("relabel").fit_resample(X, y)[1]
    pd.testing.assert_series_equal(cleaned, pd.Series(found.labels, index, "category", "label"))
    kept_X, kept_y = remover.fit_resample(pl.DataFrame({"e": noisy[0]}), pl.Series(noisy[1]))
    assert (type(kept_X), kept_y.to_list()) == (pl.DataFrame, noisy[1][~found.is_issue].tolist())


def test_in_a_pipeline_and_a_grid_search(noisy):
    X, y, truth = noisy
    pipeline = make_pipeline(LabelCleaner(), KernelClassifier())
    grid = {"labelcleaner__strategy": ["remove", "relabel"], "kernelclassifier__sigma": [0.01]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X[:1000], y[:1000])
    assert search.score(X[1000:], truth[1000:]) > 0.98


def test_a_pipeline_routes_metadata_to_the_cleaner():
    script = """
import numpy, sklearn
from annreg import KernelClassifier, LabelCleaner  # before imbalanced-learn
from imblearn.pipeline import make_pipeline

sklearn.set_config(enable_metadata_routing=True)
X, trusted = numpy.arange(40.0)[:, None], numpy.arange(40) % 3 == 0
cleaner = LabelCleaner().set_fit_resample_request(trusted=True)
pipeline = make_pipeline(cleaner, KernelClassifier()).fit(X, X[:, 0] > 20, trusted=trusted)
assert (pipeline[0].issues_.trusted == trusted).all()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("box", "kind"),
    [
        (list, "i"),
        (lambda labels: pd.Series(labels, dtype="Int64"), "i"),
        (lambda labels: pd.Series(labels, dtype="boolean"), "b"),
        (pl.Series, "i"),
    ],
)
def test_missing_labels_leave_the_predictions_their_type(box, kind):
    X, y = blobs(200, n_classes=2)
    given = box([None, *y[1:].tolist()])
    model = KernelClassifier().fit(X, given)
    assert model.predict(X).dtype.kind == loo_posterior(X, given).relabeled.dtype.kind == kind
    assert model.score(X, y) == 1


def test_estimators_take_bfloat16():
    X, y = blobs(200)
    X = X.astype(ml_dtypes.bfloat16)
    proba = KernelClassifier(sigma=9).fit(X, y).predict_proba(X)
    exact = X.astype(float)
    assert_allclose(proba, posterior_from(cdist(exact, exact, "sqeuclidean"), y, 9), atol=1e-5)
    assert LabelCleaner().fit_resample(X, y)[0].dtype == X.dtype


def test_hand_over_to_scikit_learn(noisy):
    X, y, _ = noisy
    post = loo_posterior(X, y, sigma=4)
    graph = post.neighbor_graph(include_self=True)
    assert_allclose(
        graph.toarray(), KNeighborsTransformer(n_neighbors=32).fit_transform(X).toarray(), atol=1e-4
    )
    direct = KNeighborsClassifier(5).fit(X, y)
    via_graph = KNeighborsClassifier(5, metric="precomputed").fit(graph, y)
    assert_allclose(via_graph.kneighbors()[0], direct.kneighbors()[0], rtol=1e-4)
    assert_array_equal(via_graph.predict(graph), direct.predict(X))
    assert post.neighbor_graph("connectivity", include_self=True).diagonal().all()
    assert not post.neighbor_graph("connectivity").diagonal().any()


def test_hand_over_to_cleanlab(noisy, found):
    _, y, truth = noisy
    graph = found.posterior.neighbor_graph()
    assert np.mean(cleanlab_issues(y, found.posterior.proba, n_jobs=1) == (y != truth)) > 0.98
    lab = Datalab({"y": y}, label_name="y")
    lab.find_issues(knn_graph=graph, issue_types={"outlier": {}})
    assert np.corrcoef(lab.get_issues("outlier")["outlier_score"], found.outlier_score)[0, 1] < -0.9


def test_plots_and_notebook_tables(noisy, found):
    assert sum(bar.get_height() for bar in plots.score_distribution(found).patches) == len(found)
    assert plots.noise_matrix(found, max_classes=3).images[0].get_array().shape == (3, 3)
    means = plots.error_against_effort(*noisy[:2], n_rows=200).lines[0].get_ydata()
    assert means[-1] < means[0]
    assert "noise rate" in found._repr_html_()
