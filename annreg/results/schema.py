"""The names under which results are stored. docs/file-format.md describes them.

The names on the left are in users' files and never change. The attributes on the right may.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from annreg.accuracy import Accuracy
from annreg.inputs.labels import UNLABELLED, Labels
from annreg.results.archive import Archive

FORMAT = 2

ACCURACY = {
    name: name
    for name in (
        "method",
        "n_rows",
        "mean_error",
        "mean_error_interval",
        "p99_error",
        "label_agreement",
        "neighbor_recall",
        "search_error",
        "truncation_error",
    )
}
LABELS = {"classes": "classes", "codes": "codes"}
SUMS = {
    "share": "proba",
    "columns": "columns",
    "own_share": "own_proba",
    "log_total": "log_total",
    "neighbors": "neighbors",
    "distances": "distances",
}
VERDICTS = {
    "error_probability": "error_probability",
    "belief": "belief",
    "candidates": "candidates",
    "alternative": "alternative",
}
ISSUES = {
    "is_issue": "is_issue",
    "outlier_score": "outlier_score",
    "duplicate_group": "duplicate_group",
    "duplicate_conflict": "duplicate_conflict",
    "trusted": "trusted",
}


def entries_of(record: object, names: Mapping[str, str]) -> dict[str, Any]:
    return {stored: getattr(record, attribute) for stored, attribute in names.items()}


def fields_from(entries: Archive | Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    return {attribute: entries[stored] for stored, attribute in names.items()}


def read_accuracy(header: Mapping[str, Any]) -> Accuracy:
    fields = fields_from(header["accuracy"], ACCURACY)
    fields["mean_error_interval"] = tuple(fields["mean_error_interval"])
    return Accuracy(**fields)


def read_labels(archive: Archive) -> Labels:
    fields = fields_from(archive, LABELS)
    given = fields["classes"][fields["codes"]]
    if (unlabelled := fields["codes"] == UNLABELLED).any():
        given[unlabelled] = None  # NumPy stores this as NaN or NaT where the type has one.
    return Labels(given, **fields)


def index_entries(index: Any) -> dict[str, np.ndarray]:
    """Of a pandas index, or of None."""
    if index is None:
        return {}
    levels = {f"index_{i}": np.asarray(index.get_level_values(i)) for i in range(index.nlevels)}
    return {"index_names": np.fromiter(index.names, object), **levels}


def read_index(archive: Archive) -> Any:
    if not (n_levels := archive.header["index_levels"]):
        return None
    import pandas as pd

    levels = [archive[f"index_{level}"] for level in range(n_levels)]
    index = pd.MultiIndex.from_arrays(levels, names=list(archive["index_names"]))
    return index if n_levels > 1 else index.get_level_values(0)
