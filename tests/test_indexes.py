"""FAISS indexes that the caller built, and factory strings."""

import faiss
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.preprocessing import normalize, scale

from annreg import KernelClassifier, find_label_issues, loo_posterior
from annreg.engines.faiss_index import build_index
from annreg.inputs.options import Options
from annreg.inputs.points import points_for
from annreg.inputs.reading import summarize
from tests.samples import blobs

L2, PRODUCT = faiss.METRIC_L2, faiss.METRIC_INNER_PRODUCT
X, y = (values[:800] for values in load_digits(return_X_y=True))
X = X * np.random.default_rng(0).uniform(0.5, 2, (len(X), 1))
PLACED = {
    "raw": ("euclidean", X),
    "centred": ("euclidean", X - X.mean(axis=0)),
    "unit": ("cosine", normalize(X)),
    "standardized": ("standardized", scale(X)),
    "scaled": ("standardized", scale(X, with_mean=False)),
}


def index_of(vectors, description="Flat", metric_type=L2, ids=None):
    index = faiss.index_factory(vectors.shape[1], description, metric_type)
    vectors = np.ascontiguousarray(vectors, np.float32)
    index.train(vectors)
    if ids is None:
        index.add(vectors)
    else:
        index.add_with_ids(vectors, ids)
    return index


@pytest.mark.parametrize(
    ("placing", "metric_type"), [*((placing, L2) for placing in PLACED), ("unit", PRODUCT)]
)
def test_the_index_settles_the_metric(placing, metric_type):
    metric, vectors = PLACED[placing]
    index = index_of(vectors, metric_type=metric_type)
    post = loo_posterior(X, y, metric="auto", sigma=50, index=index)
    assert post.metric == metric
    assert_allclose(post.distances, loo_posterior(X, y, metric=metric, sigma=50).distances, 1e-4)
    other = "cosine" if metric == "euclidean" else "euclidean"
    with pytest.raises(ValueError, match=f"Pass metric='{metric}'"):
        loo_posterior(X, y, metric=other, index=index)


@pytest.mark.parametrize(
    ("description", "placing", "metric_type"),
    [
        ("HNSW8", "standardized", L2),
        ("IVF16,SQ4", "raw", L2),
        ("PQ4x4np", "raw", L2),
        ("PQ16x4np", "unit", PRODUCT),
        ("IVF16,Flat", "unit", PRODUCT),
        ("PCA8,Flat", "raw", L2),
    ],
)
def test_approximate_indexes_are_recognised_and_left_unchanged(description, placing, metric_type):
    metric, vectors = PLACED[placing]
    index = index_of(vectors, description, metric_type)
    before = faiss.serialize_index(index)
    assert loo_posterior(X, y, metric="auto", sigma=50, index=index).metric == metric
    assert_array_equal(faiss.serialize_index(index), before)
    with pytest.raises(ValueError, match="another order"):
        loo_posterior(X, y, metric=metric, index=index_of(vectors[::-1], description, metric_type))


def test_cleaning_and_prediction_follow_the_index():
    assert find_label_issues(X, y).posterior.metric == "cosine"
    post = find_label_issues(X, y, index=index_of(X)).posterior
    assert (post.metric, post.accuracy.neighbor_recall) == ("euclidean", 1)
    own = KernelClassifier(sigma=9, metric="auto", index=index_of(scale(X))).fit(X, y)
    built = KernelClassifier(sigma=9, metric="standardized", method="knn").fit(X, y)
    assert_allclose(own.predict_proba(X[:50] + 1), built.predict_proba(X[:50] + 1), atol=1e-5)


def test_metrics_that_agree_on_the_data_do_not_contradict():
    unit = normalize(X)
    for metric in ("euclidean", "cosine"):
        post = loo_posterior(unit, y, metric=metric, sigma=1, index=index_of(unit, "Flat", PRODUCT))
        assert (post.metric, post.accuracy.neighbor_recall) == (metric, 1)


def test_copies_and_ids_do_not_look_like_disorder():
    copies = np.repeat(X[:20], 40, axis=0)
    assert loo_posterior(copies, y, sigma=1, index=index_of(copies)).distances.max() == 0
    with pytest.raises(ValueError, match="another order"):
        loo_posterior(np.random.default_rng(0).permutation(copies), y, index=index_of(copies))
    order = np.arange(len(X))[::-1].copy()
    post = loo_posterior(X, y, sigma=1, index=index_of(X[order], "IDMap,Flat", ids=order))
    assert post.accuracy.neighbor_recall == 1


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (index_of(X[::-1]), "another order"),
        (index_of(np.vstack([X[:720], X[:719:-1]])), "another order"),
        (index_of(X[:, ::-1]), "other vectors"),
        (index_of(X, "IDMap,Flat", ids=np.arange(800) + 5000), "row numbers"),
        (index_of(X, metric_type=PRODUCT), "differ in length"),
        (index_of(scale(X), metric_type=PRODUCT), "differ in length"),
        (index_of(X, metric_type=faiss.METRIC_L1), "metric_type"),
    ],
)
def test_an_index_of_something_else_is_refused(index, message):
    with pytest.raises(ValueError, match=message):
        find_label_issues(X, y, index=index)


@pytest.mark.parametrize(
    "description",
    ["IDMap,Flat", "IDMap2,HNSW16", "PCA16,HNSW16", "HNSW16_SQ4,RFlat", "IDMap,IVF16_HNSW8,SQ8"],
)
def test_wrapped_factory_strings_find_the_neighbours(description):
    post = loo_posterior(*blobs(1000), sigma=4, index=description)
    assert post.accuracy.neighbor_recall > 0.97


def test_the_search_depth_reaches_a_wrapped_graph():
    with Options().runner() as runner:
        points = points_for(X, "euclidean", summarize(X, runner), runner)
        index = build_index("IDMap,PCA8,HNSW8", points, 50, np.random.default_rng(0), runner)
    graph = faiss.downcast_index(faiss.downcast_index(index.index).index)
    assert graph.hnsw.efSearch == 100
