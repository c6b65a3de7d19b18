"""The fitted rows, made ready to answer queries."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from annreg.audit.outliers import OutlierModel, OutlierScale
from annreg.checking.fitted import Fitted, for_new_rows
from annreg.cleaning.evidence import Queries
from annreg.cleaning.findings import CAREFUL_EFFORT
from annreg.cleaning.fit import ModelSample
from annreg.cleaning.model import CleaningModel
from annreg.engines.base import Engine, Partition, Problem
from annreg.engines.distinct import DistinctRowsEngine, Merger
from annreg.engines.exact.engine import ExactEngine
from annreg.engines.ivf.engine import IvfEngine
from annreg.engines.sums import KernelSums, SumsLayout
from annreg.inputs.copies import identical_sets, usual_copy_radius
from annreg.inputs.dataset import Dataset
from annreg.inputs.options import Effort
from annreg.runtime.runner import Runner


def fit_again(data: Dataset, sums: KernelSums, trusted: np.ndarray, runner: Runner) -> Fitted:
    """For a result that was saved without it."""
    model, rng = None, np.random.default_rng(0)
    if data.n_classes > 1:
        rows = Queries.of_fitted(data, sums, rng)
        model = for_new_rows(ModelSample.draw(rows, trusted, rng, runner).fit(rows, runner)[0])
    return Fitted(data.metadata.vote, model, partition=None, copy_distance=None)


def _engine(
    problem: Problem,
    row_hashes: np.ndarray,
    partition: Partition | None,
    effort: Effort | None,
    runner: Runner,
) -> Engine:
    merger = Merger.if_worthwhile(problem.data, row_hashes)
    summed = merger.merged(problem, runner) if merger else problem
    engine: Engine = ExactEngine(summed)
    if partition and effort:
        if merger:
            partition = partition._replace(first_cells=partition.first_cells[merger.firsts])
        # Any new row may be a suspect, and there are few enough to take care over all.
        engine = IvfEngine.from_partition(
            summed, partition, effort, np.random.default_rng(0), runner
        )
        engine = engine.for_suspects(CAREFUL_EFFORT)
    return DistinctRowsEngine(problem, merger, engine) if merger else engine


@dataclass(frozen=True)
class Reference:
    engine: Engine
    model: CleaningModel | None
    outliers: OutlierModel
    outlier_scale: OutlierScale
    copy_radius: float  # in the units of its points

    @property
    def data(self) -> Dataset:
        return self.engine.problem.data

    @classmethod
    def prepare(
        cls,
        data: Dataset,
        row_hashes: np.ndarray,
        sums: KernelSums,
        sigma: float,
        effort: Effort | None,
        fitted: Fitted,
        runner: Runner,
    ) -> Self:
        """``sigma`` is in the metric's squared units."""
        unit = data.points.unit_length
        n_kept = sums.proba.shape[1]
        n_neighbors = sums.neighbors.shape[1]
        layout = SumsLayout(data.n_classes, n_kept, n_neighbors, sums.proba.dtype, np.float32)
        problem = Problem(data, sigma / unit / unit, layout)
        engine = _engine(problem, row_hashes, fitted.partition, effort, runner)
        if fitted.copy_distance is None:
            radius = usual_copy_radius(data.points, identical_sets(row_hashes))
        else:
            radius = fitted.copy_distance / unit
        return cls(engine, fitted.model, OutlierModel.fit(sums), OutlierScale.fit(sums), radius)

    def with_copy_distance(self, distance: float | None) -> Self:
        if distance is None:
            return self
        return replace(self, copy_radius=distance / self.data.points.unit_length)
