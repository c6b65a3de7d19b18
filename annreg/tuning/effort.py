"""Finding the least effort that meets the tolerance.

Costs are counted, not timed, so the same data and seed always lead to the same choice.
"""

from dataclasses import dataclass
from functools import partial
from itertools import count
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from annreg.accuracy import Accuracy, neighbor_recall, row_errors
from annreg.engines.base import Engine
from annreg.engines.sums import KernelSums
from annreg.runtime.runner import Runner

# The target.
AIM = 0.92  # of the tolerance, so that anyone's sample finds it met
MARGIN = 2.5  # standard errors between a sample's mean error and that aim
LARGE_ERROR = 12.5  # tolerances: the limit of the p99
LARGE_FRACTION = 0.005  # of the rows may have one: half of what the p99 allows
# Tolerances, in the final check. A few hundred rows say less about the tail than a pilot has.
P99_LIMIT, P99_LIMIT_AFTER_PILOT = LARGE_ERROR, 2 * LARGE_ERROR
# Outliers are read from the neighbours. But where half of them cannot be found at this many times
# the first effort's cost, they are hardly nearer than other rows.
MIN_RECALL, RECALL_COST = 0.5, 2

# The samples. Sums over every row are dear on large data, so there few rows get them, and a larger
# pilot sample is compared with sums of far more effort.
TUNING_ROWS, LARGE_DATA_TUNING_ROWS = 504, 168
COMPLETE_RESOLUTION = 400  # over the tolerance squared: the rounding that is left does not show
PILOT_FROM_ROWS, PILOT_ROWS = 200_000, 4000
PILOT_REACH, PILOT_RESOLUTION = 8.0, 4.0  # times the rough effort
# The rough effort should err low, since the search only goes up.
ROUGH_AIM, ROUGH_MARGIN, ROUGH_LARGE_FRACTION = 1.3, -1, 0.03
# The pilot measures the tail closely, so it may come nearer to the p99's one in a hundred.
HARD_LARGE_FRACTION, PILOT_LARGE_FRACTION = 0.0056, 0.0065
HARD_ROW_COST = 10  # Hard rows may cost this many times what the mean row may.
MAX_REFERENCE_ERROR = 0.1  # tolerances set aside for the error of the careful sums themselves

# The search.
COARSE_STEP, FINE_STEP, HARD_ROW_STEP = 1.5, 1.2, 1.1
MIN_GAIN = 0.05  # A step that mends less of the shortfall may be sampling noise.
MIN_SAVING = 0.15  # A last step that adds less to the cost is not worth halving.
MIN_EXTRA_COST = 0.02  # No step counts as free.
MAX_EFFORT_PER_ROW = 1000  # Beyond it, every row is already in every sum.


class SampleSizes(NamedTuple):
    tuning: int
    pilot: int


def sample_sizes(n_rows: int) -> SampleSizes:
    if n_rows >= PILOT_FROM_ROWS:
        return SampleSizes(LARGE_DATA_TUNING_ROWS, PILOT_ROWS)
    return SampleSizes(min(TUNING_ROWS, n_rows // 2), 0)


def meets_tolerance(accuracy: Accuracy, tolerance: float, sizes: SampleSizes) -> bool:
    p99_limit = P99_LIMIT_AFTER_PILOT if sizes.pilot else P99_LIMIT
    return accuracy.mean_error <= tolerance and accuracy.p99_error <= p99_limit * tolerance


@dataclass(frozen=True)
class _Target:
    """What the sums of some rows have to meet, against a reference."""

    rows: np.ndarray
    reference: KernelSums
    mean_error: float
    margin: float
    large_error: float
    large_fraction: float
    recall_cost: float = 0  # up to which the recall counts


@dataclass(frozen=True)
class _Trial:
    engine: Engine
    tail_shortfall: float  # how far the large errors, or the recall, are from good enough
    mean_shortfall: float
    cost: float  # of one query

    @property
    def is_good(self) -> bool:
        return not (self.tail_shortfall or self.mean_shortfall)


def _try(engine: Engine, target: _Target) -> _Trial:
    sums, cost = engine.sums_and_cost(target.rows)
    errors = row_errors(sums, target.reference, engine.problem.layout.n_classes)
    tail_shortfall = 0.0
    if cost < target.recall_cost:
        tail_shortfall = max(MIN_RECALL - neighbor_recall(sums, target.reference), 0)
    if np.mean(errors > target.large_error) > target.large_fraction:
        # Errors of half the size count too, so that small steps show progress.
        tail_shortfall += errors[errors > target.large_error / 2].sum()
    upper_mean = errors.mean() + target.margin * errors.std() / np.sqrt(len(errors))
    return _Trial(engine, tail_shortfall, max(float(upper_mean) - target.mean_error, 0), cost)


def _halfway_if_good(bad: _Trial, good: _Trial, target: _Target) -> _Trial:
    if good.cost < (1 + MIN_SAVING) * bad.cost:
        return good
    factors = np.sqrt(np.divide(good.engine.effort or (), bad.engine.effort or ()))
    halfway = _try(bad.engine.with_more_effort(*factors.tolist()), target)
    return halfway if halfway.is_good else good


def _raise_effort(
    engine: Engine, target: _Target, step: float, max_cost: float, runner: Runner
) -> Engine | None:
    """Raise reach or resolution, whichever helps more for its cost, until the target is met."""
    max_effort = MAX_EFFORT_PER_ROW * len(engine.problem.data)
    trial = before = _try(engine, target)
    for _ in runner.watch(count(), "Setting the effort", None):
        if trial.cost > max_cost or min(trial.engine.effort or ()) >= max_effort:
            break
        if trial.is_good:
            return _halfway_if_good(before, trial, target).engine
        before = trial
        is_far_off = trial.mean_shortfall > target.mean_error
        factor = step**2 if is_far_off else step
        raised = trial.engine.with_more_effort
        trials = list(
            runner.map(partial(_try, target=target), [raised(factor, 1), raised(1, factor)])
        )
        shortfall = attrgetter("tail_shortfall" if trial.tail_shortfall else "mean_shortfall")
        gains = np.array([1 - shortfall(each) / shortfall(trial) for each in trials])
        extra_costs = np.array([max(each.cost / trial.cost - 1, MIN_EXTRA_COST) for each in trials])
        if gains.max() < MIN_GAIN:  # Neither helps alone, or the sample is too small to tell.
            trial = _try(raised(factor, factor), target)
        else:
            trial = trials[np.argmax(np.where(gains < MIN_GAIN, 0, gains / extra_costs))]
    return None


def tune_effort(
    engine: Engine,
    rows: np.ndarray,
    pilot: np.ndarray,
    tolerance: float,
    max_cost: float,
    runner: Runner,
) -> Engine | None:
    """The engine at the least effort that meets the tolerance, or None if that costs too much."""
    assert engine.effort is not None
    finest = COMPLETE_RESOLUTION / tolerance**2 / engine.effort.resolution
    complete = engine.with_more_effort(np.inf, finest).sums_of(rows, runner)
    recall_cost = min(RECALL_COST * engine.sums_and_cost(rows)[1], max_cost / RECALL_COST)
    large, n_classes = LARGE_ERROR * tolerance, engine.problem.layout.n_classes
    if not len(pilot):
        target = _Target(
            rows, complete, AIM * tolerance, MARGIN, large, LARGE_FRACTION, recall_cost
        )
        return _raise_effort(engine, target, COARSE_STEP, max_cost, runner)

    target = _Target(
        rows,
        complete,
        ROUGH_AIM * tolerance,
        ROUGH_MARGIN,
        large,
        ROUGH_LARGE_FRACTION,
        recall_cost,
    )
    rough = _raise_effort(engine, target, COARSE_STEP, max_cost, runner)
    if rough is None:
        return None
    careful = rough.with_more_effort(PILOT_REACH, PILOT_RESOLUTION)
    reference = careful.sums_of(pilot, runner)

    # Large errors only shrink with effort, so the rows that have one are enough to mend the tail.
    hard = np.flatnonzero(row_errors(rough.sums_of(pilot, runner), reference, n_classes) > large)
    tail_mended: Engine | None = rough
    if len(hard):
        fraction = HARD_LARGE_FRACTION * len(pilot) / len(hard)
        target = _Target(
            pilot[hard],
            reference.take(hard),
            mean_error=1,
            margin=0,
            large_error=large,
            large_fraction=fraction,
        )
        tail_mended = _raise_effort(rough, target, HARD_ROW_STEP, HARD_ROW_COST * max_cost, runner)
    if tail_mended is None:
        return None

    sums = rough.sums_of(rows, runner)
    true_errors = row_errors(sums, complete, n_classes)
    visible_errors = row_errors(sums, careful.sums_of(rows, runner), n_classes)
    hidden_error = np.clip(
        np.mean(true_errors - visible_errors), 0, MAX_REFERENCE_ERROR * tolerance
    )
    aim = AIM * tolerance - hidden_error
    target = _Target(pilot, reference, aim, MARGIN, large, PILOT_LARGE_FRACTION)
    return _raise_effort(tail_mended, target, FINE_STEP, max_cost, runner)
