import errno
import io
import json
import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from numpy.testing import assert_allclose

from annreg import find_label_issues
from annreg.cli import job
from annreg.cli.main import main
from tests.samples import blobs, errors, oracle, oracle_squares, posterior_from, spoil

X, truth = blobs(150, 4, 3, separation=3, dtype=np.float64)
X, y = X.round(4), np.array(["007", "7", "NA"])[spoil(truth, 0.1)]
TABLE = pd.DataFrame(X, columns=list("abcd")).assign(label=y)
CSV = TABLE.to_csv(index=False)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("X.npy", X)
    np.save("y.npy", y)
    pd.DataFrame({"id": range(150), "embedding": list(X), "label": y}).to_parquet("data.parquet")


def clean(*arguments):
    assert main(["clean", *arguments, "-o", "out.parquet"]) == 0
    return pd.read_parquet("out.parquet")


def assert_usual(out):
    assert out.columns[:5].tolist() == [
        "row",
        "label",
        "is_issue",
        "error_probability",
        "suggested",
    ]
    assert out.label.tolist() == y.tolist()
    assert_allclose(out.error_probability, find_label_issues(X, y).error_probability, atol=1e-9)


def test_numpy_and_parquet_inputs():
    np.savez("both.npz", X=X, y=y)
    Path("parts").mkdir()
    for number in range(15):
        TABLE[10 * number : 10 * number + 10].to_parquet(
            f"parts/part-{number}.parquet", index=False
        )
    for inputs in (
        ["X.npy", "y.npy"],
        ["both.npz"],
        ["data.parquet"],
        ["parts"],
        ["X.npy", "data.parquet"],
    ):
        assert_usual(clean(*inputs))


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        TABLE.to_csv(index=False, sep=";", decimal=","),
        TABLE.to_csv(index=False, sep="\t"),
        TABLE.to_csv(),
        CSV.replace(",", ", "),
        "My export\n\n" + CSV,
        "My export,,,,\n,,,,\n" + CSV,
        CSV.replace("\n", "\n\n") + ",,,,\n",
        CSV.replace("label", " LABEL ", 1),
        TABLE.assign(
            sample_id=np.arange(150) % 9, n=np.arange(150), code=pd.factorize(y)[0]
        ).to_csv(index=False),
        pd.DataFrame({"vector": X.tolist(), "class": y}).to_csv(index=False),
    ],
    ids=lambda text: repr(text[:16]),
)
def test_csv_as_people_save_it(text):
    Path("data.csv").write_text(text, "utf-8", newline="")
    assert_usual(clean("data.csv"))


@pytest.mark.parametrize("header", ["", "label\n", "intent\n", "Title\n\nLabel\n"])
def test_a_file_of_labels_alone(header):
    Path("y.csv").write_text(header + "\n".join(y) + "\n\n")
    assert_usual(clean("X.npy", "y.csv"))
    Path("y.csv").write_text(header + "\n".join([y[0], "", *y[2:]]) + "\n")
    assert clean("X.npy", "y.csv").label.isna().tolist() == [row == 1 for row in range(150)]


def test_labels_are_matched_by_id():
    pd.DataFrame({"id": range(150), "intent": y})[::-1].to_csv("y.csv", index=False)
    assert_usual(clean("data.parquet", "y.csv"))


def test_carried_text_stays_text_and_lookalikes_are_named(capsys):
    table = TABLE.assign(
        text="=1+1", label=np.array(["-1", "@cat", "@Cat "])[truth], clip=np.arange(150) // 2
    )
    table.to_csv("data.csv", index=False)
    assert main(["clean", "data.csv", "-o", "out.csv", "--group-column", "clip", "--json"]) == 0
    out, printed = pd.read_csv("out.csv", dtype=str), capsys.readouterr()
    assert set(out.text) == {"'=1+1"}
    assert set(out.label) == {"-1", "'@cat", "'@Cat "}
    assert "clip" in out
    assert "only in case or spaces" in printed.err
    assert json.loads(printed.out)["n_rows"] == 150


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.npy y.npy -o o.csv", "no file missing.npy"),
        ("data.parquet --label-column intent -o o.csv", "no column 'intent'"),
        ("X.npy -o o.csv", "LABELS"),
        ("X.npy short.npy -o o.csv", "150 rows but short.npy has 149"),
        ("X.npy objects.npy -o o.csv", "never unpickles"),
        ("ragged.parquet -o o.csv", "ragged"),
        ("broken.parquet -o o.csv", "Cannot read"),
        ("typo.csv -o o.csv", "'oops' in row 150"),
        ("uneven.csv -o o.csv", "Line 152"),
        ("total.csv -o o.csv", "totals"),
        ("latin.csv -o o.csv", "--encoding"),
        ("data.parquet -o nowhere/o.csv", "Cannot write"),
        ("data.parquet -o o.xlsx", ".csv or .parquet"),
        ("data.parquet -o ./data.parquet", "would change an input"),
        ("data.parquet -o o.csv --report o.csv", "two outputs"),
        ("data.parquet -o o.csv --decisions y.npy", "not a decisions file"),
    ],
)
def test_mistakes_give_one_line_before_the_work(arguments, message, capsys, monkeypatch):
    np.save("short.npy", y[1:])
    np.save("objects.npy", y.astype(object))
    pd.DataFrame({"e": [[1.0], [1.0], [1.0, 2.0]], "label": [1, 2, 3]}).to_parquet("ragged.parquet")
    Path("broken.parquet").write_text("no")
    Path("typo.csv").write_text(CSV + "1,oops,3,4,7\n")
    Path("uneven.csv").write_text(CSV + "1,2\n")
    Path("total.csv").write_text(CSV + "Total,2,3,4,\n")
    Path("latin.csv").write_text(CSV + "1,2,3,4,é\n", "cp1252")
    monkeypatch.setattr(job, "find_label_issues", pytest.fail)
    assert main(["clean", *arguments.split()]) == 2
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 1
    assert message in lines[0]


def test_the_command_says_what_it_read(capsys):
    TABLE.assign(fold=1).to_csv("data.csv", index=False)
    for command in ["clean", "-o", "out.csv"], ["check"]:
        assert main([*command, "data.csv", "--json"]) == 0
        printed = capsys.readouterr()
        used = json.loads(printed.out)["input"]
        assert (used["n_rows"], used["label_column"]) == (150, "label")
        assert (used["feature_columns"], used["unused_columns"]) == (list("abcd"), ["fold"])
        for note in "read 150 rows", "column 'label'", "'a', 'b', 'c', 'd'":
            assert note in printed.err


def test_labels_like_formulas_are_text_in_csv_and_read_back_unchanged():
    labels = np.array(["-ve", "'-ve", "+ve"])[truth]
    TABLE.assign(label=labels).to_parquet("data.parquet")
    assert main(["clean", "data.parquet", "-o", "out.csv"]) == 0
    assert set(pd.read_csv("out.csv").label) == {"'-ve", "''-ve", "'+ve"}
    assert clean("X.npy", "out.csv").label.tolist() == labels.tolist()


def test_views_and_uuids_reach_every_output():
    ids = [uuid.UUID(int=row) for row in range(150)]
    columns = {
        "id": pa.array([each.bytes for each in ids], pa.uuid()),
        "embedding": list(X),
        "label": pa.array(y.tolist(), pa.string_view()),
    }
    pyarrow.parquet.write_table(pa.table(columns), "data.parquet")
    assert_usual(clean("data.parquet", "--report", "report.html"))
    assert pyarrow.parquet.read_table("out.parquet")["id"].to_pylist() == ids
    assert "00000000-0000-0000" in Path("report.html").read_text("utf-8")
    assert main(["clean", "data.parquet", "-o", "out.csv", "--group-column", "id"]) == 0
    assert pd.read_csv("out.csv").id.tolist() == list(map(str, ids))


def test_a_failed_write_names_the_file_and_keeps_the_old_one(capsys, monkeypatch):
    def fill_the_disk(table, file, options):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("out.csv").write_text("old")
    monkeypatch.setattr(pyarrow.csv, "write_csv", fill_the_disk)
    assert main(["clean", "data.parquet", "-o", "out.csv"]) == 3
    assert capsys.readouterr().err.endswith("error: out.csv: No space left on device\n")
    assert Path("out.csv").read_text() == "old"
    assert not list(Path().glob(".*"))


def test_check_audits_the_plan_of_clean(capsys):
    np.save("scaled.npy", X * [1, 1, 1, 1000])
    plans = []
    for command in ["clean", "-o", "out.csv"], ["check"]:
        assert main([*command, "scaled.npy", "y.npy", "--json"]) == 0
        plans.append(json.loads(capsys.readouterr().out))
    assert plans[0]["accuracy"]["method"] == plans[1]["method"] == "exact"


def test_check_measures_the_error_and_exits_by_the_tolerance(capsys):
    sigma, squares = 8.0, oracle_squares(X)
    nearest = np.where(squares == squares.min(axis=1, keepdims=True), squares, np.inf)
    error = errors(posterior_from(nearest, y, sigma), oracle(X, y, sigma)).mean()
    command = f"check data.parquet --json --metric euclidean --sigma {sigma} --method knn"
    for tolerance, code in (0.9 * error, 1), (1.1 * error, 0):
        assert main(f"{command} --n-neighbors 1 --tolerance {tolerance}".split()) == code
        assert json.loads(capsys.readouterr().out)["mean_error"] == pytest.approx(error, rel=1e-3)


def test_the_demo_shows_what_reviews_add():
    printed = subprocess.check_output([sys.executable, "-m", "annreg", "demo"], text=True)
    stages = printed.split("Wrong labels\n")[1].splitlines()
    before, alone, *_, reviewed = (int(stage.split()[-1]) for stage in stages)
    n_reviews = int(stages[-1].split()[1])
    assert before > alone
    assert reviewed < alone - n_reviews  # More than correcting the reviewed rows could do.
    assert "95% interval" in printed


def test_a_label_that_the_terminal_cannot_spell_is_no_error(noisy, monkeypatch):
    np.savez("named.npz", X=noisy[0], y=np.char.add("語", noisy[1].astype(str)))
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["clean", "named.npz", "-o", "out.csv"]) == 0
