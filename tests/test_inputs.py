import dask.array as da
import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from annreg import KernelClassifier, find_label_issues, loo_posterior
from tests.samples import TASKS, blobs, oracle, spoil

X, y = blobs(60, 4, 3)
X = np.abs(X * 10).round()
FORMS = {
    "float16": lambda X: X.astype(np.float16),
    "bfloat16": lambda X: X.astype(ml_dtypes.bfloat16),
    "dask": lambda X: da.from_array(X, (25, 3)),
    "dask bfloat16": lambda X: da.from_array(X.astype(ml_dtypes.bfloat16), 25),
    "dask of wider chunks": lambda X: da.from_array(X, 25).map_blocks(np.float64, dtype="f4"),
    "dask of narrower chunks": lambda X: da.from_array(X, 25).map_blocks(np.int16, dtype="f8"),
    "dask of unknown length": lambda X: da.from_array(np.vstack([X, X]), 25)[
        da.arange(120, chunks=25) < 60
    ],
    "uint8": lambda X: X.astype(np.uint8),
    "int64": lambda X: X.astype(np.int64),
    "big-endian": lambda X: X.astype(">f4"),
    "long double": lambda X: X.astype(np.longdouble),
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "lists": np.ndarray.tolist,
    "sparse": scipy.sparse.csr_array,
    "pandas": pd.DataFrame,
    "pandas float16": lambda X: pd.DataFrame(X.astype(np.float16)),
    "pandas nullable": lambda X: pd.DataFrame(X).astype("Int64"),
    "pandas arrays": lambda X: pd.Series(list(X)),
    "pandas lists": lambda X: pd.DataFrame({"e": X.tolist()}),
    "polars": pl.DataFrame,
    "polars lists": lambda X: pl.DataFrame({"e": X.tolist()}),
    "polars array": lambda X: pl.Series("e", X),
    "arrow lists": lambda X: pa.array(X.tolist()),
    "arrow slice": lambda X: pa.table(
        {"e": pa.array([[0.0] * 4, *X.tolist()], pa.list_(pa.float32(), 4))}
    )[1:],
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_features(form):
    assert_allclose(loo_posterior(FORMS[form](X), y, sigma=90).proba, oracle(X, y, 90), atol=1e-5)


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    expected, labels = oracle(X, y, 90), torch.tensor(y)
    learning = torch.tensor(X, requires_grad=True)
    for tensor in (learning, learning.bfloat16(), learning.half(), learning.to_sparse()):
        assert_allclose(loo_posterior(tensor, labels, sigma=90).proba, expected, atol=1e-5)
    predicted = KernelClassifier(sigma=1).fit(learning, labels).predict(learning.bfloat16())
    assert_array_equal(predicted, KernelClassifier(sigma=1).fit(X, y).predict(X))


def test_cleaning_with_very_many_features():
    wide, truth = blobs(600, 1100, separation=0.25)
    found = find_label_issues(wide, spoil(truth, 0.1))
    assert np.mean(found.labels != truth) < 0.01


@pytest.mark.parametrize("method", ["exact", "approx", "knn"])
def test_a_read_only_memmap_and_the_callers_arrays_stay_as_they_were(tmp_path, method):
    np.save(tmp_path / "X.npy", X)
    mapped, copy, labels = np.load(tmp_path / "X.npy", mmap_mode="r"), X.copy(), y.copy()
    first, second = (
        find_label_issues(data, labels, metric="cosine", method=method) for data in (mapped, copy)
    )
    assert_array_equal(first.error_probability, second.error_probability)
    assert_array_equal(copy, X)
    assert_array_equal(labels, y)


@pytest.mark.parametrize("names", [["a", "b", "c"], [-1, 0, 10**12], [0.5, 1.5, 2.5], [1, 2, "1"]])
@pytest.mark.parametrize(
    "box", [list, pd.Series, lambda values: pd.Series(values, dtype="category")]
)
def test_labels_come_back_as_given(names, box):
    post = loo_posterior(X, box([names[code] for code in y]), sigma=90)
    assert post.classes.tolist() == names
    assert post.relabeled.tolist() == [names[code] for code in oracle(X, y, 90).argmax(axis=1)]


@pytest.mark.parametrize(
    "box",
    [
        list,
        pl.Series,
        pa.array,
        lambda v: pd.Series(v, dtype="Int64"),
        lambda v: np.array(v, float),
    ],
)
def test_gaps_are_unlabelled(box):
    post = loo_posterior(X, box([None, *y[1:].tolist()]), sigma=90)
    assert post.classes.tolist() == [0, 1, 2]
    assert_allclose(post.proba, oracle(X, y, 90, weights=np.arange(60) > 0), atol=1e-5)


DEGENERATE = {
    "one row": (X[:1], y[:1]),
    "two rows": (X[:2], [True, False]),
    "few rows": (X[:5], y[:5]),
    "one class": (X, 0 * y),
    "singletons": (X, np.arange(60)),
    "one label": (X, ["a"] + [None] * 59),
    "identical": (0 * X + 3, y),
    "zero vectors": (X * (y > 0)[:, None], y),
    "huge": (X * np.float32(1e36), y),
    "tiny": (X * np.float32(1e-42), y),
    "huge doubles": (X.astype(float) * 1e300, y),
    "tiny doubles": (X.astype(float) * 1e-300, y),
    "one far row": (np.vstack([X[1:], np.full(4, 1e30, np.float32)]), y),
}


@pytest.mark.parametrize("case", DEGENERATE)
@pytest.mark.parametrize("method", ["exact", "approx", "knn"])
def test_degenerate_data(case, method):
    for metric in ("euclidean", "cosine", "standardized"):
        for sigma in ("auto", "paper", 1.0):
            post = loo_posterior(*DEGENERATE[case], method=method, metric=metric, sigma=sigma)
            assert_allclose(post.proba.sum(axis=1), 1)
    found = find_label_issues(*DEGENERATE[case], method=method)
    assert_allclose(found.soft_labels.sum(axis=1), 1)
    assert ((found.error_probability >= 0) & (found.error_probability <= 1)).all()
    assert np.isfinite(found.outlier_score).all()
    assert "labels look wrong" in str(found)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_scale_does_not_change_the_verdicts(noisy, found, scale):
    scaled = find_label_issues(noisy[0].astype(float) * scale, noisy[1])
    assert_array_equal(scaled.is_issue, found.is_issue)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"X": np.where(np.arange(60)[:, None] == 7, np.nan, X)},
            "NaN or infinite values in row 7",
        ),
        (
            {"X": np.where(np.arange(60)[:, None] > 50, np.inf, X)},
            "rows 51, 52, 53, 54, 55 and 4 more",
        ),
        ({"X": X[:, 0]}, "reshape"),
        ({"X": X[:0]}, "empty"),
        ({"X": X + 1j}, "real numbers"),
        ({"X": da.from_array(X.astype(object), 25)}, "real numbers, not object"),
        ({"X": da.from_array(X, 25).map_blocks(lambda c: c.astype(object), dtype="f8")}, "object"),
        ({"X": da.from_array(X, 25).map_blocks(lambda c: c / 7, dtype=int)}, "cannot hold"),
        ({"X": da.from_array(X, 25).map_blocks(lambda c: c[1:], dtype="f4")}, "not the declared"),
        ({"X": [[1.0, 2.0]] * 59 + [[1.0]]}, "ragged.*row 59"),
        ({"X": pl.Series([[1.0]] * 59 + [None])}, "No vector in row 59"),
        ({"X": pd.DataFrame(X).assign(name="x")}, "Column 'name'"),
        ({"y": y[1:]}, "60 rows but y has 59"),
        ({"y": np.ones((60, 3))}, "task"),
        ({"y": [[0, 1]] * 60, "task": "regression"}, "several values"),
        ({"y": [None] * 60}, "Every label"),
        ({"X": pd.DataFrame(X), "y": pd.Series(y)[::-1]}, "different pandas indexes"),
        ({"groups": [0] * 60}, "one group"),
        ({"sample_weight": -y}, "not negative"),
        ({"trusted": np.arange(60)}, "mask"),
        ({"sigma": 0}, "sigma must"),
        ({"metric": "l1"}, "'cosine'"),
        ({"tolerance": 0}, "method='exact'"),
        ({"n_neighbors": 0}, "n_neighbors"),
        ({"memory_limit": "lots"}, "4GB"),
        ({"threshold": 2}, "threshold"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        find_label_issues(**{"X": X, "y": y} | arguments)


@pytest.mark.parametrize("case", DEGENERATE)
def test_reviews_of_degenerate_data(case):
    found = find_label_issues(*DEGENERATE[case])
    for answer in (found.classes[-1], "new", None):
        rows = found.to_review(12)
        found = found.with_reviews(rows, [answer] * len(rows))
        assert answer is None or (found.labels[rows] == answer).all()
        assert_allclose(found.soft_labels.sum(axis=1), 1)
        assert 0 <= found.noise_rate <= 1
        assert 0 <= found.expected_wrong <= len(found)
        assert "reviewed" in str(found)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("case", DEGENERATE)
def test_other_tasks_on_degenerate_data(case, task):
    X, y = DEGENERATE[case]
    codes = np.unique(np.asarray(y).astype(str), return_inverse=True)[1]
    y = {
        "annotators": np.c_[codes, codes[::-1]],
        "multilabel": np.c_[codes % 2, codes < 2],
        "regression": codes / 7,
    }[task]
    found = find_label_issues(X, y, task=task)
    assert ((found.error_probability >= 0) & (found.error_probability <= 1)).all()
    reviewed = found.with_reviews(rows := found.to_review(12), found.labels[rows])
    assert len(reviewed.to_frame()) == len(y) and str(reviewed)
