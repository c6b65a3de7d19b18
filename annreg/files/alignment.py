"""Matching the rows of a labels file to those of the features."""

from typing import Any, NamedTuple

import pyarrow.compute as pc

from annreg.files.arrow_types import Kind, as_text
from annreg.files.label_choice import has_fractions
from annreg.files.names import is_id, is_pandas_index
from annreg.files.source import Source
from annreg.inputs.messages import listing


class Alignment(NamedTuple):
    key: str | None = None  # a column of the features; None for matching by position
    order: Any = None  # for each row of the features, its row in the labels; None if the same


class _Shared(NamedTuple):
    """A column that both files have, as text, since their formats may give it different types."""

    name: str
    in_features: Any
    in_labels: Any

    @property
    def agrees(self) -> bool:
        return self.in_features.to_pylist() == self.in_labels.to_pylist()

    @property
    def is_reordered(self) -> bool:
        return _Shared(self.name, self.in_features.sort(), self.in_labels.sort()).agrees

    def order(self) -> Any:
        """None unless each row of the features has exactly one row in the labels."""
        order = pc.index_in(self.in_features, self.in_labels, skip_nulls=True)
        return order if not order.null_count and _is_unique(self.in_labels) else None


def _is_unique(column: Any) -> bool:
    return bool(pc.count_distinct(column).as_py() == len(column))


def _shared_columns(features: Source, labels: Source, names: list[str]) -> list[_Shared]:
    shared = []
    for name in names:
        twin = features.find(name)
        if twin is not None and Kind.VECTORS not in (features.kinds[twin], labels.kinds[name]):
            shared.append(
                _Shared(twin, as_text(features.column(twin)), as_text(labels.column(name)))
            )
    return shared


def _is_key(column: _Shared, features: Source) -> bool:
    """pandas numbers the rows anew at many steps, so its unnamed index identifies nothing."""
    if is_pandas_index(column.name) or not _is_unique(column.in_features):
        return False
    return features.kinds[column.name] is Kind.OTHER or not has_fractions(column.in_features)


def _join(keys: list[_Shared], files: str) -> Alignment:
    keys = sorted(keys, key=lambda key: not is_id(key.name))
    if all(key.agrees for key in keys):
        return Alignment(keys[0].name)
    orders = {key.name: order for key in keys if (order := key.order()) is not None}
    # Texts may be tidied in one file only, but ids that differ mean other rows.
    unmatched = [key.name for key in keys if key.name not in orders]
    if unmatched and (not orders or is_id(unmatched[0])):
        raise ValueError(
            f"The {unmatched[0]!r} columns of {files} do not match one to one. Give each row one "
            "line in both files or, to match by position, rename the column in one."
        )
    (name, order), *others = orders.items()
    if any(other.to_pylist() != order.to_pylist() for _, other in others):
        raise ValueError(
            f"The columns {listing(list(orders))} match the rows of {files} in different ways. "
            "Name the right one with --id-column."
        )
    return Alignment(name, order)


def align(features: Source, labels: Source, id_name: str | None, free: list[str]) -> Alignment:
    """By the id if both files have it, or else by any of the labels' ``free`` columns."""
    files = f"{features.path} and {labels.path}"
    if id_name is not None and (ids := _shared_columns(features, labels, [id_name])):
        return _join(ids, files)
    shared = _shared_columns(features, labels, free)
    if keys := [column for column in shared if _is_key(column, features)]:
        return _join(keys, files)
    for column in shared:
        if not column.agrees and (is_id(column.name) or column.is_reordered):
            title = "pandas index" if is_pandas_index(column.name) else f"column {column.name!r}"
            raise ValueError(
                f"The {title} differs between {files}, so their rows may be in different orders. "
                "Give both files an id column or, to match by position, remove it from one."
            )
    return Alignment()
