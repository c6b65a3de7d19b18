"""The engine behind ``method="approx"``. docs/approximation.md describes it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from annreg.arrays import is_among
from annreg.engines.accumulator import Accumulator, inverse_bandwidth_of
from annreg.engines.base import Engine, IndexBytes, Problem, block_size, run_blocks
from annreg.engines.faiss_index import count_cells
from annreg.engines.ivf import index as inverted_file
from annreg.engines.ivf.scan import Queries, Scan, scan
from annreg.engines.ivf.screen import Scratch
from annreg.engines.sums import KernelSums
from annreg.inputs.dataset import Dataset
from annreg.inputs.labels import UNLABELLED
from annreg.inputs.options import Effort, Options
from annreg.runtime.blocks import scatter, split_rows
from annreg.runtime.runner import Runner
from annreg.runtime.threads import stop_if_cancelled

SCANNED_ROWS = 512  # at a time: their distances to the centroids stay in the cache
MIN_BLOCK_ROWS, MIN_NEW_BLOCK_ROWS, REFINED_BLOCK_ROWS = 256, 1024, 1024
SAMPLE_BLOCK_ROWS = 252  # Shares a sample of a few hundred rows among the threads.
# Tuning starts here, below what any real data has needed.
FIRST_CELLS_REACHED, FIRST_RESOLUTION = 24, 128
# Nanoseconds on one core; only their ratios to the other engines' costs matter.
QUERY_COST, SCREENING_COST = 8e3, 2.2
SCORING_COST, SCORING_FEATURE_COST = 35, 0.15
ROUTING_COST, ROUTING_FEATURE_COST = 3, 0.024
EASY_QUERY_COST, EASY_FEATURE_COST = 35e3, 160  # with its part of the indexing
SETUP_COST, EIGENVECTOR_COST = 2e8, 0.6  # the latter times the features cubed


def least_query_cost(n_rows: int, n_features: int) -> float:
    """On easy data, with a query's part of indexing and checking."""
    setup = SETUP_COST + EIGENVECTOR_COST * n_features**3
    return EASY_QUERY_COST + EASY_FEATURE_COST * n_features + setup / n_rows


@dataclass(frozen=True)
class IvfEngine(Engine):
    method = "approx"

    index: inverted_file.InvertedFile
    reach: float
    resolution: float

    @classmethod
    def build(
        cls, problem: Problem, options: Options, rng: np.random.Generator, runner: Runner
    ) -> Self:
        data = problem.data
        if options.index is None:
            n_cells = inverted_file.default_cell_count(len(data))
        else:
            n_cells = count_cells(options.index, data.points.n_features)
        effort = options.effort or (FIRST_CELLS_REACHED * len(data) / n_cells, FIRST_RESOLUTION)
        return cls(problem, inverted_file.build(data, n_cells, rng, runner), *effort)

    @classmethod
    def index_bytes(cls, n_features: int, options: Options) -> IndexBytes:
        return IndexBytes(spillable=inverted_file.row_bytes(n_features))

    def leave_one_out(self, runner: Runner) -> KernelSums:
        order = self.index.query_order
        blocks = split_rows(order, block_size(len(order), MIN_BLOCK_ROWS))
        return run_blocks(self.block_sums, blocks, len(order), runner)

    def sums_of(self, rows: np.ndarray, runner: Runner) -> KernelSums:
        parts = runner.map(self.block_sums, split_rows(rows, SAMPLE_BLOCK_ROWS))
        return KernelSums.concatenate(list(parts))

    def predict(self, queries: Dataset, runner: Runner, with_neighbors: bool = True) -> KernelSums:
        blocks = split_rows(np.arange(len(queries)), block_size(len(queries), MIN_NEW_BLOCK_ROWS))
        function = partial(self.block_sums, new_points=queries)
        return run_blocks(function, blocks, len(queries), runner)

    def after_perfect_search(self, sums: KernelSums, exact: KernelSums) -> KernelSums:
        """Adds the neighbours that were missed, each at its true weight."""
        data, sigma, layout = self.problem.data, self.problem.sigma, self.problem.layout
        no_label = np.full(sums.n_rows, UNLABELLED)
        missed_rows = np.where(is_among(exact.neighbors, sums.neighbors), -1, exact.neighbors)
        squares = exact.distances.astype(np.float64) ** 2
        running = Accumulator.over_neighbors(
            missed_rows, squares, data.metadata, sigma, data.n_classes
        )
        missed = running.finish(no_label, sigma, layout)
        with np.errstate(invalid="ignore"):
            log_total = np.logaddexp(missed.log_total, sums.log_total)
            missed_weight = np.nan_to_num(np.exp(missed.log_total - log_total))
        mass, rows = np.zeros_like(running.class_mass), np.arange(sums.n_rows)[:, None]
        for part, weight in ((missed, missed_weight), (sums, 1 - missed_weight)):
            mass[rows, part.kept_classes] += part.proba * weight[:, None]
        mixed = running._replace(class_mass=mass).finish(no_label, sigma, layout)
        # With many classes, the mass beyond the kept ones stays out.
        return mixed._replace(proba=mixed.proba * mass.sum(axis=1, keepdims=True))

    @property
    def effort(self) -> Effort:
        return Effort(self.reach, self.resolution)

    def with_more_effort(self, reach: float, resolution: float) -> Self:
        return replace(self, reach=self.reach * reach, resolution=self.resolution * resolution)

    def sums_and_cost(self, rows: np.ndarray) -> tuple[KernelSums, float]:
        sums, work = self._scan(rows, None)
        n_screened, n_scored = work.mean(axis=0)
        n_features = self.problem.data.points.n_features
        n_routed_features = min(n_features, inverted_file.ROUTING_DIMENSIONS)
        routing = ROUTING_COST + ROUTING_FEATURE_COST * n_routed_features
        scoring = SCORING_COST + SCORING_FEATURE_COST * n_features
        n_cells = len(self.index.quantizer.centroids)
        cost = QUERY_COST + n_cells * routing + n_screened * SCREENING_COST + n_scored * scoring
        return sums, float(cost)

    def refine(self, sums: KernelSums, rows: np.ndarray, factor: float, runner: Runner) -> None:
        order = self.index.query_order
        is_chosen = np.zeros(len(order), bool)
        is_chosen[rows] = True
        blocks = split_rows(order[is_chosen[order]], REFINED_BLOCK_ROWS)
        careful = self.with_more_effort(factor, factor)
        scatter(sums, blocks, runner.stage(careful.block_sums, blocks, "Re-scoring"))

    def block_sums(self, rows: np.ndarray, new_points: Dataset | None = None) -> KernelSums:
        return self._scan(rows, new_points)[0]

    def _scan(self, rows: np.ndarray, new_points: Dataset | None) -> tuple[KernelSums, np.ndarray]:
        """The sums, and how many rows were screened and scored for each query."""
        quantizer, sigma, layout = self.index.quantizer, self.problem.sigma, self.problem.layout
        scratch = Scratch.allocate(len(quantizer.centroids))
        settings = (
            inverse_bandwidth_of(sigma, np.float32),
            float(self.reach),
            float(self.resolution),
        )
        finished, work = [], []
        for batch in split_rows(rows, layout.block_rows(SCANNED_ROWS)):
            stop_if_cancelled()
            queries = self._queries(batch, new_points)
            sums = Accumulator.empty(len(batch), layout, np.float32)
            work.append(np.empty((len(batch), 2), np.int64))
            cells, centroids = self.index.cells, quantizer.sketched_centroids
            scan(Scan(cells, centroids, queries, sums, scratch, *settings), work[-1])
            finished.append(sums.finish(queries.records["label"], sigma, layout))
        return KernelSums.concatenate(finished), np.concatenate(work)

    def _queries(self, rows: np.ndarray, new_points: Dataset | None) -> Queries:
        quantizer, cells = self.index.quantizer, self.index.cells
        if new_points is None:
            positions = self.index.position[rows]
            packed, records = cells.packed[positions], cells.records[positions]
        else:
            vectors = new_points.points.take(rows) - quantizer.origin
            packed, records = inverted_file.pack(vectors, new_points.metadata.take(rows))
        vectors = packed * records["step"][:, None]
        sketched = vectors @ quantizer.directions
        return Queries(packed, records, sketched, quantizer.centroid_squares(vectors))
