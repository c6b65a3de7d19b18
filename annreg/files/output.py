"""The findings table, and the checks on where files go."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from annreg.files.arrow_types import as_text
from annreg.files.dataset import Data
from annreg.files.spreadsheet import guarded
from annreg.inputs.labels import UNLABELLED
from annreg.results.issues import LabelIssues
from annreg.runtime.atomic import replacing


def _real(path: Path) -> Path:
    """Unlike ``Path.resolve``, this does not raise on a loop of links."""
    return Path(os.path.realpath(path))


def _within(path: Path, other: Path) -> bool:
    """Whether ``path`` is ``other``, under any name, or lies inside it."""
    if path.exists() and other.exists() and path.samefile(other):
        return True
    return _real(path).is_relative_to(_real(other))


def check_targets(
    table: Path | None, others: Sequence[Path | None], inputs: Sequence[Path | None]
) -> None:
    """Fail now, not after the computation."""
    targets = [path for path in (table, *others) if path]
    for place, target in enumerate(targets):
        if any(source and _within(target, source) for source in inputs):
            raise ValueError(f"Writing {target} would change an input. Choose another path.")
        if any(_within(target, earlier) for earlier in targets[:place]):
            raise ValueError(f"{target} is named for two outputs. Give each its own path.")
        if target.exists() and not target.is_file():
            raise ValueError(f"{target} is a folder or a device. Name a file.")
        try:
            tempfile.TemporaryFile(dir=_real(target).parent).close()
        except OSError as error:
            raise ValueError(
                f"Cannot write {target}: {error.strerror}. Choose another folder."
            ) from None
    if table and table.suffix.lower() not in (".csv", ".parquet"):
        raise ValueError(f"The output {table} must end in .csv or .parquet.")


def _relabelled(found: LabelIssues, column: Any, to_suggest: np.ndarray | bool) -> Any:
    """The label column, in its own type, with the reviews and these rows' suggestions."""
    given, n_given_classes = found.state.labels, len(found.posterior.classes)
    codes = np.where(found.is_reviewed, found.state.answers, found.verdicts.alternative)
    changed = found.is_reviewed | to_suggest
    source = given.rows_labelled_as(changed, codes)
    if added := found.classes[n_given_classes:].tolist():  # No row of the column has these.
        is_added = changed & (codes >= n_given_classes)
        source[is_added] = len(column) + codes[is_added] - n_given_classes
        pieces = getattr(column, "chunks", [column])
        column = pa.chunked_array([*pieces, pa.array(added).cast(column.type)])
    # A dropped row is unlabelled in the column's own way, such as -1, if it has one.
    is_null = found.is_dropped & np.all(given.codes != UNLABELLED)
    return column.take(pa.array(source, mask=is_null))


def _decision_names(found: LabelIssues) -> np.ndarray:
    is_kept = found.state.answers == found.state.labels.codes
    cases = [~found.is_reviewed, found.is_dropped, is_kept]
    return np.select(cases, ["", "drop", "reject"], "accept")


def findings_table(found: LabelIssues, data: Data, with_decisions: bool) -> pa.Table:
    """The verdicts are on ``label``, which is right in a reviewed row."""
    is_unlabelled = found.state.labels.codes == UNLABELLED
    columns: dict[str, Any] = found.columns() | {
        "label": _relabelled(found, data.labels, to_suggest=False),
        "is_issue": found.is_issue & ~found.is_reviewed,
        "error_probability": np.where(found.is_reviewed, 0, found.error_probability),
        "suggested": _relabelled(found, data.labels, found.is_issue | is_unlabelled),
        "cleaned": _relabelled(found, data.labels, found.is_issue),
    }
    if with_decisions:
        columns |= {"original_label": data.labels, "decision": _decision_names(found)}
    for role, name in data.names.items():
        columns[f"input_{name}" if name in columns else name] = data.carried[role]
    return pa.table(columns)


def _for_csv(column: Any) -> Any:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean
    return column if any(test(column.type) for test in tests) else guarded(as_text(column))


def write_table(table: pa.Table, path: Path) -> None:
    with replacing(path) as file:
        if path.suffix.lower() == ".parquet":
            pyarrow.parquet.write_table(table, file)
        else:
            names = _for_csv(pa.array(table.column_names)).to_pylist()
            pyarrow.csv.write_csv(pa.table(list(map(_for_csv, table.columns)), names), file)
