"""The plain truncated sum over the neighbours that a FAISS index returns."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from annreg.engines.accumulator import Accumulator
from annreg.engines.base import Engine, IndexBytes, Problem, block_size, run_blocks
from annreg.engines.callers_index import LocatedIndex, locate
from annreg.engines.faiss_index import build_index, is_exhaustive, search
from annreg.engines.sums import KernelSums
from annreg.inputs.dataset import Dataset
from annreg.inputs.labels import UNLABELLED
from annreg.inputs.options import Options
from annreg.inputs.points import Points
from annreg.inputs.reading import FeatureSummary
from annreg.runtime.blocks import split_rows
from annreg.runtime.runner import Runner
from annreg.runtime.threads import stop_if_cancelled

MIN_BLOCK_ROWS = 1024  # FAISS is efficient only on many queries at once.
# FAISS cannot be interrupted in a thread, so one search is held to about a second.
SEARCH_QUERIES, SEARCH_RESULTS = 1024, 1 << 17
EXHAUSTIVE_PRODUCTS, MIN_EXHAUSTIVE_QUERIES = 3e10, 16
DEEPER_SEARCH = 4  # times as many rows are asked for, where too many were excluded


@dataclass(frozen=True)
class KnnEngine(Engine):
    method = "knn"

    index: Any
    space: Points  # the points as the index holds them

    @classmethod
    def settle_options(
        cls, options: Options, raw: np.ndarray, summary: FeatureSummary, runner: Runner
    ) -> Options:
        """An index that is already built settles the metric."""
        if isinstance(options.index, str | None):
            return options
        located = locate(options.index, options.metric, raw, summary, runner)
        return replace(options, index=located, metric=located.space.metric)

    @classmethod
    def build(
        cls, problem: Problem, options: Options, rng: np.random.Generator, runner: Runner
    ) -> Self:
        if isinstance(options.index, LocatedIndex):
            return cls(problem, *options.index)
        points = problem.data.points
        index = build_index(options.index, points, problem.layout.n_neighbors, rng, runner)
        return cls(problem, index, points)

    @classmethod
    def index_bytes(cls, n_features: int, options: Options) -> IndexBytes:
        is_built_here = isinstance(options.index, str | None)
        return IndexBytes(resident=np.float32().itemsize * n_features if is_built_here else 0)

    def leave_one_out(self, runner: Runner) -> KernelSums:
        return self.predict(self.problem.data, runner)

    def sums_of(self, rows: np.ndarray, runner: Runner) -> KernelSums:
        blocks = split_rows(rows, self.problem.layout.block_rows(SEARCH_QUERIES))
        parts = runner.map(partial(self._block_sums, self.problem.data), blocks)
        return KernelSums.concatenate(list(parts))

    def predict(self, queries: Dataset, runner: Runner, with_neighbors: bool = True) -> KernelSums:
        size = self.problem.layout.block_rows(block_size(len(queries), MIN_BLOCK_ROWS))
        blocks = split_rows(np.arange(len(queries)), size)
        return run_blocks(partial(self._block_sums, queries), blocks, len(queries), runner)

    def after_perfect_search(self, sums: KernelSums, exact: KernelSums) -> KernelSums:
        squares = exact.distances.astype(np.float64) ** 2
        return self._over(exact.neighbors, squares, np.full(exact.n_rows, UNLABELLED))

    def _over(self, neighbors: np.ndarray, squares: np.ndarray, labels: np.ndarray) -> KernelSums:
        data, sigma, layout = self.problem.data, self.problem.sigma, self.problem.layout
        sums = Accumulator.over_neighbors(neighbors, squares, data, sigma)
        return sums.finish(labels, sigma, layout)

    def _block_sums(self, queries: Dataset, rows: np.ndarray) -> KernelSums:
        neighbors = self._search(queries, rows)
        # The index's own distances may be quantised, or in another space.
        vectors = queries.points.take(rows, self.problem.layout.precision)
        squares = self.problem.data.points.squares_to(vectors, neighbors)
        return self._over(neighbors, squares, queries.metadata.label[rows])

    def _search(self, queries: Dataset, rows: np.ndarray) -> np.ndarray:
        """The nearest rows that may vouch for each query, asking for more until enough."""
        data, wanted = self.problem.data, self.problem.layout.n_neighbors
        vectors = self.space.with_rows(queries.points.raw).take(rows)
        neighbors = np.full((len(rows), wanted), -1, np.int32)
        pending, asked = np.arange(len(rows)), wanted + 1
        while len(pending):
            unfinished = []
            for at in split_rows(pending, self._queries_per_search(asked)):
                stop_if_cancelled()
                results = search(self.index, vectors[at], asked)[1]
                may_vouch = data.metadata.may_vouch(results, queries.metadata.take(rows[at, None]))
                usable = (results >= 0) & may_vouch
                usable_first = np.argsort(~usable, axis=1, kind="stable")[:, :wanted]
                neighbors[at] = np.take_along_axis(np.where(usable, results, -1), usable_first, 1)
                index_has_more = (results[:, -1] >= 0) & (asked < len(data))
                unfinished.append(at[(usable.sum(axis=1) < wanted) & index_has_more])
            pending, asked = np.concatenate(unfinished), min(DEEPER_SEARCH * asked, len(data))
        return neighbors

    def _queries_per_search(self, n_results: int) -> int:
        limit = SEARCH_QUERIES
        if is_exhaustive(self.index):
            affordable = int(EXHAUSTIVE_PRODUCTS / self.problem.data.points.raw.size)
            limit = max(MIN_EXHAUSTIVE_QUERIES, affordable)
        return max(1, min(limit, SEARCH_RESULTS // n_results))
