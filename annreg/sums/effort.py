"""Finding the least effort that meets the tolerance, and what each method is expected to cost.

Costs are counted, not timed, so the same data and seed always lead to the same choice. They are
in nanoseconds of one core of a 2021 server processor; only their ratios matter.
"""

from dataclasses import dataclass, replace

import numpy as np

from annreg.inputs.options import Effort
from annreg.runtime.runner import Runner
from annreg.sums.accuracy import Accuracy, neighbor_recall, row_errors
from annreg.sums.approx import ApproxSums
from annreg.sums.cells import ROUTING_DIMENSIONS
from annreg.sums.tally import Sums

STEP = 1.5
TAIL_FACTOR = 10  # At most TAIL_SHARE of the rows may be this many tolerances off.
TAIL_SHARE = 0.005
LEAST_RECALL = 0.5
MARGIN = 2.5  # standard errors between the sample's mean error and the tolerance


def exact_cost(n_rows: int, n_features: int, symmetric: bool) -> float:
    """Of one query."""
    return n_rows * (2.0 + n_features * (0.012 if symmetric else 0.024))


def least_approx_cost(n_rows: int, n_features: int) -> float:
    """Of one query on easy data, with its share of indexing and checking."""
    return 40e3 + 250 * n_features + 3e8 / n_rows


@dataclass(frozen=True)
class Trial:
    job: ApproxSums
    errors: np.ndarray
    recall: float
    cost: float  # of one query

    def shortfalls(self, tolerance: float) -> tuple[float, float]:
        """How far the rare large errors or the recall, and the mean error, are from good enough."""
        errors, tail = self.errors, TAIL_FACTOR * tolerance
        rare = np.sum(errors[errors > tail / 2]) if np.mean(errors > tail) > TAIL_SHARE else 0
        mean = errors.mean() + MARGIN * errors.std() / np.sqrt(len(errors))
        return rare + max(LEAST_RECALL - self.recall, 0), max(mean - tolerance, 0)


def _try(job: ApproxSums, rows: np.ndarray, exact: Sums) -> Trial:
    found, work = job.with_work(rows)
    n_features, n_cells = job.index.cells.packed.shape[1], len(job.index.quantizer.centroids)
    cost = work.mean(axis=0) @ [2.2, 40 + 0.17 * n_features] + 10e3
    cost += n_cells * (3 + 0.024 * min(n_features, ROUTING_DIMENSIONS))
    errors = row_errors(found, exact, job.layout.n_classes)
    return Trial(job, errors, neighbor_recall(found, exact), float(cost))


def is_met(accuracy: Accuracy, tolerance: float) -> bool:
    return accuracy.mean_error <= tolerance and accuracy.p99_error <= 1.25 * TAIL_FACTOR * tolerance


def first_effort(n_rows: int, n_cells: int) -> Effort:
    return Effort(reach=16 * n_rows / n_cells, resolution=128)


def calibrate(
    job: ApproxSums, rows: np.ndarray, exact: Sums, tolerance: float, most_cost: float, runner: Runner
) -> ApproxSums | None:
    """Raise reach or resolution, whichever helps more for its cost. None if exact sums are cheaper."""
    trial = _try(job, rows, exact)
    n_rows = len(job.index.position)
    while any(short := trial.shortfalls(tolerance)):
        reach, resolution = trial.job.effort
        if trial.cost > most_cost or min(reach, resolution) > 100 * n_rows:
            return None
        efforts = Effort(reach * STEP, resolution), Effort(reach, resolution * STEP)
        trials = list(runner.map(lambda e: _try(replace(job, effort=e), rows, exact), efforts))
        worst = 0 if short[0] else 1
        gains = np.array([1 - each.shortfalls(tolerance)[worst] / short[worst] for each in trials])
        extra = np.array([max(each.cost / trial.cost - 1, 0.02) for each in trials])
        if gains.max() < 0.05:  # Neither helps alone, or the sample is too small to tell.
            trial = _try(replace(job, effort=Effort(reach * STEP, resolution * STEP)), rows, exact)
        else:
            trial = trials[np.argmax(np.where(gains < 0.05, 0, gains / extra))]
    return trial.job if trial.cost <= most_cost else None
