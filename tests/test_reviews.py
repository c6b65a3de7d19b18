from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import check_grad
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.tree import DecisionTreeClassifier

import annreg
from annreg import find_label_issues
from annreg.learning.correction import Examples, Inputs, Objective
from tests.samples import blobs, spoil


@pytest.fixture(scope="module")
def by_rule():
    """Labels by a rule that puts one cluster of class 0 into class 1, and the result on them."""
    X, cluster = blobs(2400, 32, 6, separation=0.9)
    truth, y = (np.where(cluster == 5, label, cluster) for label in (0, 1))
    y = spoil(y, 0.05)
    return X, y, truth, find_label_issues(X, y)


def reviewed(found, truth, n=25, rounds=4):
    for _ in range(rounds):
        rows = found.to_review(n)
        found = found.with_reviews(rows, truth[rows])
    return found


def reseeded(found, seed):
    return replace(found, state=replace(found.state, seed=seed))


def test_a_few_reviews_fix_a_region_and_measure_the_noise(by_rule):
    _, y, truth, first = by_rule
    before = first.error_probability.copy()
    found, rate = reviewed(first, truth), np.mean(y != truth)
    assert first.noise_rate < rate / 3
    assert first.noise_rate_interval is None
    assert np.mean(found.labels != truth) < rate / 10
    assert found.noise_rate_interval[0] < rate < found.noise_rate_interval[1]
    assert found.noise_rate == pytest.approx(rate, rel=0.25)
    assert found.noise_matrix[0, 1] == pytest.approx(np.mean(y[truth == 0] == 1), abs=0.05)
    assert found.expected_wrong < 0.1 * rate * len(y)
    assert_allclose(found.soft_labels.sum(axis=1), 1)
    assert_array_equal(found.is_issue, found.error_probability > 0.5)
    assert_array_equal(first.error_probability, before)
    assert "95% interval" in str(found)
    assert "next 100 reviews should remove" in found.summary()["go_on"]


def test_corrections_that_people_picked_spread_to_their_region_only(by_rule):
    _, y, truth, first = by_rule
    region = np.flatnonzero((truth == 0) & (first.labels == 1))
    found = first.with_reviews(region[:15], truth[region[:15]])
    assert np.mean(found.labels[region] == 0) > 0.9
    assert np.sum(found.labels != truth) < 0.1 * np.sum(y != truth)
    assert found.noise_rate_interval is None


@pytest.mark.parametrize("picked", ["suspects", "errors", "right ones", "one class"])
def test_reviews_do_not_hurt_however_they_were_picked(picked):
    X, truth = blobs(3000, 32, 30, separation=0.7)
    y = spoil(truth, 0.15)
    first = find_label_issues(X, y)
    masks = {"errors": y != truth, "right ones": y == truth, "one class": y == 3}
    rows = (np.flatnonzero(masks[picked]) if picked in masks else first.ranking())[:90]
    simply_corrected = first.labels.copy()
    simply_corrected[rows] = truth[rows]
    found = first.with_reviews(rows, truth[rows])
    assert np.sum(found.labels != truth) <= 1.05 * np.sum(simply_corrected != truth)
    assert found.noise_rate_interval is None


@pytest.mark.parametrize("habit", ["whole", "half", "skips errors", "piecemeal", "adds suspects"])
def test_the_interval_covers_whatever_the_reviewers_habit(habit):
    X, truth = blobs(600, 16, 3, separation=0.5)
    y = np.where(X[:, 0] > 1, 0, truth)
    first, rate, intervals = find_label_issues(X, y), np.mean(y != truth), []
    for seed in range(30):
        found = reseeded(first, seed)
        for _ in range(2):
            rows = found.to_review(60)
            batches = {
                "whole": [rows],
                "half": [rows[:30]],
                "skips errors": [rows[y[rows] == truth[rows]]],
                "piecemeal": np.split(rows, 4),
                "adds suspects": [np.union1d(rows, found.ranking()[:30])],
            }
            for batch in batches[habit]:
                found = found.with_reviews(batch, truth[batch])
        intervals.append(found.noise_rate_interval)
    low, high = np.transpose(intervals)
    assert np.mean((low <= rate) & (rate <= high)) >= 0.9
    assert np.median(high - low) < 0.3


def test_picks_are_seeded_new_and_never_copies(noisy):
    X, y, truth = (np.repeat(values[:500], 3, axis=0) for values in noisy)
    found = find_label_issues(X, y, trusted=np.arange(1500) < 30)
    rows = found.to_review(200)
    assert_array_equal(found.to_review(50), rows[:50])
    assert len(set(rows // 3)) == 200
    assert rows.min() >= 30
    found = found.with_reviews(rows, truth[rows])
    rest = found.to_review(10_000)
    assert sorted(np.r_[rows, rest] // 3) == list(range(10, 500))
    found = found.with_reviews(rest, truth[rest])
    assert_array_equal(found.labels[30:], truth[30:])
    assert found.noise_rate_interval == (pytest.approx(np.mean((y != truth)[30:])),) * 2
    assert not len(found.to_review(5))


def test_every_kind_of_review(noisy):
    X, names = noisy[0], np.array(list("abcde"), object)
    y = names[noisy[1]]
    y[4] = None
    other = "b" if y[1] == "a" else "a"
    found = find_label_issues(X, y).with_reviews([0, 1, 2], ["e", "e", "e"])
    found = found.with_reviews([0, 1, 2, 3, 4], [y[0], other, "a new one", None, "c"])
    for each in (found, found.with_threshold(1), found.with_top(0)):
        assert each.labels[:5].tolist() == [y[0], other, "a new one", None, "c"]
        assert each.is_issue[:5].tolist() == [False, True, True, True, False]
    assert found.error_probability[:5].tolist() == [0, 1, 1, 1, 0]
    assert found.classes.tolist() == [*"abcde", "a new one"]
    assert found.soft_labels[2].tolist() == [0] * 5 + [1]
    assert np.flatnonzero(found.is_dropped).tolist() == [3]
    assert not np.isin(found.ranking(), range(5)).any()


@pytest.mark.parametrize("n_classes", [4, 40])
def test_a_new_class_spreads(n_classes):
    X, truth = blobs(2400, 32, n_classes, separation=1.2)
    first = find_label_issues(X, np.maximum(truth, 1))
    rows = np.flatnonzero(truth == 0)
    found = first.with_reviews(rows[:10], [0] * 10)
    assert found.labels.dtype == truth.dtype
    assert np.mean(found.labels[rows] == 0) > 0.9
    assert np.mean(found.labels != truth) < 0.01
    assert_allclose(found.soft_labels.sum(axis=1), 1)


def test_text_names_a_known_class_and_a_number_may_join_texts(noisy, found):
    assert len(found.with_reviews([0], ["3"]).classes) == 5
    named = find_label_issues(noisy[0], np.array(list("abcde"))[noisy[1]])
    assert named.with_reviews([0, 1], ["longer", 7]).labels[:2].tolist() == ["longer", 7]


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        ([1500], [0], "no row 1500"),
        ([-1], [0], "no row -1"),
        ([0.5], [0], "positions"),
        ([0, 1], [0], "2 rows but 1"),
    ],
)
def test_bad_reviews_name_their_cause(found, rows, labels, message):
    with pytest.raises(ValueError, match=message):
        found.with_reviews(rows, labels)


def test_trusted_rows_teach_the_classes_but_not_the_noise_rate(by_rule):
    X, y, truth, _ = by_rule
    trusted = np.arange(len(y)) < 300
    y = np.where(trusted, truth, y)
    found = find_label_issues(X, y, trusted=trusted)
    assert np.mean(found.labels != truth) < 0.8 * np.mean(find_label_issues(X, y).labels != truth)
    assert not found.error_probability[trusted].any()
    assert found.noise_rate == pytest.approx(found.error_probability[~trusted].mean(), rel=0.01)
    assert found.noise_rate_interval is None


def test_a_saved_review_goes_on_where_it_stopped(by_rule, tmp_path):
    X, _, truth, first = by_rule
    halfway = reviewed(first, truth, rounds=2).with_reviews([0, 1], ["new", None])
    halfway.save(tmp_path / "found")
    loaded = annreg.load(tmp_path / "found", X=X.astype(np.float64))
    assert str(loaded) == str(halfway)
    resumed, unbroken = (reviewed(each, truth, rounds=2) for each in (loaded, halfway))
    pd.testing.assert_frame_equal(resumed.to_frame(), unbroken.to_frame())
    assert resumed.noise_rate_interval == unbroken.noise_rate_interval

    for other in (X[::-1], X[1:], np.vstack([X[:-1], X[-1] + 1])):
        with pytest.raises(ValueError, match="not the one"):
            annreg.load(tmp_path / "found", X=other)
    with pytest.raises(ValueError, match="X=X"):
        annreg.load(tmp_path / "found").with_reviews([0], [1])


def test_x_that_changed_in_place_is_refused(noisy):
    X = noisy[0].copy()
    found = find_label_issues(X, noisy[1])
    X[7] += 1
    with pytest.raises(ValueError, match="in place"):
        found.with_reviews([0], [1])


def test_the_objectives_gradient():
    rng = np.random.default_rng(0)
    candidates = np.argsort(rng.random((30, 9)))[:, :4]
    arrays = (rng.normal(size=shape).astype("f") for shape in ((30, 4), (5, 30, 4), (30, 3)))
    inputs = Inputs(candidates, rng.integers(-1, 9, 30), *arrays)
    targets = np.eye(4, dtype="f")[rng.integers(4, size=30)]
    objective = Objective.prepare(Examples(inputs, targets, rng.random(30, "f")), 9)
    point = objective.minimize()[0] / 2
    value, gradient = (lambda at, part=part: objective(at)[part] for part in (0, 1))
    assert check_grad(value, gradient, point, epsilon=1e-3) < 0.02 * np.linalg.norm(gradient(point))


@pytest.fixture(scope="module")
def weak_features():
    """Features that show the classes poorly, and a model that has seen better ones."""
    better, truth = blobs(2000, 16, 4, separation=1.2)
    y = spoil(truth, 0.15)
    pred_probs = cross_val_predict(LogisticRegression(), better, y, method="predict_proba")
    return better[:, :2], y, truth, pred_probs


def test_pred_probs_count_as_far_as_they_help(weak_features):
    X, y, truth, pred_probs = weak_features
    useless = np.random.default_rng(0).dirichlet(np.ones(4), len(y))
    alone, helped, unhelped = (
        np.mean(find_label_issues(X, y, pred_probs=each).labels != truth)
        for each in (None, pred_probs, useless)
    )
    assert helped < alone / 3
    assert unhelped == pytest.approx(alone, abs=0.005)
    by_name = pd.DataFrame(pred_probs)[[2, 0, 3, 1]]
    assert np.mean(find_label_issues(X, y, pred_probs=by_name).labels != truth) == helped


def test_bad_pred_probs_are_refused(weak_features):
    X, y, _, pred_probs = weak_features
    for bad, message in [
        (pred_probs[:, :3], r"shape \(2000, 3\)"),
        (pred_probs[:, [1, 0, 2, 3]], "another order"),
        (np.log(pred_probs), "softmax"),
        (np.where(np.arange(2000)[:, None] == 7, np.nan, pred_probs), "row 7"),
    ]:
        with pytest.raises(ValueError, match=message):
            find_label_issues(X, y, pred_probs=bad)


def test_pred_probs_that_saw_their_own_labels_are_left_out(noisy, found):
    X, y, _ = noisy
    memorised = DecisionTreeClassifier(random_state=0).fit(X, y).predict_proba(X)
    with pytest.warns(UserWarning, match="out-of-fold"):
        result = find_label_issues(X, y, pred_probs=memorised)
    assert_array_equal(result.error_probability, found.error_probability)
    assert "out-of-fold" in result.summary()["caveats"][0]


@pytest.mark.parametrize("n_before", [0, 1, 2, 5])
def test_one_early_slip_does_not_spread(noisy, n_before):
    X, _, truth = noisy
    found = find_label_issues(X, truth)
    rows = found.to_review(n_before + 1)
    answers = np.r_[truth[rows[:-1]], (truth[rows[-1]] + 1) % 5]
    assert np.flatnonzero(found.with_reviews(rows, answers).labels != truth).tolist() == [rows[-1]]


def test_dropping_a_copy_says_nothing_about_the_others(noisy):
    X, y = (np.concatenate([values[:1], values]) for values in noisy[:2])
    found = find_label_issues(X, y).with_reviews([0], ["new"]).with_reviews([1], [None])
    assert found.labels[:2].tolist() == ["new", None]
    assert found.with_reviews([0], [None]).with_reviews([1], y[1:2]).labels[1] == y[1]
    assert 1 in find_label_issues(X, y).with_reviews([0], [None]).to_review(len(y))


def test_reviews_of_other_classes_leave_an_unseen_class_alone():
    X, truth = blobs(4000, 16, 3, separation=0.7)
    y = np.where(X[:, 0] > 0.5, 0, truth)
    y[:12] = truth[:12] = 3
    found = find_label_issues(X, y)
    rows = np.arange(100, 400)
    found = found.with_reviews(rows, truth[rows])
    assert np.sum(found.labels != truth) < np.sum(y != truth) / 2
    assert (found.labels[:12] == 3).all()
