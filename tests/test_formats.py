"""Each table format in, and the same table out with its labels corrected."""

import json
import tracemalloc
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest

import annreg
from annreg.cli.main import main
from annreg.files import jsonl
from annreg.files.csv import table as csv_table
from annreg.files.dataset import read_data
from annreg.files.roles import Columns
from annreg.files.source import TextOptions
from annreg.runtime.workspace import Workspace
from tests.samples import blobs

pytestmark = pytest.mark.usefixtures("in_scratch")
X, TRUTH = blobs(150, n_classes=3, separation=3)
Y = np.where(np.arange(150) == 5, (TRUTH + 1) % 3, TRUTH)
NAMES = np.array(["cat", "-ve", "2020-01-01"])
TABLE = pa.table(
    {
        "id": [f"{row:04}" for row in range(150)],
        "note": ['a "b",\nc', None, "é"] * 50,
        "label": NAMES[Y],
        "day": ["2021-03-04"] * 150,
        "e": pa.array(list(X.astype(float))),
    }
)


def clean(*arguments):
    assert main(["clean", *arguments]) == 0


def decide(*entries):
    document = {"annreg_decisions": 3, "n_rows": 150, "decisions": entries}
    Path("d.json").write_text(json.dumps(document))
    return "--decisions=d.json"


def fox_and_drop():
    given = [str(label) for label in NAMES[Y]]
    return decide(
        {"row": 7, "given": given[7], "label": "fox"},
        {"row": 9, "given": given[9], "dropped": True},
    )


def expected_labels():
    labels = NAMES[TRUTH].tolist()
    return [*labels[:7], "fox", labels[8], *labels[10:]]


def write_jsonl(table, path):
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in table.to_pylist()))


def read_jsonl(path):
    return pa.Table.from_pylist(list(map(json.loads, Path(path).read_text().splitlines())))


def write_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as stream:
        stream.write_table(table, 40)


FORMATS = {
    ".parquet": (pyarrow.parquet.write_table, pyarrow.parquet.read_table),
    ".feather": (pyarrow.feather.write_feather, pyarrow.feather.read_table),
    ".arrow": (write_stream, pyarrow.feather.read_table),
    ".jsonl": (write_jsonl, read_jsonl),
    "": (
        lambda table, path: datasets.Dataset(table).save_to_disk(path, num_shards=3),
        lambda path: datasets.load_from_disk(path).data.table,
    ),
}


@pytest.mark.parametrize("target", FORMATS)
@pytest.mark.parametrize("source", FORMATS)
def test_any_format_becomes_any_other(source, target):
    FORMATS[source][0](TABLE, f"in{source}")
    clean(f"in{source}", "--corrected", f"out{target}", fox_and_drop())
    expected = TABLE.filter(np.arange(150) != 9).set_column(2, "label", [expected_labels()])
    out = FORMATS[target][1](f"out{target}")
    assert out.column_names == TABLE.column_names
    assert out.to_pylist() == expected.to_pylist()


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_csv_changes_in_its_labels_alone(ending, encoding):
    def content(labels):
        lines = [
            f'{row:04};"=1;\n2";{label};{a:.4f};{b:.4f}'.replace(".", ",") + ending
            for row, label, (a, b) in zip(
                range(150), labels, X[:, :2] + 9 * TRUTH[:, None], strict=True
            )
            if label
        ]
        return f"Export{ending}{ending}id;note;label;a;b{ending}{''.join(lines)}{ending}".encode(
            encoding
        )

    Path("in.csv").write_bytes(content(NAMES[Y]))
    clean("in.csv", "--corrected", "out.csv", fox_and_drop())
    labels = expected_labels()
    assert Path("out.csv").read_bytes() == content([*labels[:9], None, *labels[9:]])

    clean("in.csv", "--corrected", "out.parquet")
    out = pyarrow.parquet.read_table("out.parquet")
    assert [str(each) for each in out.schema.types] == ["string"] * 3 + ["double"] * 2
    assert out["label"].to_pylist() == NAMES[TRUTH].tolist()


def test_text_from_another_format_stays_text_in_a_spreadsheet():
    pyarrow.parquet.write_table(TABLE, "in.parquet")
    clean("in.parquet", "--corrected", "out.tsv")
    assert set(pd.read_csv("out.tsv", sep="\t").label) == {"cat", "'-ve", "2020-01-01"}
    clean("out.tsv", "--corrected", "back.parquet")
    assert pd.read_parquet("back.parquet").label.tolist() == NAMES[TRUTH].tolist()


@pytest.mark.parametrize("suffix", [".parquet", ".feather"])
def test_pandas_types_survive(suffix):
    frame = pd.DataFrame(
        {
            "label": pd.Categorical(NAMES[Y], ["unused", *NAMES], ordered=True),
            "when": pd.date_range("2020", periods=150, tz="Asia/Tokyo"),
            "count": pd.array([None, 2**60 + 1] * 75, "Int64"),
            "e": list(X),
        },
        pd.RangeIndex(100, 400, 2, name="key"),
    )
    frame = frame if suffix == ".parquet" else frame.reset_index()
    getattr(frame, f"to_{suffix[1:]}")(f"in{suffix}")
    clean(f"in{suffix}", "--corrected", f"out{suffix}")
    frame.iloc[5, frame.columns.get_loc("label")] = NAMES[TRUTH[5]]
    read = getattr(pd, f"read_{suffix[1:]}")
    pd.testing.assert_frame_equal(read(f"out{suffix}"), frame)

    clean(f"in{suffix}", "--corrected", f"out{suffix}", fox_and_drop())
    out = read(f"out{suffix}")
    assert out.label.tolist() == expected_labels()
    assert out.label.cat.categories.tolist() == ["unused", *NAMES, "fox"]
    assert out.key.tolist() == [key for key in range(100, 400, 2) if key != 118]


def test_pythons_nan_in_a_json_line_is_a_missing_value():
    records = [record | {"score": np.nan} for record in TABLE.to_pylist()]
    records[0]["label"] = np.nan
    Path("in.jsonl").write_text("\n".join(map(json.dumps, records)))
    clean("in.jsonl", "--corrected", "out.jsonl")
    records[5]["label"] = NAMES[TRUTH[5]]
    assert Path("out.jsonl").read_text() == "\n".join(map(json.dumps, records))


def test_reviewed_only_leaves_the_suggestions_out():
    write_jsonl(TABLE, "in.jsonl")
    clean("in.jsonl", "--corrected=out.jsonl", "--reviewed-only", fox_and_drop(), "-o", "f.parquet")
    labels, findings = read_jsonl("out.jsonl")["label"].to_pylist(), pd.read_parquet("f.parquet")
    assert (labels[5], labels[7]) == (NAMES[Y[5]], "fox")
    assert findings.sample_weight[[5, 7, 9]].round(1).tolist() == [0, 1, 0]


def test_a_labels_file_keeps_its_own_order():
    pyarrow.parquet.write_table(TABLE.select(["id", "e"]), "features.parquet")
    write_jsonl(TABLE.select(["label", "id"]).take(np.arange(150)[::-1]), "labels.jsonl")
    clean("features.parquet", "labels.jsonl", "--corrected", "out.jsonl", fox_and_drop())
    assert read_jsonl("out.jsonl")["label"].to_pylist()[::-1] == expected_labels()


def test_numpy_files():
    np.savez("in.npz", X=X, y=Y.astype(np.int8))
    clean("in.npz", "--corrected", "out.npz")
    with np.load("out.npz") as out:
        assert np.array_equal(out["X"], X)
        assert (out["y"].dtype, out["y"].tolist()) == (np.int8, TRUTH.tolist())
    np.save("X.npy", X)
    np.save("y.npy", NAMES[Y])
    clean("X.npy", "y.npy", "--corrected", "out.npy")
    assert np.load("out.npy").tolist() == NAMES[TRUTH].tolist()


@pytest.fixture
def with_class_label():
    labels = np.where(np.arange(150) == 0, -1, Y)
    label_type = datasets.ClassLabel(names=[*NAMES.tolist(), "unused"])
    dataset = datasets.Dataset.from_dict({"e": X, "label": labels})
    return dataset.cast_column("label", label_type)


@pytest.mark.parametrize("path", ["in", "in.parquet"])
def test_class_labels_have_their_names(with_class_label, path, capsys):
    (with_class_label.save_to_disk if path == "in" else with_class_label.to_parquet)(path)
    for _ in range(2):  # The second replaces the first.
        clean(path, "--corrected", "out", "-o", "findings.parquet", fox_and_drop())
    assert f"{NAMES[Y[5]]} -> {NAMES[TRUTH[5]]}" in capsys.readouterr().out
    assert pd.read_parquet("findings.parquet").suggested[0] == NAMES[TRUTH[0]]
    out = datasets.load_from_disk("out")
    assert out.features["label"].names == [*NAMES, "unused", "fox"]
    assert out.features["e"] == with_class_label.features["e"]
    assert out["label"][:] == [-1, *TRUTH[1:7], 4, TRUTH[8], *TRUTH[10:]]


def test_decisions_of_format_1_on_a_class_labels_numbers_still_apply(with_class_label):
    with_class_label.to_parquet("in.parquet")
    entry = {"row": 7, "given": str(Y[7]), "suggested": str((Y[7] + 1) % 3), "decision": "accept"}
    Path("d.json").write_text(
        json.dumps({"annreg_decisions": 1, "n_rows": 150, "decisions": [entry]})
    )
    clean("in.parquet", "--corrected", "out.parquet", "--decisions", "d.json")
    assert pd.read_parquet("out.parquet").label[7] == (Y[7] + 1) % 3


def test_a_dataset_in_python(with_class_label):
    backwards = with_class_label.select(range(149, -1, -1))
    for features in backwards["e"], backwards.select_columns("e"):
        found = annreg.find_label_issues(features, backwards["label"])
        assert found.labels[::-1].tolist() == [-1, *TRUTH[1:]]
    found.save("saved")
    assert f"{NAMES[Y[5]]} -> {NAMES[TRUTH[5]]}" in str(annreg.load("saved"))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("splits", "Name one, such as splits/train"),
        ("splits/train --corrected splits", "would change an input"),
        ("splits/train --corrected notes", "not just a saved dataset"),
        ("splits/train --corrected out.xlsx", "cannot write out.xlsx"),
        ("splits/train --corrected out.npy", "can hold one column"),
        ("splits/train --reviewed-only", "--corrected"),
        ("texts.jsonl", "--embed"),
        ("mixed.jsonl", "line 3 of mixed.jsonl"),
        ("cut.jsonl", "line 150 of cut.jsonl"),
        ("cut.feather", "not an Arrow or Feather file"),
    ],
)
def test_mistakes_name_the_cause(with_class_label, command, message, capsys):
    datasets.DatasetDict(train=with_class_label, test=with_class_label).save_to_disk("splits")
    Path("notes").mkdir()
    Path("notes/mine.txt").touch()
    write_jsonl(TABLE.select(["note", "label"]), "texts.jsonl")
    Path("mixed.jsonl").write_text('{"label": 1}\n\n{"label": "a"}\n{"label": 2}\n')
    for suffix in ".jsonl", ".feather":
        FORMATS[suffix][0](TABLE, f"cut{suffix}")
        Path(f"cut{suffix}").write_bytes(Path(f"cut{suffix}").read_bytes()[:-30])
    assert main(["clean", *command.split()]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("suffix", [".parquet", ".feather", ".jsonl", ".csv"])
@pytest.mark.parametrize("has_vectors", [True, False])
def test_features_beyond_the_budget_go_to_a_file(suffix, has_vectors, monkeypatch):
    for reader in jsonl, csv_table:
        monkeypatch.setattr(reader, "PIECE_CHARACTERS", 100_000)
    monkeypatch.setattr("annreg.files.tables.BLOCK_VALUES", 10_000)
    large = np.random.default_rng(0).integers(999, size=(20_000, 20)) / 8
    columns = {"e": large.tolist()} if has_vectors else {f"x{i}": large[:, i] for i in range(20)}
    table, path = pa.table(columns | {"label": ["a", "b"] * 10_000}), f"in{suffix}"
    if suffix == ".csv":
        pd.DataFrame(table.to_pydict()).to_csv(path, index=False)
    else:
        FORMATS[suffix][0](table, path)

    in_arrow = pa.total_allocated_bytes()
    tracemalloc.start()
    data = read_data(Path(path), None, Columns(), TextOptions(), Workspace(0, None), None)
    in_numpy = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert in_numpy + pa.total_allocated_bytes() - in_arrow < large.nbytes / 3
    assert np.array_equal(data.X, large)


def test_a_file_without_quotes_cannot_take_a_label_with_its_separator(noisy, capsys):
    X, y, _ = noisy
    pd.DataFrame(X).add_prefix("x").assign(label=[f"c{each}" for each in y]).to_csv(
        "data.csv", index=False
    )
    Path("decisions.tsv").write_text("row\tlabel\n0\tc1, or c2\n")
    command = ["clean", "data.csv", "--no-quotes", "--decisions", "decisions.tsv"]
    assert main([*command, "--corrected", "fixed.csv"]) == 2
    assert "without quotes cannot hold 'c1, or c2'" in capsys.readouterr().err
    assert not Path("fixed.csv").exists()
