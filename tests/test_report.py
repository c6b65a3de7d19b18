import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from annreg import find_label_issues
from annreg.cli.main import main

HOSTILE = "</script><img src=x onerror='window.ran=1'>{{ 7*7 }}"


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        page = (
            playwright.chromium.launch(executable_path=chromium)
            .new_context(offline=True)
            .new_page()
        )
        problems = []
        page.on("pageerror", lambda error: problems.append(error))
        yield page
        assert not problems


def download(page, name):
    with page.expect_download() as pending:
        page.click("#download")
    pending.value.save_as(name)


def listed_rows(page):
    captions = page.locator("article > div:first-child > .soft").all_inner_texts()
    return [int(re.match(r"row (\d+)", caption)[1]) for caption in captions]


def test_review_from_the_keyboard_and_apply(page, noisy, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y, truth = noisy
    names = np.array([HOSTILE, "007", "b", "c", "d"])
    Image.new("RGB", (400, 300), "red").save("red.png")
    table = pd.DataFrame(
        {"id": np.arange(len(y)) + 10, "e": list(X), "label": names[y], "text": HOSTILE}
    )
    table.assign(image_path=["red.png", "missing.png"] * 750).to_parquet("data.parquet")
    assert main(["clean", "data.parquet", "-o", "first.parquet", "--report", "report.html"]) == 0

    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("article .content").first.inner_text() == HOSTILE
    assert page.evaluate("window.ran") is None
    assert page.evaluate("document.images[0].naturalWidth") == 160
    for key in "arau":
        page.keyboard.press(key)
    page.reload()
    assert page.locator("#progress").inner_text().startswith("2 of")
    page.select_option("#filter", "0")
    assert 0 < page.locator("article:visible").count() < page.locator("article").count()
    download(page, "decisions.json")

    assert (
        main(["clean", "data.parquet", "-o", "second.parquet", "--decisions", "decisions.json"])
        == 0
    )
    accepted, rejected = pd.read_parquet("first.parquet").error_probability.nlargest(2).index
    out = pd.read_parquet("second.parquet")
    assert (
        out.label[accepted]
        == out.cleaned[accepted]
        == names[truth[accepted]]
        != out.original_label[accepted]
    )
    assert out.cleaned[rejected] == names[y[rejected]]
    assert out.decision[[accepted, rejected]].tolist() == ["accept", "reject"]

    table[::-1].to_parquet("other.parquet")
    assert main(["clean", "other.parquet", "-o", "third.csv", "--decisions", "decisions.json"]) == 2
    assert "does not fit" in capsys.readouterr().err


def test_rounds_match_the_python_loop(page, noisy, found, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y, truth = noisy
    np.savez("data.npz", X=X, y=y)
    command = ["clean", "data.npz", "-o", "out.parquet", "--report", "report.html", "--json"]

    def clean_and_open():
        assert main(command) == 0
        page.goto((tmp_path / "report.html").as_uri())
        return json.loads(capsys.readouterr().out)

    clean_and_open()
    assert "most suspect" in page.inner_text("nav")
    assert listed_rows(page)[:40] == found.ranking()[:40].tolist()
    for name in "first.json", "second.json":
        rows = np.array(listed_rows(page)[:40])
        is_kept = y[rows] == truth[rows]
        is_decided = is_kept | (found.verdicts.alternative[rows] == truth[rows])
        for key in np.select([is_kept, is_decided], ["r", "a"], "j"):
            page.keyboard.press(key)
        download(page, name)
        command += ["--decisions", name]
        summary = clean_and_open()
        found = found.with_reviews(rows[is_decided], truth[rows[is_decided]])
        assert listed_rows(page) == found.to_review(500).tolist()

    assert pd.read_parquet("out.parquet").cleaned.tolist() == found.labels.tolist()
    assert summary["noise_rate_interval"] == list(found.noise_rate_interval)
    assert summary["expected_wrong"] == found.expected_wrong
    assert summary["n_decisions"] == summary["n_reviewed"] == found.is_reviewed.sum()
    text = page.inner_text("body")
    assert "most suspect" not in text
    assert "likely wrong" not in text
    assert "in order" in page.inner_text("#guide")
    assert not page.is_visible("#filter")


def test_a_round_does_not_inherit_remembered_decisions(page, noisy, found, tmp_path):
    first = found.with_reviews([0], noisy[2][:1])
    page.goto(first.report(tmp_path / "report.html", n_suspects=10).as_uri())
    remembered = listed_rows(page)
    for _ in remembered:
        page.keyboard.press("a")
    second = first.with_reviews([1], noisy[2][1:2])
    page.goto(second.report(tmp_path / "report.html", n_suspects=100).as_uri())
    assert set(remembered) & set(listed_rows(page))
    assert page.locator("#progress").inner_text().startswith("0 of")


def test_neighbours_show_their_reviewed_labels(page, found, tmp_path):
    reviewed = found.with_reviews(np.arange(0, len(found), 3), HOSTILE)
    page.goto(reviewed.report(tmp_path / "report.html", n_suspects=20).as_uri())
    near = reviewed.posterior.neighbors[listed_rows(page), :5].ravel()
    is_new = np.array(page.locator("li .chip").all_inner_texts()) == HOSTILE
    assert is_new.any()
    assert is_new.tolist() == reviewed.is_reviewed[near].tolist()


@pytest.mark.parametrize("marker", [-1, np.nan])
def test_an_unlabelled_pick_can_only_be_accepted(page, noisy, marker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = noisy[0][:60], np.where(np.arange(60) == 5, marker, noisy[2][:60])
    np.savez("data.npz", X=X, y=y)
    found = find_label_issues(X, y).with_reviews([0], y[:1])
    page.goto(found.report(tmp_path / "report.html").as_uri())
    card = page.locator("article").nth(listed_rows(page).index(5))
    assert card.locator("button").count() == 1
    card.click()
    page.keyboard.press("r")
    assert page.locator("#progress").inner_text().startswith("0 of")
    card.locator("button").click()
    download(page, "decisions.json")

    assert main(["clean", "data.npz", "-o", "out.parquet", "--decisions", "decisions.json"]) == 0
    out = pd.read_parquet("out.parquet")
    assert (out.label[5], out.decision[5]) == (found.suggested[5], "accept")


def test_long_texts_keep_the_page_small(found, tmp_path):
    path = found.with_top(1000).report(tmp_path / "report.html", texts=["<語" * 3000] * len(found))
    assert path.stat().st_size < 5e6
