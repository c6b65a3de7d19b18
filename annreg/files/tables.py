"""Arrow tables as sources, held in memory while it lasts and in a scratch file after that."""

import mmap
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from annreg.files.arrow_types import Kind, decoded, kind_of
from annreg.files.source import Source
from annreg.inputs.arrow_vectors import stack_blocks, stack_pieces
from annreg.inputs.features import as_matrix
from annreg.inputs.messages import listing
from annreg.runtime.blocks import batches
from annreg.runtime.workspace import Workspace

BLOCK_VALUES = 1 << 22  # of a matrix, put together at once
PIECE_ROWS = 4096  # Far from Arrow's limit of 2³¹ values an array, even for the longest vectors.
TABLE_SHARE = 0.5  # of the budget. The matrix that is made from the table needs the rest.


def held(pieces: Iterable[pa.Table], workspace: Workspace) -> list[pa.Table]:
    """Pieces that are mapped from a file take no memory, and stay as they are."""
    limit, kept, n_spilled = pa.total_allocated_bytes() + TABLE_SHARE * workspace.budget, [], 0
    with tempfile.TemporaryFile(dir=workspace.folder) as file:
        for piece in pieces:
            if n_spilled or pa.total_allocated_bytes() > limit:
                with pa.ipc.new_stream(file, piece.schema) as stream:
                    stream.write_table(piece)
                n_spilled += 1
            else:
                kept.append(piece)
        if not n_spilled:
            return kept
        file.flush()
        mapped = pa.BufferReader(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    return kept + [pa.ipc.open_stream(mapped).read_all() for _ in range(n_spilled)]


def slices(table: pa.Table, n_rows: int = PIECE_ROWS) -> Iterator[pa.Table]:
    return (table[rows] for rows in batches(len(table), n_rows))


def matrix_of(
    names: list[str],
    kinds: dict[str, Kind],
    n_rows: int,
    pieces: Callable[[list[str], int], Iterable[pa.Table]],
    workspace: Workspace,
) -> np.ndarray:
    """The columns side by side. ``pieces`` reads some columns, so many rows at a time."""

    def vectors(name: str) -> np.ndarray:
        chunks = (chunk for piece in pieces([name], PIECE_ROWS) for chunk in piece[name].chunks)
        return stack_pieces(chunks, n_rows, workspace.empty)

    def numbers(names: list[str]) -> np.ndarray:
        blocks = map(as_matrix, pieces(names, max(BLOCK_VALUES // len(names), 1)))
        return stack_blocks(blocks, n_rows, workspace.empty)

    if all(kinds[name] is not Kind.VECTORS for name in names):
        return numbers(names)
    parts = [vectors(name) if kinds[name] is Kind.VECTORS else numbers([name]) for name in names]
    if len(parts) == 1:
        return parts[0]
    blocks = (np.hstack([part[rows] for part in parts]) for rows in batches(n_rows, PIECE_ROWS))
    return stack_blocks(blocks, n_rows, workspace.empty)


def table_source(path: Path, table: pa.Table, workspace: Workspace) -> Source:
    if not len(table):
        raise ValueError(f"{path} holds no rows.")
    if len(set(table.column_names)) < table.num_columns:
        raise ValueError(f"{path} repeats a name among {listing(table.column_names)}. Rename one.")
    kinds = {field.name: kind_of(field.type) for field in table.schema}

    def pieces(names: list[str], n_rows: int) -> Iterator[pa.Table]:
        return slices(pa.table({name: decoded(table[name]) for name in names}), n_rows)

    return Source(
        path,
        kinds,
        column=lambda name: decoded(table[name]),
        numbers=lambda names: matrix_of(names, kinds, len(table), pieces, workspace),
        stored=lambda name: table[name],
        pieces=lambda: slices(table),
        metadata=table.schema.metadata or {},
    )
