"""Choosing a method and its effort, and running it over all the rows."""

from dataclasses import dataclass, replace

import numpy as np

from annreg.inputs.dataset import Dataset
from annreg.inputs.options import Effort, Options
from annreg.runtime.runner import Runner, spans
from annreg.sums import cells, effort
from annreg.sums.accuracy import Accuracy, measure
from annreg.sums.approx import ApproxSums
from annreg.sums.exact import TILE, exact_rows, exact_sums, uses_symmetry
from annreg.sums.knn import KnnSums, inverted_lists
from annreg.sums.tally import Layout, Sums, gather

SAMPLE_ROWS = TILE  # to set the effort, and as many again to check the result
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
        size = int(np.clip(len(order) // 16, 256, BLOCK_ROWS))
        size = size if isinstance(self.job, ApproxSums) else self.layout.block_rows(size)
        blocks = [order[part] for part in spans(len(order), size)]
        parts = runner.stage(replace(self.job, new_points=new_points), blocks, "Kernel sums")
        return Sums(*gather(len(queries), blocks, parts, runner.workspace))

    def refine(self, sums: Sums, rows: np.ndarray, factor: float, runner: Runner) -> None:
        """Compute approximate sums again for some rows, with ``factor`` times the effort."""
        if not isinstance(self.job, ApproxSums) or not len(rows):
            return
        job = replace(self.job, effort=Effort(*(factor * value for value in self.job.effort)))
        chosen = np.zeros(len(self.data), bool)
        chosen[rows] = True
        order = job.index.tour[chosen[job.index.tour]]
        blocks = [order[part] for part in spans(len(order), 1024)]
        for block, part in zip(blocks, runner.stage(job, blocks, "Re-scoring"), strict=True):
            sums.put(block, part)

    def checked(self, rows: np.ndarray, exact: Sums) -> "Plan":
        assert self.job is not None
        method = "approx" if isinstance(self.job, ApproxSums) else "knn"
        parts = [self.job(rows[part]) for part in spans(len(rows), self.layout.block_rows(TILE))]
        accuracy = measure(method, Sums.joined(parts), exact, self.data.tags, self.sigma, self.layout)
        return replace(self, accuracy=accuracy)


def chosen_method(options: Options, n_rows: int, n_features: int) -> str:
    """The method to try. Under "auto" and "approx", exact sums may still turn out cheaper."""
    if n_rows == 1:
        return "exact"
    if options.method != "auto":
        return options.method
    if options.index is not None:
        return "knn"
    cheap = effort.exact_cost(n_rows, n_features, True) < effort.least_approx_cost(n_rows, n_features)
    return "exact" if cheap and options.effort is None else "approx"


def make_plan(
    data: Dataset, sigma: float, layout: Layout, options: Options, seed: int, runner: Runner,
    *, n_checked: int = SAMPLE_ROWS, leave_one_out: bool = True,
) -> Plan:  # fmt: skip
    plan, rng = Plan(data, sigma, layout), np.random.default_rng(seed)
    n_rows, n_features = len(data), data.points.n_features
    method = chosen_method(options, n_rows, n_features)
    if method == "exact":
        return plan
    if method == "knn":
        plan = replace(plan, job=KnnSums.build(options.index, data, sigma, layout, rng, runner))
    else:
        given = options.index is not None
        n_cells = inverted_lists(options.index, n_features) if given else cells.default_cell_count(n_rows)
        start = Effort(*(options.effort or effort.first_effort(n_rows, n_cells)))
        plan = replace(plan, job=ApproxSums(cells.build(data, n_cells, rng, runner), sigma, layout, start))

    n_tuning = min(SAMPLE_ROWS, n_rows // 2) if method == "approx" and not options.effort else 0
    unused = rng.choice(n_rows, min(n_rows, n_tuning + 4 * n_checked), replace=False)
    rows, unused = np.split(unused, [n_tuning + n_checked])
    exact = exact_rows(data, rows, sigma, layout, runner)
    most_cost = effort.exact_cost(n_rows, n_features, leave_one_out and uses_symmetry(layout))
    if options.method == "approx":  # Asked for by name, so not given up for a small saving.
        most_cost = max(3 * most_cost, 2e6)
    while True:
        tuning, checking = slice(n_tuning), slice(n_tuning, None)
        if n_tuning:
            assert isinstance(plan.job, ApproxSums)
            job = effort.calibrate(plan.job, rows[tuning], exact.take(tuning), options.tolerance, most_cost, runner)
            if job is None:
                return Plan(data, sigma, layout)
            plan = replace(plan, job=job)
        plan = plan.checked(rows[checking], exact.take(checking))
        if not n_tuning or effort.is_met(plan.accuracy, options.tolerance):
            return plan
        if not len(unused):
            return Plan(data, sigma, layout)
        # The first sample was lucky. Tune on both, and check on rows that neither has seen.
        n_tuning, (fresh, unused) = len(rows), np.split(unused, [n_checked])
        rows = np.concatenate([rows, fresh])
        exact = Sums.joined([exact, exact_rows(data, fresh, sigma, layout, runner)])
