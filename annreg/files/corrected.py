"""The user's own table, with its labels corrected and its dropped rows gone."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from annreg.files import hugging_face
from annreg.files.dataset import Data
from annreg.files.findings import label_column, relabellings
from annreg.files.label_choice import named_classes
from annreg.files.names import CONSENSUS
from annreg.files.relabelling import Relabelling
from annreg.files.writers import TEXT_SUFFIXES, check_fits, write_pieces
from annreg.results.issues import LabelIssues
from annreg.runtime.atomic import replacing

logger = logging.getLogger(__name__)


def _has_own_rows(data: Data) -> bool:
    """Answers in an array, or a line each, have no table for the consensus to join."""
    return data.layout.task != "annotators" or len(data.layout.columns) > 1


def _described_rows(data: Data, consensus: Any) -> pa.Table:
    carried = {name: data.carried[role] for role, name in data.names.items()}
    return pa.table(carried | {CONSENSUS: consensus})


def check_corrected_path(data: Data, path: Path) -> None:
    if not _has_own_rows(data):
        return check_fits(_described_rows(data, pa.nulls(len(data.X))).schema, path)
    if data.layout.task == "annotators" and CONSENSUS in data.table.kinds:
        raise ValueError(f"{data.table.path} already has a column {CONSENSUS!r}. Rename it.")
    check_fits(next(iter(data.table.pieces())).schema, path)


def _label_columns(
    data: Data, changes: list[Relabelling], path: Path
) -> tuple[dict[str, Any], dict]:
    """Also the table's metadata, in which a ClassLabel gains any new classes."""
    table, names, change = data.table, data.class_names, changes[0]
    if not names:
        columns = {each.column: each.applied_to(table.stored(each.column)) for each in changes}
        return columns, dict(table.metadata)
    are_lists = data.layout.task == "multilabel"
    names = list(dict.fromkeys([*names, *(chain(*change.added) if are_lists else change.added)]))
    added = [
        list(map(names.index, each)) if are_lists else names.index(each) for each in change.added
    ]
    numbers = replace(change, added=added).applied_to(table.stored(change.column))
    if path.suffix.lower() in TEXT_SUFFIXES:  # They have no other place for the names.
        return {change.column: named_classes(numbers, names)}, {}
    metadata = hugging_face.with_class_names(table.metadata, change.column, names)
    return {change.column: numbers}, metadata


def _pieces(
    data: Data, columns: dict[str, Any], metadata: dict, is_kept: np.ndarray, path: Path
) -> Iterator[pa.Table]:
    """With these columns in place of the table's own, or after them."""
    # pandas notes an evenly counting index in the metadata, which holds only while all rows stay.
    keeps_index, start = is_kept.all() and path.suffix.lower() not in TEXT_SUFFIXES, 0
    for piece in data.table.pieces():
        rows = slice(start, start + len(piece))
        for name, labels in columns.items():
            if name in piece.column_names:
                place = piece.column_names.index(name)
                piece = piece.set_column(
                    place, piece.field(place).with_type(labels.type), labels[rows]
                )
            else:
                piece = piece.append_column(name, labels[rows])
        for name in () if keeps_index else data.table.index_ranges:
            piece = piece.append_column(name, data.table.column(name)[rows])
        if not is_kept[rows].all():
            # In slices, since Arrow cannot filter every type.
            edges = np.flatnonzero(np.diff(is_kept[rows], prepend=False, append=False))
            piece = pa.concat_tables([piece[:0], *(piece[a:b] for a, b in edges.reshape(-1, 2))])
        yield piece.replace_schema_metadata(metadata)
        start = rows.stop


def _in_table_order(data: Data, change: Relabelling) -> Relabelling:
    if data.table_rows is None:
        return change
    return change.reordered(data.table_rows, len(data.table.stored(data.layout.columns[0])))


def _write_consensus(found: LabelIssues, data: Data, to_suggest: np.ndarray, path: Path) -> None:
    consensus, is_kept = label_column(found, data, to_suggest), ~found.is_dropped
    if not _has_own_rows(data):
        return write_pieces([_described_rows(data, consensus).filter(is_kept)], path)
    lines = np.arange(len(found)) if data.table_rows is None else data.table_rows
    row_of_line = np.full(len(data.table.stored(data.layout.columns[0])), -1)
    row_of_line[lines] = np.arange(len(found))
    columns = {CONSENSUS: consensus.take(pa.array(row_of_line, mask=row_of_line < 0))}
    metadata = hugging_face.with_column(data.table.metadata, CONSENSUS, consensus.type)
    write_pieces(
        _pieces(data, columns, metadata, np.append(is_kept, True)[row_of_line], path), path
    )


def _write_relabelled(found: LabelIssues, data: Data, to_suggest: np.ndarray, path: Path) -> int:
    """Returns how many rows it changed."""
    table = data.table
    changes = [_in_table_order(data, each) for each in relabellings(found, data, to_suggest)]
    is_kept = changes[0].is_kept
    if table.rewrite and path.suffix.lower() == table.path.suffix.lower():
        with replacing(path) as file:
            table.rewrite(changes, file)
    else:
        write_pieces(_pieces(data, *_label_columns(data, changes, path), is_kept, path), path)
    return int(is_kept[np.unique(np.concatenate([each.changed_rows for each in changes]))].sum())


def write_corrected(found: LabelIssues, data: Data, path: Path, reviewed_only: bool) -> None:
    to_suggest, n_dropped = found.is_changed & (not reviewed_only), found.is_dropped.sum()
    if found.task == "annotators":
        _write_consensus(found, data, to_suggest, path)
        done = f"added the column {CONSENSUS!r}"
    else:
        done = f"changed {_write_relabelled(found, data, to_suggest, path):,} labels"
    logger.info(f"{path}: {done}, and dropped {n_dropped:,} rows")
    if (
        n_dropped
        and data.usage.labels_file != data.usage.features_file
        and not data.usage.matched_by
    ):
        logger.warning(
            f"warning: {path} no longer matches {data.usage.features_file} row for row. The "
            "findings of -o say which rows were dropped."
        )
