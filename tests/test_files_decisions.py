import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from annreg.cli import commands
from annreg.cli.main import main
from annreg.review.decisions import read_reviews

STORED = Path(__file__).parent / "stored"
ROWS = np.arange(40)
# The stored decisions were made for these rows. Never change them, or the stored files.
X = np.column_stack([ROWS // 20 * 10 + ROWS % 5 / 4, ROWS % 7 / 8])
TABLE = pd.DataFrame(X, columns=["a", "b"]).assign(label=["cat"] * 20 + ["dog"] * 20)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def apply(table, *files):
    table.to_csv("data.csv", index=False)
    decisions = [word for file in files for word in ("--decisions", str(file))]
    return main(["clean", "data.csv", "-o", "out.parquet", *decisions])


def decided():
    out = pd.read_parquet("out.parquet").fillna("none")
    reviewed = out[out.decision != ""]
    return reviewed[["row", "label", "cleaned", "decision"]].to_numpy().tolist()


def write(name, *entries):
    stored = {"annreg_decisions": 2, "fingerprint": "f", "n_rows": 3, "decisions": entries}
    Path(name).write_text(json.dumps(stored))
    return Path(name)


def test_format_1_applies_with_a_warning(capsys):
    assert apply(TABLE, STORED / "decisions-1.json") == 0
    assert decided() == [[3, "dog", "dog", "accept"], [25, "dog", "dog", "reject"]]
    assert "no fingerprint" in capsys.readouterr().err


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
    monkeypatch.setattr(commands, "find_label_issues", pytest.fail)
    assert apply(TABLE.assign(a=other[:, 0], b=other[:, 1]), STORED / "decisions-2.json") == 2
    assert "fingerprint" in capsys.readouterr().err


def test_later_rounds_override_and_labels_keep_their_type():
    first = write(
        "a", {"row": 2, "given": "7", "label": "5"}, {"row": 0, "given": None, "label": "7"}
    )
    second = write("b", {"row": 2, "given": "5", "label": "9"})
    reviews = read_reviews([first, second], pa.array([None, 5, 7], pa.int8()), None, lambda: "f")
    assert reviews.rows.tolist() == [0, 2]
    assert reviews.labels == pa.array([7, 9], pa.int8())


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
    with pytest.raises(ValueError, match=message):
        read_reviews([write("a", entry)], pa.array([5, 5, 7]), pa.array(list("abc")), lambda: "f")
