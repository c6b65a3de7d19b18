"""Several annotators, several labels a row, and numeric targets, through the public functions."""

import copy
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import annreg
from annreg import find_label_issues
from tests.samples import TASKS, blobs, crowd, measured, of_task, spoil, tagged

STORED = Path(__file__).parent / "stored"
NAMES = np.array(["ant", "bee", "cat", "dog", "eel", "fox"])


@cache
def result(task):
    X, y, truth = of_task(task)
    return find_label_issues(X, y, task=task), X, y, truth


def is_wrong(labels, truth):
    if truth.dtype.kind == "f":
        return abs(labels - truth) > 1
    return (labels != truth).reshape(len(truth), -1).any(axis=1)


def majority(votes):
    return (votes[:, :, None] == np.arange(np.nanmax(votes) + 1)).sum(axis=1).argmax(axis=1)


def test_the_consensus_beats_the_majority_and_names_the_worst_annotator():
    found, _, votes, truth = result("annotators")
    assert is_wrong(found.labels, truth).mean() < is_wrong(majority(votes), truth).mean() / 3
    assert found.annotators.index.tolist() == [3, 2, 1, 0]
    assert_allclose(found.annotators.quality, [0.3, 0.6, 0.7, 0.9], atol=0.07)
    confusions = found.confusions(0)
    assert_allclose(
        confusions.sum(), np.bincount(votes[~np.isnan(votes[:, 0]), 0].astype(int)), atol=0.01
    )
    assert is_wrong(found.labels, truth)[found.to_annotate(30)].mean() > 0.25
    assert abs(found.error_probability.mean() - is_wrong(found.labels, truth).mean()) < 0.03
    assert_array_equal(found.with_threshold(0.01).labels, found.labels)


def test_features_that_say_nothing_cost_nothing():
    X, truth = blobs(1500, separation=0)
    votes = crowd(truth, (0.7, 0.7, 0.7), answered=1)
    found = find_label_issues(X, votes, task="annotators")
    assert is_wrong(found.labels, truth).mean() < is_wrong(majority(votes), truth).mean() + 0.01


def test_rules_that_give_one_class_or_abstain():
    X, truth = blobs(1500, n_classes=2, separation=0.2)
    rng, votes = np.random.default_rng(0), np.full((1500, 8), -1)
    for rule in range(8):
        votes[rng.random(1500) < np.where(truth == rule % 2, 0.4, 0.1), rule] = rule % 2
    found, is_covered = find_label_issues(X, votes, task="annotators"), (votes >= 0).any(axis=1)
    assert (found.labels[~is_covered] == -1).all()
    by_majority = is_wrong(majority(votes), truth)[is_covered].mean()
    assert is_wrong(found.labels, truth)[is_covered].mean() < by_majority


@pytest.mark.parametrize("n_classes", [3, 200])
def test_thousands_of_annotators_with_one_answer_a_row(n_classes):
    X, truth = blobs(3000, n_classes=n_classes)
    who = np.random.default_rng(0).integers(2000, size=3000)
    answers = pd.DataFrame({"row": range(3000), "annotator": who, "label": spoil(truth, 0.2)})
    assert is_wrong(find_label_issues(X, answers).labels, truth).mean() < 0.03


def long_table(votes):
    row, annotator = np.nonzero(~np.isnan(votes))
    return {"row": row, "annotator": annotator, "label": votes[row, annotator].astype(int)}


@pytest.mark.parametrize(
    "box",
    [
        pd.DataFrame,
        lambda votes: pd.DataFrame(votes).astype("Int64"),
        lambda votes: pl.DataFrame(votes, nan_to_null=True),
        lambda votes: np.nan_to_num(votes, nan=-1).astype(int),
        lambda votes: np.ma.masked_invalid(votes),
        lambda votes: [[None if np.isnan(each) else int(each) for each in row] for row in votes],
        long_table,
        lambda votes: pd.DataFrame(long_table(votes)).sample(frac=1, random_state=0),
        lambda votes: pd.concat([pd.DataFrame(long_table(votes))] * 2).set_axis(
            ["task", "worker", "label"], axis=1
        ),
        lambda votes: np.column_stack(list(long_table(votes).values())),
        lambda votes: tuple(long_table(votes).values()),
    ],
)
def test_every_form_of_answers_gives_the_same_consensus(box):
    found, X, votes, _ = result("annotators")
    again = find_label_issues(X, box(votes), task="annotators")
    assert_array_equal(again.labels, found.labels)
    assert_allclose(again.error_probability, found.error_probability)


def test_answers_name_rows_by_the_index_of_x():
    found, X, votes, _ = result("annotators")
    X = pd.DataFrame(X, [f"r{at}" for at in range(len(X))])
    answers = pd.DataFrame(long_table(votes))
    answers = answers.assign(row=X.index[answers.row], label=NAMES[answers.label])
    assert_array_equal(find_label_issues(X, answers).labels, NAMES[found.labels])


def test_label_sets_are_mended_and_each_label_has_a_probability():
    X, marks, truth = tagged(2000)  # On a few hundred rows, the fitted rates vary widely.
    found = find_label_issues(X, marks, task="multilabel")
    assert found.labels.dtype == marks.dtype
    assert is_wrong(found.labels, truth).sum() < 0.6 * is_wrong(marks, truth).sum()
    missing, extra = found.missing_probability.toarray(), found.extra_probability.toarray()
    assert not missing[marks == 1].any() and not extra[marks == 0].any()
    assert missing[truth > marks].mean() > 0.4 and extra[truth < marks].mean() > 0.4
    assert found.label_error_probability.toarray()[truth == marks].mean() < 0.01
    assert (np.maximum(missing, extra).max(axis=1) <= found.error_probability + 1e-6).all()


def as_lists(marks):
    return [NAMES[row > 0].tolist()[::-1] for row in marks]


@pytest.mark.parametrize(
    "box",
    [
        lambda marks: marks.astype(bool),
        scipy.sparse.csr_matrix,
        scipy.sparse.coo_array,
        lambda marks: pd.DataFrame(marks, columns=NAMES),
        as_lists,
        lambda marks: list(map(set, as_lists(marks))),
    ],
)
def test_label_sets_come_back_in_the_form_given(box):
    found, X, marks, _ = result("multilabel")
    y, expected = box(marks), box(found.labels)
    before, again = copy.deepcopy(y), find_label_issues(X, y, task="multilabel")
    assert type(again.labels) is type(y) and (repr(y) == repr(before) or y == before)
    assert_allclose(again.error_probability, found.error_probability, atol=1e-6)
    if isinstance(y, list):
        assert list(map(set, again.labels)) == list(map(set, expected))
        assert all(again.labels[row] == y[row] for row in np.flatnonzero(~found.is_changed))
    else:
        assert not np.sum((again.labels != expected).sum())


def test_thousands_of_labels_take_no_table_of_rows_by_labels():
    X, topic = blobs(2500, n_classes=600, separation=3)
    truth = [[each, 600 + each // 10] for each in topic.tolist()]
    y = [labels[: 1 + (row % 20 > 0)] for row, labels in enumerate(truth)]
    y = [[*labels, 1000 + row] if row % 3 == 1 else labels for row, labels in enumerate(y)]
    found = find_label_issues(X, y)
    assert found.posterior.sums.proba.shape[1] == 64 and found.missing_probability.nnz < 20 * 2500
    lacking = np.arange(0, 2500, 20)
    assert (
        found.missing_probability[lacking].argmax(axis=1) == 600 + topic[lacking] // 10
    ).mean() > 0.9


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("blur", [0, 3, 100])
def test_clean_label_sets_stay(blur, seed):
    X, _, truth = tagged(800, seed=seed)
    X += blur * np.random.default_rng(seed + 1).normal(size=X.shape)
    assert is_wrong(find_label_issues(X, truth, task="multilabel").labels, truth).mean() <= 0.005


def test_gross_errors_are_found_and_the_spread_follows_the_data():
    found, X, y, truth = result("regression")
    assert np.mean(found.is_issue == (y != truth)) > 0.99
    assert_array_equal(found.labels[~found.is_issue], y[~found.is_issue])
    assert np.std(found.estimate - truth) < np.std(found.kernel_estimate - truth)
    assert found.spread[X[:, 1] > 1].mean() > 1.5 * found.spread[X[:, 1] < -1].mean()
    assert_allclose(found.labels[found.is_issue], found.estimate[found.is_issue], atol=0.01)


@pytest.mark.parametrize(
    "draw",
    [
        lambda signal, rng: signal + rng.normal(size=len(signal)),
        lambda signal, rng: rng.normal(size=len(signal)) * np.exp(signal),
        lambda signal, rng: rng.lognormal(signal / 2, 0.5),
        lambda signal, rng: rng.poisson(np.exp(signal / 2 - 1)),
        lambda signal, rng: (signal + 0.3 * rng.normal(size=len(signal)) > 0) * 1.0,
        lambda signal, rng: rng.gamma(3, 1, len(signal)) * (rng.random(len(signal)) < 0.2),
        lambda signal, rng: np.clip(3 + signal + rng.normal(size=len(signal)), 1, 5).round(),
        lambda signal, rng: 1e9 + signal,
        lambda signal, rng: np.ones(len(signal)),
    ],
    ids=[
        "even",
        "varying",
        "prices",
        "counts",
        "two",
        "mostly-zero",
        "ratings",
        "exact",
        "constant",
    ],
)
def test_clean_targets_stay(draw):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 5))
    y = draw(X[:, 0], rng)
    found = find_label_issues(X, y, task="regression")
    assert found.is_issue.mean() < 0.01 and found.labels.dtype == y.dtype


def test_one_wild_target_hides_no_other():
    X, y, truth = measured(600)
    y[0] = 1e30
    assert np.mean(find_label_issues(X, y).is_issue == (y != truth)) > 0.99


@pytest.mark.parametrize("task", TASKS)
def test_unlabelled_trusted_and_blank_rows(task):
    X, y, truth = of_task(task)
    y, rows = y.astype(float), np.arange(len(X))
    y[rows % 10 == 0], X[rows % 50 == 1] = np.nan, 0
    found = find_label_issues(X, y, task=task, trusted=rows % 10 == 2)
    assert np.isnan(found.labels[::10]).all() and not found.error_probability[::10].any()
    assert is_wrong(found.suggested, truth)[::10].mean() < 0.3
    assert not found.error_probability[2::10].any()
    assert task != "multilabel" or not found.error_probability[1::50].any()


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("n_rows", [1, 2, 5])
def test_tiny_data(task, n_rows):
    X, y, _ = of_task(task)
    found = find_label_issues(X[:n_rows], y[:n_rows], task=task)
    assert len(found.to_frame()) == n_rows and not found.is_changed.any() and str(found)


@pytest.mark.parametrize("task", TASKS)
def test_reviews_are_applied_and_measure_the_noise(task):
    found, _, y, truth = result(task)
    first = found.labels if task == "annotators" else y
    before = is_wrong(found.labels, truth).sum()
    for _ in range(3):
        rows = found.to_review(40)
        found = found.with_reviews(rows, truth[rows])
    assert found.is_reviewed.sum() == 120
    assert_array_equal(found.labels[found.is_reviewed], truth[found.is_reviewed])
    assert is_wrong(found.labels, truth).sum() <= before / 2
    low, high = found.noise_rate_interval
    assert low <= is_wrong(first, truth).mean() <= high
    assert found.expected_wrong < 15
    assert found.with_reviews([7], [None]).is_dropped.nonzero()[0].tolist() == [7]


def test_a_review_settles_each_label_of_its_row():
    found, X, marks, _ = result("multilabel")
    row = as_lists(marks).index(["ant"])
    found = find_label_issues(X, as_lists(marks)).with_reviews([row], [["cat", "yak"]])
    assert found.labels[row] == ["cat", "yak"]
    assert found.missing_probability[[row]].toarray().tolist() == [[0, 0, 1, 0, 0, 0]]
    assert found.extra_probability[[row]].toarray().tolist() == [[1, 0, 0, 0, 0, 0]]


@pytest.mark.parametrize("task", [*TASKS, "lists", "one-hot"])
def test_results_are_saved_whole(task, tmp_path):
    X, y, truth = of_task(task if task in TASKS else "multilabel")
    if task not in TASKS:
        y = truth = (
            np.fromiter(as_lists(y), object) if task == "lists" else np.eye(6)[y.argmax(axis=1)]
        )
    found = find_label_issues(X, y, task=task if task in TASKS else "auto")
    found = found.with_reviews(rows := found.to_review(30), truth[rows])
    found.save(tmp_path / "saved")
    loaded = annreg.load(tmp_path / "saved", X=X)
    for each in found, loaded:
        assert type(each.labels) is type(found.labels) and str(each) == str(found)
    pd.testing.assert_frame_equal(loaded.to_frame(), found.to_frame())
    assert_array_equal(rows := loaded.to_review(20), found.to_review(20))
    later = [each.with_reviews(rows, truth[rows]) for each in (found, loaded)]
    assert repr(later[0].labels) == repr(later[1].labels)


@pytest.mark.parametrize("task", TASKS)
def test_format_4_opens_whole_and_goes_on(task):
    X, _, truth = of_task(task, 60)
    found = annreg.load(STORED / f"format-4-{task}.annreg", X=X)
    assert found.task == task and found.is_reviewed.nonzero()[0].tolist() == [0, 1, 2]
    assert len(found.to_frame()) == 60 and str(found) and str(found.explain(5))
    assert_array_equal(found.with_reviews([3, 4], truth[3:5]).labels[:5], truth[:5])


def test_one_hot_rows_are_classes_and_stay_one_hot(noisy, found):
    X, y, truth = noisy
    again = find_label_issues(X, np.eye(6, dtype=np.uint8)[y])
    assert again.task == "classes" and again.labels.dtype == np.uint8
    assert_array_equal(again.labels, np.eye(6)[found.labels])
    for answers in truth[:9], np.eye(6)[truth[:9]]:
        assert_array_equal(again.with_reviews(range(9), answers).labels[:9], np.eye(6)[truth[:9]])
    with pytest.raises(ValueError, match="no column for '9'"):
        again.with_reviews([0], [9])


rng = np.random.default_rng(0)
X, CODES, BITS = rng.normal(size=(300, 3)), np.arange(300) % 3, rng.integers(2, size=(300, 4))


@pytest.mark.parametrize(
    "y, task",
    [
        ([["a"], ["a", "b"], []] * 100, "multilabel"),
        ([{"a", "b"}, {"b", "c"}, None] * 100, "multilabel"),
        (scipy.sparse.csr_array(BITS), "multilabel"),
        (X[:, 0].round(2), "regression"),
        ([["a"], ["b"]] * 150, "classes"),
        (CODES / 2, "classes"),
        (np.arange(300.0) // 3, "classes"),
    ],
)
def test_the_task_is_recognised(y, task):
    assert find_label_issues(X, y).task == task


@pytest.mark.parametrize(
    "y, options, message",
    [
        (BITS, {}, "'multilabel'.*'annotators'"),
        (np.eye(4, 3)[np.arange(300) % 4], {}, "'classes'.*'multilabel'"),
        ([["a", "b"], ["b", "c"]] * 150, {}, "'annotators'.*'multilabel'"),
        (np.arange(300) % 20 / 4, {}, "'regression'.*'classes'"),
        (rng.integers(10**6, size=300), {}, "'regression'.*'classes'"),
        (3 * BITS, {}, "set the task 'annotators'"),
        (CODES, {"task": "ranking"}, "task must be one of"),
        (CODES, {"task": "annotators"}, "rows × annotators"),
        (X[:, :2], {"task": "annotators"}, "look continuous"),
        (BITS[1:], {"task": "annotators"}, "300 rows but y has 299"),
        (np.full((300, 2), np.nan), {"task": "annotators"}, "Every label in y is missing"),
        (BITS - (CODES == 0)[:, None], {"task": "annotators"}, "unlabelled=-1"),
        ({"row": [0, 300], "annotator": [1, 1], "label": [0, 1]}, {}, "does not have: 300"),
        ({"row": [0, 1], "annotator": [1, None], "label": [0, 1]}, {}, "no annotator"),
        (3 * BITS, {"task": "multilabel"}, "other than 0 and 1"),
        (0 * BITS, {"task": "multilabel"}, "No row of y has any label"),
        (np.where(BITS, 1, np.nan), {"task": "multilabel"}, "gaps beside values"),
        ([["a", None], []] * 150, {}, "missing value among"),
        ([[["a"]], []] * 150, {}, "flat list"),
        (BITS, {"task": "classes"}, "several labels in rows"),
        (BITS, {"task": "multilabel", "pred_probs": BITS}, "takes no pred_probs"),
        (["1", "high"] * 150, {"task": "regression"}, "not 'high'"),
        (np.r_[np.inf, X[1:, 0]], {}, "infinite.*row 0"),
        (X, {"task": "regression"}, "must be 1-D"),
    ],
)
def test_bad_input_names_its_cause(y, options, message):
    with pytest.raises(ValueError, match=message):
        find_label_issues(X, y, **options)


def test_the_order_of_the_annotators_changes_nothing():
    found, X, votes, _ = result("annotators")
    reordered = find_label_issues(X, votes[:, ::-1], task="annotators")
    assert_allclose(reordered.error_probability, found.error_probability, atol=1e-4)


def test_rows_without_a_claim_do_not_hide_errors_among_the_claims():
    X, y, truth = measured(1500)
    has_claim = X[:, 1] > 0.5
    found = find_label_issues(X, np.where(has_claim, 20 + y, 0), task="regression")
    assert found.is_issue[has_claim & (y != truth) & (X[:, 1] > 1.2)].mean() > 0.5
