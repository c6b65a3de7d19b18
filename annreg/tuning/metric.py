"""Choosing the metric by the same likelihood as sigma."""

from dataclasses import replace

import numpy as np

from annreg.defaults import METRICS
from annreg.inputs.copies import identical_sets, with_near_copies
from annreg.inputs.dataset import Dataset
from annreg.inputs.points import Points, points_for
from annreg.inputs.reading import FeatureSummary
from annreg.runtime.runner import Runner
from annreg.tuning.bandwidth import SigmaFit, fit_sigma

TRIAL_ROWS = 6000  # The better metric shows on these as on more.
MIN_ROWS_PER_CLASS = 40  # so that a row has neighbours of its own class
MARGIN = 0.005  # of log-likelihood, that a metric must win by over a plainer one
# Where this many rows have lengths within 1%, cosine is Euclidean again.
LENGTH_ROWS, MIN_LENGTH_SPREAD = 512, 0.01


def _trial_rows(data: Dataset, seed: int) -> np.ndarray:
    """Rows to compare metrics on: enough of each class, and so from fewer classes if need be."""
    rng = np.random.default_rng(seed)
    voters = rng.permutation(data.voters)
    shuffled_label = rng.permutation(data.n_classes).astype(np.int32)[data.metadata.label[voters]]
    order = np.argsort(shuffled_label, kind="stable")
    sorted_label = shuffled_label[order]
    class_starts = np.searchsorted(sorted_label, np.arange(data.n_classes))
    rank_in_class = np.arange(len(order)) - class_starts[sorted_label]
    kept = order[rank_in_class < max(MIN_ROWS_PER_CLASS, TRIAL_ROWS // data.n_classes)]
    return np.sort(voters[kept[:TRIAL_ROWS]])


def _cosine_could_help(points: Points) -> bool:
    lengths = np.linalg.norm(points.uncentred().take(slice(LENGTH_ROWS), np.float64), axis=1)
    return points.n_features > 2 and np.ptp(lengths) >= MIN_LENGTH_SPREAD * lengths.max()


def choose_metric(
    data: Dataset, summary: FeatureSummary, near_copies: bool, seed: int, runner: Runner
) -> tuple[str, float | None]:
    """The metric with the best likelihood, and its sigma if the trial used all the rows.

    With ``near_copies``, those are kept apart as identical rows already are.
    """
    trial = data if len(data) <= TRIAL_ROWS else data.subset(_trial_rows(data, seed))
    if near_copies:
        identical = identical_sets(trial.metadata.copy)
        copy = with_near_copies(trial.points, identical, runner)
        trial = trial if copy is identical else trial.with_copies(copy, one_vote=True)
    best_metric, best = METRICS[0], SigmaFit(1.0, -np.inf)
    for metric in METRICS:
        if metric == "cosine" and not _cosine_could_help(trial.points):
            continue
        points = points_for(trial.points.raw, metric, summary, runner)
        fit = fit_sigma(replace(trial, points=points), seed, runner)
        if fit.log_likelihood > best.log_likelihood + MARGIN:
            best_metric, best = metric, fit
    return best_metric, best.sigma if len(trial) == len(data) else None
