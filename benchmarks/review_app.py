"""The review page in Chromium.

python -m benchmarks.review_app speed X.npy y.npy   # from a key press to the next row on screen
python -m benchmarks.review_app quality FOLDER      # wrong labels left, beside the Python loop
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

import annreg
from benchmarks import cases
from benchmarks.measuring import print_header, print_row, timed
from benchmarks.synthetic import spoil
from tests.driving import App, Tab, find_chromium

NOISE, WORDS_PER_TEXT, VOCABULARY = 0.1, 15, 20_000
N_PRESSES, SECONDS_PER_PRESS = 100, 0.25  # So fast that the model learns all the while.
CASE, N_REVIEWS, N_ROUNDS, SEEDS = "noisyag/mid", 200, 4, range(5)
# From the last key to the first frame that is painted after all that it started.
STOPWATCH = """() => addEventListener("keydown", ({ timeStamp }) => {
    window.elapsed = new Promise((resolve) => setTimeout(async () => {
        while (tasks.nWaiting) await tasks.last;
        requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - timeStamp)));
    }));
}, true)"""


def write_labels(y, path):
    rng = np.random.default_rng(0)
    words = np.array([f"w{number:x}" for number in range(VOCABULARY)], object)
    texts = map(" ".join, words[rng.integers(VOCABULARY, size=(len(y), WORDS_PER_TEXT))])
    labels = np.char.add("class ", spoil(y, NOISE).astype(str))
    pd.DataFrame({"label": labels, "text": texts}).to_parquet(path)


def milliseconds(tab, *keys):
    """Of the last key."""
    for key in keys[:-1]:
        tab.press(key)
    tab.page.keyboard.press(keys[-1])
    return tab.page.evaluate("elapsed")


def speed(browser, features, labels):
    y = np.load(labels).astype(int)
    with tempfile.TemporaryDirectory() as folder:
        write_labels(y, table := Path(folder) / "labels.parquet")
        first_start, app = timed(App, features, table)
        with app:
            tab = Tab(browser, app.url)
            tab.page.evaluate(STOPWATCH)
            print_header(f"{len(y):,} rows", "times", "median ms", "slowest ms")

            def report(step, times):
                print_row(step, len(times), f"{np.median(times):.0f}", f"{max(times):.0f}")

            def decide(step):
                times = []
                for _ in range(N_PRESSES):
                    times.append(milliseconds(tab, "1"))
                    time.sleep(SECONDS_PER_PRESS)
                report(step, times)

            decide("a key in the queue")
            tab.pick("v", "undecided")
            decide("a key in the list of undecided rows")
            views = "all", "likely", "undecided", "dupl", "outliers", "decided", "all"
            report("another list", [milliseconds(tab, "v", *view, "Enter") for view in views])
            report("a class", [milliseconds(tab, "f", *f"{code}", "Enter") for code in range(9)])
            tab.pick("v", "all")
            queries = "w", "w1", "W1a", "w1a2 w", "absent"
            report("a search", [milliseconds(tab, "/", *query) for query in queries])
            tab.press("Enter")
            tab.pick("v", "likely")
            report("a pair", [milliseconds(tab, "p", *f"{code}", "Enter") for code in range(1, 9)])
            tab.pick("v", "likely")
            bulk = f"accepting {tab.count('flagged'):,} suggestions"
            report(bulk, [milliseconds(tab, "b", *"accept", "Enter")])
            tab.pick("v", "queue")
            decide("a key in the queue, after that")
        restart, app = timed(App, features, table)
        app.kill()
    print(f"\nFirst start {first_start:.1f} s; after a kill {restart:.1f} s.")


def quality(browser, folder):
    _, X, y, truth = next(cases.stored_cases(Path(folder), [CASE]))
    print_header("seed", "% wrong: alone", "Python loop", "app", "true noise", "the app's interval")
    for seed in SEEDS:
        found = alone = annreg.find_label_issues(X, y, random_state=seed)
        for _ in range(N_ROUNDS):
            rows = found.to_review(N_REVIEWS // N_ROUNDS)
            found = found.with_reviews(rows, truth[rows])
        with tempfile.TemporaryDirectory() as scratch:
            np.savez(data := Path(scratch) / "data.npz", X=X, y=y)
            with App(data, "--seed", seed, "-o", out := Path(scratch) / "out.parquet") as app:
                tab = Tab(browser, app.url)
                tab.answer(truth, N_REVIEWS)
                tab.click("#finish")
                tab.reload()
                interval = tab.text("#figures small")
                tab.page.close()
            results = alone.labels, found.labels, pd.read_parquet(out).cleaned.to_numpy(), y
        print_row(seed, *(f"{cases.percent_wrong(each, truth):.2f}" for each in results), interval)


if __name__ == "__main__":
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=find_chromium())
        {"speed": speed, "quality": quality}[sys.argv[1]](chromium.new_context(), *sys.argv[2:])
