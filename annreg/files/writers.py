"""Writing a table, piece by piece, in the format that its path names."""

import json
import math
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from annreg.files import hugging_face
from annreg.files.arrow_files import ARROW_SUFFIXES
from annreg.files.arrow_types import as_text, decoded
from annreg.files.csv.table import CSV_SUFFIXES
from annreg.files.jsonl import JSONL_SUFFIXES
from annreg.files.numpy_arrays import NUMPY_SUFFIXES
from annreg.files.parquet_folder import PARQUET_SUFFIXES
from annreg.files.spreadsheet import guarded
from annreg.inputs.arrow_vectors import is_list_type, stack_pieces
from annreg.runtime.atomic import replacing

TEXT_SUFFIXES = *CSV_SUFFIXES, *JSONL_SUFFIXES
FILE_SUFFIXES = *PARQUET_SUFFIXES, *ARROW_SUFFIXES, *NUMPY_SUFFIXES, *TEXT_SUFFIXES
ROW_GROUP_BYTES = 1 << 26  # Small groups make a Parquet file slow to read.


def _holds_bytes(arrow_type: pa.DataType) -> bool:
    inner = (arrow_type.field(place).type for place in range(arrow_type.num_fields))
    return (
        "binary" in str(arrow_type) if not arrow_type.num_fields else any(map(_holds_bytes, inner))
    )


def check_fits(schema: pa.Schema, path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix == ".npy" and len(schema) > 1:
        raise ValueError(f"{path} can hold one column, not {len(schema)}. Write a .npz or a table.")
    if suffix in (*TEXT_SUFFIXES, *NUMPY_SUFFIXES):
        for field in schema:
            if _holds_bytes(field.type) and field.type.num_fields:
                raise ValueError(
                    f"{path} cannot hold the bytes of {field.name!r}. Write a .parquet."
                )


def _for_csv(column: Any) -> Any:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean
    is_number = any(test(column.type) for test in tests)
    return column if is_number else guarded(as_text(decoded(column)))


def _write_csv(pieces: Iterable[pa.Table], file: BinaryIO, separator: str) -> None:
    for place, piece in enumerate(pieces):
        names = _for_csv(pa.array(piece.column_names)).to_pylist()
        options = pyarrow.csv.WriteOptions(include_header=not place, delimiter=separator)
        pyarrow.csv.write_csv(pa.table(list(map(_for_csv, piece.columns)), names), file, options)


def _write_jsonl(pieces: Iterable[pa.Table], file: BinaryIO) -> None:
    for record in chain.from_iterable(piece.to_pylist() for piece in pieces):
        for name, value in record.items():
            if isinstance(value, float) and not math.isfinite(value):  # JSON has no such numbers.
                record[name] = None
        file.write(json.dumps(record, ensure_ascii=False, default=str).encode() + b"\n")


def _write_parquet(schema: pa.Schema, pieces: Iterable[pa.Table], file: BinaryIO) -> None:
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        group: list[pa.Table] = []
        for piece in chain(pieces, [None]):
            if group and (piece is None or sum(each.nbytes for each in group) > ROW_GROUP_BYTES):
                writer.write_table(pa.concat_tables(group))
                group = []
            group.append(piece)


def _write_arrow(schema: pa.Schema, pieces: Iterable[pa.Table], file: BinaryIO) -> None:
    # A file has one dictionary for each column.
    if any(pa.types.is_dictionary(field.type) for field in schema):
        pieces = [pa.concat_tables(pieces).unify_dictionaries()]
    with pa.ipc.new_file(file, schema) as writer:
        for piece in pieces:
            writer.write_table(piece)


def _as_array(column: pa.ChunkedArray) -> np.ndarray:
    if is_list_type(column.type):
        return stack_pieces(column.chunks, len(column), np.empty)
    values = decoded(column).to_numpy()
    return (
        as_text(column).fill_null("").to_numpy().astype(str) if values.dtype == object else values
    )


def write_pieces(pieces: Iterable[pa.Table], path: Path) -> None:
    """There is at least one piece. A path without a suffix is a Hugging Face folder."""
    first = next(pieces := iter(pieces))
    schema, pieces, suffix = first.schema, chain([first], pieces), path.suffix.lower()
    if suffix not in FILE_SUFFIXES:
        return hugging_face.write_saved_dataset(schema, pieces, path)
    with replacing(path) as file:
        if suffix in CSV_SUFFIXES:
            _write_csv(pieces, file, "\t" if suffix == ".tsv" else ",")
        elif suffix in JSONL_SUFFIXES:
            _write_jsonl(pieces, file)
        elif suffix in PARQUET_SUFFIXES:
            _write_parquet(schema, pieces, file)
        elif suffix in ARROW_SUFFIXES:
            _write_arrow(schema, pieces, file)
        else:
            table = pa.concat_tables(pieces)
            arrays: dict[str, Any] = {name: _as_array(table[name]) for name in table.column_names}
            np.savez(file, **arrays) if suffix == ".npz" else np.save(file, *arrays.values())
