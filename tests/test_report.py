"""The offline page."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from annreg.cli.main import main
from annreg.review.server import listen
from tests.driving import HOSTILE, Tab

pytestmark = pytest.mark.usefixtures("in_scratch")


def opened(browser, path="report.html"):
    browser.set_offline(True)
    return Tab(browser, Path(path).absolute().as_uri())


def test_review_from_the_keyboard_and_apply(browser, noisy, capsys):
    X, y, truth = noisy
    names = np.array([HOSTILE, "007", "b", "c", "d"])
    Image.new("RGB", (400, 300), "red").save("red.png")
    table = pd.DataFrame(
        {"id": np.arange(len(y)) + 10, "e": list(X), "label": names[y], "text": HOSTILE}
    )
    table.assign(image_path="red.png").to_parquet("data.parquet")
    assert main(["clean", "data.parquet", "-o", "first.parquet", "--report", "report.html"]) == 0

    tab = opened(browser)
    assert tab.text("#card .text") == HOSTILE
    assert tab.page.evaluate("window.ran") is None
    assert tab.page.evaluate("document.images[0].naturalWidth") == 160
    tab.press(*"arajju")
    tab.reload()
    assert tab.count("decided") == 2
    tab.pick("c", "fox", "ArrowDown")
    tab.press("d")
    name = tab.download("decisions.json")
    assert name.startswith("data-")

    command = ["clean", "data.parquet", "--decisions", "decisions.json", "-o", "second.parquet"]
    assert main(command) == 0
    assert "decisions on 4 rows" in capsys.readouterr().err
    rows = pd.read_parquet("first.parquet").error_probability.nlargest(4).index
    out = pd.read_parquet("second.parquet")
    assert out.cleaned[rows[:3]].tolist() == [names[truth[rows[0]]], names[y[rows[1]]], "fox"]
    assert out.decision[rows].tolist() == ["accept", "reject", "accept", "drop"]

    table[::-1].to_parquet("data.parquet")
    assert main(command) == 2
    assert "does not fit" in capsys.readouterr().err


def test_the_latest_download_holds_all_rounds(browser, noisy, found, capsys):
    X, y, truth = noisy
    np.savez("data.npz", X=X, y=y)

    def clean(*files):
        command = ["clean", "data.npz", "-o", "out.parquet", "--report", "report.html", "--json"]
        assert main([*command, *(f"--decisions={name}" for name in files)]) == 0
        return json.loads(capsys.readouterr().out)

    clean()
    for name in "first.json", "second.json", "third.json":
        tab = opened(browser)
        expected = found.ranking()[:25] if name == "first.json" else found.to_review(25)
        assert tab.answer(truth, 25) == expected.tolist()
        tab.download(name)
        found = found.with_reviews(expected, truth[expected])
        summary = clean(name)

    assert pd.read_parquet("out.parquet").cleaned.tolist() == found.labels.tolist()
    assert summary["noise_rate_interval"] == list(found.noise_rate_interval)
    assert summary["expected_wrong"] == found.expected_wrong
    assert summary["n_decisions"] == 75
    assert clean("first.json", "second.json", "third.json") == summary


def test_two_tabs_add_up(browser, found):
    found.report()
    first, second = opened(browser), opened(browser)
    first.press(*"a" * 30)
    second.press("End", "r")
    first.page.wait_for_selector("#progress:has-text('31 decided')")
    second.reload()
    assert second.count("decided") == 31


def test_it_says_what_it_leaves_out(browser, found, noisy):
    found.report(n_suspects=20)
    tab, n_flagged = opened(browser), found.is_issue.sum()
    assert f"leaves out {n_flagged - 20} of the {n_flagged}" in tab.text("#scope")
    tab.pick("f", "3")
    n_of_class = np.sum(found.is_issue & (noisy[1] == 3))
    assert tab.text("#list-note").startswith(
        f"{n_of_class} rows. This file holds {len(tab.listed)}"
    )


def test_full_storage_is_announced_and_loses_nothing(browser, found):
    found.report()
    tab = opened(browser)
    tab.page.evaluate("""() => {
        for (let size = 1 << 22; size; size >>= 1) {
            try { localStorage.setItem(size, "x".repeat(size)); } catch {}
        }
    }""")
    tab.press("a")
    assert "cannot store" in tab.text("#problem")
    tab.download("decisions.json")
    assert len(json.loads(Path("decisions.json").read_text())["decisions"]) == 1


def test_decisions_travel_between_the_app_and_the_file(browser, found, serve):
    app = Tab(browser, serve(found)[0] + "#view=flagged")
    app.press(*"aadu")
    tab = Tab(browser, found.report().absolute().as_uri())
    tab.load(next(Path().glob("*.jsonl")))
    assert tab.count("decided") == 2
    tab.press("d")
    tab.download("back.json")
    app.load("back.json")
    assert app.count("decided") == 3

    other = json.loads(Path("back.json").read_text()) | {"fingerprint": "other"}
    for content, message in (json.dumps(other), "does not fit"), ("[1]", "not a decisions file"):
        Path("bad.json").write_text(content)
        for each in app, tab:
            each.load("bad.json")
            assert message in each.text("#problem")


def test_a_file_of_format_1_loads(browser, found, noisy):
    row = int(found.ranking()[0])
    entry = {"row": row, "given": str(noisy[1][row]), "suggested": "9", "decision": "accept"}
    old = {"annreg_decisions": 1, "n_rows": len(found), "decisions": [entry]}
    Path("old.json").write_text(json.dumps(old, indent=1))
    tab = opened(browser, found.report())
    tab.load("old.json")
    assert "✓ 9" in tab.text("#items li")


def test_neighbours_show_their_reviewed_labels(browser, found):
    reviewed = found.with_reviews(np.arange(0, len(found), 2), HOSTILE)
    tab = opened(browser, reviewed.report())
    chips = tab.page.locator(".related .chip").all_inner_texts()
    near = reviewed.posterior.neighbors[tab.row, :5]
    assert [HOSTILE in text for text in chips] == reviewed.is_reviewed[near].tolist()


def test_long_texts_keep_the_page_small(found):
    assert found.with_top(1000).report(texts=["<語" * 3000] * len(found)).stat().st_size < 5e6


def test_in_firefox(found, tmp_path):
    if not (path := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs Firefox on PATH")
    driver = pytest.importorskip("marionette_driver")  # It may not import on the newest Python.
    By, Keys = driver.By, driver.keys.Keys
    with listen(0) as free:
        port = free.getsockname()[1]
    downloads = {"browser.download.folderList": 2, "browser.download.dir": str(tmp_path)}
    firefox = driver.marionette.Marionette(
        bin=path, app="fxdesktop", port=port, headless=True, prefs=downloads
    )
    try:
        firefox.start_session()
        firefox.navigate(found.report(texts=[HOSTILE] * len(found)).absolute().as_uri())
        assert firefox.find_element(By.CSS_SELECTOR, "#card .text").text == HOSTILE
        firefox.actions.sequence("key", "keyboard").send_keys(f"arc3{Keys.ENTER}du").perform()
        firefox.refresh()
        assert firefox.find_element(By.ID, "progress").text == "3 decided"
        firefox.find_element(By.ID, "finish").click()
        text = driver.Wait(firefox).until(
            lambda _: "".join(map(Path.read_text, Path().glob("*.json")))
        )
    finally:
        firefox.cleanup()
    rows, given = found.ranking()[:3], found.posterior.given.given
    expected = found.suggested[rows[0]], given[rows[1]], 3
    decided = [(entry["row"], int(entry["label"])) for entry in json.loads(text)["decisions"]]
    assert decided == list(zip(rows, expected, strict=True))
