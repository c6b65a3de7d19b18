"""One or two files as features, labels and the columns that are carried to the output."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from annreg.embedding.vectors import Embedded
from annreg.files import feature_choice, label_choice, label_layout
from annreg.files.alignment import Alignment, align
from annreg.files.arrow_types import comparable
from annreg.files.label_layout import LabelLayout
from annreg.files.label_reading import LabelColumns, read_by_row, require_same_rows
from annreg.files.roles import Columns, Place, label_names, locate_columns, names_without
from annreg.files.source import Source, TextOptions
from annreg.files.sources import open_source
from annreg.files.usage import Usage
from annreg.inputs.images import image_source
from annreg.runtime.workspace import Workspace


@dataclass(frozen=True)
class Data:
    X: np.ndarray
    layout: LabelLayout
    carried: dict[str, Any]  # Arrow columns, by role
    names: dict[str, str]  # their names in the input
    image_folder: Path
    usage: Usage
    table: Source  # that holds the labels
    table_rows: np.ndarray | None  # each row's place there, if that is another
    class_names: list[str]  # of a ClassLabel column
    fingerprint: str | None  # of the texts or images, if X was made from them

    def values(self, role: str) -> Any:
        """A carried column as the library takes it, or None."""
        return comparable(self.carried[role]) if role in self.carried else None

    def images(self) -> np.ndarray | None:
        return (
            _images(self.carried["image"], self.image_folder) if "image" in self.carried else None
        )


def _images(column: Any, folder: Path) -> np.ndarray:
    """Paths, or the files' bytes."""
    sources, base = map(image_source, column.to_pylist()), os.path.abspath(folder)
    paths = (os.path.join(base, each) if isinstance(each, str) else each for each in sources)
    return np.fromiter(paths, object, len(column))


def _folder_of(source: Source) -> Path:
    """Where the paths of images start."""
    return source.path if source.is_image_folder else source.path.parent


def read_data(
    path: Path,
    labels_path: Path | None,
    columns: Columns,
    text_options: TextOptions,
    workspace: Workspace,
    embed: Callable[[list[Any], bool], Embedded],
) -> Data:
    """``embed`` takes the items, and whether they are images."""
    text_options = replace(text_options, expected_names=columns.expected_names())
    table = open_source(path, text_options, workspace)
    home = open_source(labels_path, text_options, workspace) if labels_path else table
    sources = [table] if home is table else [home, table]
    # With a line for each answer, the rows are those of the features.
    annotator = label_layout.annotator_column(home, columns.task, columns.labels)
    places, embedded_role = locate_columns(columns, [table] if annotator else sources)
    taken: list[str | None] = [annotator, *(place.name for place in places.values())]
    id_name = places["id"].name if "id" in places else None
    key = label_layout.key_column(home, id_name or columns.id) if annotator else None
    labels = label_names(home, table, columns, [*taken, key])

    alignment, lines = Alignment(), None
    if key:
        alignment = Alignment(table.find(key))
        lines = label_layout.first_lines(table.column(key)) if home is table else None
    elif home is not table:
        others = [name for name in home.kinds if name not in labels]
        alignment = align(table, home, id_name and home.find(id_name), others)
    if alignment.key is not None:
        places.setdefault("id", Place(table, alignment.key))

    def column(source: Source, name: str) -> Any:
        order = lines if source is table else alignment.order
        return source.column(name) if order is None else source.column(name).take(order)

    free = names_without(table, [*taken, *labels, alignment.key])
    embedded = None
    if embedded_role:
        raw, is_image = places[embedded_role], embedded_role == "image"
        values = column(*raw)
        items = _images(values, _folder_of(raw.source)).tolist() if is_image else values.to_pylist()
        embedded = embed(items, is_image)
        features = feature_choice.Features(embedded.X, [raw.name], is_by_default=False)
    else:
        features = feature_choice.read_features(table, columns.features, free)
        features = features if lines is None else replace(features, X=features.X[lines])
    n_rows = len(features.X)
    if key and annotator:
        ids = column(table, alignment.key) if alignment.key else None
        layout = label_layout.of_answers(home, (key, annotator, labels[0]), ids, n_rows)
        read = LabelColumns(layout, labels[0], home, [], [])
    else:
        by_name = {name: column(home, name) for name in labels}
        read = read_by_row(home, table, by_name, columns, n_rows, workspace)
    carried = {role: column(*place) for role, place in places.items()}
    for role, (source, name) in places.items():
        require_same_rows(len(carried[role]), f"values of {name!r}", source, table, n_rows)

    warnings = [warning for source in sources for warning in source.warnings]
    warnings += ([embedded.warning] if embedded and embedded.warning else []) + read.warnings
    warnings += label_choice.lookalike_warnings(read.layout.distinct_texts())
    if features.is_by_default:
        classes = read.layout.y if read.layout.is_plain else pa.array(np.zeros(n_rows))
        features = feature_choice.without_bookkeeping(features, table, classes)
        warnings += feature_choice.stray_number_warnings(
            features, table, [annotator, *map(table.find, labels)]
        )
    usage = Usage(
        n_rows=n_rows,
        n_features=features.X.shape[1],
        features_file=str(table.path),
        feature_columns=[name for name in features.names if name],
        labels_file=str(home.path),
        label_column=read.name or None,
        matched_by=alignment.key,
        unused_columns=[name for name in free if name not in features.names],
        warnings=warnings,
        model=embedded.model if embedded else None,
        n_embedded=embedded.n_computed if embedded else None,
    )
    return Data(
        features.X,
        read.layout,
        carried,
        {role: place.name for role, place in places.items()},
        _folder_of(places["image"].source if "image" in places else table),
        usage,
        table=read.table,
        table_rows=None if alignment.order is None else np.asarray(alignment.order),
        class_names=read.class_names,
        fingerprint=embedded.fingerprint if embedded else None,
    )
