"""The inverted file: rows sorted into k-means cells, and stored in two bytes a feature."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from annreg.engines.base import Partition
from annreg.engines.ivf import codes as coding
from annreg.engines.ivf.codes import CHUNK, Codes, Stored
from annreg.engines.ivf.quantizer import Quantizer
from annreg.inputs.dataset import Dataset, RowMetadata
from annreg.inputs.points import Points
from annreg.inputs.reading import row_blocks
from annreg.inputs.targets import Targets
from annreg.runtime.blocks import batches
from annreg.runtime.jit import inlined, kernel
from annreg.runtime.runner import Runner

ORDERED_ROWS = 1 << 20  # at a time: results that reach a file in no order are written many times
SMALLEST_SQUARE = 1e-36  # Logarithms are needed.
RECORD = np.dtype(
    [
        ("row", "i4"),
        ("group", "i4"),
        ("copy", "i4"),
        ("vote", "f4"),
        ("priority", "f4"),  # The earlier rows of its cell are a sample in which none counts less.
        ("origin", "i4"),  # that of its cell
        ("n_entries", "i4"),
    ]
)
ENTRY = np.dtype(  # of a row's targets
    [
        ("value", "f4"),
        ("slot", "i4"),  # A chunk's classes are numbered as they appear in it.
        ("slot_class", "i4"),  # that of the slot whose number is this entry's place in its chunk
    ]
)


class Cells(NamedTuple):
    """Per-row arrays are sorted by cell, and by falling priority within each."""

    starts: np.ndarray
    spread: np.ndarray  # each cell's typical squared radius
    step: np.ndarray  # and its rows' typical step
    votes: np.ndarray  # their total
    n_voters: np.ndarray  # They come first.
    origin: np.ndarray  # Which of the origins its rows are stored relative to.
    origins: np.ndarray  # zero, and then the centroids of the cells that are tight
    codes: Codes
    records: np.ndarray
    entries: np.ndarray
    first_entry: np.ndarray  # of each cell's chunks; see chunk_number
    most_slots: int  # of any chunk


@dataclass(frozen=True)
class InvertedFile:
    quantizer: Quantizer
    cells: Cells
    position: np.ndarray  # of each data row in the cells' order
    first_cells: np.ndarray  # of each data row
    query_order: np.ndarray
    excludes_others: bool  # Whether any row shares its group, or has a copy.

    @property
    def n_cells(self) -> int:
        return len(self.cells.spread)

    def stored_rows(self, rows: np.ndarray) -> Stored:
        cells = self.cells
        return Stored(
            cells.codes, self.position[rows], cells.origins, cells.origin[self.first_cells[rows, 0]]
        )


def in_cell_order(cell: np.ndarray) -> np.ndarray:
    """Queries that share a cell go on to visit the same others."""
    parts = [
        rows.start + np.argsort(cell[rows], kind="stable")
        for rows in batches(len(cell), ORDERED_ROWS)
    ]
    return np.concatenate(parts, dtype=np.int32)


def row_bytes(n_features: int) -> int:
    return (
        2 * coding.code_width(n_features)
        + coding.SCALES.itemsize
        + RECORD.itemsize
        + ENTRY.itemsize
    )


def _typical(values: np.ndarray, cell: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The geometric mean in each cell, which a wild row does not upset."""
    logs = np.bincount(cell, np.log(np.maximum(values, SMALLEST_SQUARE)), len(sizes))
    return np.exp(logs / np.maximum(sizes, 1)).astype(np.float32)


def _sampling_order(
    cell: np.ndarray, starts: np.ndarray, votes: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The rows by cell and priority, and those priorities.

    A priority is a vote over a uniform number (Duffield, Lund and Thorup 2007). With equal votes,
    the first m of n rows then count for n / m each.
    """
    row = rng.permutation(len(cell)).astype(np.int32)
    row = row[np.argsort(cell[row], kind="stable")]
    priority = np.empty(len(row), np.float32)
    for start, stop in pairwise(np.unique(starts)):
        members = row[start:stop]
        priorities = votes[members] * len(members) / np.maximum(np.arange(len(members)), 0.5)
        order = np.argsort(-priorities, kind="stable")
        row[start:stop], priority[start:stop] = members[order], priorities[order]
    return row, priority


@inlined
def chunk_number(cell: int, position: int) -> int:
    """Of the chunk that starts there. No two have the same, though some numbers go unused."""
    return cell + position // CHUNK


@kernel
def _fill_entries(cells: Cells, targets: Targets, slot_of_class: np.ndarray) -> int:
    """Returns the most slots that a chunk has."""
    entries, end, most_slots = cells.entries, 0, 1
    for cell in range(len(cells.spread)):
        for first in range(cells.starts[cell], cells.starts[cell + 1], CHUNK):
            start, n_slots = end, 0
            cells.first_entry[chunk_number(cell, first)] = start
            for at in range(first, min(first + CHUNK, cells.starts[cell + 1])):
                record = cells.records[at]
                record.n_entries = targets.starts[record.row + 1] - targets.starts[record.row]
                for own in range(targets.starts[record.row], targets.starts[record.row + 1]):
                    column = targets.columns[own]
                    slot = slot_of_class[column]
                    if slot >= n_slots or entries[start + slot].slot_class != column:
                        slot, n_slots = n_slots, n_slots + 1
                        slot_of_class[column], entries[start + slot].slot_class = slot, column
                    entries[end].slot, entries[end].value = slot, targets.values[own]
                    end += 1
            most_slots = max(most_slots, n_slots)
    return most_slots


def _fill_records(
    records: np.ndarray, row: np.ndarray, metadata: RowMetadata, origin_of_row: np.ndarray
) -> None:
    records["row"], records["origin"] = row, origin_of_row[row]
    for name in "group", "copy", "vote":
        records[name] = getattr(metadata, name)[row]


def _origins(centroids: np.ndarray, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A cell that bytes about zero would not resolve is stored about its own centroid."""
    variance = coding.ROUNDING_VARIANCE * (abs(centroids).max(axis=1) / coding.QUERY_LEVELS) ** 2
    is_tight = spread < coding.resolved_variances(centroids.shape[1]) * variance
    origins = np.vstack([np.zeros_like(centroids[0]), centroids[is_tight]])
    return (np.cumsum(is_tight) * is_tight).astype(np.int32), origins


def find_partition(
    points: Points, n_cells: int, rng: np.random.Generator, runner: Runner
) -> Partition:
    quantizer = Quantizer.train(points, n_cells, rng.spawn(1)[0], runner)
    first_cells, square = quantizer.assign(points, runner)
    sizes = np.bincount(first_cells[:, 0], minlength=len(quantizer.centroids))
    spread = _typical(square, first_cells[:, 0], sizes)
    return Partition(quantizer.axes, quantizer.centroids, spread, first_cells)


def build(
    data: Dataset, partition: Partition, rng: np.random.Generator, runner: Runner
) -> InvertedFile:
    points, votes, n_rows = data.points, data.metadata.vote, len(data)
    axes, centroids, spread, first_cells = partition
    quantizer, cell = Quantizer.of(axes, centroids), first_cells[:, 0].copy()
    sizes = np.bincount(cell, minlength=len(centroids))
    starts = np.concatenate([[0], np.cumsum(sizes)])
    origin, origins = _origins(quantizer.centroids, spread)

    row, priority = _sampling_order(cell, starts, votes, rng)
    position = np.empty_like(row)
    position[row] = np.arange(n_rows, dtype=np.int32)
    empty = partial(runner.workspace.empty, shared=runner.cluster is not None)
    codes, records = Codes.allocate(n_rows, points.n_features, empty), empty((n_rows,), RECORD)
    _fill_records(records, row, data.metadata, origin[cell])
    records["priority"], targets = priority, data.targets or data.targets_of(slice(None))

    def store(rows: slice) -> None:
        coding.encode(points.take(rows), origins, origin[cell[rows]], position[rows], codes)

    runner.run(store, row_blocks(points.raw), "Packing")
    cells = Cells(
        starts,
        spread,
        step=_typical(codes.scales["step"], cell[row], sizes),
        votes=np.bincount(cell, votes, len(sizes)).astype(np.float32),
        n_voters=np.bincount(cell[votes > 0], minlength=len(sizes)),
        origin=origin,
        origins=origins,
        codes=codes,
        records=records,
        entries=empty((len(targets.columns),), ENTRY),
        first_entry=np.zeros(len(sizes) + n_rows // CHUNK + 1, np.int64),
        most_slots=0,
    )
    most_slots = _fill_entries(cells, targets, np.zeros(data.n_classes, np.int32))
    cells = cells._replace(most_slots=most_slots)
    excludes_others = any(
        np.bincount(sets).max() > 1 for sets in (data.metadata.group, data.metadata.copy)
    )
    return InvertedFile(
        quantizer, cells, position, first_cells, in_cell_order(cell), excludes_others
    )
