"""From a public call's arguments to a plan for the kernel sums."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from annreg import __version__
from annreg.inputs.dataset import Dataset, Tags
from annreg.inputs.features import as_matrix, is_instance
from annreg.inputs.labels import Labels, as_groups, as_labels, as_votes, shared_index
from annreg.inputs.options import Options
from annreg.inputs.points import Survey, place_points, survey
from annreg.runtime.checkpoint import Checkpoint
from annreg.runtime.runner import Runner
from annreg.runtime.workspace import file_position, gigabytes
from annreg.sums import cells
from annreg.sums.bandwidth import fit_sigma, paper_sigma
from annreg.sums.metric import choose_metric
from annreg.sums.plan import CHECKED_ROWS, Plan, chosen_method, make_plan
from annreg.sums.tally import Layout, classes_to_keep

# Memory that cannot go to scratch files; docs/scale.md gives the formula.
BYTES_PER_ROW = 160
BYTES_PER_THREAD = 100_000_000
LEAN_FROM_BYTES, LEAN_BYTES = 3_000_000_000, 1_500_000_000
FLOAT64_SHARES = 1 << 24


@dataclass(frozen=True)
class Inputs:
    """The caller's arguments, checked."""

    raw: np.ndarray
    labels: Labels
    votes: np.ndarray
    groups: np.ndarray
    index: Any  # the pandas index, if any


def read_inputs(
    X: Any, y: Any, groups: Any, sample_weight: Any, runner: Runner, **more: Any
) -> Inputs:
    index = shared_index(X=X, y=y, groups=groups, sample_weight=sample_weight, **more)
    if is_instance(X, "dask.array", "Array") and X.ndim == 2:
        from annreg.runtime.cluster import spool

        X = spool(X.compute_chunk_sizes() if np.isnan(X.size) else X, runner)
    raw = as_matrix(X)
    if len(raw) >= 2**31:
        raise ValueError(f"X has {len(raw):,} rows; the limit is {2**31 - 1:,}. Split the data.")
    labels = as_labels(y, len(raw))
    return Inputs(raw, labels, as_votes(sample_weight, labels), as_groups(groups, len(raw)), index)


def _layout(inputs: Inputs, options: Options, for_cleaning: bool) -> Layout:
    n_rows, n_classes = len(inputs.raw), len(inputs.labels.classes)
    n_kept = classes_to_keep(n_rows, n_classes)
    single = for_cleaning or np.can_cast(inputs.raw.dtype, np.float32)
    precision = np.float32 if single else np.float64
    dtype = np.float64 if n_rows * n_kept <= FLOAT64_SHARES else precision
    return Layout(n_classes, n_kept, min(options.n_neighbors, max(n_rows - 1, 1)), dtype, precision)


def _reserve(inputs: Inputs, layout: Layout, options: Options, runner: Runner) -> None:
    """Refuse a job that cannot fit, and leave the rest of the memory to the large arrays."""
    (n_rows, n_features), workspace = inputs.raw.shape, runner.workspace
    method = chosen_method(options, n_rows, n_features)
    per_thread = min(BYTES_PER_THREAD, 20_000 * n_rows)
    needed = n_rows * BYTES_PER_ROW + runner.n_threads * per_thread
    if method == "knn" and isinstance(options.index, str | None):
        needed += 4 * n_rows * n_features
    if needed > workspace.budget:
        raise MemoryError(
            f"This job needs {gigabytes(needed)} of memory even with scratch files, and the limit "
            f"is {gigabytes(workspace.budget)}. Raise memory_limit or lower n_jobs."
        )
    workspace.budget -= needed
    index_bytes = cells.row_bytes(n_features) if method == "approx" else 0
    large_arrays = n_rows * (layout.row_bytes + index_bytes)
    # Whoever maps so much data from a file does not expect it to come back as memory.
    mapped = options.memory_limit is None and file_position(inputs.raw) is not None
    if mapped and LEAN_FROM_BYTES < large_arrays < workspace.free_disk() / 2:
        workspace.budget = min(workspace.budget, LEAN_BYTES)
    workspace.require_disk(large_arrays - workspace.budget)


def _fingerprint(inputs: Inputs, found: Survey, options: Options, *settings: object) -> str:
    digest = hashlib.sha256()
    index = options.index
    if not isinstance(index, str | None):
        import faiss

        index = hashlib.sha256(faiss.serialize_index(index).data).hexdigest()
    chosen = options.sigma, options.metric, options.method, options.tolerance, options.effort
    digest.update(repr((__version__, inputs.raw.shape, index, chosen, settings)).encode())
    for values in (found.hashes, inputs.labels.codes, inputs.votes, inputs.groups):
        digest.update(values.data)
    return digest.hexdigest()[:24]


def plan_job(
    inputs: Inputs, options: Options, runner: Runner,
    *, for_cleaning: bool = False, n_checked: int = CHECKED_ROWS, leave_one_out: bool = True,
) -> Plan:  # fmt: skip
    """``for_cleaning``, identical rows do not vouch for each other, and vote as one."""
    layout, seed = _layout(inputs, options, for_cleaning), options.draw_seed()
    _reserve(inputs, layout, options, runner)
    found = survey(inputs.raw, runner)
    if options.checkpoint is not None:
        settings = layout, seed, for_cleaning, n_checked, leave_one_out
        runner.checkpoint = Checkpoint(
            options.checkpoint, _fingerprint(inputs, found, options, *settings)
        )

    metric, sigma = "euclidean" if options.metric == "auto" else options.metric, None
    rows = np.arange(len(inputs.raw), dtype=np.int32)
    tags = Tags(inputs.labels.codes, inputs.votes, inputs.groups, rows)
    data = Dataset(place_points(inputs.raw, metric, found, runner), tags, layout.n_classes)
    distinct = data
    if for_cleaning or "auto" in (options.sigma, options.metric):
        copy = np.unique(found.hashes, return_inverse=True)[1].astype(np.int32)
        distinct = data.with_copies(copy, one_vote=for_cleaning)
    # A number for sigma is in the units of X, so it settles the metric.
    if options.metric == "auto" and isinstance(options.sigma, str):
        metric, sigma = choose_metric(distinct, found, seed, runner)
        points = place_points(inputs.raw, metric, found, runner)
        data, distinct = replace(data, points=points), replace(distinct, points=points)

    if options.sigma == "paper":
        sigma = paper_sigma(data.points, runner)
    elif options.sigma != "auto":
        unit = data.points.unit_length
        sigma = max(float(options.sigma) / unit / unit, 1e-300)
    elif sigma is None:
        sigma = fit_sigma(distinct, seed, runner)[0]
    return make_plan(
        distinct if for_cleaning else data, sigma, layout, options, seed, runner,
        n_checked=n_checked, leave_one_out=leave_one_out,
    )  # fmt: skip


def sigma_in_metric_units(plan: Plan, options: Options) -> float:
    unit = plan.data.points.unit_length
    return plan.sigma * unit * unit if isinstance(options.sigma, str) else float(options.sigma)
