"""Choosing sigma by the leave-one-out likelihood of the full sums."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from annreg.engines.exact.engine import nearest_neighbors
from annreg.engines.exact.precision import float32_resolves
from annreg.engines.ivf.flat import rough_neighbors
from annreg.engines.primitives import decay
from annreg.inputs.dataset import Dataset
from annreg.inputs.points import pairwise_squares, squared_norms
from annreg.runtime.blocks import split_rows
from annreg.runtime.jit import kernel
from annreg.runtime.runner import Runner

# The likelihood's peak is broad, so a few hundred queries find it.
ALL_ROWS, SAMPLED_ROWS = 1000, 640  # Up to the first, nothing is sampled.
# A query's partners grow with the data, as the number of rows that carry its sum does.
ROWS_PER_NEAR, MIN_NEAR, MAX_NEAR = 1000, 32, 1000
ROWS_PER_FAR, MAX_FAR, FAR_BLOCK_ROWS = 50, 4000, 500
ROUGH_FROM_VALUES = 10_000_000  # In a smaller X, exact neighbours cost no more than rough ones.
# The likelihood allows that this fraction of labels is random, whichever of these fits best.
NOISE_LEVELS = np.array([0.01, 0.03, 0.1, 0.2, 0.4, 0.6])[:, None]
# Squared distances this far below that of the row of this rank belong to rounded copies.
COPY_SCALE, COPY_RANK = 1e-6, 8

# The search, in log sigma: from half the smallest gaps between neighbours to e times the mean gap.
BELOW_FINEST, ABOVE_MEAN, GRID_POINTS, PRECISION = 0.7, 1.0, 9, 0.05
WIDTH_BONUS = 1e-4  # for each grid step: where the likelihood is flat, a wide kernel is steadiest
MIN_IMPROVEMENT = 1e-5  # Less is rounding.
# Limits that keep float32 clear of overflow and of the slow denormal numbers.
MIN_EXPONENT, MAX_GAP, MIN_WEIGHT = -60, 1e6, 1e-30


class SigmaFit(NamedTuple):
    sigma: float
    log_likelihood: float  # of a row's label, on average


class _Pairs(NamedTuple):
    """Sampled rows × their partners."""

    squares: np.ndarray
    weights: np.ndarray  # the partner's vote, times the number of rows that it stands for
    same_label: np.ndarray


@kernel
def _own_proba(
    gaps: np.ndarray, rate: float, weights: np.ndarray, own_weights: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(gaps)):
        own = total = np.float32(0)
        for partner in range(gaps.shape[1]):
            value = decay(gaps[row, partner] * rate)
            own = own + value * own_weights[row, partner]
            total = total + value * weights[row, partner]
        out[row] = own / total


@dataclass(frozen=True)
class _Likelihood:
    gaps: np.ndarray  # squared distances less the row's smallest, over exp(log_scale)
    weights: np.ndarray
    own_weights: np.ndarray  # of the partners with the same label
    importance: np.ndarray
    log_scale: float
    log_finest_gap: float
    n_classes: int

    def __call__(self, log_sigma: float) -> float:
        own_proba, rate = np.empty(len(self.gaps), np.float32), np.float32(np.exp(-log_sigma))
        _own_proba(self.gaps, rate, self.weights, self.own_weights, own_proba)
        with_noise = (1 - NOISE_LEVELS) * own_proba + NOISE_LEVELS / self.n_classes
        return float(np.max(np.log(with_noise) @ self.importance))

    def maximize(self, runner: Runner) -> SigmaFit:
        grid = np.linspace(self.log_finest_gap - BELOW_FINEST, ABOVE_MEAN, GRID_POINTS)
        values = np.array(list(runner.map(self, grid.tolist())))
        at = np.argmax(values + WIDTH_BONUS * np.arange(len(grid)))
        best, value, step = grid[at], values[at], grid[1] - grid[0]
        while (step := step / 2) > PRECISION:
            trials = best - step, best + step
            for trial, trial_value in zip(trials, runner.map(self, trials), strict=True):
                if trial_value > value + MIN_IMPROVEMENT:
                    best, value = trial, trial_value
        return SigmaFit(float(np.exp(best + self.log_scale)), float(value))


def _sample_voters(data: Dataset, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Rows and their importance weights. Small classes are oversampled."""
    voters = data.voters
    label, vote = data.metadata.label[voters], data.metadata.vote[voters]
    if len(voters) <= ALL_ROWS:
        return voters, vote
    priority = vote / np.sqrt(np.bincount(label, vote)[label])
    inclusion_probability = np.minimum(priority * (SAMPLED_ROWS / priority.sum()), 1)
    keys = rng.random(len(voters)) / inclusion_probability
    chosen = np.sort(np.argpartition(keys, SAMPLED_ROWS)[:SAMPLED_ROWS])
    return voters[chosen], vote[chosen] / inclusion_probability[chosen]


def _neighbor_search(
    data: Dataset, rows: np.ndarray
) -> Callable[..., tuple[np.ndarray, np.ndarray]]:
    if data.points.raw.size < ROUGH_FROM_VALUES:
        return nearest_neighbors
    largest_norm = squared_norms(data.points.take(rows)).max()
    return rough_neighbors if float32_resolves(data, largest_norm) else nearest_neighbors


def _pairs(data: Dataset, rows: np.ndarray, rng: np.random.Generator, runner: Runner) -> _Pairs:
    """A row's partners are its nearest rows, and a random sample that stands for the rest."""
    metadata, queries, voters = data.metadata, data.metadata.take(rows[:, None]), data.voters
    n_far = min(len(voters), int(np.clip(len(data) // ROWS_PER_FAR, ALL_ROWS, MAX_FAR)))
    far_rows = np.sort(rng.choice(voters, n_far, replace=False))
    vectors = data.points.take(rows, np.float64)

    def squares_to(others: np.ndarray) -> np.ndarray:
        return pairwise_squares(vectors, data.points.take(others, np.float64))

    far = _Pairs(
        np.hstack(list(runner.map(squares_to, split_rows(far_rows, FAR_BLOCK_ROWS)))),
        metadata.may_vouch(far_rows, queries) * (metadata.vote[far_rows] * len(voters) / n_far),
        metadata.label[far_rows] == queries.label,
    )
    if n_far == len(voters):
        return far

    n_near = int(np.clip(len(data) // ROWS_PER_NEAR, MIN_NEAR, MAX_NEAR))
    near_rows, distances = _neighbor_search(data, rows)(data, rows, n_near, runner)
    near = _Pairs(
        distances.astype(np.float64) ** 2,
        metadata.vote[near_rows] * (near_rows >= 0),
        metadata.label[near_rows] == queries.label,
    )
    far_position = np.searchsorted(far_rows, near_rows).clip(max=n_far - 1)
    query, rank = np.nonzero(far_rows[far_position] == near_rows)
    far.weights[query, far_position[query, rank]] = 0  # Already counted among the near.
    return _Pairs(*map(np.hstack, zip(near, far, strict=True)))


def _gaps(pairs: _Pairs) -> tuple[np.ndarray, np.ndarray]:
    """Squared distances beyond each row's nearest partner, and each row's smallest real gap.

    Both are infinite where there is none.
    """
    squares = np.where(pairs.weights > 0, pairs.squares, np.inf)
    rank = min(COPY_RANK, squares.shape[1] - 1)
    rounding = COPY_SCALE * np.nan_to_num(np.partition(squares, rank)[:, rank, None], posinf=0)
    squares[squares <= rounding] = np.inf
    squares -= np.nan_to_num(squares.min(axis=1, keepdims=True), posinf=0)
    return squares, np.where(squares > rounding, squares, np.inf).min(axis=1)


def _likelihood(data: Dataset, seed: int, runner: Runner) -> _Likelihood | None:
    """None where no distance could tell one sigma from another."""
    rng = np.random.default_rng(seed)
    rows, importance = _sample_voters(data, rng)
    pairs = _pairs(data, rows, rng, runner)
    gaps, smallest_gap = _gaps(pairs)
    if not (usable := smallest_gap < np.inf).any():
        return None

    gaps, smallest_gap, weights = gaps[usable], smallest_gap[usable], pairs.weights[usable]
    importance = importance[usable] / importance[usable].sum()
    unseen = gaps == np.inf
    gaps[unseen] = weights[unseen] = 0
    # Geometric means, which a wild row does not upset, and which treat weights as copies.
    log_gaps = np.maximum(gaps, smallest_gap[:, None])
    np.log(log_gaps, out=log_gaps)
    log_scale = importance @ (np.vecdot(log_gaps, weights) / weights.sum(axis=1))
    weights = np.maximum(weights, MIN_WEIGHT * (weights > 0)).astype(np.float32)
    return _Likelihood(
        gaps=np.minimum(gaps * np.exp(-log_scale), MAX_GAP).astype(np.float32),
        weights=weights,
        own_weights=weights * pairs.same_label[usable],
        importance=importance,
        log_scale=log_scale,
        log_finest_gap=max(importance @ np.log(smallest_gap) - log_scale, MIN_EXPONENT),
        n_classes=data.n_classes,
    )


def fit_sigma(data: Dataset, seed: int, runner: Runner) -> SigmaFit:
    """Copies of a row must already exclude each other in ``data``."""
    likelihood = _likelihood(data, seed, runner)
    return SigmaFit(1.0, -np.inf) if likelihood is None else likelihood.maximize(runner)
