"""The table with a verdict on each row."""

from typing import Any

import numpy as np
import pyarrow as pa

from annreg.files.dataset import Data
from annreg.files.relabelling import Relabelling
from annreg.inputs.labels import UNLABELLED
from annreg.results.issues import LabelIssues


def relabelling(found: LabelIssues, data: Data, to_suggest: np.ndarray | bool) -> Relabelling:
    """The reviews, and these rows' suggestions."""
    given = found.state.labels
    codes = np.where(found.is_reviewed, found.state.answers, found.verdicts.alternative)
    changed = (found.is_reviewed | to_suggest) & (codes != given.codes)
    absent = np.setdiff1d(codes[changed & (codes >= 0)], given.codes)
    is_added, has_unlabelled = changed & np.isin(codes, absent), UNLABELLED in given.codes
    # A dropped row is unlabelled in the column's own way, such as -1, if it has one.
    source = given.rows_labelled_as(changed & ~is_added & ((codes >= 0) | has_unlabelled), codes)
    source[is_added] = len(source) + np.searchsorted(absent, codes[is_added])
    return Relabelling(data.label_name, source, given.classes[absent].tolist(), ~found.is_dropped)


def _decision_names(found: LabelIssues) -> np.ndarray:
    is_kept = found.state.answers == found.state.labels.codes
    cases = [~found.is_reviewed, found.is_dropped, is_kept]
    return np.select(cases, ["", "drop", "reject"], "accept")


def findings_table(found: LabelIssues, data: Data, with_decisions: bool) -> pa.Table:
    """The verdicts are on ``label``, which is right in a reviewed row."""
    is_unlabelled = found.state.labels.codes == UNLABELLED

    def labels(to_suggest: np.ndarray | bool) -> pa.ChunkedArray:
        is_null = found.is_dropped & ~is_unlabelled.any()
        return relabelling(found, data, to_suggest).applied_to(data.labels, is_null)

    columns: dict[str, Any] = found.columns() | {
        "label": labels(False),
        "is_issue": found.is_issue & ~found.is_reviewed,
        "error_probability": np.where(found.is_reviewed, 0, found.error_probability),
        "suggested": labels(found.is_issue | is_unlabelled),
        "cleaned": labels(found.is_issue),
        "sample_weight": np.where(found.is_reviewed, ~found.is_dropped, found.sample_weight),
    }
    if with_decisions:
        columns |= {"original_label": data.labels, "decision": _decision_names(found)}
    # One column may have two roles. Images that the table itself holds are not repeated.
    carried = {name: data.carried[role] for role, name in data.names.items()}
    for name, values in carried.items():
        if not pa.types.is_struct(values.type):
            columns[f"input_{name}" if name in columns else name] = values
    return pa.table(columns)
