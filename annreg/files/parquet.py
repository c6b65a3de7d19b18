"""Parquet files, and folders of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from annreg.files import parquet_folder
from annreg.files.arrow_types import Kind, decoded, kind_of
from annreg.files.names import is_pandas_index
from annreg.files.source import Source
from annreg.files.tables import PIECE_ROWS, matrix_of
from annreg.inputs.messages import listing, naming_damage
from annreg.runtime.workspace import Workspace

COLUMN_PIECE_ROWS = 1 << 16
READ_BUFFER_BYTES = 1 << 20  # Without a buffer, a whole row group's column is read at once.


@dataclass(frozen=True)
class _Part:
    path: Path
    schema: pa.Schema
    n_rows: int
    partition: dict[str, str | None]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.schema.names, *self.partition]))

    def pieces(self, names: list[str], n_rows: int) -> Iterator[pa.Table]:
        with naming_damage(self.path, "a Parquet file"), _open(self.path) as file:
            for batch in file.iter_batches(n_rows, columns=names, use_threads=False):
                batch.validate(full=True)
                yield pa.Table.from_batches([batch]).select(names)


def _open(path: Path) -> pyarrow.parquet.ParquetFile:
    return pyarrow.parquet.ParquetFile(
        path, buffer_size=READ_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
    )


def _part(path: Path, partition: dict[str, str | None]) -> _Part:
    with naming_damage(path, "a Parquet file"), _open(path) as file:
        part = _Part(path, file.schema_arrow, file.metadata.num_rows, partition)
        if len(set(part.schema.names)) < len(part.schema):
            raise ValueError("two columns have one name")
        return part


def _list_parts(path: Path) -> tuple[list[_Part], list[str]]:
    """The parts that have rows, and the names of the files that are not Parquet."""
    parts, others = [], []
    for file in parquet_folder.visible_files(path) if path.is_dir() else [path]:
        if parquet_folder.is_parquet(file):
            parts.append(_part(file, parquet_folder.partition_of(file, path)))
        else:
            others.append(str(file.relative_to(path)))
    if not any(part.n_rows for part in parts):
        raise ValueError(f"{path} holds no {'rows' if parts else 'Parquet files'}.")
    return [part for part in parts if part.n_rows], others


def _common_names(parts: list[_Part]) -> list[str]:
    first, names = parts[0], set(parts[0].names)
    for part in parts[1:]:
        differing = set(first.names) ^ set(part.names)
        differing |= set(first.partition) ^ set(part.partition)
        names -= differing
        # pandas stores an index only in those parts where it is not a plain range.
        if odd := sorted(name for name in differing if not is_pandas_index(name)):
            raise ValueError(
                f"{first.path} and {part.path} differ in the columns {listing(odd)}. "
                "Give all parts the same columns, or move one out of the folder."
            )
    return [name for name in first.names if name in names]


def _common_kind(parts: list[_Part], name: str) -> Kind:
    types = {part.schema.field(name).type: part for part in parts}
    types.pop(pa.null(), None)  # A part in which the column is empty has no type for it.
    kinds = {kind_of(arrow_type): part for arrow_type, part in types.items()}
    if len(kinds) > 1:
        one, other, *_ = kinds.values()
        raise ValueError(
            f"Column {name!r} holds {one.schema.field(name).type} in {one.path} but "
            f"{other.schema.field(name).type} in {other.path}. Give it one type in all parts."
        )
    return next(iter(kinds), Kind.OTHER)


def _implied_columns(parts: list[_Part]) -> dict[str, pa.Array]:
    """Columns that are not stored: partition keys, and a named pandas index that counts evenly."""
    columns = {}
    for key in parts[0].partition:
        values = parquet_folder.partition_values([part.partition[key] for part in parts])
        columns[key] = values.take(np.repeat(range(len(parts)), [part.n_rows for part in parts]))
    ranges: dict[str, list[np.ndarray]] = {}
    for part in parts:
        with naming_damage(part.path, "a Parquet file"):
            for index in (part.schema.pandas_metadata or {}).get("index_columns", []):
                if isinstance(index, dict) and index["name"] not in (None, *part.names):
                    values = np.arange(index["start"], index["stop"], index["step"])
                    ranges.setdefault(str(index["name"]), []).append(values)
    for name, counts in ranges.items():
        if list(map(len, counts)) == [part.n_rows for part in parts]:
            columns[name] = pa.array(np.concatenate(counts))
    return columns


def parquet_source(path: Path, workspace: Workspace) -> Source:
    parts, others = _list_parts(path)
    names, implied = _common_names(parts), _implied_columns(parts)
    kinds = {name: _common_kind(parts, name) for name in names if name not in implied}
    kinds |= {name: kind_of(values.type) for name, values in implied.items()}
    n_rows = sum(part.n_rows for part in parts)

    def pieces(wanted: list[str], n_piece_rows: int = PIECE_ROWS) -> Iterator[pa.Table]:
        """In the types that hold every part's values."""
        in_files, start = [name for name in wanted if name not in implied], 0
        with naming_damage(path, "a table whose parts have the same column types"):
            schemas = [pa.schema(map(part.schema.field, in_files)) for part in parts]
            schema = pa.unify_schemas(schemas, promote_options="permissive")
        for piece in (piece for part in parts for piece in part.pieces(in_files, n_piece_rows)):
            piece, rows = (
                piece.cast(schema) if in_files else piece,
                slice(start, start + len(piece)),
            )
            for name in implied.keys() & wanted:
                piece = piece.append_column(name, implied[name][rows])
            yield piece.select(wanted)
            start = rows.stop

    def stored(name: str) -> pa.ChunkedArray:
        if name in implied:
            return pa.chunked_array([implied[name]])
        return pa.concat_tables(pieces([name], COLUMN_PIECE_ROWS))[name]

    warnings = (
        (f"left out of {path}, as they are not Parquet: {listing(others)}",) if others else ()
    )
    return Source(
        path,
        kinds,
        column=lambda name: decoded(stored(name)),
        numbers=lambda wanted: matrix_of(wanted, kinds, n_rows, pieces, workspace),
        stored=stored,
        pieces=lambda: pieces(names),
        metadata=parts[0].schema.metadata or {},
        index_ranges=tuple(name for name in implied if name not in names),
        warnings=warnings,
    )
