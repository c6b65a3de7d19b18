"""Changing a label column by copying its own values, which keeps their type and spelling."""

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
            try:
                added = pa.array(self.added).cast(getattr(labels.type, "value_type", labels.type))
            except pa.ArrowInvalid:  # A CSV column that only looked like numbers.
                return self.applied_to(as_text(labels), is_null)
            if pa.types.is_dictionary(labels.type):
                added = added.dictionary_encode().cast(labels.type)
            chunks = [*chunks, added]
        return (
            pa.chunked_array(chunks).unify_dictionaries().take(pa.array(self.source, mask=is_null))
        )

    def new_labels(self, labels: Any) -> dict[int, Any]:
        """By row, for the rows that change."""
        rows = np.flatnonzero(self.source != np.arange(len(self.source)))
        return dict(zip(rows.tolist(), self.applied_to(labels).take(rows).to_pylist(), strict=True))
