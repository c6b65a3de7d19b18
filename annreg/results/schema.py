"""The names under which results are stored. docs/file-format.md describes them.

The names on the left are in users' files and never change. The attributes on the right may.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import scipy.sparse

from annreg.accuracy import Accuracy
from annreg.inputs.forms import Form
from annreg.inputs.labels import UNLABELLED, Labels
from annreg.results.archive import Archive

FORMAT = 4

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
LABELS = {"given": "given", "classes": "classes", "codes": "codes"}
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
    "reliability": "reliability",
    "log_prior": "log_prior",
}
FIRST_VERDICTS = {f"first_{stored}": attribute for stored, attribute in VERDICTS.items()}
ISSUES = {"is_issue": "is_issue", "outlier_score": "outlier_score"}
AGAINST = {name: name for name in ("duplicate_of", "is_outlier", "neighbor_codes")}
ESTIMATES = {name: name for name in ("kernel_estimate", "estimate", "spread")}
SPARSE = "data", "indices", "indptr", "shape"
STATE = {
    "duplicate_group": "duplicate_group",
    "duplicate_conflict": "duplicate_conflict",
    "trusted": "trusted",
    "blank_rows": "blank_rows",
}
REVIEWS = {"review_rows": "rows", "review_codes": "codes", "review_in_bulk": "in_bulk"}
DRAWS = {
    "draw_rows": "rows",
    "draw_probability": "probability",
    "draw_error_probability": "error_probability",
    "draw_likeliest": "likeliest",
    "draw_doubt": "doubt",
}
ROUND = {
    name: name for name in ("predicted_total", "n_earlier_reviews", "n_reached", "idle_reviews")
}


def entries_of(record: object, names: Mapping[str, str]) -> dict[str, Any]:
    return {stored: getattr(record, attribute) for stored, attribute in names.items()}


def fields_from(entries: Archive | Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    return {attribute: entries[stored] for stored, attribute in names.items()}


def read_accuracy(header: Mapping[str, Any]) -> Accuracy:
    fields = fields_from(header["accuracy"], ACCURACY)
    fields["mean_error_interval"] = tuple(fields["mean_error_interval"])
    return Accuracy(**fields)


def sparse_entries(name: str, matrix: scipy.sparse.csr_array) -> dict[str, np.ndarray]:
    return {f"{name}_{part}": np.asarray(getattr(matrix, part)) for part in SPARSE}


def read_sparse(archive: Archive, name: str) -> scipy.sparse.csr_array:
    *arrays, shape = (archive[f"{name}_{part}"] for part in SPARSE)
    matrix = scipy.sparse.csr_array(tuple(arrays), tuple(shape))
    matrix.check_format()
    return matrix


def form_entries(form: Form | None, name: str) -> dict[str, np.ndarray]:
    if form is None:
        return {}
    return {name: np.array([form.container, form.dtype]), f"{name}_columns": form.columns}


def read_form(archive: Archive, name: str) -> Form | None:
    if name not in archive:
        return None
    container, dtype = archive[name].tolist()
    return Form(container, dtype, archive[f"{name}_columns"])


def read_labels(archive: Archive) -> Labels:
    if "given" in archive:
        return Labels(
            **fields_from(archive, LABELS),
            marker=archive.header["marker"],
            names=tuple(archive.header.get("class_names", ())),
            form=read_form(archive, "form"),
        )
    classes, codes = archive["classes"], archive["codes"]
    given = classes[codes]
    if (unlabelled := codes == UNLABELLED).any():
        given[unlabelled] = None  # NumPy stores this as NaN or NaT where the type has one.
    return Labels(given, classes, codes)


def _level_entries(name: str, level: Any) -> dict[str, np.ndarray]:
    """NumPy has no nullable, categorical or zoned types, so the pandas type is stored beside."""
    import pandas as pd

    if isinstance(level.dtype, pd.CategoricalDtype):
        codes = {name: level.codes, f"{name}_ordered": np.array(level.ordered)}
        return codes | _level_entries(f"{name}_categories", level.categories)
    entries = {
        name: np.asarray(level if isinstance(level.dtype, np.dtype) else level.astype(object))
    }
    with suppress(TypeError, NotImplementedError):  # A few types cannot be made from their names.
        entries[f"{name}_dtype"] = np.array(str(pd.api.types.pandas_dtype(str(level.dtype))))
    if frequency := getattr(level, "freqstr", None):
        entries[f"{name}_freq"] = np.array(frequency)
    return entries


def _read_level(archive: Archive, name: str) -> Any:
    import pandas as pd

    if f"{name}_ordered" in archive:
        categories = _read_level(archive, f"{name}_categories")
        ordered = archive[f"{name}_ordered"].item()
        return pd.CategoricalIndex(pd.Categorical.from_codes(archive[name], categories, ordered))
    dtype = archive[f"{name}_dtype"].item() if f"{name}_dtype" in archive else None
    level = pd.Index(archive[name], dtype=dtype, tupleize_cols=False)
    if f"{name}_freq" in archive:
        with suppress(ValueError):  # The name of a custom calendar leaves out its holidays.
            level = type(level)(level, freq=archive[f"{name}_freq"].item())
    return level


def index_entries(index: Any) -> dict[str, np.ndarray]:
    """Of a pandas index, or of None."""
    if index is None:
        return {}
    entries = {"index_names": np.fromiter(index.names, object)}
    unnamed = index.set_names([None] * index.nlevels)  # Or a level's number could match a name.
    for level in range(index.nlevels):
        entries |= _level_entries(f"index_{level}", unnamed.get_level_values(level))
    return entries


def read_index(archive: Archive) -> Any:
    if not (n_levels := archive.header["index_levels"]):
        return None
    import pandas as pd

    levels = [_read_level(archive, f"index_{level}") for level in range(n_levels)]
    index = pd.MultiIndex.from_arrays(levels) if n_levels > 1 else levels[0]
    return index.set_names(list(archive["index_names"]))
