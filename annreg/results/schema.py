"""The names under which results are stored. docs/file-format.md describes them.

The names on the left are in users' files and never change. The attributes on the right may.
"""

from collections.abc import Mapping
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
BY_ROW = (
    *("given", "codes", "y_given", "y_codes", "vote", "first_cells", "index_0"),
    *(name for name in STATE if name != "blank_rows"),
    *(SUMS | VERDICTS | FIRST_VERDICTS | ISSUES | AGAINST | ESTIMATES),
)
OF_ONE_LENGTH = BY_ROW, REVIEWS, DRAWS, ("answer_annotators", "answer_labels")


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
