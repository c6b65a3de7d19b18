import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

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
    with page.expect_download() as download:
        page.click("#download")
    download.value.save_as("decisions.json")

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


def test_long_texts_keep_the_page_small(found, tmp_path):
    path = found.with_top(1000).report(tmp_path / "report.html", texts=["<語" * 3000] * len(found))
    assert path.stat().st_size < 5e6
