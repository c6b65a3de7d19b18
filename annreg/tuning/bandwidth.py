"""Choosing sigma by the leave-one-out likelihood of the full sums."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from annreg.engines.exact.engine import nearest_neighbors
from annreg.engines.exact.precision import float32_resolves
from annreg.engines.ivf.flat import rough_neighbors
from annreg.engines.primitives import decay
from annreg.inputs.dataset import Dataset
from annreg.inputs.points import pairwise_squares, squared_norms
from annreg.runtime.blocks import batches, concatenated, split_rows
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
MIN_EXPONENT, MAX_GAP, MIN_WEIGHT, MAX_GAP_RATIO = -60, 1e6, 1e-30, 1e30
CACHED_PAIRS = 1 << 16  # at a time, so that their many passes stay in the cache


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


def _pairs(
    data: Dataset, rows: np.ndarray, rng: np.random.Generator, runner: Runner
) -> list[_Pairs]:
    """A row's partners are its nearest rows, and a random sample that stands for the rest.

    Each kind is a part of its own.
    """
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
        return [far]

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
    return [near, far]


class _Gaps(NamedTuple):
    """Squared distances beyond each row's nearest partner."""

    smallest: np.ndarray  # of those that are not rounding; infinite if there is none
    ratios: np.ndarray  # of each gap to that
    mean_log_ratio: np.ndarray
    weights: np.ndarray
    own_weights: np.ndarray


def _gaps(parts: list[_Pairs], rows: slice) -> _Gaps:
    squares, weights, same_label = (
        np.hstack([part[rows] for part in each]) for each in zip(*parts, strict=True)
    )
    squares[weights == 0] = np.inf
    rank = min(COPY_RANK, squares.shape[1] - 1)
    rounding = COPY_SCALE * np.nan_to_num(np.partition(squares, rank)[:, rank, None], posinf=0)
    squares[squares <= rounding] = np.inf
    squares -= np.nan_to_num(squares.min(axis=1, keepdims=True), posinf=0)
    smallest = np.where(squares > rounding, squares, np.inf).min(axis=1)

    is_unseen = squares == np.inf
    weights = np.maximum(weights, MIN_WEIGHT, dtype=np.float32)
    squares[is_unseen] = weights[is_unseen] = 0
    ratios = np.minimum(squares / smallest[:, None], MAX_GAP_RATIO).astype(np.float32)
    # A geometric mean, which a wild row does not upset, and which treats weights as copies.
    total = np.maximum(weights.sum(axis=1), MIN_WEIGHT)
    mean_log_ratio = np.vecdot(np.log(np.maximum(ratios, 1)), weights) / total
    return _Gaps(smallest, ratios, mean_log_ratio, weights, weights * same_label)


def _likelihood(data: Dataset, seed: int, runner: Runner) -> _Likelihood | None:
    """None where no distance could tell one sigma from another."""
    rng = np.random.default_rng(seed)
    rows, importance = _sample_voters(data, rng)
    parts = _pairs(data, rows, rng, runner)
    blocks = batches(len(rows), CACHED_PAIRS // sum(part.squares.shape[1] for part in parts))
    gaps = _Gaps(*concatenated(runner.map(partial(_gaps, parts), blocks)))
    if not (usable := gaps.smallest < np.inf).any():
        return None

    if not usable.all():
        gaps, importance = _Gaps(*(each[usable] for each in gaps)), importance[usable]
    importance, log_smallest = importance / importance.sum(), np.log(gaps.smallest)
    log_scale = importance @ (log_smallest + gaps.mean_log_ratio)
    smallest = np.minimum(np.exp(log_smallest - log_scale), MAX_GAP).astype(np.float32)
    return _Likelihood(
        gaps=np.minimum(gaps.ratios * smallest[:, None], MAX_GAP),
        weights=gaps.weights,
        own_weights=gaps.own_weights,
        importance=importance,
        log_scale=log_scale,
        log_finest_gap=max(importance @ log_smallest - log_scale, MIN_EXPONENT),
        n_classes=data.n_classes,
    )


def fit_sigma(data: Dataset, seed: int, runner: Runner) -> SigmaFit:
    """Copies of a row must already exclude each other in ``data``."""
    likelihood = _likelihood(data, seed, runner)
    return SigmaFit(1.0, -np.inf) if likelihood is None else likelihood.maximize(runner)
