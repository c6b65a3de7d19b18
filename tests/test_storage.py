import datetime
import json
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import annreg
from tests.samples import blobs

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize(
    "names",
    [["a", "b", "c"], [7, "7", None], [1.5, 2.5, np.nan], [datetime.date(2020, 1, 1), b"x", True]],
)
def test_round_trip(tmp_path, names):
    X, y = blobs(200, n_classes=3)
    index = pd.MultiIndex.from_arrays([np.arange(200) // 2, ["x", "y"] * 100], names=["n", None])
    found = annreg.find_label_issues(
        X, pd.Series([names[code] for code in y], index), method="approx"
    ).with_top(5)
    found.save(tmp_path / "found")
    loaded = annreg.load(tmp_path / "found")
    pd.testing.assert_frame_equal(loaded.to_frame(), found.to_frame())
    assert_array_equal(loaded.soft_labels, found.soft_labels)
    assert (loaded.posterior.accuracy, loaded.posterior.effort) == (
        found.posterior.accuracy,
        found.posterior.effort,
    )
    found.posterior.save(tmp_path / "post")
    assert_array_equal(annreg.load(tmp_path / "post").proba, found.posterior.proba)


def reloaded(found, tmp_path):
    found.save(tmp_path / "found")
    return annreg.load(tmp_path / "found")


ROWS = np.arange(60)
TIMES = pd.date_range("2024-03-30", periods=60, freq="h", tz="Europe/Paris", unit="ns")
INDEXES = {
    "nullable": pd.Index([None, *(2**60 + ROWS[1:]).tolist()], dtype="Int64", name="id"),
    "unsigned": pd.Index([None, *(2**63 + row for row in range(59))], dtype="UInt64"),
    "arrow": pd.Index(ROWS, dtype="int32[pyarrow]"),
    "string": pd.Index([None, *map(str, ROWS[1:])], dtype="string"),
    "objects": pd.Index(list(map(str, ROWS)), dtype=object),
    "period": pd.period_range("2020-01", periods=60, freq="M"),
    "zoned": TIMES + pd.Timedelta(1, "ns"),
    "timedelta": pd.timedelta_range(0, periods=60, freq="s"),
    "interval": pd.interval_range(0, 60, closed="left"),
    "binned": pd.CategoricalIndex(pd.cut(ROWS, [5, 20, 70, 90])),
    "uuid": pd.Index([uuid.UUID(int=row) for row in range(60)]),
    "tuples": pd.Index([(row, "a") for row in range(60)], tupleize_cols=False, name=("a", 1)),
    "levels": pd.MultiIndex.from_arrays([pd.array(ROWS, "Int8"), TIMES], names=[1, 0]),
}


@pytest.mark.parametrize("name", INDEXES)
def test_indexes_keep_their_type(tmp_path, name):
    X, y = blobs(60, n_classes=3)
    found = annreg.find_label_issues(X, pd.Series(y, INDEXES[name]))
    pd.testing.assert_frame_equal(reloaded(found, tmp_path).to_frame(), found.to_frame())


@pytest.mark.parametrize(
    "classes",
    [
        pd.cut([1, 2, 3, np.nan], 3),
        pd.cut(TIMES[:4], 3),
        pd.PeriodIndex(["2020Q1", "2020Q2", "2020Q3", None], freq="Q"),
        pd.array([2**60 + 1, 2**60 + 2, 2**60 + 3, None], "Int64"),
        TIMES[:4],
    ],
    ids=lambda classes: str(classes.dtype),
)
def test_labels_keep_their_type(tmp_path, classes):
    X, y = blobs(60)
    found = annreg.find_label_issues(X, pd.Series(classes[y]))
    loaded = reloaded(found, tmp_path)
    assert list(map(repr, loaded.labels)) == list(map(repr, found.labels))
    assert list(map(repr, loaded.classes)) == list(map(repr, found.classes))


def test_saving_keeps_a_link_and_the_permissions(found, tmp_path):
    private, link = tmp_path / "private", tmp_path / "link"
    private.touch(0o600)
    link.symlink_to(private)
    found.save(link)
    assert link.is_symlink()
    assert private.stat().st_mode & 0o777 == 0o600
    assert len(annreg.load(private)) == len(found)


def test_damage_anywhere_names_the_file_or_is_harmless(tmp_path):
    content = (STORED / "format-1.annreg").read_bytes()
    whole, messages = annreg.load(STORED / "format-1.annreg").to_frame(), []
    for place in range(0, len(content), 37):
        (tmp_path / "hit").write_bytes(content[:place] + b"\xff" * 4 + content[place + 4 :])
        try:
            assert annreg.load(tmp_path / "hit").to_frame().equals(whole)
        except ValueError as error:
            messages.append(str(error))
    assert messages
    assert all("hit" in message and "damaged" in message for message in messages)


def test_format_1_opens_whole(tmp_path):
    """Never write this file again: it stands for the files that users have."""
    found = annreg.load(STORED / "format-1.annreg")
    frame = found.to_frame()
    assert frame.index[frame.is_issue].tolist() == ["r0"]
    assert frame.loc["r0", ["label", "suggested"]].tolist() == ["dog", "cat"]
    assert frame.loc["r59", "suggested"] == "dog"
    assert found.classes.tolist() == ["cat", "dog"]
    assert_allclose(found.soft_labels.sum(axis=1), 1)
    assert found.posterior.neighbors.shape == (60, 4)
    assert found.with_top(3).is_issue.sum() == 3
    assert "dog" in found.report(tmp_path / "report.html").read_text()


def test_other_files_are_refused(tmp_path):
    (tmp_path / "cut").write_bytes((STORED / "format-1.annreg").read_bytes()[:2000])
    np.savez(tmp_path / "pickled", header=np.array({}, object))
    np.savez(tmp_path / "newer", header=json.dumps({"format": 99}))
    for name, message in [
        ("cut", "damaged"),
        ("pickled.npz", "not a saved"),
        ("newer.npz", "Upgrade"),
    ]:
        with pytest.raises(ValueError, match=message):
            annreg.load(tmp_path / name)


def test_format_2_opens_whole_and_goes_on():
    """Never write this file again either."""
    X = blobs(60, 4, 2, separation=3)[0]
    found = annreg.load(STORED / "format-2.annreg", X=X)
    assert found.classes.tolist() == ["cat", "dog", "bird"]
    assert found.labels[1] == "bird"
    assert found.to_frame().index[found.is_dropped].tolist() == ["r2"]
    assert found.noise_rate_interval is not None
    rows = found.to_review(5)
    assert not found.is_reviewed[rows].any()
    assert found.with_reviews(rows, "cat").is_reviewed.sum() == found.is_reviewed.sum() + 5


def test_a_result_of_format_1_learns_once_it_has_its_x(found, noisy, tmp_path):
    X, _, truth = noisy
    found.save(tmp_path / "new")
    with np.load(tmp_path / "new") as new, np.load(STORED / "format-1.annreg") as old:
        header = json.loads(new["header"].item()) | {"format": 1}
        header = {name: header[name] for name in json.loads(old["header"].item())}
        entries = {name: new[name] for name in new if name in old or name == "classes"}
    np.savez(tmp_path / "old", **entries | {"header": json.dumps(header)})
    loaded = annreg.load(tmp_path / "old.npz", X=X)
    rows = loaded.to_review(40)
    assert np.mean(loaded.with_reviews(rows, truth[rows]).labels != truth) < 0.005
    with pytest.raises(ValueError, match="not the one"):
        annreg.load(tmp_path / "old.npz", X=X[::-1])
