"""Cleaning must not leave a dataset worse than it found it, nor say more than it knows."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits

import annreg
from annreg import LabelCleaner, find_label_issues, loo_posterior
from annreg.audit.outliers import OutlierModel
from annreg.cli.main import main
from benchmarks.synthetic import clean_but_hard
from tests.samples import blobs, spoil

CLEAN = clean_but_hard()


@pytest.mark.parametrize("name", CLEAN)
def test_overlap_is_not_taken_for_noise(name):
    X, y = CLEAN[name]
    found = find_label_issues(X, y)
    assert found.is_issue.mean() <= 0.03
    assert max(found.is_issue[y == label].mean() for label in found.classes) <= 0.15
    assert found.noise_rate < 0.03


@pytest.mark.parametrize("name", ["shifted", "softmax", "long tail"])
def test_noise_on_top_of_overlap_is_not_made_worse(name):
    X, truth = CLEAN[name]
    y = spoil(truth, 0.15)
    assert np.mean(find_label_issues(X, y).labels != truth) <= np.mean(y != truth) + 0.005


def test_flips_among_repeated_rows_are_found_if_the_pattern_decides_the_class():
    X = np.random.default_rng(0).integers(0, 2, (1000, 3))
    truth = X[:, 0] ^ X[:, 1]
    assert_array_equal(find_label_issues(X, spoil(truth, 0.05)).labels, truth)


@pytest.mark.parametrize("trust", [False, True])
def test_a_second_run_finds_what_a_review_left(trust):
    X, truth = load_digits(return_X_y=True)
    y = np.where(np.arange(len(truth)) % 10, truth, (truth + 3) % 10)
    reviewed = np.isin(np.arange(len(y)), find_label_issues(X, y).ranking()[:120])
    y = np.where(reviewed, truth, y)
    again = find_label_issues(X, y, trusted=reviewed & trust)
    assert np.sum(y != truth) == 60
    assert np.sum(again.is_issue & (y != truth)) >= 50


@pytest.mark.parametrize("jitter", [0, 1e-6, 0.2])
@pytest.mark.parametrize("n_copies", [1, 12])
def test_near_copies_of_a_wrong_row_do_not_vouch_for_it(jitter, n_copies):
    X, truth = load_digits(return_X_y=True)
    y = spoil(truth, 0.1)
    wrong = np.flatnonzero(y != truth)[:40]
    copied = np.repeat(wrong, n_copies)
    copies = X[copied] + np.random.default_rng(0).normal(0, jitter, (len(copied), 64))
    found = find_label_issues(np.vstack([X, copies]), np.r_[y, y[copied]])
    assert found.is_issue[wrong].sum() >= 37
    assert_array_equal(found.duplicate_group[len(y) :], found.duplicate_group[copied])


def test_a_blank_row_in_each_group_does_not_merge_the_folds():
    X, truth = blobs(1800, 24, 6, separation=0.6)
    y, groups = spoil(truth, 0.1), np.arange(1800) // 30
    plain = find_label_issues(X, y, groups=groups)
    blank = np.full((60, 24), 0.25)
    with_blanks = find_label_issues(
        np.vstack([X, blank]), np.r_[y, y[:60]], groups=np.r_[groups, np.arange(60)]
    )
    assert np.mean(with_blanks.labels[:1800] != plain.labels) < 0.01


def test_a_chain_of_small_steps_is_not_one_duplicate_group():
    X, y = load_digits(return_X_y=True)
    X = np.vstack([X, np.linspace(X[0], X[1], 62)[1:-1]])
    found = find_label_issues(X, np.r_[y, [0] * 30, [1] * 30], metric="euclidean")
    group = found.duplicate_group
    widest = max(pdist(X[group == number]).max() for number in range(group.max() + 1))
    assert widest < 0.25 * np.median(found.posterior.distances[:, -1])
    assert not found.duplicate_conflict[[0, 1]].any()


def test_a_dense_cluster_is_not_a_set_of_copies():
    X, y = blobs(3000, 32)
    X[:600] *= 0.02
    assert (find_label_issues(X, y).duplicate_group < 0).mean() > 0.99


@pytest.mark.parametrize("box", [np.array, lambda y: y.astype(float), lambda y: y.astype(str)])
def test_minus_one_beside_numbered_classes_is_unlabelled(noisy, box, tmp_path):
    X, y = noisy[0], box(np.where(np.arange(1500) < 500, -1, noisy[1]))
    found = find_label_issues(X, y)
    assert len(found.classes) == 5
    assert_array_equal(found.labels == y[0], y == y[0])
    assert np.mean(found.suggested[:500] == box(noisy[2])[:500]) > 0.98
    assert "-1 was read as no label" in str(found)
    found.save(tmp_path / "found")
    assert str(annreg.load(tmp_path / "found")) == str(found)
    assert len(find_label_issues(X, y, unlabelled=None).classes) == 6


@pytest.mark.parametrize("names", [[-1, 1], [-1, 0, 1], [-2, -1, 0, 1, 2]])
def test_minus_one_is_a_class_among_signed_labels(names):
    X, y = blobs(200, n_classes=len(names))
    assert find_label_issues(X, np.take(names, y)).classes.tolist() == names
    assert find_label_issues(X, np.take(names, y), unlabelled=1).classes.size == len(names) - 1


@pytest.mark.parametrize("box", [np.array, lambda y: y.round(2).astype(str), pd.Series])
def test_measurements_are_not_classes(noisy, box):
    X, y = noisy[0], box(noisy[0][:, 0])
    assert find_label_issues(X, y).task == "regression"
    for needs_classes in loo_posterior, LabelCleaner().fit:
        with pytest.raises(ValueError, match="continuous"):
            needs_classes(X, y)


def test_rows_of_zeros_are_named_and_left_alone(noisy, found):
    X, y, _ = noisy
    is_blank = np.arange(1500) % 10 == 0
    result = find_label_issues(X * ~is_blank[:, None], y)
    assert "150 rows are all zero" in str(result)
    assert not result.is_issue[is_blank].any()
    assert np.mean((result.labels != found.labels)[~is_blank]) < 0.005


def test_outlier_scores_are_those_of_the_final_neighbours():
    X, truth = blobs(3000, 48, 20, separation=0.6)
    found = find_label_issues(X, spoil(truth, 0.2), effort=annreg.Effort(60, 20))
    isolation = found.posterior.distances[:, :10].mean(axis=1)
    assert_allclose(found.outlier_score, isolation / (isolation + np.median(isolation)), atol=1e-5)


def test_a_missing_neighbour_is_not_the_last_row():
    X, y = blobs(40)
    sums = annreg.loo_posterior(X, y, groups=np.arange(40) < 36).sums
    assert (sums.neighbors[0, 4:] == -1).all()
    model = OutlierModel.fit(sums)
    expected = model.log_isolation[0] - model.log_isolation[sums.neighbors[0, :4]].mean()
    overall = model.overall.z_scores(model.log_isolation[0])
    assert model.z_scores(sums)[0] == pytest.approx(min(overall, model.local.z_scores(expected)))


def test_every_output_says_at_least_and_has_every_caveat(noisy, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = noisy[0].copy(), np.where(np.arange(1500) < 100, -1, noisy[1])
    X[100:110] = 0
    pd.DataFrame(X).assign(label=y).to_csv("data.csv", index=False)
    command = ["clean", "data.csv", "-o", "out.csv", "--report", "report.html"]
    assert main(command) == 0
    printed, page = capsys.readouterr().out, (tmp_path / "report.html").read_text()
    assert main([*command, "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["noise_rate_in_words"].startswith("at least")
    assert len(summary["caveats"]) == printed.count("\n  note ") == 3
    for sentence in [summary["noise_rate_in_words"], *summary["caveats"]]:
        assert sentence in printed
        assert sentence in page
    assert main([*command, "--json", "--unlabelled", "none"]) == 0
    assert json.loads(capsys.readouterr().out)["n_classes"] == 6
