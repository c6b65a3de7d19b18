"""What a curator asks next."""

import json
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from annreg import find_label_issues
from annreg.audit import value
from annreg.audit.order import order_p_value
from annreg.cli.main import main
from tests.samples import blobs, spoil

pytestmark = pytest.mark.usefixtures("in_scratch")


def test_the_noisiest_source_comes_first(noisy, capsys):
    X, _, truth = noisy
    source = np.array(["a", "b", None], object)[np.arange(1500) % 3]
    source[0] = "one row"
    y = np.where(source == "b", spoil(truth, 0.3), truth)
    y[0] = (truth[0] + 1) % 5
    table = find_label_issues(X, y).by(pd.Series(source, name="source"))
    assert (table.index[0], table.index.name, table.n_rows.sum()) == ("b", "source", 1500)
    assert table.noise_rate["b"] == pytest.approx(0.3, abs=0.04)

    pd.DataFrame(X).assign(label=y, team=(source == "b") * 7).to_parquet("data.parquet")
    assert main(["clean", "data.parquet", "--by", "team", "--report", "r.html", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["by"][0]["value"], summary["input"]["n_features"]) == (7, 16)
    with open("r.html") as page:
        assert "Noisiest by team: 7" in page.read()


@pytest.mark.parametrize("share", [0.5, 0.15])
def test_synonyms_come_first_under_noise(share):
    X, truth = blobs(3000, 24, n_classes=20, separation=0.8)
    y = spoil(
        np.where((truth == 3) & (np.random.default_rng(0).random(3000) < share), 20, truth), 0.1
    )
    found = find_label_issues(X, y)
    assert found.overlapping_classes().iloc[0, :2].tolist() == [3, 20]
    assert share < 0.5 or "hardly tell 3 from 20" in str(found)


def test_clean_shuffled_data_has_nothing_that_stands_out(found):
    assert set(found.summary()["stands_out"]) <= {"outliers"}
    assert found.is_outlier.mean() < 0.04


def test_a_foreign_handful_are_outliers(noisy):
    X = noisy[0].copy()
    X[:8] = X[0] + 6 + 0.1 * X[:8]
    assert find_label_issues(X, noisy[1]).is_outlier[:8].all()


def test_data_value_is_the_shapley_value(monkeypatch):
    monkeypatch.setattr(value, "VOTING_NEIGHBORS", 2)
    rng, expected = np.random.default_rng(0), np.zeros(7)
    given, true = rng.integers(2, size=(2, 7))
    neighbors = np.array([rng.permutation(np.delete(np.arange(7), row))[:5] for row in range(7)])
    for near, wanted in zip(neighbors, true, strict=True):
        for order in permutations(range(5)):
            accuracy = [
                np.sum(given[near[sorted(order[:size])[:2]]] == wanted) / 2 for size in range(6)
            ]
            expected[near[list(order)]] += np.diff(accuracy) / 120 / 7
    assert_allclose(value.knn_shapley(neighbors, given, true), expected, atol=1e-12)


def test_wrong_labels_have_the_least_value(found, noisy):
    assert np.mean((found.data_value < 0) == (noisy[1] != noisy[2])) > 0.97


def test_drift_shows_and_chance_seldom_does(noisy, found):
    X, y, _ = noisy
    drifting = find_label_issues(X + np.linspace(0, 0.7, 1500)[:, None], y)
    assert drifting.order_p_value < 1e-3
    assert "row order" in str(drifting)
    neighbors, rng, p_values = found.posterior.neighbors, np.random.default_rng(0), []
    for _ in range(100):
        order = rng.permutation(1500)
        p_values.append(order_p_value(np.argsort(order)[neighbors[order]]))
    assert np.mean(np.array(p_values) < 0.05) <= 0.1


@pytest.mark.parametrize(
    ("limit", "shuffles", "code"), [("5%", 0, 1), ("0.2", 0, 0), ("0.2", 1, 1)]
)
def test_the_gate(noisy, limit, shuffles, code):
    X, y, _ = noisy
    np.savez("data.npz", X=X, y=np.random.default_rng(0).permutation(y) if shuffles else y)
    assert main(["clean", "data.npz", "--fail-above", limit]) == code
