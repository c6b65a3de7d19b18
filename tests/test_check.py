"""Judging new rows by fitted ones."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import annreg
from annreg.cli.main import main
from tests.samples import blobs, errors, posterior_from, spoil

pytestmark = pytest.mark.usefixtures("in_scratch")
ALL, TRUTH = blobs(3000, 24, n_classes=6, separation=1.0)
X, NEW, TRUE = ALL[:2400], ALL[2400:], TRUTH[2400:]
Y = spoil(TRUTH[:2400], 0.1)


@pytest.fixture(scope="module", params=["exact", "approx"])
def fitted(request):
    return annreg.find_label_issues(X, Y, method=request.param, metric="euclidean")


def test_the_sums_are_the_oracles(fitted):
    squares, post = cdist(NEW, X, "sqeuclidean"), fitted.check(NEW, TRUE).posterior
    error = errors(post.proba, posterior_from(squares, Y, post.sigma))
    assert error.max() < 1e-4 if post.method == "exact" else error.mean() < 0.02
    assert_allclose(post.distances[:, 0], squares.min(axis=1) ** 0.5, rtol=0.01)
    assert post.neighbor_graph().shape == squares.shape


@pytest.mark.parametrize(("rate", "pairs"), [(0, False), (0.05, False), (0.4, False), (0.25, True)])
def test_probabilities_follow_the_batchs_own_noise(fitted, rate, pairs):
    y = spoil(TRUE, rate, seed=5, pairs=pairs)
    batch = fitted.check(NEW, y)
    assert batch.noise_rate == pytest.approx(np.mean(y != TRUE), abs=0.015)
    assert np.mean(batch.labels != TRUE) <= rate / 8


def test_one_row_is_enough(fitted):
    assert fitted.check(NEW[:1], (TRUE[:1] + 1) % 6).labels.tolist() == TRUE[:1].tolist()
    assert "0 of 1" in str(fitted.check(NEW[:1], TRUE[:1]))


def test_copies_are_found_and_do_not_vouch(fitted):
    rows = np.flatnonzero(TRUTH[:2400] != Y)[:40]
    copies = X[rows] + np.linspace(0, 0.02, 40)[:, None]
    new, y = np.vstack([copies, NEW]), np.append(Y[rows], TRUE)
    batch = fitted.check(new, y)
    assert batch.duplicate_of.tolist() == [*rows, *[-1] * len(NEW)]
    assert batch.is_issue[:40].mean() > 0.9
    assert "40 rows are copies" in str(batch)
    assert np.flatnonzero(fitted.check(new, y, copy_distance=0).duplicate_of >= 0).tolist() == [0]
    assert fitted.check(new, y, copy_distance=100).duplicate_of.min() >= 0


def test_the_copy_distance_of_a_job():
    twins = np.vstack([X[:300], X[:300] + 0.3])
    for distance, n_copies in (None, 0), (1.6, 600):
        found = annreg.find_label_issues(
            twins, np.tile(Y[:300], 2), metric="euclidean", copy_distance=distance
        )
        assert np.sum(found.duplicate_group >= 0) == pytest.approx(n_copies, abs=90)
    with pytest.raises(ValueError, match="copy_distance"):
        annreg.find_label_issues(X, Y, copy_distance=-1)


def test_outliers_blanks_unknown_classes_and_missing_labels(fitted):
    new, y = NEW.copy(), TRUE.astype(str).astype(object)
    new[0], new[1], y[1:5] = NEW[0] + 20, 0, ["0", "new", None, "-1"]
    with pytest.warns(UserWarning, match="no class 'new'"):
        batch = fitted.check(new, pd.Series(y, np.arange(600) + 7))
    assert batch.is_outlier[0]
    assert not batch.is_issue[:5].any()
    assert batch.suggested[2:5].tolist() == ["new", str(TRUE[3]), str(TRUE[4])]
    assert_allclose(batch.soft_labels.sum(axis=1), 1, rtol=1e-5)
    assert batch.to_frame().duplicate_of[7] == -1
    assert np.mean(fitted.check(NEW).suggested == TRUE) > 0.97


def test_a_batch_is_a_result_like_any_other(fitted):
    y = spoil(TRUE, 0.2, seed=3)
    batch = fitted.check(NEW, y)
    near = batch.explain(0)
    assert near.labels.tolist() == Y[near.neighbors].tolist()
    assert batch.report().stat().st_size
    batch.save("batch")
    loaded = annreg.load("batch", X=NEW)
    pd.testing.assert_frame_equal(loaded.to_frame(), batch.to_frame())
    rows = loaded.to_review(40)
    assert loaded.with_reviews(rows, TRUE[rows]).noise_rate_interval
    for name in "data_value", "order_p_value":
        with pytest.raises(ValueError, match="checked batch"):
            getattr(loaded, name)


@pytest.mark.parametrize("kind", ["pairs", "copies", "many classes", "one class", "cosine"])
def test_a_saved_result_judges_alike(kind):
    rows, y, options = np.arange(2400), spoil(TRUTH, 0.2, pairs=True), {"method": "approx"}
    rows = rows % 600 if kind == "copies" else rows
    y = {"many classes": y * 5 + np.arange(3000) % 5, "one class": y * 0}.get(kind, y)
    options |= (
        {"metric": "cosine", "pred_probs": np.full((2400, 6), 1 / 6)} if kind == "cosine" else {}
    )
    found = annreg.find_label_issues(X[rows], y[rows], **options)
    found.save("saved")
    first, second = (each.check(NEW, y[2400:]) for each in (found, annreg.load("saved", X=X[rows])))
    assert_allclose(first.error_probability, second.error_probability, atol=1e-6)
    if kind in ("pairs", "copies", "cosine"):
        assert np.mean(first.labels != TRUE) < 0.04


def test_reviewed_rows_vote_for_their_new_class(fitted):
    reviewed = fitted.with_reviews(np.arange(2400), TRUTH[:2400])
    proba = reviewed.check(NEW, TRUE).posterior.proba
    assert (
        errors(
            proba,
            posterior_from(cdist(NEW, X, "sqeuclidean"), TRUTH[:2400], fitted.posterior.sigma),
        ).mean()
        < 0.02
    )


@pytest.mark.parametrize("version", [2, 3])
def test_stored_results_can_check(version):
    stored = blobs(60, 4, 2, separation=3)[0]
    found = annreg.load(Path(__file__).parent / "stored" / f"format-{version}.annreg", X=stored)
    batch = found.check(stored[5:9] + 0.3)
    assert_array_equal(batch.suggested, found.labels[5:9])


def test_bad_batches_name_the_cause(fitted):
    for new, y, message in [
        (NEW[:, :5], TRUE, "5 features"),
        (NEW, TRUE[:5], "same length"),
        (NEW * np.nan, TRUE, "NaN"),
        (NEW, np.char.add("c", TRUE.astype(str)), "None of the new labels"),
    ]:
        with pytest.raises(ValueError, match=message):
            fitted.check(new, y)
    fitted.save("saved")
    with pytest.raises(ValueError, match="X=X"):
        annreg.load("saved").check(NEW, TRUE)


def test_the_command(capsys):
    names = [f"x{place}" for place in range(24)]
    pd.DataFrame(X, columns=names).assign(label=Y).to_parquet("train.parquet")
    rows = np.flatnonzero(TRUE != 0)[:100]  # The batch lacks a class that one of its rows needs.
    new, y = np.vstack([NEW[rows], X[TRUTH[:2400] == 0][:1]]), [*TRUE[rows], 1]
    pd.DataFrame(new, columns=names)[names[::-1]].assign(label=y).to_csv("test.csv", index=False)
    assert main(["clean", "train.parquet", "--save", "train.annreg"]) == 0
    Path("d.csv").write_text("row,label\n0,0\n")
    command = [
        "clean",
        "test.csv",
        "--reference",
        "train.parquet",
        "--corrected",
        "out.csv",
        "--json",
    ]
    for more in [], ["--reference-result", "train.annreg", "--decisions", "d.csv"]:
        capsys.readouterr()
        assert main([*command, *more]) == 0
        assert json.loads(capsys.readouterr().out)["n_in_reference"] == 1
        assert pd.read_csv("out.csv").label[100] == 0
    assert pd.read_csv("out.csv").label[0] == 0
