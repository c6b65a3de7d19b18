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


def findings_table(
    found: LabelIssues, data: Data, labels: Any, decisions: np.ndarray | None
) -> pa.Table:
    # Labels are taken from the input column, so that they keep its type.
    unlabelled = found.posterior.given.codes < 0
    columns: dict[str, Any] = found.columns() | {
        "label": labels,
        "suggested": labels.take(found.rows_labelled_as(found.is_issue | unlabelled)),
        "cleaned": labels.take(found.rows_labelled_as(found.is_issue)),
    }
    if decisions is not None:
        columns |= {"original_label": data.labels, "decision": decisions}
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
