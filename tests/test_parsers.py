"""Seeded fuzzing: whatever annreg parses gives a value, or an error that annreg itself words.

ANNREG_FUZZ_CASES sets the number of cases, for a longer run.
"""

import json
import os
import traceback
from contextlib import contextmanager
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
import pytest

import annreg
from annreg.cli.arguments import build_parser
from annreg.cli.commands import clean
from annreg.files.label_cells import CellStyle
from tests.samples import TASKS, blobs

pytestmark = pytest.mark.usefixtures("in_scratch")

SEEDS = range(int(os.environ.get("ANNREG_FUZZ_CASES", 15)))
STORED = Path(__file__).parent / "stored"
X, CODES = blobs(12, n_features=2, n_classes=2)
MARKS = [*"\"',;|\t\n\r []{}:.-e0\\\0é\ufeff", "\r\n", "NaN", "null", "1e999", "9" * 30, "label"]
SCALARS = [None, True, 0, 1, -1, 7, 0.5, 2**70, float("nan"), float("inf"), "", "a", "0", "\ud800"]
ODD_VALUES = [*SCALARS, [], {}, [None], [[]], [0, 1], ["a", "b"], {"a": 1}]
LABELS = {
    "classes": ["cat", "dog"] * 6,
    "multilabel": [["a"], ["a", "b"], []] * 4,
    "regression": [row + 0.25 for row in range(12)],
    "annotators": [[0, 1, None], [1, 1, 0]] * 6,
}


@contextmanager
def value_or_own_error(case):
    try:
        yield
    except Exception as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        is_own = Path(annreg.__file__).parent in Path(last.filename).parents
        is_worded = is_own and last.line.startswith("raise")
        assert isinstance(error, ValueError) and is_worded, f"{error!r} on {case!r}"


def mistyped(text, rng):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(["", *MARKS]) + text[at + rng.choice([0, 0, 1, 5, 500]) :]
    return text


def with_odd_value(document, rng):
    """One of its values, at any depth, is replaced or left out."""
    if not isinstance(document, dict | list) or not document or rng.random() < 0.1:
        return rng.choice(ODD_VALUES)
    changed = document.copy()
    key = rng.choice(list(changed) if isinstance(changed, dict) else range(len(changed)))
    if rng.random() < 0.1:
        del changed[key]
    else:
        changed[key] = with_odd_value(changed[key], rng)
    return changed


def run_clean(*arguments):
    assert clean(build_parser().parse_args(["clean", *arguments])) == 0


def table_of(task):
    table = pd.DataFrame(X.round(2), columns=["u", "v"]).assign(id=list("abcdefghijkl"))
    if task != "annotators":
        return table.assign(label=LABELS[task])
    return table.assign(annotator=["p", "q", "r"] * 4, label=LABELS["classes"])


@pytest.mark.parametrize("task", LABELS)
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_text_tables(suffix, task):
    table, path = table_of(task), Path(f"data.{suffix}")
    is_csv = suffix == "csv"
    text = table.to_csv(index=False) if is_csv else table.to_json(orient="records", lines=True)
    for seed in SEEDS:
        path.write_bytes((case := mistyped(text, Random(seed))).encode())
        with value_or_own_error(case):
            run_clean(path.name, "--task", task, "--corrected", f"fixed.{suffix}", "-o", "out.csv")


def test_lists_of_labels():
    np.save("X.npy", X)
    for seed in SEEDS:
        case = mistyped("\n".join(LABELS["classes"]), Random(seed))
        Path("labels.txt").write_bytes(case.encode())
        with value_or_own_error(case):
            run_clean("X.npy", "labels.txt", "--corrected", "fixed.txt")


def test_labels_in_a_cell_read_back_as_written():
    style = CellStyle(",", has_brackets=True)
    for rng in map(Random, SEEDS):
        labels = ["".join(rng.choices(MARKS, k=3)) for _ in range(rng.randrange(4))]
        assert style.read(style.write(labels)) == labels


@pytest.mark.parametrize("task", LABELS)
def test_labels_in_python(task):
    for rng in map(Random, SEEDS):
        y = with_odd_value(LABELS[task], rng)
        with value_or_own_error(y):
            found = annreg.find_label_issues(X, y, task=rng.choice([task, "auto"]))
            assert len(found.labels) == found.summary()["n_rows"] == len(X)


@pytest.mark.parametrize("task", LABELS)
def test_reviews_in_python(task):
    found = annreg.find_label_issues(X, LABELS[task], task=task)
    answers = [0, 1] if task == "annotators" else LABELS[task][:2]
    for rng in map(Random, SEEDS):
        case = with_odd_value(answers, rng)
        with value_or_own_error(case):
            assert len(found.with_reviews([0, 1], case).labels) == len(X)


def decisions_file(label):
    draws = {"rows": [0], "likeliest": [label], "predicted_total": 1.0, "n_earlier_reviews": 0}
    draws |= dict.fromkeys(["probability", "error_probability", "doubt"], (0.5,))
    entries = [
        {"row": 0, "id": "a", "given": None, "label": label},
        {"row": 1, "id": "b", "given": None, "dropped": True},
    ]
    header = {"annreg_decisions": 3, "fingerprint": None, "n_rows": len(X)}
    return header | {"decisions": entries, "n_learnt": 1, "rounds": [draws]}


def label_studio_export(label):
    result = {"from_name": "label", "type": "choices", "value": {"choices": [label]}}
    return [{"data": {"id": id_}, "annotations": [{"result": [result]}]} for id_ in "ab"]


def list_of_answers(label):
    return [{"id": id_, "label": label} for id_ in "ab"]


@pytest.mark.parametrize("document_of", [decisions_file, label_studio_export, list_of_answers])
@pytest.mark.parametrize(
    "task, label", [("classes", "dog"), ("multilabel", '["b"]'), ("regression", "3")]
)
def test_decisions(document_of, task, label):
    table = table_of(task)
    table.loc[:1, "label"] = None
    table.to_parquet("data.parquet")
    document = json.loads(json.dumps(document_of(label)))
    arguments = "data.parquet", "--task", task, "--decisions", "made.json", "-o", "out.csv"
    Path("made.json").write_text(json.dumps(document))
    run_clean(*arguments)
    for rng in map(Random, SEEDS):
        Path("made.json").write_text(case := json.dumps(with_odd_value(document, rng)))
        with value_or_own_error(case):
            run_clean(*arguments, "--corrected", "fixed.parquet")


@pytest.mark.parametrize("name", ["1", "2", "3", *(f"4-{task}" for task in TASKS)])
def test_saved_results(name):
    with np.load(STORED / f"format-{name}.annreg") as stored:
        entries = dict(stored)
    header = json.loads(entries["header"].item())
    for rng in map(Random, SEEDS):
        entry, changed = rng.choice(list(entries)), dict(entries)
        if rng.random() < 0.5:
            entry = changed["header"] = json.dumps(with_odd_value(header, rng))
        elif entry != "header" and rng.random() < 0.5:
            changed[entry] = np.atleast_1d(entries[entry])[:-1]
        else:
            del changed[entry]
        np.savez("changed.npz", **changed)
        with value_or_own_error(entry):
            loaded = annreg.load("changed.npz")
            assert len(loaded.to_frame()) == len(loaded)
