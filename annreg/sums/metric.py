"""Choosing the metric by the same likelihood as sigma."""

from dataclasses import replace

import numpy as np

from annreg.inputs.dataset import Dataset
from annreg.inputs.points import METRICS, Points, Survey, place_points
from annreg.runtime.runner import Runner
from annreg.sums.bandwidth import fit_sigma

TRIAL_ROWS = 6000
MARGIN = 0.005  # of log-likelihood, that a metric must win by over a plainer one


def _trial_rows(data: Dataset, seed: int) -> np.ndarray:
    """Rows to compare metrics on: enough of each class to have neighbours, from fewer classes."""
    if len(data) <= TRIAL_ROWS:
        return np.arange(len(data))
    rng = np.random.default_rng(seed)
    voters = rng.permutation(np.flatnonzero(data.tags.vote))
    label = rng.permutation(data.n_classes).astype(np.int32)[data.tags.label[voters]]
    order = np.argsort(label, kind="stable")
    rank = (
        np.arange(len(order))
        - np.searchsorted(label[order], np.arange(data.n_classes))[label[order]]
    )
    kept = order[rank < max(40, TRIAL_ROWS // data.n_classes)]
    return np.sort(voters[kept[:TRIAL_ROWS]])


def _cosine_could_help(points: Points) -> bool:
    uncentred = replace(points, centre=0 * points.centre).take(slice(512), np.float64)
    lengths = np.linalg.norm(uncentred, axis=1)
    return points.n_features > 2 and np.ptp(lengths) >= 0.01 * lengths.max()


def choose_metric(
    data: Dataset, found: Survey, seed: int, runner: Runner
) -> tuple[str, float | None]:
    """The metric with the best likelihood, and its sigma if the trial used all the rows."""
    trial = data.subset(_trial_rows(data, seed))
    best = METRICS[0], 1.0, -np.inf
    for metric in METRICS:
        if metric != "cosine" or _cosine_could_help(trial.points):
            points = place_points(trial.points.raw, metric, found, runner)
            sigma, likelihood = fit_sigma(replace(trial, points=points), seed, runner)
            if likelihood > best[2] + MARGIN:
                best = metric, sigma, likelihood
    return best[0], best[1] if len(trial) == len(data) else None
