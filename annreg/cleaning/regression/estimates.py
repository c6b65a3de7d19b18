"""Gross errors in numeric targets. docs/tasks.md describes the model."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import nnls
from scipy.special import expit

from annreg.cleaning.cross_fitting import TrainingSample
from annreg.cleaning.evidence import BLOCK_ROWS, Queries
from annreg.cleaning.regression.residuals import MEAN_OF_NORMAL, ResidualModel
from annreg.cleaning.smoothers import Penalties, Smoothers
from annreg.runtime.blocks import batches, concatenated, split_rows, strided_sample
from annreg.runtime.runner import Runner

PENALTIES = Penalties(linear=(0.003, 1.0, 10.0), kernel=(0.01, 0.2, 2.0))
REFITS = 2  # each on targets from which the last fit took the gross errors
NEAREST = 4, 32  # neighbours, whose residuals show what the smoothers miss
# Plenty for a dozen weights; and for the rough fits that only clean the smoothers' targets.
SAMPLED_ROWS, ROUGH_ROWS = 12_000, 2000
FIRST_CLIP = 4.0  # Targets are in units of their own robust deviation.
FARTHEST = 1e6  # in those units. Any further is as wrong, and would swamp the rounding.
MAX_TIED = 0.5  # rows of the commonest value, for each other row
SPREAD_FLOOR = 0.2  # of the mean, added before taking logarithms of estimated spreads


class Estimates(NamedTuple):
    """For every row, in the units of y."""

    error_probability: np.ndarray
    kernel_estimate: np.ndarray
    estimate: np.ndarray
    spread: np.ndarray


class Stack(NamedTuple):
    """The estimate: a sum of the views, none of which counts against itself."""

    weights: np.ndarray
    intercept: float

    @classmethod
    def fit(cls, views: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Self:
        weights = weights if weights.any() else np.ones(len(weights))
        centre, mean = (np.average(each, axis=0, weights=weights) for each in (views, targets))
        root = np.sqrt(weights)
        fitted = nnls((views - centre) * root[:, None], (targets - mean) * root, maxiter=1000)[0]
        return cls(fitted, mean - centre @ fitted)

    def of(self, views: np.ndarray) -> np.ndarray:
        return views @ self.weights + self.intercept


def _kernel_views(queries: Queries, rows: np.ndarray, knots: np.ndarray) -> list[np.ndarray]:
    """The mean without its extremes, and the median."""
    proba = queries.sums.proba[rows]
    inner = np.clip(knots, knots[1], knots[-2]) if len(knots) > 4 else knots
    midpoints = np.cumsum(proba, axis=1) - proba / 2
    between = np.clip((0.5 - midpoints[:, :-1]) / np.maximum(np.diff(midpoints), 1e-12), 0, 1)
    return [proba @ inner, inner[0] + between @ np.diff(inner)]


def _views(
    smoothers: Smoothers, queries: Queries, rows: np.ndarray, knots: np.ndarray, runner: Runner
) -> tuple[np.ndarray, np.ndarray]:
    """Of the target, and of the size of its residual: row × view."""

    def of_block(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        smooth = smoothers.predict(queries, block, np.broadcast_to([0, 1], (len(block), 2)))
        targets = np.column_stack([*smooth[..., 0], *_kernel_views(queries, block, knots)])
        return targets.astype(np.float32), smooth[..., 1].T

    parts = runner.map(of_block, split_rows(rows, BLOCK_ROWS), "Judging")
    targets, sizes = concatenated(parts)
    return targets, sizes


def _neighbor_means(queries: Queries, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """row × count of neighbours. They lean toward 0 as if by one more neighbour."""
    neighbors, means = queries.sums.neighbors, np.empty((len(values), len(NEAREST)), np.float32)
    table = np.append(weights * (values + 1j), 0).astype(np.complex64)  # One look-up for both.
    for rows in batches(len(values)):
        near = table[neighbors[rows, : max(NEAREST)]]
        for place, count in enumerate(NEAREST):
            total = near[:, :count].sum(axis=1)
            means[rows, place] = total.real / (total.imag + 1)
    return means


@dataclass(frozen=True)
class _Fit:
    """Of some rows, in standard units. It is fitted on a sample of those with a target."""

    estimate: np.ndarray
    spread: np.ndarray
    log_odds: np.ndarray
    residuals: np.ndarray

    @property
    def is_right(self) -> np.ndarray:
        return expit(-self.log_odds)

    def cleaned(self) -> tuple[np.ndarray, np.ndarray]:
        """The expected residual if there were no gross error, and its size."""
        kept = self.is_right * self.residuals
        return kept, abs(kept) + (1 - self.is_right) * self.spread * MEAN_OF_NORMAL


def _without_excess_of_one_value(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Where most rows have one value, such as no claim, all others would look like gross errors."""
    distinct, counts = np.unique(values[rows], return_counts=True)
    commonest, order = np.flatnonzero(values[rows] == distinct[counts.argmax()]), np.sort(counts)
    n_allowed = max(order[:-1].max(initial=1), int(MAX_TIED * order[:-1].sum()))
    kept = commonest[strided_sample(len(commonest), n_allowed)]
    return np.delete(rows, np.setdiff1d(commonest, kept))


def _step_between(values: np.ndarray) -> float:
    """From a typical row's value to the nearest other that occurs: 1 for counts."""
    distinct, place = np.unique(values, return_inverse=True)
    if len(distinct) == 1:
        return 0
    gaps = np.pad(np.diff(distinct), 1, constant_values=np.inf)
    return float(np.median(np.minimum(gaps[:-1], gaps[1:])[place]))


def _fit(
    values: np.ndarray,
    views: np.ndarray,
    size_views: np.ndarray | None,
    sample: np.ndarray,
    weights: np.ndarray,
    trusted: np.ndarray,
    is_final: bool = False,
) -> _Fit:
    """``weights`` are how far each sampled value is believed."""
    estimate = Stack.fit(views[sample], values[sample], weights).of(views)
    residuals = values - estimate
    features = [estimate, abs(estimate - np.median(estimate[sample]))]
    for each in () if size_views is None else size_views.T:
        features.append(
            np.log(np.maximum(each, 0) + SPREAD_FLOOR * abs(each[sample].mean()) + 1e-9)
        )
    stacked = np.column_stack(features)
    few = _without_excess_of_one_value(sample, values)
    few = few[strided_sample(len(few), SAMPLED_ROWS if is_final else ROUGH_ROWS)]
    step = _step_between(values[few])
    model = ResidualModel.fit(residuals[few], stacked[few], trusted[few], step)
    parts = (model.judge(residuals[rows], stacked[rows]) for rows in batches(len(values)))
    log_odds, spread = concatenated(parts)
    return _Fit(estimate, spread, np.where(trusted, -np.inf, log_odds), residuals)


def _robust_units(values: np.ndarray) -> tuple[float, float]:
    low, centre, high = np.quantile(values, [0.1, 0.5, 0.9])
    deviation = (high - low) / 2.563 or np.mean(abs(values - centre)) or 1.0
    return float(centre), float(deviation)


def _fit_smoothers(
    queries: Queries,
    training: TrainingSample,
    values: np.ndarray,
    knots: np.ndarray,
    trusted: np.ndarray,
    rng: np.random.Generator,
    runner: Runner,
) -> tuple[Smoothers, np.ndarray, np.ndarray]:
    """Also a sample of the rows, and how far the target of each is believed."""
    rows = training.rows
    own, sample = values[rows], np.arange(len(rows))[strided_sample(len(rows), SAMPLED_ROWS)]
    targets = np.column_stack([np.clip(own, -FIRST_CLIP, FIRST_CLIP), np.zeros(len(rows))])
    smoothers = Smoothers.fit(replace(training, targets=targets), PENALTIES, rng, runner)
    believed = 1.0 * (abs(own) <= FIRST_CLIP)
    for refit in range(REFITS):
        views, sizes = _views(smoothers, queries, rows, knots, runner)
        weights = (believed * training.weights)[sample]
        fit = _fit(own, views, sizes if refit else None, sample, weights, trusted[rows])
        (residuals, size), believed = fit.cleaned(), fit.is_right
        targets = np.column_stack([fit.estimate + residuals, size])
        smoothers = smoothers.refit(replace(training, targets=targets), runner)
    return smoothers, rows[sample], (believed * training.weights)[sample]


def estimate_targets(
    queries: Queries,
    values: np.ndarray,
    knots: np.ndarray,
    trusted: np.ndarray,
    rng: np.random.Generator,
    runner: Runner,
) -> Estimates:
    """``values`` is NaN for a row without a target. ``knots`` are the columns of the sums."""
    data, n_rows = queries.data, len(values)
    kernel_estimate = np.concatenate([queries.sums.proba[rows] @ knots for rows in batches(n_rows)])
    if len(knots) == 1:
        return Estimates(np.zeros(n_rows), kernel_estimate, kernel_estimate, np.zeros(n_rows))
    centre, deviation = _robust_units(values[data.voters])
    values, knots = (
        np.clip((each - centre) / deviation, -FARTHEST, FARTHEST) for each in (values, knots)
    )
    values = np.nan_to_num(values)
    training = TrainingSample.draw(data, queries.features, queries.folds, rng)
    smoothers, sample, weights = _fit_smoothers(
        queries, training, values, knots, trusted, rng, runner
    )

    views, sizes = _views(smoothers, queries, np.arange(n_rows), knots, runner)
    fit = _fit(values, views, sizes, sample, weights, trusted)
    (residuals, size), votes = fit.cleaned(), data.metadata.vote / data.metadata.vote.max()
    local = _neighbor_means(queries, residuals, votes)
    local_size = _neighbor_means(queries, size - size[sample].mean(), votes) + size[sample].mean()
    weights = (fit.is_right * votes / fit.spread)[sample]
    fit = _fit(
        values,
        np.hstack([views, local]),
        np.hstack([sizes, local_size]),
        sample,
        weights,
        trusted,
        is_final=True,
    )
    estimate, spread = centre + deviation * fit.estimate, deviation * fit.spread
    return Estimates(expit(fit.log_odds), kernel_estimate, estimate, spread)
