"""Choosing a method and its effort, and running it over all the rows."""

from dataclasses import dataclass, replace

import numpy as np

from annreg.inputs.dataset import Dataset
from annreg.inputs.options import Effort, Options
from annreg.runtime.runner import Runner, spans
from annreg.sums import cells, effort
from annreg.sums.accuracy import Accuracy, measure
from annreg.sums.approx import ApproxSums
from annreg.sums.exact import exact_rows, exact_sums, uses_symmetry
from annreg.sums.knn import KnnSums, inverted_lists
from annreg.sums.tally import Layout, Sums, gather, scatter

CHECKED_ROWS = 504
CHECKS = 5
BLOCK_ROWS = 4096


@dataclass(frozen=True)
class Plan:
    data: Dataset
    sigma: float
    layout: Layout
    job: ApproxSums | KnnSums | None = None  # None for exact sums
    accuracy: Accuracy = Accuracy("exact")  # noqa: RUF009 (frozen)

    @property
    def effort(self) -> Effort | None:
        return self.job.effort if isinstance(self.job, ApproxSums) else None

    def sums(self, runner: Runner, new_points: Dataset | None = None) -> Sums:
        """For ``new_points``, or else leaving one out for each row of the data."""
        queries = new_points or self.data
        if self.job is None:
            return exact_sums(self.data, queries, self.sigma, self.layout, runner)
        own_tour = isinstance(self.job, ApproxSums) and new_points is None
        order = self.job.index.tour if own_tour else np.arange(len(queries))
        size = int(np.clip(len(order) // 16, 256 if own_tour else 1024, BLOCK_ROWS))
        size = size if isinstance(self.job, ApproxSums) else self.layout.block_rows(size)
        blocks = [order[part] for part in spans(len(order), size)]
        parts = runner.stage(replace(self.job, new_points=new_points), blocks, "Kernel sums")
        return Sums(*gather(len(queries), blocks, parts, runner.workspace))

    def refine(self, sums: Sums, rows: np.ndarray, factor: float, runner: Runner) -> None:
        """Compute approximate sums again for some rows, with ``factor`` times the effort."""
        if not isinstance(self.job, ApproxSums) or not len(rows):
            return
        job = self.job.harder(factor, factor)
        chosen = np.zeros(len(self.data), bool)
        chosen[rows] = True
        order = job.index.tour[chosen[job.index.tour]]
        blocks = [order[part] for part in spans(len(order), 1024)]
        scatter(sums, blocks, runner.stage(job, blocks, "Re-scoring"))

    def checked(self, job: ApproxSums | KnnSums, rows: np.ndarray, exact: Sums) -> "Plan":
        """The plan that runs ``job``, with its accuracy on these rows."""
        method = "approx" if isinstance(job, ApproxSums) else "knn"
        parts = [job(rows[part]) for part in spans(len(rows), self.layout.block_rows(BLOCK_ROWS))]
        accuracy = measure(
            method, Sums.joined(parts), exact, self.data.tags, self.sigma, self.layout
        )
        return replace(self, job=job, accuracy=accuracy)


def chosen_method(options: Options, n_rows: int, n_features: int) -> str:
    """The method to try. Under "auto" and "approx", exact sums may still turn out cheaper."""
    if n_rows == 1:
        return "exact"
    if options.method != "auto":
        return options.method
    if options.index is not None:
        return "knn"
    shape = n_rows, n_features
    cheap = effort.exact_cost(*shape, symmetric=True) < effort.least_approx_cost(*shape)
    return "exact" if cheap and options.effort is None else "approx"


def _most_cost(plan: Plan, options: Options, leave_one_out: bool) -> float:
    """The cost of a query beyond which exact sums take over."""
    symmetric = leave_one_out and uses_symmetry(plan.layout)
    cost = effort.exact_cost(len(plan.data), plan.data.points.n_features, symmetric)
    # A method that was asked for by name is not given up for a small saving.
    return max(3 * cost, 2e6) if options.method == "approx" else cost


def make_plan(
    data: Dataset, sigma: float, layout: Layout, options: Options, seed: int, runner: Runner,
    *, n_checked: int = CHECKED_ROWS, leave_one_out: bool = True,
) -> Plan:  # fmt: skip
    exact_plan, rng = Plan(data, sigma, layout), np.random.default_rng(seed)
    n_rows, n_features = len(data), data.points.n_features
    method = chosen_method(options, n_rows, n_features)
    if method == "exact":
        return exact_plan

    def exact(rows: np.ndarray) -> Sums:
        return exact_rows(data, rows, sigma, layout, runner)

    n_tuning, n_pilot = effort.sample_sizes(n_rows)
    drawn = rng.choice(n_rows, min(n_rows, n_tuning + n_pilot + CHECKS * n_checked), replace=False)
    if method == "knn":
        knn = KnnSums.build(options.index, data, sigma, layout, rng, runner)
        return exact_plan.checked(knn, drawn[:n_checked], exact(drawn[:n_checked]))

    given = options.index is not None
    n_cells = (
        inverted_lists(options.index, n_features) if given else cells.default_cell_count(n_rows)
    )
    start = Effort(*(options.effort or effort.first_effort(n_rows, n_cells)))
    untuned = ApproxSums(cells.build(data, n_cells, rng, runner), sigma, layout, start)
    if options.effort:
        return exact_plan.checked(untuned, drawn[:n_checked], exact(drawn[:n_checked]))

    tuning, pilot, unused = np.split(drawn, [n_tuning, n_tuning + n_pilot])
    sums = exact(np.concatenate([tuning, unused[:n_checked]]))  # Both in one pass over the data.
    most_cost = _most_cost(exact_plan, options, leave_one_out)
    job = effort.calibrate(
        untuned, tuning, sums.take(slice(n_tuning)), pilot, options.tolerance, most_cost, runner
    )
    for attempt, part in enumerate(spans(len(unused), n_checked)):
        if job is None:
            break
        rows = unused[part]
        plan = exact_plan.checked(
            job, rows, exact(rows) if attempt else sums.take(slice(n_tuning, None))
        )
        if effort.is_met(plan.accuracy, options.tolerance):
            return plan
        # The tuning rows were lucky. Work harder, and check on rows that have not been seen.
        job = job.harder(1.25 + attempt, 1.25 + attempt)
    return exact_plan
