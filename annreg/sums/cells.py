"""The inverted file: rows sorted into the k-means cells of a FAISS index, in two compact forms.

Each row has a 256-bit sketch, the signs of its offset from its cell's centroid, for screening,
and an int16 copy for scoring.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from annreg.inputs.dataset import Dataset, Tags
from annreg.inputs.points import Points
from annreg.runtime.jit import inlined, kernel
from annreg.runtime.runner import Runner, faiss_threads, spans
from annreg.sums.tally import gather

SKETCH_BITS = 256
SKETCH_WORDS = SKETCH_BITS // 64
ROUTING_DIMENSIONS = 128
MOST_CELLS = 1 << 14
TRAINING_ROWS_PER_CELL = 40
BLOCK_ROWS = 16384
CHUNK = 1024  # rows of a cell that are screened at a time
# All that scoring needs beside a row's vector, in half a cache line. The vector is packed * step,
# and norm is the squared length of packed.
ABOUT = np.dtype(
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
        lifted[:, -1] = np.einsum("ij,ij->i", vectors, vectors)
        return lifted @ self.centroids.T


class Cells(NamedTuple):
    """Per-row arrays are sorted by cell, and in random order within each."""

    starts: np.ndarray
    spread: np.ndarray  # each cell's mean squared radius
    sketch: np.ndarray  # word × row, so that the screening loop vectorises
    radius: np.ndarray  # distance from the cell's centroid
    packed: np.ndarray
    about: np.ndarray  # ABOUT records
    luck: np.ndarray  # Exp(1) draws; a row is sampled if its own exceeds -log(its probability)


def row_bytes(n_features: int) -> int:
    return 2 * n_features + SKETCH_BITS // 4 + ABOUT.itemsize


def default_cell_count(n_rows: int) -> int:
    # Every row is compared with every centroid, so the count grows slowly past a million rows.
    return max(1, int(min(1.4 * n_rows**0.5, 1400 * (n_rows / 1e6) ** 0.35, n_rows / 32)))


def train(points: Points, n_cells: int, rng: np.random.Generator, n_threads: int) -> Quantizer:
    import faiss

    size = min(len(points), n_cells * TRAINING_ROWS_PER_CELL)
    sample = points.take(np.sort(rng.choice(len(points), size, replace=False)))
    origin = np.median(sample[:: -(-size // 1024)], axis=0)
    sample -= origin
    some = sample[:: -(-size // 8192)]
    principal = np.linalg.eigh(some.T @ some)[1][:, ::-1]
    axes = np.ascontiguousarray(principal[:, :ROUTING_DIMENSIONS])

    index = faiss.IndexIVFFlat(faiss.IndexFlatL2(axes.shape[1]), axes.shape[1], n_cells)
    index.cp.niter, index.cp.min_points_per_centroid = 5, 1
    index.cp.seed = int(rng.integers(2**31))
    with faiss_threads(n_threads):
        index.train(sample @ axes)
    centroids = index.quantizer.reconstruct_n(0, n_cells)

    # A random rotation spreads the variance evenly over the bits.
    kept = principal[:, : 2 * SKETCH_BITS]
    rotation = np.linalg.qr(rng.standard_normal(2 * [max(kept.shape[1], SKETCH_BITS)]))[0]
    directions = kept @ rotation[: kept.shape[1], :SKETCH_BITS].astype(np.float32)
    norms = np.einsum("ij,ij->i", centroids, centroids)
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


def pack(vectors: np.ndarray, tags: Tags) -> tuple[np.ndarray, np.ndarray]:
    """int16 rows of length just under 2**15, so that their dot products are exact in int32."""
    length = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    step = np.maximum(length / np.float32(32000), np.float32(1e-30))
    scaled = vectors / step[:, None]
    packed = np.rint(scaled, out=scaled).astype(np.int16)
    about = np.zeros(len(packed), ABOUT)
    about["step"], about["norm"] = step, np.einsum("ij,ij->i", packed, packed, dtype=np.int32)
    for name, values in tags._asdict().items():
        about[name] = values
    return packed, about


def _assign(points: Points, quantizer: Quantizer, rows: slice) -> tuple[np.ndarray, ...]:
    """Each row's nearest and second nearest cells, its radius and its sketch."""
    cell, second = np.empty((2, rows.stop - rows.start), np.int16)
    radius = np.empty(len(cell), np.float32)
    sketch, flags = np.empty((len(cell), SKETCH_WORDS), np.uint64), np.empty(SKETCH_BITS, np.uint8)
    for part in spans(len(cell), 256):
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
    tour: np.ndarray  # the data rows, similar ones together, which keeps the processor's cache warm


def build(data: Dataset, n_cells: int, rng: np.random.Generator, runner: Runner) -> InvertedFile:
    n_rows, workspace = len(data), runner.workspace
    n_cells = min(n_cells, n_rows, MOST_CELLS)
    learn = partial(train, data.points, n_cells, rng.spawn(1)[0], runner.n_threads)
    quantizer = Quantizer(*runner.once(learn))
    blocks = spans(n_rows, BLOCK_ROWS)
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
        about=workspace.empty((n_rows,), ABOUT, shared=shared),
        luck=rng.standard_exponential(2 * CHUNK, np.float32),
    )

    def store(rows: slice) -> None:
        to = position[rows]
        vectors = data.points.take(rows)
        vectors -= quantizer.origin
        cells.packed[to], cells.about[to] = pack(vectors, data.tags.take(rows))
        cells.about["row"][to] = np.arange(rows.start, rows.stop)
        cells.sketch[:, rows] = sketch[row[rows]].T

    runner.run(store, spans(n_rows, 1024), "Packing")
    # A million rows at a time: results that go to a file in no order are written many times over.
    tour = [rows.start + np.lexsort((second[rows], cell[rows])) for rows in spans(n_rows, 1 << 20)]
    return InvertedFile(quantizer, cells, position, np.concatenate(tour, dtype=np.int32))
