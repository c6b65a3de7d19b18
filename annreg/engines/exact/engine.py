"""Exact sums. Memory is linear in the rows, and FAISS is not used."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from annreg.engines.accumulator import Accumulator, inverse_bandwidth_of
from annreg.engines.base import Engine, Problem, run_blocks
from annreg.engines.exact.precision import Arithmetic, choose_arithmetic
from annreg.engines.exact.tile import TileRows, add_tile, transposed
from annreg.engines.sums import KernelSums, SumsLayout
from annreg.inputs.dataset import Dataset
from annreg.runtime.blocks import Rows, batches, ceil_div, gather
from annreg.runtime.runner import Runner
from annreg.runtime.threads import stop_if_cancelled

TILE = 528  # Not a power of two, which would map a tile's columns to the same cache lines.
SYMMETRIC_BYTES = 1 << 31  # The most that all rows' vectors and running sums may take at once.
MIN_SAMPLE_BLOCK = 64  # With fewer queries, reading the data takes longer than the products.
# Distances under this many rounding errors of the products are measured again from differences.
REMEASURED_EPSILONS = 1e4
REMEASURED_PAIRS = 4096  # at a time
# Nanoseconds on one core; only their ratios to the other engines' costs matter.
QUERY_COST, PAIR_COST, FEATURE_COST = 15e3, 2.0, 0.024


@dataclass(frozen=True)
class _TiledSums:
    """Sums for a block of ``queries`` against all of the data."""

    problem: Problem
    queries: Dataset
    arithmetic: Arithmetic

    @classmethod
    def prepare(
        cls, problem: Problem, queries: Dataset, blocks: Sequence[Rows], runner: Runner
    ) -> Self:
        return cls(problem, queries, choose_arithmetic(problem, queries, blocks, runner))

    def __call__(self, rows: Rows) -> KernelSums:
        data = self.problem.data
        queries = self.load(self.queries, rows)
        sums = self.start(queries)
        blocks = batches(len(data), TILE)
        # The order and operands of _all_pairs, so that the two agree to the last bit.
        own = (
            rows.start // TILE if isinstance(rows, slice) and self.queries is data else len(blocks)
        )
        for turn in range(len(blocks)):
            stop_if_cancelled()
            other = (turn - own) % len(blocks)
            others = self.load(data, blocks[other])
            if other <= own:
                tile = self.tile(others, queries)
            else:
                tile = transposed(self.tile(queries, others))
            self.add(tile, others, blocks[other], queries, sums)
        return self.finish(rows, queries, sums)

    def load(self, data: Dataset, rows: Rows) -> TileRows:
        loaded = TileRows.load(data, rows, self.arithmetic.precision)
        if self.arithmetic.by_differences:
            return loaded._replace(norms=np.zeros_like(loaded.norms))
        return loaded

    def start(self, queries: TileRows) -> Accumulator:
        return Accumulator.empty(len(queries.norms), self.problem.layout, self.arithmetic.precision)

    def tile(self, others: TileRows, queries: TileRows) -> np.ndarray:
        """What ``add_tile`` doubles and takes from the two norms, to get squared distances."""
        if self.arithmetic.by_differences:
            from scipy.spatial.distance import cdist

            return cdist(others.vectors, queries.vectors, "sqeuclidean") / -2
        # NumPy would hand a matrix times itself to another routine, which rounds differently.
        columns = queries.vectors.copy() if others is queries else queries.vectors
        return others.vectors @ columns.T

    def add(
        self, tile: np.ndarray, others: TileRows, rows: slice, queries: TileRows, sums: Accumulator
    ) -> None:
        inverse_bandwidth = inverse_bandwidth_of(self.problem.sigma, self.arithmetic.precision)
        add_tile(tile, others, rows.start, queries, sums, inverse_bandwidth)

    def finish(self, rows: Rows, queries: TileRows, sums: Accumulator) -> KernelSums:
        points = self.problem.data.points
        rounding = np.finfo(sums.squares.dtype).eps * queries.norms[:, None]
        query, rank = np.nonzero(sums.squares < REMEASURED_EPSILONS * rounding)
        for batch in batches(len(query), REMEASURED_PAIRS):
            pairs = query[batch], rank[batch]
            vectors, neighbors = queries.vectors[query[batch]], sums.neighbors[pairs]
            sums.squares[pairs] = points.squares_to(vectors, neighbors[:, None])[:, 0]
        labels = self.queries.metadata.label[rows]
        return sums.finish(labels, self.problem.sigma, self.problem.layout)


def _all_pairs(tiled: _TiledSums, runner: Runner) -> KernelSums:
    """Every row against every other, using each product for both of its rows.

    In turn t, block a meets block t - a. No block is in two tiles at once, and each meets the
    others in a fixed order, whatever the number of threads.
    """
    data = tiled.problem.data
    blocks = batches(len(data), TILE)
    loaded = list(runner.map(partial(tiled.load, data), blocks))
    sums = [tiled.start(rows) for rows in loaded]

    def add_pairs(pairs: Iterator[tuple[int, int]]) -> None:
        for a, b in pairs:
            stop_if_cancelled()
            tile = tiled.tile(loaded[a], loaded[b])
            mirrored = transposed(tile)
            tiled.add(tile, loaded[a], blocks[a], loaded[b], sums[b])
            if a != b:
                tiled.add(mirrored, loaded[b], blocks[b], loaded[a], sums[a])

    count = len(blocks)
    for turn in runner.watch(range(count), "Exact sums", count):
        pairs = iter([(a, b) for a in range(count) if a <= (b := (turn - a) % count)])
        runner.run(add_pairs, [pairs] * runner.n_threads)  # The threads draw from one iterator.
    finished = runner.map(lambda a: tiled.finish(blocks[a], loaded[a], sums[a]), range(count))
    return KernelSums(*gather(len(data), blocks, finished, runner.workspace))


def allows_symmetry(layout: SumsLayout) -> bool:
    """With very many classes, the running sums of all rows cannot be held at once."""
    return layout.is_dense and layout.block_rows(TILE) == TILE


def query_cost(n_rows: int, n_features: int, symmetric: bool) -> float:
    feature_cost = FEATURE_COST / 2 if symmetric else FEATURE_COST
    return QUERY_COST + n_rows * (PAIR_COST + n_features * feature_cost)


@dataclass(frozen=True)
class ExactEngine(Engine):
    method = "exact"
    has_error = False

    def leave_one_out(self, runner: Runner) -> KernelSums:
        data, layout = self.problem.data, self.problem.layout
        blocks = batches(len(data), layout.block_rows(TILE))
        tiled = _TiledSums.prepare(self.problem, data, blocks, runner)
        vector_bytes = np.dtype(tiled.arithmetic.precision).itemsize * data.points.n_features
        sums_bytes = np.float64().itemsize * layout.n_classes + 2 * layout.row_bytes
        room = min(runner.workspace.budget, SYMMETRIC_BYTES)
        fits = len(data) * (vector_bytes + sums_bytes) <= room
        needs_whole_blocks = runner.cluster is not None or runner.checkpoint is not None
        if fits and allows_symmetry(layout) and not needs_whole_blocks:
            return _all_pairs(tiled, runner)
        return run_blocks(tiled, blocks, len(data), runner, "Exact sums")

    def sums_of(self, rows: np.ndarray, runner: Runner) -> KernelSums:
        # Each block reads all the data, so there are few. A checkpoint needs the same each time.
        n_blocks = 2 * ceil_div(len(rows), 2 * TILE)
        if runner.checkpoint is None:
            n_blocks = max(n_blocks, min(runner.n_workers, len(rows) // MIN_SAMPLE_BLOCK))
        places = batches(len(rows), self.problem.layout.block_rows(ceil_div(len(rows), n_blocks)))
        blocks = [rows[place] for place in places]
        tiled = _TiledSums.prepare(self.problem, self.problem.data, blocks, runner)
        return run_blocks(tiled, blocks, len(rows), runner, "Exact sums of sampled rows", places)

    def predict(self, queries: Dataset, runner: Runner, with_neighbors: bool = True) -> KernelSums:
        problem = self.problem if with_neighbors else self.problem.without_neighbors()
        blocks = batches(len(queries), problem.layout.block_rows(TILE))
        tiled = _TiledSums.prepare(problem, queries, blocks, runner)
        return run_blocks(tiled, blocks, len(queries), runner, "Exact sums")


def nearest_neighbors(
    data: Dataset, rows: np.ndarray, count: int, runner: Runner
) -> tuple[np.ndarray, np.ndarray]:
    """The true neighbours of a sample of the rows, nearest first, and their distances."""
    no_votes = data.metadata._replace(
        vote=np.zeros(len(data)), label=np.zeros_like(data.metadata.label)
    )
    layout = SumsLayout(1, 1, count, np.float32, np.float32)
    problem = Problem(Dataset(data.points, no_votes, 1), 1.0, layout)
    sums = ExactEngine(problem).sums_of(rows, runner)
    # By differences, since products round in a way that depends on the blocks, and so the threads.
    squares = data.points.squares_to(data.points.take(rows, np.float64), sums.neighbors)
    order = np.lexsort((sums.neighbors, squares))
    distances = np.take_along_axis(squares, order, 1) ** 0.5
    return np.take_along_axis(sums.neighbors, order, 1), distances
