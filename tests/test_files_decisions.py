import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from annreg.cli import job
from annreg.cli.main import main
from annreg.inputs.labels import as_labels
from annreg.review.decisions import parse_decisions
from annreg.review.spelling import Spelling

STORED = Path(__file__).parent / "stored"
ROWS = np.arange(40)
# The stored decisions were made for these rows. Never change them, or the stored files.
X = np.column_stack([ROWS // 20 * 10 + ROWS % 5 / 4, ROWS % 7 / 8])
TABLE = pd.DataFrame(X, columns=["a", "b"]).assign(label=["cat"] * 20 + ["dog"] * 20)


pytestmark = pytest.mark.usefixtures("in_scratch")


def apply(table, *files):
    table.to_csv("data.csv", index=False)
    decisions = [word for file in files for word in ("--decisions", str(file))]
    return main(["clean", "data.csv", "-o", "out.parquet", *decisions])


def decided():
    out = pd.read_parquet("out.parquet").fillna("none")
    reviewed = out[out.decision != ""]
    return reviewed[["row", "label", "cleaned", "decision"]].to_numpy().tolist()


def write(name, *entries, **header):
    stored = {"annreg_decisions": 2, "fingerprint": "f", "n_rows": 3, "decisions": entries} | header
    Path(name).write_text(json.dumps(stored))
    return Path(name)


def test_format_1_applies_with_a_warning(capsys):
    assert apply(TABLE, STORED / "decisions-1.json") == 0
    assert decided() == [[3, "dog", "dog", "accept"], [25, "dog", "dog", "reject"]]
    assert "no fingerprint" in capsys.readouterr().err


def test_a_second_round_of_format_1_starts_from_the_labels_of_the_first():
    entries = (
        {"row": 3, "given": "dog", "suggested": "cat", "decision": "accept"},
        {"row": 4, "given": "cat", "suggested": "dog", "decision": "accept"},
    )
    second = write("second.json", *entries, annreg_decisions=1, n_rows=40)
    assert apply(TABLE, STORED / "decisions-1.json", second) == 0
    assert decided() == [
        [3, "cat", "cat", "reject"],
        [4, "dog", "dog", "accept"],
        [25, "dog", "dog", "reject"],
    ]


def test_a_file_without_decisions_changes_nothing():
    assert apply(TABLE, write("empty.json", fingerprint=None, n_rows=40)) == 0
    assert decided() == []


@pytest.mark.parametrize("marker", [None, -1])
@pytest.mark.parametrize("kind", [pa.int8(), pa.uint64(), pa.float32(), pa.large_string()], ids=str)
def test_label_columns_keep_their_type(kind, marker):
    if marker and kind == pa.uint64():
        kind = pa.int64()
    labels = [*(ROWS[:38] // 13).tolist(), *[marker or 2] * 2]
    column = pa.array(labels).cast(kind)
    pyarrow.parquet.write_table(pa.table({"e": list(X), "label": column}), "data.parquet")
    entries = (
        {"row": 0, "given": "0", "label": "7"},
        {"row": 1, "given": "0", "dropped": True},
        {"row": 2, "given": "0", "label": "1"},
        {"row": 38, "given": str(labels[38]), "label": "1"},
    )
    write("a.json", *entries, fingerprint=None, n_rows=40)
    assert main(["clean", "data.parquet", "-o", "out.parquet", "--decisions", "a.json"]) == 0

    out, rows = pyarrow.parquet.read_table("out.parquet"), [0, 1, 2, 38]
    expected = pa.array([7, marker, 1, 1, *labels[3:38], labels[39]]).cast(kind)
    assert out["label"].take([*rows, *range(3, 38), 39]).combine_chunks() == expected
    for name in "suggested", "cleaned":
        assert out[name].take(rows).combine_chunks() == expected[:4]
    assert out["original_label"].combine_chunks() == column
    assert out["cleaned"][39] == column[39]
    reviewed = out.take(rows).to_pydict()
    assert reviewed["decision"] == ["accept", "drop", "accept", "accept"]
    assert not any(reviewed["is_issue"] + reviewed["error_probability"])


def test_format_2_names_any_class_or_drops_the_row(capsys):
    assert apply(TABLE, STORED / "decisions-2.json") == 0
    assert decided() == [
        [3, "dog", "dog", "accept"],
        [8, "fox", "fox", "accept"],
        [25, "dog", "dog", "reject"],
        [30, "none", "none", "drop"],
    ]
    assert "decisions on 4 rows" in capsys.readouterr().err


@pytest.mark.parametrize("other", [X + 0.5, X[[1, 0, *range(2, 40)]]], ids=["values", "order"])
def test_other_features_are_refused_before_the_work(other, capsys, monkeypatch):
    monkeypatch.setattr(job, "find_label_issues", pytest.fail)
    assert apply(TABLE.assign(a=other[:, 0], b=other[:, 1]), STORED / "decisions-2.json") == 2
    assert "fingerprint" in capsys.readouterr().err


def test_format_3_has_a_line_for_each_action_and_may_end_in_half_of_one(tmp_path):
    content = (STORED / "decisions-3.jsonl").read_bytes()
    expected = [
        [3, "dog", "dog", "accept"],
        [8, "fox", "fox", "accept"],
        [30, "none", "none", "drop"],
    ]
    for variant in content, content + b'{"decisions":[{"row":5,"i', content.replace(b"\n", b"\r"):
        (tmp_path / "copy").write_bytes(variant)
        assert apply(TABLE, "copy") == 0
        assert decided() == expected


def test_a_skip_or_an_undo_leaves_another_files_decision_standing():
    def entry(row, **outcome):
        return {"row": row, "given": "cat", **outcome}

    header = {"annreg_decisions": 3, "fingerprint": None, "n_rows": 40}
    first = [entry(row, label="dog") for row in (1, 2, 3)]
    second = entry(1, skipped=True), entry(2, dropped=True), entry(2, cleared=True)
    withdrawn = first[2], entry(3, cleared=True)
    assert (
        apply(TABLE, write("a", *first, **header), write("b", *second, *withdrawn, **header)) == 0
    )
    assert decided() == [[1, "dog", "dog", "accept"], [2, "dog", "dog", "accept"]]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"row": 3, "given": "7", "label": "5"}, "row 3 is invalid"),
        ({"row": 2, "given": "7"}, "row 2 is invalid"),
        ({"row": 2, "given": "7", "label": "5", "dropped": True}, "row 2 is invalid"),
        ({"row": 2, "given": "5", "label": "5"}, "expects the label '5'"),
        ({"row": 2, "id": "b", "given": "7", "label": "5"}, "expects the id 'b'"),
        ({"row": 2, "given": "7", "label": "fox"}, "new class 'fox'"),
    ],
)
def test_entries_that_do_not_fit(entry, message):
    spelling = Spelling(as_labels([5, 5, 7], 3, None), np.array(list("abc")), "f")
    with pytest.raises(ValueError, match=message):
        parse_decisions("a", write("a", entry).read_bytes(), spelling)
