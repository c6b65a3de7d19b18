"""Exact sums, by tiles of matrix products. Memory is linear in the rows, and FAISS is not used."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from annreg.inputs.dataset import Dataset
from annreg.inputs.points import Rows
from annreg.runtime.runner import Runner, spans, stop_if_cancelled
from annreg.sums.tally import Layout, Sums, Tally, gather, sharpness_of
from annreg.sums.tile import Side, fold, load_side, transpose

TILE = 528  # Not a power of two, which would map a tile's columns to the same cache lines.
SYMMETRIC_BYTES = 1 << 31
# |a|² + |b|² - 2ab is good to about 3e-7 |a|² in float32. Scales finer than this need float64.
FINEST_FLOAT32_SCALE = 5e-4
# Below these, for float64 and for narrower input, float64 products too would lose the answer.
FINEST_PRODUCT_SCALES = {np.float64: 1e-6, np.float32: 1e-11}


def _precision_for(largest_norm: float, others: np.ndarray, sigma: float) -> DTypeLike:
    """float32 if it resolves both sigma and the typical gap between neighbours in ``others``."""
    norms = np.einsum("ij,ij->i", others, others)
    squares = norms[:64, None] + norms - 2 * others[:64] @ others.T
    squares[squares <= 1e-13 * norms[:64, None]] = np.inf
    finest = min(sigma, float(np.median(squares.min(axis=1))))
    fine = finest < max(FINEST_FLOAT32_SCALE * largest_norm, 1e-25)
    return np.float64 if fine else np.float32


@dataclass(frozen=True)
class ExactSums:
    """The block function: sums for some rows of ``queries`` against all of ``data``."""

    data: Dataset
    queries: Dataset
    sigma: float
    layout: Layout
    precision: DTypeLike
    by_differences: bool  # and not by products: slow, but good at any scale

    def __call__(self, rows: Rows) -> Sums:
        queries = self.load(self.queries, rows)
        tally = Tally.start(len(queries.norms), self.layout, self.precision)
        blocks = spans(len(self.data), TILE)
        # The order and operands of _all_pairs, so that the two agree to the last bit.
        leave_one_out = isinstance(rows, slice) and self.queries is self.data
        own = rows.start // TILE if leave_one_out else len(blocks)  # type: ignore[union-attr]
        for turn in range(len(blocks)):
            stop_if_cancelled()
            other = (turn - own) % len(blocks)
            side = self.load(self.data, blocks[other])
            tile = self.tile(side, queries) if other <= own else _turned(self.tile(queries, side))
            self.fold(tile, side, blocks[other], queries, tally)
        return self.finish(rows, queries, tally)

    def load(self, data: Dataset, rows: Rows) -> Side:
        side = load_side(data, rows, self.precision)
        return side._replace(norms=0 * side.norms) if self.by_differences else side

    def tile(self, side: Side, queries: Side) -> np.ndarray:
        """What ``fold`` doubles and takes from the two norms, to get squared distances."""
        if self.by_differences:
            from scipy.spatial.distance import cdist

            return cdist(side.vectors, queries.vectors, "sqeuclidean") / -2
        # NumPy would hand a matrix times itself to another routine, which rounds differently.
        columns = queries.vectors.copy() if side is queries else queries.vectors
        return side.vectors @ columns.T

    def fold(self, tile: np.ndarray, side: Side, rows: slice, queries: Side, tally: Tally) -> None:
        fold(tile, side, rows.start, queries, tally, sharpness_of(self.sigma, self.precision))

    def finish(self, rows: Rows, queries: Side, tally: Tally) -> Sums:
        # The product form leaves rounding noise in the smallest distances: measure those directly.
        noise = 1e4 * np.finfo(tally.squares.dtype).eps * queries.norms[:, None]
        query, rank = np.nonzero(tally.squares < noise)
        for part in spans(len(query), 4096):
            pairs = query[part], rank[part]
            near = self.data.points.take(tally.neighbors[pairs], self.precision)
            near -= queries.vectors[query[part]]
            tally.squares[pairs] = np.einsum("ij,ij->i", near, near)
        return tally.finish(self.queries.tags.label[rows], self.sigma, self.layout)


def _turned(tile: np.ndarray) -> np.ndarray:
    turned = np.empty(tile.shape[::-1], tile.dtype)
    transpose(tile, turned)
    return turned


def _all_pairs(job: ExactSums, runner: Runner) -> Sums:
    """Every row against every other, using each product for both of its rows.

    In turn t, block a meets block t - a. No block is in two tiles at once, and each meets the
    others in a fixed order, whatever the number of threads.
    """
    blocks = spans(len(job.data), TILE)
    sides = list(runner.map(partial(job.load, job.data), blocks))
    tallies = [Tally.start(len(side.norms), job.layout, job.precision) for side in sides]

    def meet(pairs: Iterator[tuple[int, int]]) -> None:
        for a, b in pairs:
            stop_if_cancelled()
            tile = job.tile(sides[a], sides[b])
            turned = _turned(tile)
            job.fold(tile, sides[a], blocks[a], sides[b], tallies[b])
            if a != b:
                job.fold(turned, sides[b], blocks[b], sides[a], tallies[a])

    count = len(blocks)
    for turn in runner.watch(range(count), "Exact sums", count):
        pairs = iter([(a, b) for a in range(count) if a <= (b := (turn - a) % count)])
        runner.run(meet, [pairs] * runner.n_threads)  # The threads draw from the one iterator.
    finished = runner.map(lambda a: job.finish(blocks[a], sides[a], tallies[a]), range(count))
    return Sums(*gather(len(job.data), blocks, finished, runner.workspace))


def _job(
    data: Dataset, queries: Dataset, blocks: list, sigma: float, layout: Layout, runner: Runner
) -> ExactSums:
    def largest_norm(rows: Rows) -> float:
        vectors = queries.points.take(rows, layout.precision)
        return np.einsum("ij,ij->i", vectors, vectors).max().item()

    largest, precision = max(runner.map(largest_norm, blocks)), layout.precision
    if sigma < FINEST_PRODUCT_SCALES[np.dtype(precision).type] * largest:
        return ExactSums(data, queries, sigma, layout, np.float64, by_differences=True)
    if precision == np.float32:
        sample = data.points.take(slice(None, None, -(-len(data) // 1024)), np.float64)
        precision = _precision_for(largest, sample, sigma)
    return ExactSums(data, queries, sigma, layout, precision, by_differences=False)


def uses_symmetry(layout: Layout) -> bool:
    """With very many classes, the running sums of all rows cannot be held at once."""
    return layout.n_kept == layout.n_classes and layout.block_rows(TILE) == TILE


def exact_sums(
    data: Dataset, queries: Dataset, sigma: float, layout: Layout, runner: Runner
) -> Sums:
    """Sums for all of ``queries``; leave-one-out sums if that is ``data`` itself."""
    blocks = spans(len(queries), layout.block_rows(TILE))
    job = _job(data, queries, blocks, sigma, layout, runner)
    itemsize = np.dtype(job.precision).itemsize
    row_bytes = itemsize * data.points.n_features + 8 * layout.n_classes + 2 * layout.row_bytes
    fits = len(data) * row_bytes <= min(runner.workspace.budget, SYMMETRIC_BYTES)
    local = runner.cluster is None and runner.checkpoint is None
    if queries is data and fits and local and uses_symmetry(layout):
        return _all_pairs(job, runner)
    parts = runner.stage(job, blocks, "Exact sums")
    return Sums(*gather(len(queries), blocks, parts, runner.workspace))


def exact_rows(
    data: Dataset, rows: np.ndarray, sigma: float, layout: Layout, runner: Runner
) -> Sums:
    """Leave-one-out sums for a sample of the rows."""
    # Each block reads all the data, so there are few. A checkpoint needs the same ones each time.
    n_blocks = 2 * -(-len(rows) // (2 * TILE))
    if runner.checkpoint is None:
        n_blocks = max(n_blocks, min(runner.n_workers, len(rows) // 64))
    places = spans(len(rows), layout.block_rows(-(-len(rows) // n_blocks)))
    blocks = [rows[place] for place in places]
    job = _job(data, data, blocks, sigma, layout, runner)
    parts = runner.stage(job, blocks, "Exact sums of sampled rows")
    return Sums(*gather(len(rows), places, parts, runner.workspace))
