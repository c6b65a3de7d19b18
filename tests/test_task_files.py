"""The other tasks on the command line and in the review page."""

import json
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from annreg.cli.main import main
from tests.driving import HOSTILE, App, Tab
from tests.test_tasks import NAMES, as_lists, long_table, result

pytestmark = pytest.mark.usefixtures("in_scratch")


def table_of(X, **columns):
    return pd.DataFrame({"id": [f"r{at}" for at in range(len(X))], "embedding": list(X)} | columns)


def csv_of(X, **columns):
    return pd.DataFrame(X.astype(float)).add_prefix("f").assign(**columns)


def clean(found, *arguments):
    assert main(["clean", *arguments, "-o", "out.parquet"]) == 0
    out = pd.read_parquet("out.parquet")
    assert_allclose(out.error_probability, found.error_probability, atol=0.02)
    return out


@pytest.mark.parametrize(
    "spell", ["|".join, "; ".join, ",".join, str, json.dumps, lambda each: str(np.array(each))]
)
def test_lists_in_cells_keep_their_style(spell):
    found, X, marks, _ = result("multilabel")
    csv_of(X, label=list(map(spell, as_lists(marks)))).to_csv("data.csv", index=False)
    out = clean(found, "data.csv", "--task", "multilabel", "--corrected", "fixed.csv")
    assert list(map(set, out.cleaned)) == list(map(set, as_lists(found.labels)))
    lines = [Path(name).read_text().splitlines()[1:] for name in ("data.csv", "fixed.csv")]
    assert_array_equal(np.not_equal(*lines), found.is_changed)
    assert main(["clean", "fixed.csv", "--task", "multilabel", "-o", "out.parquet"]) == 0
    assert list(map(set, pd.read_parquet("out.parquet").label)) == list(map(set, out.cleaned))


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_a_column_of_lists_is_recognised(suffix):
    found, X, marks, _ = result("multilabel")
    table = table_of(X.astype(float), labels=as_lists(marks))
    table.to_parquet("data.parquet")
    table.to_json("data.jsonl", orient="records", lines=True, double_precision=15)
    clean(found, f"data.{suffix}", "--corrected", f"fixed.{suffix}")
    fixed = (
        pd.read_parquet("fixed.parquet")
        if suffix == "parquet"
        else pd.read_json("fixed.jsonl", lines=True)
    )
    assert list(map(set, fixed.labels)) == list(map(set, as_lists(found.labels)))


def test_lists_of_class_labels_keep_their_names():
    found, X, marks, _ = result("multilabel")
    data = datasets.Dataset.from_dict(
        {"embedding": X, "labels": [np.flatnonzero(row).tolist() for row in marks]}
    )
    names = datasets.Sequence(datasets.ClassLabel(names=NAMES.tolist()))
    data.cast_column("labels", names).save_to_disk("data")
    out = clean(found, "data", "--corrected", "fixed")
    assert list(map(set, out.label)) == list(map(set, as_lists(marks)))
    fixed = datasets.load_from_disk("fixed")
    assert fixed.features["labels"] == names
    assert list(fixed["labels"]) == [np.flatnonzero(row).tolist() for row in found.labels]


@pytest.mark.parametrize("spell", [int, bool])
@pytest.mark.parametrize("fixed", ["fixed.csv", "fixed.parquet"])
def test_a_column_for_each_label(spell, fixed):
    found, X, marks, _ = result("multilabel")
    columns = {f"is_{name}": marks[:, at].astype(spell) for at, name in enumerate(NAMES)}
    csv_of(X, **columns).to_csv("data.csv", index=False)
    clean(
        found, "data.csv", "--label-columns", "is_*", "--task", "multilabel", "--corrected", fixed
    )
    table = pd.read_csv(fixed) if fixed.endswith("csv") else pd.read_parquet(fixed)
    assert_array_equal(table[list(columns)].astype(str), found.labels.astype(spell).astype(str))


@pytest.mark.parametrize("task", ["multilabel", "annotators", "regression"])
def test_arrays(task):
    found, X, y, _ = result(task)
    np.save("X.npy", X)
    np.save("y.npy", y)
    clean(found, "X.npy", "y.npy", "--task", task, "--corrected", "fixed.npy", "--report", "r.html")
    assert_array_equal(np.load("fixed.npy"), found.labels)
    assert main(["check", "X.npy", "y.npy", "--task", task]) == 0


@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}])
def test_numbers_keep_their_decimal_mark(style):
    found, X, y, _ = result("regression")
    csv_of(X, target=y).to_csv("data.csv", index=False, **style)
    out = clean(found, "data.csv", "--corrected", "fixed.csv")
    assert_allclose(out.estimate, found.estimate, atol=0.01)
    assert_allclose(pd.read_csv("fixed.csv", **style).target, found.labels)


def test_a_column_for_each_annotator_gains_the_consensus():
    found, X, votes, _ = result("annotators")
    columns = {f"vote_{at}": votes[:, at] for at in range(3)} | {"vote_3": votes[:, 3].astype(int)}
    csv_of(X, **columns).to_csv("data.csv", index=False)
    clean(
        found,
        "data.csv",
        "--label-columns",
        "vote_*",
        "--task",
        "annotators",
        "--corrected",
        "fixed.csv",
    )
    expected = pd.read_csv("data.csv").assign(consensus=found.labels)
    pd.testing.assert_frame_equal(pd.read_csv("fixed.csv"), expected)


@pytest.mark.parametrize(
    "files", [["X.npy", "by_row.csv"], ["X.parquet", "by_id.csv"], ["one.parquet"]]
)
def test_a_line_for_each_answer(files):
    found, X, votes, _ = result("annotators")
    answers, table = pd.DataFrame(long_table(votes)), table_of(X)
    answers["label"] = NAMES[answers.label]
    by_id = answers.assign(id=table.id[answers.row].to_numpy()).drop(columns="row")
    np.save("X.npy", X)
    table.to_parquet("X.parquet")
    answers.to_csv("by_row.csv", index=False)
    by_id.sample(frac=1, random_state=0).to_csv("by_id.csv", index=False)
    table.merge(by_id).to_parquet("one.parquet")
    clean(found, *files, "--task", "annotators", "--corrected", "fixed.csv")
    assert_array_equal(pd.read_csv("fixed.csv").consensus, NAMES[found.labels])


def write_data(task):
    _, X, y, _ = result(task)
    texts = [HOSTILE] * len(X)
    if task == "annotators":
        table_of(X, text=texts, **{f"by {HOSTILE}{at}": y[:, at] for at in range(4)}).to_parquet(
            "data.parquet"
        )
        return "data.parquet", "--task", task, "--label-columns", "by*"
    table_of(X, text=texts, label=as_lists(y) if task == "multilabel" else y).to_parquet(
        "data.parquet"
    )
    return ("data.parquet",)


@pytest.mark.parametrize(
    "task, answer, expected",
    [
        ("annotators", "2", 2),
        ("multilabel", "fox|ant", ["fox", "ant"]),
        ("regression", "7.25", 7.25),
    ],
)
def test_a_table_of_answers_applies(task, answer, expected):
    Path("answers.csv").write_text(f"id,label\nr5,{answer}\n")
    assert (
        main(
            [
                "clean",
                *write_data(task),
                "--decisions",
                "answers.csv",
                "--corrected",
                "fixed.parquet",
            ]
        )
        == 0
    )
    assert np.array_equal(pd.read_parquet("fixed.parquet").iloc[5, -1], expected)


def enter_answer(tab, task):
    """One that no row has. Returns it."""
    if task == "regression":
        tab.pick("c", "7.25")
        return 7.25
    if task == "annotators":
        tab.pick("c", "9", "ArrowDown")
        return 9
    tab.press("c")
    labels = set(tab.text("#picker-title").partition(": ")[2].split(", ")) - {"(none)"}
    for name, keys in ("cat", []), ("yak", ["ArrowDown"]):
        tab.page.keyboard.type(name)
        tab.press(*keys, "Enter")
    tab.press("Enter")
    return sorted(labels ^ {"cat", "yak"})


@pytest.mark.parametrize("task", ["annotators", "multilabel", "regression"])
def test_the_app_keeps_its_decisions_through_a_kill(task, browser):
    arguments = *write_data(task), "--corrected", "fixed.parquet"
    with App(*arguments) as app:
        tab = Tab(browser, app.url)
        row, expected = tab.row, enter_answer(tab, task)
        tab.press("r", "d")
        tab.click("#view-flagged")
        assert tab.text(".details") and not tab.page.evaluate("window.ran")
    with App(*arguments) as app:
        tab = Tab(browser, app.url)
        assert "took the search" in app.notes and tab.count("decided") == 3
        tab.click("#finish")
    fixed = pd.read_parquet("fixed.parquet").set_index("id")
    assert len(fixed) == 599 and np.array_equal(fixed.loc[f"r{row}"].iloc[-1], expected)


@pytest.mark.parametrize("task", ["annotators", "multilabel", "regression"])
def test_the_offline_page_gives_decisions(task, browser):
    arguments = write_data(task)
    assert main(["clean", *arguments, "--report", "report.html"]) == 0
    tab = Tab(browser, Path("report.html").absolute().as_uri())
    row, expected = tab.row, enter_answer(tab, task)
    tab.download("decisions.json")
    assert (
        main(["clean", *arguments, "--decisions", "decisions.json", "--corrected", "fixed.parquet"])
        == 0
    )
    assert np.array_equal(pd.read_parquet("fixed.parquet").iloc[row, -1], expected)


@pytest.mark.parametrize(
    "task, more, message",
    [
        ("regression", ["--reference", "data.parquet"], "one class a row"),
        ("multilabel", ["--label-studio", "tasks.json"], "takes classes"),
        ("regression", ["--task", "annotators"], "--label-columns"),
        ("regression", ["--task", "regression", "--label-column", "id"], "not a number"),
        ("annotators", ["--task", "auto"], "set the task 'annotators'"),
    ],
)
def test_what_does_not_fit_is_refused(task, more, message, capsys):
    assert main(["clean", *write_data(task), *more]) == 2
    assert message in capsys.readouterr().err


def test_a_saved_dataset_gains_the_consensus_and_keeps_its_features():
    found, X, votes, _ = result("annotators")
    columns = {f"vote_{at}": np.nan_to_num(votes[:, at], nan=-1).astype(int) for at in range(4)}
    data, names = datasets.Dataset.from_dict({"embedding": X} | columns), NAMES[:4].tolist()
    for name in columns:
        data = data.cast_column(name, datasets.ClassLabel(names=names))
    data.save_to_disk("data")
    clean(
        found, "data", "--task", "annotators", "--label-columns", "vote_*", "--corrected", "fixed"
    )
    fixed = datasets.load_from_disk("fixed")
    assert fixed.features["vote_0"].names == names
    assert list(fixed["consensus"]) == NAMES[found.labels].tolist()


@pytest.mark.parametrize("task", ["auto", "regression"])
def test_a_word_may_stand_for_no_number(task):
    _, X, y, _ = result("regression")
    csv_of(X, target=["NA", *y[1:]]).to_csv("data.csv", index=False)
    arguments = "data.csv", "--task", task, "--unlabelled", "NA", "--corrected", "fixed.csv"
    assert main(["clean", *arguments, "-o", "out.parquet"]) == 0
    out = pd.read_parquet("out.parquet")
    assert np.isnan(out.label[0]) and np.isfinite(out.estimate[0])
    assert Path("fixed.csv").read_text().splitlines()[1].endswith(",NA")


def test_the_word_auto_is_no_gap_among_numbers(capsys):
    _, X, y, _ = result("regression")
    csv_of(X, target=["auto", *y[1:]]).to_csv("data.csv", index=False)
    assert main(["clean", "data.csv", "--task", "regression"]) == 2
    assert "'auto' in row 0" in capsys.readouterr().err


@pytest.mark.parametrize(
    "arguments",
    [
        ["data.csv", "--task", "multilabel"],
        ["data.csv", "--task", "annotators", "--label-columns", "label", "second"],
        ["X.npy", "answers.csv", "--task", "annotators"],
    ],
)
def test_lookalike_labels_are_named_under_each_task(arguments, capsys):
    X, labels = result("annotators")[1][:90], ["cat", "dog", "Cat"] * 30
    np.save("X.npy", X)
    csv_of(X, label=labels, second="dog").to_csv("data.csv", index=False)
    pd.DataFrame({"row": range(90), "annotator": "a", "label": labels}).to_csv("answers.csv")
    assert main(["clean", *arguments]) == 0
    assert "'cat' / 'Cat'" in capsys.readouterr().err
