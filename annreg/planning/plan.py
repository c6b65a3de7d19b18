"""The steps from checked inputs to an engine that is ready to run."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from annreg.accuracy import Accuracy
from annreg.engines.base import Engine, Problem
from annreg.engines.sums import SumsLayout
from annreg.inputs.arguments import Inputs
from annreg.inputs.copies import identical_sets, with_near_copies
from annreg.inputs.dataset import Dataset, RowMetadata
from annreg.inputs.options import Options
from annreg.inputs.points import points_for
from annreg.inputs.reading import FeatureSummary, blank_rows_of, summarize
from annreg.planning.memory import reserve_memory
from annreg.planning.selection import engine_type, select_engine
from annreg.runtime.checkpoint import Checkpoint, latest_seed
from annreg.runtime.runner import Runner
from annreg.tuning.bandwidth import fit_sigma
from annreg.tuning.metric import choose_metric
from annreg.tuning.paper_sigma import paper_sigma
from annreg.version import __version__

SMALLEST_SIGMA = 1e-300  # A change of units must not round it to 0.


@dataclass(frozen=True)
class Plan:
    engine: Engine
    accuracy: Accuracy
    effort_rows: np.ndarray  # those that had a part in setting or checking the effort
    sigma: float  # in the metric's squared units, as users see it
    seed: int
    summary: FeatureSummary
    blank_rows: np.ndarray  # failed embeddings, which cast no vote

    @property
    def data(self) -> Dataset:
        return self.engine.problem.data


def make_plan(
    inputs: Inputs,
    options: Options,
    runner: Runner,
    *,
    for_cleaning: bool = False,
    leave_one_out: bool = True,
) -> Plan:
    """``for_cleaning``, copies of a row do not vouch for each other, and vote as one."""
    seed, layout = options.draw_seed(), _layout(inputs, options, for_cleaning)
    n_rows, n_features = inputs.raw.shape
    candidate = engine_type(options, n_rows, n_features)
    reserve_memory(inputs.raw, layout, candidate.index_bytes(n_features, options), options, runner)

    summary = summarize(inputs.raw, runner)
    if options.checkpoint is not None:
        job = _fingerprint(
            inputs, summary, options, (layout, for_cleaning, leave_one_out, options.copy_distance)
        )
        if options.random_state is None:
            seed = latest_seed(options.checkpoint, job, default=seed)
        runner.checkpoint = Checkpoint(options.checkpoint, job, seed)
    options = candidate.settle_options(options, inputs.raw, summary, runner)

    blank_rows = _blank_rows(inputs, summary) if for_cleaning else np.empty(0, np.intp)
    data = _dataset(inputs, blank_rows, summary, options, runner)
    data, sigma = _choose_kernel(data, summary, options, for_cleaning, seed, runner)

    problem = Problem(data, sigma, layout)
    engine, accuracy, effort_rows = select_engine(
        problem, summary.row_hashes, options, seed, runner, leave_one_out
    )
    unit = data.points.unit_length
    users_sigma = sigma * unit * unit if isinstance(options.sigma, str) else float(options.sigma)
    return Plan(engine, accuracy, effort_rows, users_sigma, seed, summary, blank_rows)


def _layout(inputs: Inputs, options: Options, for_cleaning: bool) -> SumsLayout:
    is_single = for_cleaning or np.can_cast(inputs.raw.dtype, np.float32)
    precision = np.float32 if is_single else np.float64
    n_rows, n_classes = len(inputs.raw), len(inputs.labels.classes)
    is_lean = inputs.given.targets is not None
    return SumsLayout.choose(n_rows, n_classes, options.n_neighbors, precision, is_lean)


def _fingerprint(
    inputs: Inputs, summary: FeatureSummary, options: Options, settings: tuple[object, ...]
) -> str:
    """Differs between any two jobs whose blocks could differ under one seed."""
    index = options.index
    if not isinstance(index, str | None):
        import faiss

        index = hashlib.sha256(faiss.serialize_index(index).data).hexdigest()
    chosen = options.sigma, options.metric, options.method, options.tolerance, options.effort
    digest = hashlib.blake2b(digest_size=12)
    digest.update(repr((__version__, inputs.raw.shape, index, chosen, settings)).encode())
    targets = inputs.given.targets or ()
    for values in (summary.row_hashes, inputs.labels.codes, inputs.votes, inputs.groups, *targets):
        digest.update(values.data)
    return digest.hexdigest()


def _blank_rows(inputs: Inputs, summary: FeatureSummary) -> np.ndarray:
    rows = blank_rows_of(summary)
    has_other_voters = np.count_nonzero(inputs.votes[rows]) < np.count_nonzero(inputs.votes)
    return rows if has_other_voters else rows[:0]


def _dataset(
    inputs: Inputs,
    blank_rows: np.ndarray,
    summary: FeatureSummary,
    options: Options,
    runner: Runner,
) -> Dataset:
    """With no row a copy of another, and in the Euclidean metric until another is chosen."""
    metric = "euclidean" if options.metric == "auto" else options.metric
    no_copies = np.arange(len(inputs.raw), dtype=np.int32)
    votes = inputs.votes.copy() if len(blank_rows) else inputs.votes
    votes[blank_rows] = 0
    metadata = RowMetadata(inputs.labels.codes, votes, inputs.groups, no_copies)
    points = points_for(inputs.raw, metric, summary, runner)
    return Dataset(points, metadata, len(inputs.labels.classes), inputs.given.targets)


def _choose_kernel(
    data: Dataset,
    summary: FeatureSummary,
    options: Options,
    for_cleaning: bool,
    seed: int,
    runner: Runner,
) -> tuple[Dataset, float]:
    """The data as the sums see it, and sigma in the units of those points."""
    # Whatever is chosen by likelihood must not see a row's copies, or they would settle it.
    copies_apart, sigma = data, None
    if for_cleaning or "auto" in (options.sigma, options.metric):
        copies_apart = data.with_copies(identical_sets(summary.row_hashes), one_vote=for_cleaning)
    # A number for sigma is in the units of X, which settles the metric.
    if options.metric == "auto" and isinstance(options.sigma, str):
        metric, sigma = choose_metric(copies_apart, summary, for_cleaning, seed, runner)
        data = replace(data, points=points_for(data.points.raw, metric, summary, runner))
        copies_apart = replace(copies_apart, points=data.points)
    if for_cleaning:
        identical = copies_apart.metadata.copy
        radius = options.copy_distance and options.copy_distance / data.points.unit_length
        if (copy := with_near_copies(data.points, identical, runner, radius)) is not identical:
            copies_apart, sigma = data.with_copies(copy, one_vote=True), None
        data = copies_apart

    if options.sigma == "auto":
        return data, sigma or fit_sigma(copies_apart, seed, runner).sigma
    if options.sigma == "paper":
        return data, paper_sigma(data.points, runner)
    unit = data.points.unit_length
    return data, max(float(options.sigma) / unit / unit, SMALLEST_SIGMA)
