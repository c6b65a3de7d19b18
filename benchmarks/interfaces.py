"""Each task through Python, the command line and the app."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pandas as pd

import annreg
from benchmarks.measuring import best_of, print_header, print_row, timed
from benchmarks.synthetic import labels_of_each_task, manifold
from tests.driving import App

SIZES = (2000, 64, 10), (100_000, 128, 10)
N_DECISIONS = 30  # Enough for the model to learn meanwhile.


def write_table(X, y, path):
    """Gives the options that name its labels."""
    table = pd.DataFrame(y).add_prefix("y")
    table.assign(embedding=list(X)).to_parquet(path)
    return ["--label-column", "y0"] if y.ndim == 1 else ["--label-columns", "y*"]


def decision_times(app):
    def ask(name, **fields):
        with urlopen(app.url.replace("/?", f"/api/{name}?"), json.dumps(fields).encode()) as answer:
            return json.load(answer)

    def decide(row):
        ask("decide", row=row, outcome="accept")
        return ask("page")["cards"][0]["row"]

    row, times = ask("page")["cards"][0]["row"], []
    for _ in range(N_DECISIONS):
        seconds, row = timed(decide, row)
        times.append(1000 * seconds)
    return times


def interfaces():
    print_header(
        "task", "data", "Python, s", "`annreg clean`, s", "the app's start, s",
        "a decision, ms: median / slowest",
    )  # fmt: skip
    for size in SIZES:
        X, truth = manifold(*size)
        for task, y in labels_of_each_task(X, truth).items():
            call = best_of(annreg.find_label_issues, X, y, task=task)[0]
            with tempfile.TemporaryDirectory() as folder:
                path, out = Path(folder, "data.parquet"), Path(folder, "fixed.parquet")
                arguments = [path, *write_table(X, y, path), "--task", task, "--corrected", out]
                command = [sys.executable, "-m", "annreg", "clean", *arguments]
                whole = timed(subprocess.run, command, check=True, capture_output=True)[0]
                start, app = timed(App, *arguments)
                with app:
                    times = decision_times(app)
            seconds = (f"{each:.2f}" for each in (call, whole, start))
            decision = f"{np.median(times):.0f} / {max(times):.0f}"
            print_row(task, f"{len(X):,} × {X.shape[1]}", *seconds, decision)
