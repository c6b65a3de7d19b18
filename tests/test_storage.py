import datetime
import json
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
