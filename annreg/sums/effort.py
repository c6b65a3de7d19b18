"""Finding the least effort that meets the tolerance, and what each method is expected to cost.

Costs are counted, not timed, so the same data and seed always lead to the same choice. They are
in nanoseconds of one core of a 2021 server processor; only their ratios matter.
"""

from dataclasses import dataclass
from functools import partial
from operator import attrgetter

import numpy as np

from annreg.inputs.options import Effort
from annreg.runtime.runner import Runner
from annreg.sums.accuracy import Accuracy, neighbor_recall, row_errors
from annreg.sums.approx import ApproxSums
from annreg.sums.cells import ROUTING_DIMENSIONS
from annreg.sums.tally import Sums

TAIL_FACTOR = 10  # An error of this many tolerances is a large one.
MARGIN = 2.5  # standard errors between a sample's mean error and the tolerance
AIM = 0.92  # of the tolerance, so that anyone's sample finds it met
PILOT_ROWS = 4000
PILOT_LARGE_SHARE = 0.0065
PILOT_FROM_ROWS = 200_000
PILOT_EFFORT = 7.0, 4.0


def exact_cost(n_rows: int, n_features: int, symmetric: bool) -> float:
    """Of one query."""
    return 15e3 + n_rows * (2.0 + n_features * (0.012 if symmetric else 0.024))


def least_approx_cost(n_rows: int, n_features: int) -> float:
    """Of one query on easy data, with its share of indexing and checking."""
    return 35e3 + 160 * n_features + (2e8 + 0.6 * n_features**3) / n_rows


def first_effort(n_rows: int, n_cells: int) -> Effort:
    return Effort(reach=24 * n_rows / n_cells, resolution=128)


def sample_sizes(n_rows: int) -> tuple[int, int]:
    """How many rows set the effort: with exact sums, and in the pilot sample."""
    return (168, PILOT_ROWS) if n_rows >= PILOT_FROM_ROWS else (min(504, n_rows // 2), 0)


def is_met(accuracy: Accuracy, tolerance: float) -> bool:
    return accuracy.mean_error <= tolerance and accuracy.p99_error <= 1.25 * TAIL_FACTOR * tolerance


def _upper_mean(values: np.ndarray, margin: float) -> float:
    return float(values.mean() + margin * values.std() / np.sqrt(len(values)))


@dataclass(frozen=True)
class Target:
    """What the sums of some rows have to meet, against a reference."""

    rows: np.ndarray
    reference: Sums
    mean_error: float
    margin: float
    large_error: float
    large_share: float  # of the rows, that may have a large error
    least_recall: float = 0.5


@dataclass(frozen=True)
class Trial:
    job: ApproxSums
    missing: float  # how far the large errors, or the recall, are from good enough
    inexact: float  # and the mean error
    cost: float  # of one query


def _try(job: ApproxSums, target: Target) -> Trial:
    found, work = job.with_work(target.rows)
    n_features, n_cells = job.index.cells.packed.shape[1], len(job.index.quantizer.centroids)
    cost = work.mean(axis=0) @ [2.2, 35 + 0.15 * n_features] + 8e3
    cost += n_cells * (3 + 0.024 * min(n_features, ROUTING_DIMENSIONS))
    errors = row_errors(found, target.reference, job.layout.n_classes)
    missing = max(target.least_recall - neighbor_recall(found, target.reference), 0)
    if np.mean(errors > target.large_error) > target.large_share:
        missing += errors[errors > target.large_error / 2].sum()
    inexact = max(_upper_mean(errors, target.margin) - target.mean_error, 0)
    return Trial(job, missing, inexact, float(cost))


def _climb(
    job: ApproxSums, target: Target, step: float, most_cost: float, runner: Runner
) -> ApproxSums | None:
    """Raise reach or resolution, whichever helps more for its cost, until the target is met."""
    trial = _try(job, target)
    while trial.cost <= most_cost and min(trial.job.effort) < 100 * len(job.index.position):
        if not (trial.missing or trial.inexact):
            return trial.job
        stride = step**2 if trial.inexact > target.mean_error else step
        steps = trial.job.harder(stride, 1), trial.job.harder(1, stride)
        trials = list(runner.map(partial(_try, target=target), steps))
        shortfall = attrgetter("missing" if trial.missing else "inexact")
        gains = np.array([1 - shortfall(each) / shortfall(trial) for each in trials])
        extra = np.array([max(each.cost / trial.cost - 1, 0.02) for each in trials])
        if gains.max() < 0.05:  # Neither helps alone, or the sample is too small to tell.
            trial = _try(trial.job.harder(stride, stride), target)
        else:
            trial = trials[np.argmax(np.where(gains < 0.05, 0, gains / extra))]
    return None


def calibrate(
    job: ApproxSums, rows: np.ndarray, exact: Sums, pilot: np.ndarray, tolerance: float,
    most_cost: float, runner: Runner,
) -> ApproxSums | None:  # fmt: skip
    """The job at the least effort that meets the tolerance, or None if that costs too much."""
    large = TAIL_FACTOR * tolerance
    if not len(pilot):
        return _climb(
            job, Target(rows, exact, AIM * tolerance, MARGIN, large, 0.005), 1.5, most_cost, runner
        )
    # A few hundred rows say little about one row in a hundred, and exact sums are dear. So they
    # set the effort roughly; a larger sample, against far more careful sums, then sets it finely.
    rough = _climb(
        job, Target(rows, exact, 1.3 * tolerance, -1, large, 0.03), 1.5, most_cost, runner
    )
    if rough is None:
        return None
    careful = rough.harder(*PILOT_EFFORT)

    def on_pilot(each: ApproxSums) -> Sums:
        return Sums.joined(list(runner.map(each, np.array_split(pilot, 16))))

    reference, n_classes = on_pilot(careful), job.layout.n_classes
    # Large errors only shrink with effort, so the rows that have one are enough to set the reach.
    hard = np.flatnonzero(row_errors(on_pilot(rough), reference, n_classes) > large)
    reaching: ApproxSums | None = rough
    if len(hard):
        share = PILOT_LARGE_SHARE * len(pilot) / len(hard)
        target = Target(pilot[hard], reference.take(hard), 1, 0, large, share, least_recall=0)
        reaching = _climb(rough, target, 1.15, 10 * most_cost, runner)
    found = rough(rows)
    unseen = row_errors(found, exact, n_classes) - row_errors(found, careful(rows), n_classes)
    allowed = AIM * tolerance - np.clip(unseen.mean(), 0, 0.1 * tolerance)
    target = Target(pilot, reference, allowed, MARGIN, large, 1.2 * PILOT_LARGE_SHARE)
    return reaching and _climb(reaching, target, 1.3, most_cost, runner)
