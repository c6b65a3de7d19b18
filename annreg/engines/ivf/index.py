"""The inverted file: rows sorted into k-means cells, in two compact forms.

Each row has a 256-bit sketch, the signs of its offset from its cell's centroid, for screening,
and an int16 copy for scoring.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from annreg.engines.ivf.kmeans import find_centroids
from annreg.inputs.dataset import Dataset, RowMetadata
from annreg.inputs.points import Points, squared_norms
from annreg.runtime.blocks import batches, gather, strided_sample
from annreg.runtime.jit import inlined, kernel
from annreg.runtime.runner import Runner

SKETCH_BITS = 256  # Four popcounts a row.
SKETCH_WORDS = SKETCH_BITS // 64
ROUTING_DIMENSIONS = 128  # With fewer, more cells have to be visited; more only cost time.
MOST_CELLS = 1 << 14  # The scan keeps a cell's number in the low bits of its distance.
# Cells number 1.4 √rows. Every row is compared with every centroid, so past a million rows the
# count grows more slowly.
CELLS_PER_ROOT, MILLION, SLOW_GROWTH, MIN_CELL_ROWS = 1.4, 1e6, 0.35, 32
TRAINING_ROWS_PER_CELL = 40  # Rough cells serve well.
ORIGIN_ROWS, COVARIANCE_ROWS = 1024, 8192
PACKED_LENGTH = 32000  # Just under 2**15, so that dot products are exact in int32.
SMALLEST_STEP = 1e-30  # for a row at the origin
BLOCK_ROWS, ASSIGNED_ROWS, PACKED_ROWS = 16384, 256, 1024  # The last two stay in the cache.
ORDERED_ROWS = 1 << 20  # at a time: results that reach a file in no order are written many times
CHUNK = 1024  # rows of a cell that are screened at a time
# All that scoring needs beside a row's vector, in half a cache line. The vector is packed * step,
# and norm is the squared length of packed.
RECORD = np.dtype(
    [
        ("step", "f4"),
        ("norm", "i4"),
        ("row", "i4"),
        ("label", "i4"),
        ("vote", "f8"),
        ("group", "i4"),
        ("copy", "i4"),
    ],
    align=True,
)


class Quantizer(NamedTuple):
    """What is learned from a sample: the cells, and the directions that sketches use."""

    origin: np.ndarray
    axes: np.ndarray  # leading principal axes, which span the centroids
    centroids: np.ndarray  # in the coordinates of axes
    directions: np.ndarray
    sketched_centroids: np.ndarray  # in the coordinates of directions

    def centroid_squares(self, vectors: np.ndarray) -> np.ndarray:
        """Squared distances from vectors, taken relative to the origin, to every centroid."""
        lifted = np.ones((len(vectors), self.centroids.shape[1]), np.float32)
        lifted[:, :-2] = vectors @ self.axes
        lifted[:, -1] = squared_norms(vectors)
        return lifted @ self.centroids.T


class Cells(NamedTuple):
    """Per-row arrays are sorted by cell, and in random order within each."""

    starts: np.ndarray
    spread: np.ndarray  # each cell's mean squared radius
    sketch: np.ndarray  # word × row, so that the screening loop vectorises
    radius: np.ndarray  # distance from the cell's centroid
    packed: np.ndarray
    records: np.ndarray  # RECORD records
    exponentials: (
        np.ndarray
    )  # Exp(1) draws; a row is sampled if its own exceeds -log(its probability)


def row_bytes(n_features: int) -> int:
    return 2 * n_features + SKETCH_BITS // 4 + RECORD.itemsize


def default_cell_count(n_rows: int) -> int:
    root = min(n_rows**0.5, MILLION**0.5 * (n_rows / MILLION) ** SLOW_GROWTH)
    return max(1, int(min(CELLS_PER_ROOT * root, n_rows / MIN_CELL_ROWS)))


def train(points: Points, n_cells: int, rng: np.random.Generator, runner: Runner) -> Quantizer:
    size = min(len(points), n_cells * TRAINING_ROWS_PER_CELL)
    sample = points.take(np.sort(rng.choice(len(points), size, replace=False)))
    origin = np.median(sample[strided_sample(size, ORIGIN_ROWS)], axis=0)
    sample -= origin
    some = sample[strided_sample(size, COVARIANCE_ROWS)]
    principal = np.linalg.eigh(some.T @ some)[1][:, ::-1]
    axes = np.ascontiguousarray(principal[:, :ROUTING_DIMENSIONS])
    centroids = find_centroids(sample @ axes, n_cells, rng, runner)

    # A random rotation spreads the variance evenly over the bits.
    kept = principal[:, : 2 * SKETCH_BITS]
    rotation = np.linalg.qr(rng.standard_normal(2 * [max(kept.shape[1], SKETCH_BITS)]))[0]
    directions = kept @ rotation[: kept.shape[1], :SKETCH_BITS].astype(np.float32)
    norms = squared_norms(centroids)
    lifted = np.column_stack([-2 * centroids, norms, np.ones_like(norms)])
    return Quantizer(origin, axes, lifted, directions, centroids @ (axes.T @ directions))


@inlined
def sketch_signs(
    vector: np.ndarray, centroid: np.ndarray, flags: np.ndarray, sketch: np.ndarray
) -> None:
    """The bits of ``vector > centroid``, by way of one byte each in ``flags``."""
    for bit in range(len(vector)):
        flags[bit] = vector[bit] > centroid[bit]
    eights = flags.view(np.uint64)
    for word in range(SKETCH_WORDS):
        bits = np.uint64(0)
        for place in range(8):
            bits |= eights[8 * word + place] << np.uint64(place)
        sketch[word] = bits


@kernel
def _sketch_rows(
    sketched: np.ndarray,
    centroids: np.ndarray,
    cell: np.ndarray,
    flags: np.ndarray,
    out: np.ndarray,
) -> None:
    for i in range(len(cell)):
        sketch_signs(sketched[i], centroids[cell[i]], flags, out[i])


def pack(vectors: np.ndarray, metadata: RowMetadata) -> tuple[np.ndarray, np.ndarray]:
    """The vectors as int16 rows of one length, and their records."""
    length = np.sqrt(squared_norms(vectors))
    step = np.maximum(length / np.float32(PACKED_LENGTH), np.float32(SMALLEST_STEP))
    scaled = vectors / step[:, None]
    packed = np.rint(scaled, out=scaled).astype(np.int16)
    records = np.zeros(len(packed), RECORD)
    records["step"], records["norm"] = step, np.einsum("ij,ij->i", packed, packed, dtype=np.int32)
    for name, values in metadata._asdict().items():
        records[name] = values
    return packed, records


def _assign(points: Points, quantizer: Quantizer, rows: slice) -> tuple[np.ndarray, ...]:
    """Each row's nearest and second nearest cells, its radius and its sketch."""
    cell, second = np.empty((2, rows.stop - rows.start), np.int16)
    radius = np.empty(len(cell), np.float32)
    sketch, flags = np.empty((len(cell), SKETCH_WORDS), np.uint64), np.empty(SKETCH_BITS, np.uint8)
    for part in batches(len(cell), ASSIGNED_ROWS):
        vectors = points.take(slice(rows.start + part.start, rows.start + part.stop))
        vectors -= quantizer.origin
        squares = quantizer.centroid_squares(vectors)
        cell[part] = squares.argmin(axis=1)
        nearest = np.arange(len(squares)), cell[part]
        radius[part] = np.sqrt(np.maximum(squares[nearest], 0))
        squares[nearest] = np.inf
        second[part] = squares.argmin(axis=1)
        sketched = vectors @ quantizer.directions
        _sketch_rows(sketched, quantizer.sketched_centroids, cell[part], flags, sketch[part])
    return cell, second, radius, sketch


@dataclass(frozen=True)
class InvertedFile:
    quantizer: Quantizer
    cells: Cells
    position: np.ndarray  # of each data row in the cells' order
    query_order: np.ndarray  # similar rows together, which keeps the processor's cache warm


def build(data: Dataset, n_cells: int, rng: np.random.Generator, runner: Runner) -> InvertedFile:
    n_rows, workspace = len(data), runner.workspace
    n_cells = min(n_cells, n_rows, MOST_CELLS)
    learn = partial(train, data.points, n_cells, rng.spawn(1)[0], runner)
    quantizer = Quantizer(*runner.once(learn))
    blocks = batches(n_rows, BLOCK_ROWS)
    parts = runner.stage(partial(_assign, data.points, quantizer), blocks, "Sorting into cells")
    cell, second, radius, sketch = gather(n_rows, blocks, parts, workspace)

    row = rng.permutation(n_rows).astype(np.int32)
    row = row[np.argsort(cell[row], kind="stable")]
    position = np.empty_like(row)
    position[row] = np.arange(n_rows, dtype=np.int32)
    sizes = np.bincount(cell, minlength=n_cells)
    shared = runner.cluster is not None
    cells = Cells(
        starts=np.concatenate([[0], np.cumsum(sizes)]),
        spread=(np.bincount(cell, radius**2, n_cells) / np.maximum(sizes, 1)).astype(np.float32),
        sketch=workspace.empty((SKETCH_WORDS, n_rows), np.uint64, shared=shared),
        radius=radius[row],
        packed=workspace.empty((n_rows, data.points.n_features), np.int16, shared=shared),
        records=workspace.empty((n_rows,), RECORD, shared=shared),
        exponentials=rng.standard_exponential(2 * CHUNK, np.float32),
    )

    def store(rows: slice) -> None:
        to = position[rows]
        vectors = data.points.take(rows)
        vectors -= quantizer.origin
        cells.packed[to], cells.records[to] = pack(vectors, data.metadata.take(rows))
        cells.records["row"][to] = np.arange(rows.start, rows.stop)
        cells.sketch[:, rows] = sketch[row[rows]].T

    runner.run(store, batches(n_rows, PACKED_ROWS), "Packing")
    query_order = [
        rows.start + np.lexsort((second[rows], cell[rows]))
        for rows in batches(n_rows, ORDERED_ROWS)
    ]
    return InvertedFile(quantizer, cells, position, np.concatenate(query_order, dtype=np.int32))
