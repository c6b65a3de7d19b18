"""The findings table, and the checks on where files go."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from annreg.files.dataset import Data
from annreg.results.issues import LabelIssues
from annreg.runtime.atomic import replacing

FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"  # noqa: RUF001
PLAIN_NUMBER = r"^[+-]?\d+(\.\d+)?$"


def _within(path: Path, other: Path) -> bool:
    """Whether ``path`` is ``other``, under any name, or lies inside it."""
    if path.exists() and other.exists() and path.samefile(other):
        return True
    return path.resolve().is_relative_to(other.resolve())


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
            tempfile.TemporaryFile(dir=target.parent).close()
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


def _as_text(column: Any) -> Any:
    """An apostrophe stops a spreadsheet from running text as a formula."""
    if (
        pa.types.is_integer(column.type)
        or pa.types.is_floating(column.type)
        or column.type == pa.bool_()
    ):
        return column
    try:
        text = column.cast(pa.string())
    except pa.ArrowException:  # Lists, and bytes that are not text.
        text = pa.array(
            [None if value is None else str(value) for value in column.to_pylist()], pa.string()
        )
    risky = pc.and_not(
        pc.match_substring_regex(text, FORMULA), pc.match_substring_regex(text, PLAIN_NUMBER)
    )
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)


def write_table(table: pa.Table, path: Path) -> None:
    with replacing(path) as file:
        if path.suffix.lower() == ".parquet":
            pyarrow.parquet.write_table(table, file)
        else:
            names = _as_text(pa.array(table.column_names)).to_pylist()
            pyarrow.csv.write_csv(pa.table(list(map(_as_text, table.columns)), names), file)
