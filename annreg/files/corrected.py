"""The user's own table, with its labels corrected and its dropped rows gone."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from annreg.files import hugging_face
from annreg.files.dataset import Data
from annreg.files.findings import relabelling
from annreg.files.label_choice import named_classes
from annreg.files.relabelling import Relabelling
from annreg.files.writers import TEXT_SUFFIXES, check_fits, write_pieces
from annreg.results.issues import LabelIssues
from annreg.runtime.atomic import replacing

logger = logging.getLogger(__name__)


def check_corrected_path(data: Data, path: Path) -> None:
    check_fits(next(iter(data.table.pieces())).schema, path)


def _label_column(data: Data, change: Relabelling, path: Path) -> tuple[pa.ChunkedArray, dict]:
    """Also the table's metadata, in which a ClassLabel gains any new classes."""
    table, names = data.table, data.class_names
    stored = table.stored(change.column)
    if not names:
        return change.applied_to(stored), dict(table.metadata)
    names = list(dict.fromkeys([*names, *change.added]))
    numbers = replace(change, added=list(map(names.index, change.added))).applied_to(stored)
    if path.suffix.lower() in TEXT_SUFFIXES:  # They have no other place for the names.
        return named_classes(numbers, names), {}
    return numbers, hugging_face.with_class_names(table.metadata, change.column, names)


def _pieces(data: Data, change: Relabelling, path: Path) -> Iterator[pa.Table]:
    (labels, metadata), start = _label_column(data, change, path), 0
    # pandas notes an evenly counting index in the metadata, which holds only while all rows stay.
    keeps_index = change.is_kept.all() and path.suffix.lower() not in TEXT_SUFFIXES
    for piece in data.table.pieces():
        rows, place = slice(start, start + len(piece)), piece.column_names.index(change.column)
        piece = piece.set_column(place, piece.field(place).with_type(labels.type), labels[rows])
        for name in () if keeps_index else data.table.index_ranges:
            piece = piece.append_column(name, data.table.column(name)[rows])
        if not change.is_kept[rows].all():
            # In slices, since Arrow cannot filter every type.
            edges = np.flatnonzero(np.diff(change.is_kept[rows], prepend=False, append=False))
            piece = pa.concat_tables([piece[:0], *(piece[a:b] for a, b in edges.reshape(-1, 2))])
        yield piece.replace_schema_metadata(metadata)
        start = rows.stop


def write_corrected(found: LabelIssues, data: Data, path: Path, reviewed_only: bool) -> None:
    table = data.table
    change = relabelling(found, data, to_suggest=found.is_issue & (not reviewed_only))
    n_dropped = np.count_nonzero(found.is_dropped)
    n_changed = np.count_nonzero((change.source != np.arange(len(found))) & change.is_kept)
    if data.table_rows is not None:
        change = change.reordered(data.table_rows, len(table.stored(change.column)))
    if table.rewrite and path.suffix.lower() == table.path.suffix.lower():
        with replacing(path) as file:
            table.rewrite(change, file)
    else:
        write_pieces(_pieces(data, change, path), path)
    logger.info(f"{path}: changed {n_changed:,} labels, and dropped {n_dropped:,} rows")
    if (
        n_dropped
        and data.usage.labels_file != data.usage.features_file
        and not data.usage.matched_by
    ):
        logger.warning(
            f"warning: {path} no longer matches {data.usage.features_file} row for row. The "
            "findings of -o say which rows were dropped."
        )
