import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, load_wine, make_moons
from sklearn.metrics import average_precision_score

from annreg import find_label_issues
from tests.samples import blobs, spoil

SETS = {
    "raw pixels": (*load_digits(return_X_y=True), 0.1),
    "mixed units": (*load_wine(return_X_y=True), 0.35),
    "curved": (*make_moons(2000, noise=0.15, random_state=0), 0.15),
    "many classes": (*blobs(4000, 32, 80, separation=1), 0.15),
}


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("pairs", [False, True])
def test_fixes_most_injected_noise_with_calibrated_probabilities(name, pairs):
    X, truth, share_left = SETS[name]
    calibration_errors = []
    for seed in range(
        1, 2 + 600 // len(X)
    ):  # One draw on a tiny set says little about calibration.
        y = spoil(truth, 0.15, seed, pairs)
        found, wrong = find_label_issues(X, y), y != truth
        assert np.mean(found.labels != truth) < share_left * wrong.mean()
        assert found.noise_rate == pytest.approx(wrong.mean(), rel=0.2)
        bins = (found.error_probability * 10).astype(int)
        gaps = np.bincount(bins, found.error_probability - wrong)
        calibration_errors.append(np.abs(gaps).sum() / len(y))
    assert np.mean(calibration_errors) < 0.04


@pytest.mark.parametrize("name", SETS)
def test_leaves_clean_labels_alone(name):
    assert find_label_issues(*SETS[name][:2]).is_issue.mean() < 0.003


def test_labels_without_signal_are_explained_not_flagged():
    X, y = blobs(1000, separation=0)
    found = find_label_issues(X, y)
    assert not found.is_issue.any()
    assert "no better than chance" in str(found)
    assert found.summary()["headline"].startswith("Cannot tell")
    assert "no better than chance" in found.summary()["caveats"][0]


def test_the_results_agree_with_each_other(noisy, found):
    y, rows = noisy[1], np.arange(len(found))
    assert_array_equal(found.labels, np.where(found.is_issue, found.suggested, y))
    assert_array_equal(found.suggested != y, found.is_issue)
    assert_allclose(found.soft_labels[rows, y], found.sample_weight)
    assert_allclose(found.sparse_soft_labels().toarray(), found.soft_labels)
    assert_array_equal(found.top_classes(1)[0][:, 0], found.soft_labels.argmax(axis=1))
    assert len(np.unique(found.error_probability)) == len(found)
    assert found.with_top(7).is_issue.sum() == 7
    assert np.sum(found.with_top(400).labels != y) == 400
    assert_array_equal(found.with_threshold(0.9).is_issue, found.error_probability > 0.9)
    assert_array_equal(found.explain(3).labels, y[found.posterior.neighbors[3, :10]])


def test_noise_matrix_and_pairs_point_from_true_to_given():
    X, truth = blobs(3000, n_classes=3)
    y = np.where((truth == 0) & (np.arange(3000) % 4 == 0), 1, truth)
    found = find_label_issues(X, y)
    assert_allclose(found.noise_matrix, [[0.75, 0.25, 0], [0, 1, 0], [0, 0, 1]], atol=0.03)
    assert found.confused_pairs()[0][:2] == (1, 0)


def test_trusted_and_unlabelled_rows(noisy, found):
    X, y, truth = noisy
    trusted, missing = np.arange(len(y)) < 300, np.arange(len(y)) >= 1300
    index = pd.Index([f"r{i}" for i in range(len(y))])
    result = find_label_issues(X, pd.Series(np.where(missing, np.nan, y), index), trusted=trusted)
    assert not result.with_top(len(y)).is_issue[trusted | missing].any()
    assert np.mean(result.suggested[missing] == truth[missing]) > 0.98
    assert np.isnan(result.labels[missing]).all()
    assert result.to_frame().index.equals(index)


def test_copies_do_not_vouch_for_each_other():
    X, truth = blobs(1500, n_classes=6, separation=0.7)
    y = spoil(truth, 0.15)
    base = average_precision_score(y != truth, find_label_issues(X, y).error_probability)
    groups = np.repeat(np.arange(1500), 4)
    jitter = np.random.default_rng(0).normal(0, 0.02, (6000, 16))
    for found in (
        find_label_issues(X[groups], y[groups]),
        find_label_issues(X[groups] + jitter, y[groups], groups=groups),
    ):
        precision = average_precision_score((y != truth)[groups], found.error_probability)
        assert precision == pytest.approx(base, abs=0.02)


@pytest.mark.parametrize("n_classes", [2, 30])
def test_the_odd_label_among_identical_rows_ranks_first(n_classes):
    X, y = blobs(900, n_classes=n_classes)
    other = (y[0] + 1) % n_classes
    # The neighbours agree with the odd one out, which is the hard way round.
    found = find_label_issues(np.vstack([X, *[X[:1]] * 4]), np.r_[y, [other] * 4])
    assert found.error_probability[0] > found.error_probability[900:].max()
    assert_array_equal(np.flatnonzero(found.duplicate_conflict), [0, 900, 901, 902, 903])
    assert find_label_issues(np.ones((50, 3)), np.arange(50) == 7).is_issue.nonzero()[
        0
    ].tolist() == [7]


def test_near_duplicates():
    X, y = blobs(1000)
    found = find_label_issues(np.vstack([X, X[:2] + 1e-3]), np.r_[y, y[0], (y[1] + 1) % 4])
    assert np.flatnonzero(found.duplicate_group >= 0).tolist() == [0, 1, 1000, 1001]
    assert np.flatnonzero(found.duplicate_conflict).tolist() == [1, 1001]


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_rare_class_is_not_swallowed(noise):
    X, y = blobs(20_000, n_classes=2)
    rare = np.arange(40)
    centre, y = X[y == 0].mean(axis=0), spoil(y, noise)
    X[rare], y[rare] = centre + blobs(40, separation=0)[0] + 3 * np.eye(16)[0], 2
    assert np.sum(find_label_issues(X, y).labels[rare] == 2) >= 37


def test_outliers_and_tiny_classes_are_not_relabelled(noisy):
    X, y = noisy[0].copy(), noisy[1].copy()
    X[:3] += 30 * np.eye(16, dtype=np.float32)[:3]
    y[:3], y[3:5] = (noisy[2][:3] + 1) % 5, 9
    found = find_label_issues(X, y, metric="euclidean")
    assert set(np.argsort(-found.outlier_score)[:3]) == {0, 1, 2}
    assert not found.is_issue[:5].any()


def test_approximate_flags_agree_with_exact_ones():
    X, truth = blobs(8000, 48, 40, separation=0.6)
    y = spoil(truth, 0.15)
    exact, approx = (find_label_issues(X, y, method=method) for method in ("exact", "approx"))
    assert approx.posterior.method == "approx"
    assert np.mean(exact.is_issue == approx.is_issue) >= 0.995


def test_a_rare_class_that_the_features_do_not_show_is_kept():
    X, y = blobs(5000, n_classes=2)
    y[:40] = 2
    assert not find_label_issues(X, y).is_issue[:40].any()
