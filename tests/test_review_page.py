"""The served page, in Chromium."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from annreg import find_label_issues
from annreg.cli.main import main
from tests.driving import HOSTILE, App, Tab
from tests.samples import blobs

pytestmark = pytest.mark.usefixtures("in_scratch")
NAMES = np.array([HOSTILE, "007", "radar", "card", "ärger"])


@pytest.fixture(scope="module")
def named(noisy):
    return find_label_issues(noisy[0], NAMES[noisy[1]])


def write_data(noisy):
    X, y, _ = noisy
    columns = {"id": np.arange(len(y)) + 10, "e": list(X), "label": NAMES[y], "text": HOSTILE}
    pd.DataFrame(columns).to_parquet("data.parquet")


def test_the_queue_learns_and_survives_a_kill(browser, noisy, named, capsys):
    write_data(noisy)
    truth = NAMES[noisy[2]]
    with App("data.parquet") as app:
        requested = []
        browser.on("request", lambda request: requested.append(request.url))
        tab = Tab(browser, app.url)
        assert tab.text("#card .text") == HOSTILE
        assert "wrong" not in tab.text("#card")
        assert "at least" in tab.text("#figures")
        rows = tab.answer(truth, 30)
        assert rows[:9] == named.to_review(9).tolist()
        tab.page.wait_for_selector("#figures :text('95% confidence')")
        assert tab.page.evaluate("window.ran") is None
        assert all(url.startswith(app.url.split("?")[0]) for url in requested)

        app.kill()
        row = tab.row
        tab.press("r")
        assert "has stopped" in tab.text("#problem")
        assert (tab.row, tab.count("decided")) == (row, 30)

    with App("data.parquet", "-o", "button.parquet", "--json") as app:
        assert "took the search from" in app.notes
        tab = Tab(browser, app.url)
        assert tab.count("decided") == 30
        assert "95% confidence" in tab.text("#figures")
        tab.press("u")
        assert (tab.row, tab.count("decided")) == (rows[-1], 29)
        tab.click("#finish")
        assert "button.parquet" in tab.text("#notice")
        code, printed = app.interrupt()
    in_app = json.loads(printed)
    assert code == 0
    assert Path(in_app["decisions"]).name == f"data-{named.fingerprint[:8]}.decisions.jsonl"

    command = ["clean", "data.parquet", "-o", "clean.parquet", "--json", "--decisions"]
    assert main([*command, in_app["decisions"]]) == 0
    by_command, out = json.loads(capsys.readouterr().out), pd.read_parquet("clean.parquet")
    pd.testing.assert_frame_equal(out, pd.read_parquet("button.parquet"))
    assert by_command["noise_rate_interval"] == in_app["noise_rate_interval"]
    assert out.label[rows[:-1]].tolist() == truth[rows[:-1]].tolist()
    assert by_command["n_decisions"] == 29


def test_every_kind_of_decision_from_the_keyboard(browser, named, serve):
    url, finish = serve(named)
    tab, rows, expected = Tab(browser, url), [], []
    given = named.posterior.given.given

    def note(label):
        rows.append(tab.row)
        expected.append(label(tab.row))

    note(given.__getitem__)
    tab.press("r")
    note(lambda row: named.classes[named.verdicts.alternative[row]])
    tab.press("a")
    note(lambda row: named.top_classes(3)[0][row, 2])
    tab.press("3")
    note(lambda row: "ärger")
    tab.pick("c", "ARG")
    note(lambda row: "rad")
    tab.pick("c", "rad", "ArrowDown")  # A new class, below the one that it starts.
    note(lambda row: None)
    tab.press("d")
    skipped = tab.row
    tab.press("s")
    tab.pick("c", "typing error")
    assert tab.page.is_visible("#picker")
    tab.press("Escape")
    assert (tab.count("decided"), tab.count("skipped")) == (6, 1)

    tab.click("#finish")
    assert "Finished" in tab.text("body")
    result = finish()
    assert result.labels[rows].tolist() == expected
    assert np.flatnonzero(result.is_reviewed).tolist() == sorted(rows)
    assert not named.is_reviewed.any()

    tab = Tab(browser, serve(named)[0])
    assert tab.row != skipped
    assert tab.count("decided") == 6


def test_two_tabs_and_a_reload(browser, named, serve):
    url, finish = serve(named)
    first, second = Tab(browser, url + "#view=flagged"), Tab(browser, url + "#view=all")
    order = first.listed
    for _ in range(30):
        first.page.keyboard.press("a")  # Faster than the answers come.
    first.wait()
    second.press("End", "r")
    first.page.wait_for_selector("#progress:has-text('31 decided')")
    first.reload()
    assert first.count("decided") == 31
    row = first.row
    assert row not in order[:30]
    first.page.hover("#items")
    first.page.mouse.wheel(0, 5000)
    first.press("d")
    assert np.flatnonzero(finish().is_dropped).tolist() == [row]


def test_undo_takes_back_the_last_action_wherever_the_cursor_is(browser, named, serve):
    tab = Tab(browser, serve(named)[0] + "#view=flagged")
    row = tab.row
    tab.press("a", "k", "d", "j", "j", "u")
    assert tab.row == row
    assert "changed it to" in tab.text("#card .caption")
    tab.press("]", "u")
    assert (tab.row, tab.count("decided")) == (row, 0)


def test_a_double_click_or_a_held_key_decides_one_row(browser, named, serve):
    tab = Tab(browser, serve(named)[0])
    tab.page.dblclick(".choices button", delay=60)
    for _ in range(8):
        tab.page.keyboard.down("a")
    tab.wait()
    assert tab.count("decided") == 2


def test_filters_have_true_counts_and_reach_every_row(browser, named, serve):
    texts = [f"Ticket {row} is {'ÜBER' if row % 7 else 'Radar'} (a+)" for row in range(len(named))]
    tab = Tab(browser, serve(named, texts=texts)[0])
    given = named.posterior.given.given
    tab.pick("v", "likely")
    assert tab.count("flagged") == named.is_issue.sum()
    tab.pick("f", "radar")
    assert sorted(tab.listed) == np.flatnonzero(named.is_issue & (given == "radar")).tolist()
    tab.pick("p", "card")
    assert set(named.suggested[tab.listed]) == {"card"}

    tab.pick("v", "queue")
    tab.page.keyboard.type("/radar (a+)\n")  # Without waiting for the list to open.
    tab.wait()
    reached = tab.listed
    while tab.page.is_enabled("#next"):
        tab.press("]")
        reached += tab.listed
    assert sorted(reached) == list(range(0, len(named), 7))
    tab.pick("/", "über")
    assert tab.text("#list-note").startswith(f"{len(named) - len(reached):,} rows")
    assert tab.count("decided") == 0


def test_bulk_spares_decided_rows_and_is_undone_at_once(browser, named, serve):
    url, finish = serve(named)
    tab = Tab(browser, url + "#view=flagged")
    kept = tab.row
    tab.press("r", "b", "Enter")
    assert tab.count("decided") == 1
    tab.pick("b", "drop")
    tab.press("u")
    assert tab.count("decided") == 1
    tab.pick("b", "accept")
    result, expected = finish(), named.labels.copy()
    expected[kept] = named.posterior.given.given[kept]
    assert np.array_equal(result.is_reviewed, named.is_issue)
    assert np.array_equal(result.labels[named.is_issue], expected[named.is_issue])
    assert result.noise_rate_interval is None


@pytest.mark.parametrize("is_served", [True, False], ids=["served", "offline"])
def test_copies_outliers_and_unlabelled_rows(browser, serve, is_served):
    X, y = blobs(300, n_classes=3)
    X[1:4], y[:4], X[11], y[11] = X[0], [y[0], y[0], y[0], (y[0] + 1) % 3], X[10], y[10]
    X[20] += 30
    truth, y[30:33] = y.copy(), -1
    found = find_label_issues(X, y)
    tab = Tab(browser, serve(found)[0] if is_served else found.report().absolute().as_uri())

    tab.pick("v", "outliers")
    assert tab.listed[0] == 20
    tab.pick("v", "unlabelled")
    tab.press("r")
    assert (tab.listed, tab.count("decided")) == ([30, 31, 32], 0)
    tab.pick("b", "accept")
    tab.pick("v", "duplicates")
    assert "4 rows, labels differ" in tab.text("#items li")
    tab.press("r", "o")

    np.savez("data.npz", X=X, y=y)
    if not is_served:
        tab.download("x.decisions.json")
    command = ["clean", "data.npz", "-o", "out.parquet", "--decisions"]
    assert main([*command, str(next(Path().glob("*.decisions.json*")))]) == 0
    out = pd.read_parquet("out.parquet")
    assert out.label[[0, 1, 2, 3, 30, 31, 32]].tolist() == [y[0]] * 4 + truth[30:33].tolist()
    assert sorted(out.decision[[10, 11]]) == ["", "drop"]


def test_images_are_a_grid_and_wrong_paths_get_a_warning(browser, named, serve):
    Image.new("RGB", (400, 300), "red").save("red.png")
    url, finish = serve(named, images=["red.png"] * len(named))
    tab = Tab(browser, url + "#view=flagged")
    tab.page.wait_for_function("() => document.querySelector('#items.grid img').naturalWidth")
    assert not tab.page.is_visible("#warning")
    finish()

    with pytest.warns(UserWarning, match="20 of 20 images"):
        tab = Tab(browser, serve(named, images=["missing.png"] * len(named))[0])
    assert "missing.png" in tab.text("#warning")
    tab.page.wait_for_selector("#card :text('Image cannot be read')")


def test_a_narrow_window_shows_everything(browser, named, serve):
    tab = Tab(browser, serve(named, texts=["word " * 500] * len(named))[0])
    tab.page.set_viewport_size({"width": 380, "height": 700})
    for view in "queue", "flagged", "overview":
        tab.pick("v", {"flagged": "likely"}.get(view, view))
        assert tab.page.evaluate("document.documentElement.scrollWidth") <= 380
    bar = tab.page.locator(".bars div").first.bounding_box()
    assert bar["height"] > 100
    assert bar["width"] > 5


def test_thousands_of_classes(browser, serve):
    X, y = blobs(6000, n_classes=3000)
    url, finish = serve(find_label_issues(X, [f"class {code}" for code in y]))
    tab = Tab(browser, url)
    row = tab.row
    tab.pick("c", "2999")
    assert finish().labels[row] == "class 2999"


def test_a_decision_that_cannot_be_saved_is_not_shown_as_made(browser, named, serve):
    tab = Tab(browser, serve(named)[0])
    journal, row = next(Path().glob("*.jsonl")), tab.row
    journal.rename("away")
    tab.press("r")
    assert "Not saved" in tab.text("#problem")
    assert (tab.row, tab.count("decided")) == (row, 0)
    Path("away").rename(journal)
    tab.press("r")
    assert not tab.page.is_visible("#problem")
    assert tab.count("decided") == 1
