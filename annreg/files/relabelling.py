"""Changing a label column by copying its own values, which keeps their type and spelling."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from annreg.files.arrow_types import WITHOUT_VIEWS, as_text


@dataclass(frozen=True)
class Relabelling:
    column: str
    source: np.ndarray  # for each row, the row whose label it gets; past the end, one of ``added``
    added: list[Any]  # classes that no row of the column has
    is_kept: np.ndarray

    def reordered(self, rows: np.ndarray, n_rows: int) -> Self:
        """For a table of ``n_rows``, in which these rows are the relabelled ones."""
        source, is_kept = np.arange(n_rows), np.ones(n_rows, bool)
        source[rows] = np.append(rows, n_rows + np.arange(len(self.added)))[self.source]
        is_kept[rows] = self.is_kept
        return replace(self, source=source, is_kept=is_kept)

    def applied_to(self, labels: Any, is_null: np.ndarray | None = None) -> pa.ChunkedArray:
        if labels.type in WITHOUT_VIEWS:
            return self.applied_to(labels.cast(WITHOUT_VIEWS[labels.type]), is_null).cast(
                labels.type
            )
        chunks = getattr(labels, "chunks", [labels])
        if self.added:
            is_coded = pa.types.is_dictionary(labels.type)
            try:
                added = pa.array(self.added).cast(
                    labels.type.value_type if is_coded else labels.type
                )
            except pa.ArrowInvalid:  # Fractions for integers, or a CSV column that only looked so.
                is_fraction = isinstance(self.added[0], float)
                wider = labels.cast(pa.float64()) if is_fraction else as_text(labels)
                return self.applied_to(wider, is_null)
            if is_coded:
                added = added.dictionary_encode().cast(labels.type)
            chunks = [*chunks, added]
        return (
            pa.chunked_array(chunks).unify_dictionaries().take(pa.array(self.source, mask=is_null))
        )

    @property
    def changed_rows(self) -> np.ndarray:
        return np.flatnonzero(self.source != np.arange(len(self.source)))


def new_cells(
    changes: Sequence[Relabelling], column: Callable[[str], Any]
) -> dict[int, dict[str, Any]]:
    """By row and column, for the cells that change."""
    cells: dict[int, dict[str, Any]] = {}
    for change in changes:
        rows = change.changed_rows
        labels = change.applied_to(column(change.column)).take(rows).to_pylist()
        for row, label in zip(rows.tolist(), labels, strict=True):
            cells.setdefault(row, {})[change.column] = label
    return cells
