"""Applying the decisions that a reviewer downloaded from a report."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

FORMAT = 1


def label_text(label: Any) -> str:
    """A label as reports and decisions spell it. 3.0 is 3, since a gap turns integers to floats."""
    label = label.item() if isinstance(label, np.number) else label
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _read(path: Path, n_rows: int) -> list[tuple[Any, ...]]:
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}. Download the decisions from the report.")
    try:
        stored = json.loads(path.read_bytes())
        version, made_for = stored["annreg_decisions"], stored["n_rows"]
        keys = "row", "id", "given", "suggested", "decision"
        entries = [tuple(entry[key] for key in keys) for entry in stored["decisions"]]
    except (ValueError, KeyError, TypeError):
        raise ValueError(f"{path} is not a decisions file. Download one from the report.") from None
    if version != FORMAT:
        raise ValueError(f"{path} has format {version}, from a newer annreg. Upgrade to use it.")
    if made_for != n_rows:
        raise ValueError(
            f"{path} was made for {made_for} rows, not these {n_rows}. Use the same input."
        )
    return entries


def apply_decisions(paths: Sequence[Path], labels: Any, ids: Any) -> tuple[Any, np.ndarray | None]:
    """The Arrow column of labels after the decisions, and each row's decision or ""."""
    if not paths:
        return labels, None
    distinct = pc.unique(labels.drop_null())
    first_rows = pc.index_in(distinct, labels).to_pylist()
    row_with = dict(zip(map(label_text, distinct.to_pylist()), first_rows, strict=True))
    source, decisions = np.arange(len(labels)), np.full(len(labels), "", "U6")
    for path in paths:
        for row, id_, given, suggested, decision in _read(path, len(labels)):
            if (
                type(row) is not int
                or not 0 <= row < len(labels)
                or decision not in ("accept", "reject")
            ):
                raise ValueError(f"{path} has an invalid entry for row {row!r}. Download it again.")
            same_id = id_ is None or ids is None or id_ == label_text(ids[row].as_py())
            if not same_id or label_text(labels[row].as_py()) != given or suggested not in row_with:
                raise ValueError(
                    f"{path} does not fit this data: it expects the label {given!r} in row {row}"
                    f"{f' (id {id_})' if id_ else ''}. Use the input that the report was made from."
                )
            source[row] = row_with[suggested] if decision == "accept" else row
            decisions[row] = decision
    return labels.take(source), decisions
