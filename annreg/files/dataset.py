"""One or two files as features, labels and the columns that are carried to the output."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from annreg import defaults
from annreg.embedding.items import are_images
from annreg.embedding.vectors import Embedded
from annreg.files import feature_choice, hugging_face, label_choice, label_layout
from annreg.files.alignment import Alignment, align
from annreg.files.arrow_types import comparable
from annreg.files.label_layout import LabelLayout
from annreg.files.label_list import read_label_list
from annreg.files.names import CARRIED_NAMES, LABEL, LABEL_NAMES, plain
from annreg.files.source import UNNAMED, Source, TextOptions
from annreg.files.sources import open_source
from annreg.files.tables import table_source
from annreg.files.usage import Usage
from annreg.inputs.images import image_source
from annreg.inputs.messages import listing, naming_damage
from annreg.runtime.workspace import Workspace

KIND_ROWS = 200  # Enough to tell texts from images.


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


@dataclass(frozen=True)
class Columns:
    """The names that the user gave. None stands for the usual ones."""

    features: list[str] | None = None
    label: str | None = None
    id: str | None = None
    text: str | None = None
    image: str | None = None
    group: str | None = None
    by: str | None = None
    embed: str | None = None
    labels: list[str] | None = None  # in place of one label
    task: str = defaults.TASK

    def expected_names(self) -> frozenset[str]:
        carried = (getattr(self, role) or usual for role, usual in CARRIED_NAMES.items())
        names = (
            *LABEL_NAMES,
            self.label,
            self.embed,
            *carried,
            *(self.features or ()),
            *(self.labels or ()),
        )
        return frozenset(plain(name) for name in names if name)


class _Place(NamedTuple):
    source: Source
    name: str


def _locate_carried(columns: Columns, sources: list[Source]) -> dict[str, _Place]:
    places = {}
    for role, usual in CARRIED_NAMES.items():
        if not (wanted := getattr(columns, role) or usual):
            continue
        found = (_Place(source, name) for source in sources if (name := source.find(wanted)))
        if place := next(found, None):
            places[role] = place
        elif getattr(columns, role):
            raise label_choice.missing_column(sources[0], wanted, role)
    return places


def _without(source: Source, names: list[str | None]) -> list[str]:
    taken = {source.find(name) for name in names if name}
    return [name for name in source.kinds if name not in taken]


def _label_names(
    home: Source, table: Source, columns: Columns, taken: list[str | None]
) -> list[str]:
    if home is not table and home.is_list:
        return [UNNAMED]
    free = _without(home, taken)
    if columns.labels:
        if columns.label:
            raise ValueError("--label-column and --label-columns both name the labels. Pass one.")
        return feature_choice.matching_columns(home, columns.labels, free)
    if home is not table:  # A column that both files have is more likely a key than the label.
        own = [name for name in free if table.find(name) is None or plain(name) in LABEL_NAMES]
        free = own or free
    return [label_choice.choose_label(home, columns.label, free, home is not table, columns.task)]


def _require_rows(n_found: int, what: str, source: Source, table: Source, n_rows: int) -> None:
    if n_found != n_rows:
        hint = " If its first line is a header, name it with --label-column."
        raise ValueError(
            f"{table.path} has {n_rows:,} rows but {source.path} has {n_found:,} {what}. "
            f"They must match row for row.{hint if source.is_list and n_found > n_rows else ''}"
        )


def _locate_embedded(columns: Columns, sources: list[Source]) -> _Place | None:
    is_implied = sources[-1].is_image_folder and not columns.features
    if not (wanted := columns.embed or (CARRIED_NAMES["image"] if is_implied else None)):
        return None
    if columns.features:
        raise ValueError("--embed and --feature-columns both choose the features. Pass one.")
    for source in reversed(sources):
        if (name := source.find(wanted)) is not None:
            return _Place(source, name)
    raise ValueError(
        f"{source.path} has no column {wanted!r} to embed, only {listing(list(source.kinds))}."
    )


def _read_labels(home: Source, label: str, labels: Any) -> tuple[Any, list[str]]:
    """Also the names of a ClassLabel's classes, which replace its numbers."""
    with naming_damage(home.path, "a table whose labels fit their ClassLabel"):
        if class_names := hugging_face.class_names(home.metadata, label):
            labels = label_choice.named_classes(labels, class_names)
    return label_choice.as_labels(labels), class_names


def _locate_columns(
    columns: Columns, sources: list[Source]
) -> tuple[dict[str, _Place], str | None]:
    """By role, and the role of the column to embed."""
    places, role = _locate_carried(columns, sources), None
    if raw := _locate_embedded(columns, sources):
        sample = raw.source.column(raw.name)[:KIND_ROWS].to_pylist()
        role = "image" if raw.name == columns.image or are_images(sample) else "text"
        places = {
            each: at for each, at in places.items() if each not in ("text", "image") or at != raw
        }
        places[role] = raw
    if sources[-1].is_image_folder:
        places.setdefault("id", places["image"])
    return places, role


class _ReadLabels(NamedTuple):
    layout: LabelLayout
    name: str  # of the columns, as the file has it
    table: Source  # that holds them
    class_names: list[str]
    warnings: list[str]


def _read_by_row(
    home: Source,
    table: Source,
    values: dict[str, Any],
    columns: Columns,
    n_rows: int,
    workspace: Workspace,
) -> _ReadLabels:
    """From the label columns, which have a line for each row."""
    (name, labels), *others = values.items()
    warnings: list[str] = []
    if home.is_list:
        name, labels, doubts = read_label_list(home.path, labels, columns.label, n_rows)
        warnings += doubts
    _require_rows(len(labels), "labels", home, table, n_rows)
    labels, class_names = _read_labels(home, name, labels)
    if others:
        by_name = {name: _read_labels(home, name, each)[0] for name, each in values.items()}
        return _ReadLabels(
            label_layout.of_columns(by_name, columns.task), ", ".join(values), home, [], warnings
        )
    if home.is_list or name == UNNAMED:  # Its lines are no table yet.
        home = table_source(home.path, pa.table({name or LABEL: labels}), workspace)
    layout = label_layout.of_one_column(labels, name or LABEL, columns.task)
    warnings += label_choice.lookalike_warnings(labels) if layout.is_plain else []
    return _ReadLabels(layout, name, home, class_names, warnings)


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
    places, embedded_role = _locate_columns(columns, [table] if annotator else sources)
    taken: list[str | None] = [annotator, *(place.name for place in places.values())]
    id_name = places["id"].name if "id" in places else None
    key = label_layout.key_column(home, id_name or columns.id) if annotator else None
    labels = _label_names(home, table, columns, [*taken, key])

    alignment, lines = Alignment(), None
    if key:
        alignment = Alignment(table.find(key))
        lines = label_layout.first_lines(table.column(key)) if home is table else None
    elif home is not table:
        others = [name for name in home.kinds if name not in labels]
        alignment = align(table, home, id_name and home.find(id_name), others)
    if alignment.key is not None:
        places.setdefault("id", _Place(table, alignment.key))

    def column(source: Source, name: str) -> Any:
        order = lines if source is table else alignment.order
        return source.column(name) if order is None else source.column(name).take(order)

    free = _without(table, [*taken, *labels, alignment.key])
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
        read = _ReadLabels(layout, labels[0], home, [], [])
    else:
        by_name = {name: column(home, name) for name in labels}
        read = _read_by_row(home, table, by_name, columns, n_rows, workspace)
    carried = {role: column(*place) for role, place in places.items()}
    for role, (source, name) in places.items():
        _require_rows(len(carried[role]), f"values of {name!r}", source, table, n_rows)

    warnings = [warning for source in sources for warning in source.warnings]
    warnings += ([embedded.warning] if embedded and embedded.warning else []) + read.warnings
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
