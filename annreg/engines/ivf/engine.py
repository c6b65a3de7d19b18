"""The engine behind ``method="approx"``. docs/approximation.md describes it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from annreg.arrays import is_among
from annreg.engines.accumulator import Accumulator, inverse_bandwidth_of
from annreg.engines.base import Engine, IndexBytes, Partition, Problem, run_blocks
from annreg.engines.faiss_index import count_cells
from annreg.engines.ivf import index as inverted_file
from annreg.engines.ivf.codes import Stored
from annreg.engines.ivf.forecast import CellChoice, Forecast, fill_visits
from annreg.engines.ivf.quantizer import default_cell_count
from annreg.engines.ivf.scan import name_neighbors, visit_cells
from annreg.engines.ivf.state import Scan
from annreg.engines.ivf.visits import Visits
from annreg.engines.lanes import LANES
from annreg.engines.sums import KernelSums
from annreg.inputs.dataset import Dataset, RowMetadata
from annreg.inputs.labels import UNLABELLED
from annreg.inputs.options import Effort, Options
from annreg.runtime.blocks import ceil_div, scatter, split_rows, strided_sample
from annreg.runtime.runner import Runner
from annreg.runtime.threads import stop_if_cancelled

# The more queries a block has, the more of them share each reading of a cell.
MAX_BLOCK_ROWS, MAX_BLOCK_VALUES, MIN_BLOCK_ROWS = 12288, 1 << 23, 1024
# But its running sums are added to in no order, and have to stay in the cache.
CACHED_SUMS, MIN_CACHED_ROWS = 1 << 20, 4 * LANES
LEAST_BLOCKS = 8  # so that the threads finish together
SAMPLE_BLOCKS, MIN_SAMPLE_BLOCK_ROWS = 4, 6 * LANES  # Each reads most of the index.
DENSITY_SAMPLE_ROWS = 512  # Plenty to rank any query by the weight in its first cells.
# Tuning starts here, below what any real data has needed.
FIRST_CELLS_REACHED, FIRST_RESOLUTION = 3, 256
# Nanoseconds on one core; only their ratios to the other engines' costs matter.
QUERY_COST, QUERY_FEATURE_COST = 3e3, 8
PAIR_COST, PAIR_FEATURE_COST = 0.8, 0.006
VISIT_PAIRS, MEASURED_PAIRS = 30, 25  # what a visit and a fine distance cost, in pairs
# On easy data, with indexing, tuning and checking.
EASY_QUERY_COST, EASY_FEATURE_COST, SETUP_COST, SETUP_FEATURE_COST = 15e3, 75, 1e8, 5e4


def least_query_cost(n_rows: int, n_features: int) -> float:
    setup = SETUP_COST + SETUP_FEATURE_COST * n_features
    return EASY_QUERY_COST + EASY_FEATURE_COST * n_features + setup / n_rows


class _Queries(NamedTuple):
    stored: Stored
    first_cells: np.ndarray
    metadata: RowMetadata


def _stored_queries(data: Dataset, index: inverted_file.InvertedFile, rows: np.ndarray) -> _Queries:
    return _Queries(index.stored_rows(rows), index.first_cells[rows], data.metadata.take(rows))


def _scan_first_cells(
    problem: Problem, cells: inverted_file.Cells, queries: _Queries, resolution: float
) -> tuple[Scan, int]:
    """They bound the neighbours, and show how dense the data is around each query."""
    sums = Accumulator.empty(len(queries.first_cells), problem.layout, np.float32)
    rate = inverse_bandwidth_of(problem.sigma, np.float32)
    scan = Scan.prepare(cells, queries.stored, queries.metadata, sums, rate, resolution)
    # The nearest goes ahead, so that the others offer few neighbours.
    rounds = (
        Visits.to_whole_cells(each, len(cells.spread))
        for each in np.hsplit(queries.first_cells, [1])
    )
    return scan, sum(visit_cells(scan, visits, may_exclude=True) for visits in rounds)


@dataclass(frozen=True)
class IvfEngine(Engine):
    method = "approx"

    index: inverted_file.InvertedFile
    forecast: Forecast
    reach: float
    resolution: float

    @classmethod
    def build(
        cls, problem: Problem, options: Options, rng: np.random.Generator, runner: Runner
    ) -> Self:
        data = problem.data
        if options.index is None:
            n_cells = default_cell_count(len(data), data.points.n_features)
        else:
            n_cells = count_cells(options.index, data.points.n_features)
        effort = options.effort or (FIRST_CELLS_REACHED * len(data) / n_cells, FIRST_RESOLUTION)
        partition = inverted_file.find_partition(data.points, n_cells, rng, runner)
        return cls.from_partition(problem, partition, Effort(*effort), rng, runner)

    @classmethod
    def from_partition(
        cls,
        problem: Problem,
        partition: Partition,
        effort: Effort,
        rng: np.random.Generator,
        runner: Runner,
    ) -> Self:
        data = problem.data
        index = inverted_file.build(data, partition, rng, runner)
        rows = index.query_order[strided_sample(len(data), DENSITY_SAMPLE_ROWS)]
        sample = _stored_queries(data, index, rows)
        scan, _ = _scan_first_cells(problem, index.cells, sample, FIRST_RESOLUTION)
        forecast = Forecast.of(index.cells, problem.sigma, scan.log_totals())
        return cls(problem, index, forecast, *effort)

    @classmethod
    def index_bytes(cls, n_features: int, options: Options) -> IndexBytes:
        return IndexBytes(spillable=inverted_file.row_bytes(n_features))

    def leave_one_out(self, runner: Runner) -> KernelSums:
        order = self.index.query_order
        return run_blocks(self.block_sums, self._blocks(order), len(order), runner)

    def sums_of(self, rows: np.ndarray, runner: Runner) -> KernelSums:
        blocks = self._blocks(rows, SAMPLE_BLOCKS, MIN_SAMPLE_BLOCK_ROWS)
        return KernelSums.concatenate(list(runner.map(self.block_sums, blocks)))

    def predict(self, queries: Dataset, runner: Runner, with_neighbors: bool = True) -> KernelSums:
        first_cells = self.index.quantizer.assign(queries.points, runner)[0]
        blocks = self._blocks(inverted_file.in_cell_order(first_cells[:, 0]))
        engine = self if with_neighbors else replace(self, problem=self.problem.without_neighbors())
        return run_blocks(
            partial(engine.new_sums, queries, first_cells), blocks, len(queries), runner
        )

    def after_perfect_search(self, sums: KernelSums, exact: KernelSums) -> KernelSums:
        """Adds the neighbours that were missed, each at its true weight."""
        data, sigma, layout = self.problem.data, self.problem.sigma, self.problem.layout
        no_label = np.full(sums.n_rows, UNLABELLED)
        missed_rows = np.where(is_among(exact.neighbors, sums.neighbors), -1, exact.neighbors)
        squares = exact.distances.astype(np.float64) ** 2
        running = Accumulator.over_neighbors(missed_rows, squares, data, sigma)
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
    def partition(self) -> Partition:
        index, quantizer = self.index, self.index.quantizer
        return Partition(quantizer.axes, quantizer.centroids, index.cells.spread, index.first_cells)

    @property
    def effort(self) -> Effort:
        return Effort(self.reach, self.resolution)

    def with_more_effort(self, reach: float, resolution: float) -> Self:
        return replace(self, reach=self.reach * reach, resolution=self.resolution * resolution)

    def sums_and_cost(self, rows: np.ndarray) -> tuple[KernelSums, float]:
        parts, work = zip(*map(self._sums_and_work, self._blocks(rows, 1)), strict=True)
        n_features = self.problem.data.points.n_features
        n_axes = self.index.quantizer.codes.high.shape[1]
        cost = (
            QUERY_COST
            + QUERY_FEATURE_COST * n_features
            + self.index.n_cells * (PAIR_COST + PAIR_FEATURE_COST * n_axes)
            + sum(work) / len(rows) * (PAIR_COST + PAIR_FEATURE_COST * n_features)
        )
        return KernelSums.concatenate(parts), cost

    def refine(self, sums: KernelSums, rows: np.ndarray, factor: float, runner: Runner) -> None:
        order = self.index.query_order
        is_chosen = np.zeros(len(order), bool)
        is_chosen[rows] = True
        blocks = self._blocks(order[is_chosen[order]])
        careful = self.for_suspects(factor)
        scatter(sums, blocks, runner.stage(careful.block_sums, blocks, "Re-scoring"))

    def block_sums(self, rows: np.ndarray) -> KernelSums:
        return self._sums_and_work(rows)[0]

    def new_sums(self, queries: Dataset, first_cells: np.ndarray, rows: np.ndarray) -> KernelSums:
        cells = self.index.cells
        stored = Stored.of(
            queries.points.take(rows), cells.origins, cells.origin[first_cells[rows, 0]]
        )
        return self._scan(_Queries(stored, first_cells[rows], queries.metadata.take(rows)))[0]

    def _blocks(
        self, rows: np.ndarray, count: int = LEAST_BLOCKS, least_rows: int = MIN_BLOCK_ROWS
    ) -> list[np.ndarray]:
        most_rows = min(MAX_BLOCK_ROWS, MAX_BLOCK_VALUES // self.problem.data.points.n_features)
        size = max(min(ceil_div(len(rows), count), most_rows), least_rows)
        layout = self.problem.layout
        size = min(size, max(CACHED_SUMS // layout.n_classes, MIN_CACHED_ROWS))
        return split_rows(rows, layout.block_rows(size))

    def _sums_and_work(self, rows: np.ndarray) -> tuple[KernelSums, int]:
        return self._scan(_stored_queries(self.problem.data, self.index, rows))

    def _scan(self, queries: _Queries) -> tuple[KernelSums, int]:
        """The sums, and the work that they took, in pairs."""
        sums, work = self._visit(queries)  # Its scratch is gone before the results take room.
        return sums.finish(queries.metadata.label, self.problem.sigma, self.problem.layout), work

    def _visit(self, queries: _Queries) -> tuple[Accumulator, int]:
        problem, cells, n_queries = self.problem, self.index.cells, len(queries.first_cells)
        scan, work = _scan_first_cells(problem, cells, queries, self.resolution)
        choices = CellChoice.for_batches(
            self.index.quantizer, self.forecast, scan, queries.first_cells, self.effort
        )
        visits = Visits.allocate(n_queries, self.index.n_cells)
        for n_visits in fill_visits(choices, visits):
            stop_if_cancelled()
            work += visit_cells(scan, visits, self.index.excludes_others) + VISIT_PAIRS * n_visits
        name_neighbors(scan)
        work += MEASURED_PAIRS * int(scan.states["n_measured"].sum())
        return scan.sums, work
