"""Choosing the engine, setting its effort, and measuring its accuracy."""

from typing import NamedTuple

import numpy as np

from annreg.accuracy import Accuracy, measure_accuracy
from annreg.engines.base import Engine, Problem
from annreg.engines.distinct import DistinctRowsEngine, Merger
from annreg.engines.exact.engine import ExactEngine, allows_symmetry, query_cost
from annreg.engines.ivf.engine import least_query_cost
from annreg.engines.knn import KnnEngine
from annreg.engines.registry import ENGINES
from annreg.inputs.options import Options
from annreg.runtime.blocks import split_rows
from annreg.runtime.runner import Runner
from annreg.tuning import effort

CHECKED_ROWS = 504  # The interval of the mean error is then about as wide as the tolerance.
MAX_CHECKS = 5  # After so many failures, exact sums take over.
RETRY_EFFORT = 1.25  # times the effort after the first failure, and one more after each further one
# A method that was asked for by name is not given up for a small saving, or on small data.
NAMED_METHOD_COST_FACTOR, NAMED_METHOD_MIN_COST = 3, 2e6
NO_ROWS = np.empty(0, np.intp)


class Selection(NamedTuple):
    engine: Engine
    accuracy: Accuracy
    effort_rows: np.ndarray = NO_ROWS  # those that had a part in setting or checking the effort


def engine_type(options: Options, n_rows: int, n_features: int) -> type[Engine]:
    """The engine to try. Exact sums may still turn out cheaper than its effort."""
    if n_rows == 1:
        return ExactEngine
    if options.method != "auto":
        return ENGINES[options.method]
    if options.index is not None:
        return KnnEngine
    exact_cost = query_cost(n_rows, n_features, symmetric=True)
    if options.effort is None and exact_cost < least_query_cost(n_rows, n_features):
        return ExactEngine
    return ENGINES["approx"]


def _max_query_cost(problem: Problem, options: Options, leave_one_out: bool) -> float:
    """The cost beyond which exact sums take over."""
    symmetric = leave_one_out and allows_symmetry(problem.layout)
    cost = query_cost(len(problem.data), problem.data.points.n_features, symmetric)
    if options.method == "auto":
        return cost
    return max(NAMED_METHOD_COST_FACTOR * cost, NAMED_METHOD_MIN_COST)


def accuracy_on(rows: np.ndarray, engine: Engine, runner: Runner) -> Accuracy:
    exact = ExactEngine(engine.problem)
    return measure_accuracy(engine, engine.sums_of(rows, runner), exact.sums_of(rows, runner))


def select_engine(
    problem: Problem,
    row_hashes: np.ndarray,
    options: Options,
    seed: int,
    runner: Runner,
    leave_one_out: bool,
) -> Selection:
    n_rows, rng = len(problem.data), np.random.default_rng(seed)
    chosen, merger = engine_type(options, n_rows, problem.data.points.n_features), None
    if chosen is not KnnEngine:  # Its sums are defined by the rows that an index returns.
        merger = Merger.if_worthwhile(problem.data, row_hashes)
    summed = merger.merged(problem, runner) if merger else problem

    def for_all_rows(engine: Engine) -> Engine:
        return DistinctRowsEngine(problem, merger, engine) if merger else engine

    sizes = effort.sample_sizes(n_rows)
    drawn = rng.choice(n_rows, min(n_rows, sum(sizes) + MAX_CHECKS * CHECKED_ROWS), replace=False)
    chosen = engine_type(options, *summed.data.points.raw.shape)
    engine = for_all_rows(chosen.build(summed, options, rng, runner))
    if not engine.has_error:
        return Selection(engine, Accuracy(engine.method))
    if engine.effort is None or options.effort is not None:
        return Selection(engine, accuracy_on(drawn[:CHECKED_ROWS], engine, runner))

    tuning, pilot, unseen = np.split(drawn, np.cumsum(sizes))
    max_cost = _max_query_cost(summed, options, leave_one_out)
    tuned = effort.tune_effort(engine, tuning, pilot, options.tolerance, max_cost, runner)
    if tuned is not None:
        for n_failures, rows in enumerate(split_rows(unseen, CHECKED_ROWS)):
            accuracy = accuracy_on(rows, tuned, runner)
            if effort.meets_tolerance(accuracy, options.tolerance, sizes):
                n_used = sum(sizes) + (n_failures + 1) * CHECKED_ROWS
                return Selection(tuned, accuracy, drawn[:n_used])
            tuned = tuned.with_more_effort(RETRY_EFFORT + n_failures, RETRY_EFFORT + n_failures)
    return Selection(for_all_rows(ExactEngine(summed)), Accuracy(ExactEngine.method))
