"""The label columns of a file as y, with what the user should be told about them."""

from typing import Any, NamedTuple

import pyarrow as pa

from annreg.files import hugging_face, label_choice, label_layout
from annreg.files.label_layout import LabelLayout
from annreg.files.label_list import read_label_list
from annreg.files.names import LABEL
from annreg.files.roles import Columns
from annreg.files.source import UNNAMED, Source
from annreg.files.tables import table_source
from annreg.inputs.messages import naming_damage
from annreg.runtime.workspace import Workspace


def require_same_rows(n_found: int, what: str, source: Source, table: Source, n_rows: int) -> None:
    if n_found != n_rows:
        hint = " If its first line is a header, name it with --label-column."
        raise ValueError(
            f"{table.path} has {n_rows:,} rows but {source.path} has {n_found:,} {what}. "
            f"They must match row for row.{hint if source.is_list and n_found > n_rows else ''}"
        )


def _read_labels(home: Source, label: str, labels: Any) -> tuple[Any, list[str]]:
    """Also the names of a ClassLabel's classes, which replace its numbers."""
    with naming_damage(home.path, "a table whose labels fit their ClassLabel"):
        if class_names := hugging_face.class_names(home.metadata, label):
            labels = label_choice.named_classes(labels, class_names)
    return label_choice.as_labels(labels), class_names


class LabelColumns(NamedTuple):
    layout: LabelLayout
    name: str  # of the columns, as the file has it
    table: Source  # that holds them
    class_names: list[str]
    warnings: list[str]


def read_by_row(
    home: Source,
    table: Source,
    values: dict[str, Any],
    columns: Columns,
    n_rows: int,
    workspace: Workspace,
) -> LabelColumns:
    """From the label columns, which have a line for each row."""
    (name, labels), *others = values.items()
    warnings: list[str] = []
    if home.is_list:
        name, labels, doubts = read_label_list(home.path, labels, columns.label, n_rows)
        warnings += doubts
    require_same_rows(len(labels), "labels", home, table, n_rows)
    if others:
        by_name = {name: _read_labels(home, name, each)[0] for name, each in values.items()}
        return LabelColumns(
            label_layout.of_columns(by_name, columns.task), ", ".join(values), home, [], warnings
        )
    labels, class_names = _read_labels(home, name, labels)
    if home.is_list or name == UNNAMED:  # Its lines are no table yet.
        home = table_source(home.path, pa.table({name or LABEL: labels}), workspace)
    layout = label_layout.of_one_column(labels, name or LABEL, columns.task, columns.unlabelled)
    return LabelColumns(layout, name, home, class_names, warnings)
