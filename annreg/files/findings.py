"""The table with a verdict on each row."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from annreg.arrays import rows_with
from annreg.files.dataset import Data
from annreg.files.relabelling import Relabelling
from annreg.inputs.labels import UNLABELLED, Labels
from annreg.results.issues import LabelIssues


def _new_codes(found: LabelIssues, to_suggest: np.ndarray | bool) -> np.ndarray:
    """With the reviews, and these rows' suggestions. A dropped row has none."""
    suggested = np.where(to_suggest, found.verdicts.alternative, found.state.labels.codes)
    return np.where(found.is_reviewed, found.state.answers, suggested)


def _copying(column: str, given: np.ndarray, codes: np.ndarray, is_kept: np.ndarray) -> Relabelling:
    """What it adds are the codes that no row was given."""
    # A dropped row has the code of no label, and so takes the column's own way, such as -1.
    changed, rows, examples = codes != given, np.arange(len(given)), rows_with(codes, given)
    is_new = (examples < 0) & (codes >= 0)
    absent, place = np.unique(codes[is_new], return_inverse=True)
    examples[is_new] = len(rows) + place
    source = np.where(changed & (examples >= 0), examples, rows)
    return Relabelling(column, source, absent.tolist(), is_kept)


def relabellings(
    found: LabelIssues, data: Data, to_suggest: np.ndarray | bool
) -> list[Relabelling]:
    """For each column that holds labels."""
    given, layout, codes = found.state.labels, data.layout, _new_codes(found, to_suggest)
    if len(layout.columns) == 1:
        change = _copying(layout.columns[0], given.codes, codes, ~found.is_dropped)
        added = [layout.cell(label, given) for label in given.classes[change.added].tolist()]
        return [replace(change, added=added)]
    marks = np.array([layout.cell(label, given) for label in given.classes.tolist()], np.int8)
    marks = np.vstack([marks, np.full(len(layout.columns), UNLABELLED, np.int8)])
    return [
        _copying(name, marks[given.codes, at], marks[codes, at], ~found.is_dropped)
        for at, name in enumerate(layout.columns)
    ]


def label_column(found: LabelIssues, data: Data, to_suggest: np.ndarray | bool) -> Any:
    given = found.state.labels
    if data.layout.is_plain:
        is_null = found.is_dropped & ~np.any(given.codes == UNLABELLED)
        return relabellings(found, data, to_suggest)[0].applied_to(data.layout.y, is_null)
    return _of_codes(given, _new_codes(found, to_suggest))


def _of_codes(labels: Labels, codes: np.ndarray) -> pa.Array:
    try:
        classes = pa.array(labels.classes)
    except pa.ArrowException:  # Labels of mixed types.
        classes = pa.array(list(map(labels.text_of, labels.classes)))
    return classes.take(pa.array(codes, mask=codes < 0))


def _decision_names(found: LabelIssues) -> np.ndarray:
    is_kept = found.state.answers == found.state.labels.codes
    cases = [~found.is_reviewed, found.is_dropped, is_kept]
    return np.select(cases, ["", "drop", "reject"], "accept")


def findings_table(found: LabelIssues, data: Data, with_decisions: bool) -> pa.Table:
    """The verdicts are on ``label``, which is right in a reviewed row."""
    given, labels = found.state.labels, partial(label_column, found, data)
    columns: dict[str, Any] = found.columns() | {
        "label": labels(False),
        "is_issue": found.is_issue & ~found.is_reviewed,
        "error_probability": np.where(found.is_reviewed, 0, found.error_probability),
        "suggested": labels(found.has_suggestion),
        "cleaned": labels(found.is_changed),
        "sample_weight": np.where(found.is_reviewed, ~found.is_dropped, found.sample_weight),
    }
    if with_decisions:
        original = data.layout.y if data.layout.is_plain else _of_codes(given, given.codes)
        columns |= {"original_label": original, "decision": _decision_names(found)}
    # One column may have two roles. Images that the table itself holds are not repeated.
    carried = {name: data.carried[role] for role, name in data.names.items()}
    for name, values in carried.items():
        if not pa.types.is_struct(values.type):
            columns[f"input_{name}" if name in columns else name] = values
    return pa.table(columns)
