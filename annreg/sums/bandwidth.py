"""Choosing sigma by the leave-one-out likelihood of the full sums."""

from dataclasses import dataclass, replace

import numpy as np

from annreg.inputs.dataset import Dataset
from annreg.inputs.points import Points, row_blocks
from annreg.runtime.runner import Runner, spans
from annreg.sums.exact import exact_rows
from annreg.sums.tally import Layout

ALL_ROWS, SAMPLED_ROWS = 1000, 640  # Up to the first, nothing is sampled.
EXACT_DIAMETER_ROWS = 20_000
# The likelihood allows that this share of labels is random, whichever of these fits best.
NOISE_LEVELS = np.array([0.01, 0.03, 0.1, 0.2, 0.4, 0.6])[:, None]
COPY_SCALE = 1e-6  # Squared distances this far below the neighbourhood's are rounded copies.


def pair_squares(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    squares = -2 * a @ b.T
    squares += np.einsum("ij,ij->i", a, a)[:, None]
    squares += np.einsum("ij,ij->i", b, b)
    return squares


def paper_sigma(points: Points, runner: Runner) -> float:
    """D²/N. On large data D is bounded by the two largest distances from the mean, added."""
    if len(points) <= EXACT_DIAMETER_ROWS:
        vectors = points.take(slice(None), np.float64)
        blocks = spans(len(points), 256)
        square = max(
            runner.map(lambda b: pair_squares(vectors[b], vectors[b.start :]).max(), blocks)
        )
    else:
        blocks = row_blocks(points.raw)
        mean = sum(runner.map(lambda b: points.take(b, np.float64).sum(axis=0), blocks)) / len(
            points
        )
        radii = runner.map(
            lambda b: np.linalg.norm(points.take(b, np.float64) - mean, axis=1), blocks
        )
        square = np.sort(np.concatenate(list(radii)))[-2:].sum() ** 2
    return float(square / len(points)) if square > 0 else 1.0


@dataclass(frozen=True)
class Likelihood:
    """Sampled rows' distances to their nearest rows, and to a weighted sample of all the others."""

    gaps: np.ndarray  # squared distances less the row's smallest, in units of scale
    weights: np.ndarray
    own_weights: np.ndarray  # of the rows with the same label
    importance: np.ndarray
    log_scale: float
    finest: float  # the log of the usual smallest gap
    n_classes: int

    def __call__(self, log_sigma: float) -> float:
        kernel = np.exp(np.maximum(self.gaps * np.float32(-np.exp(-log_sigma)), -60))
        own = np.vecdot(kernel, self.own_weights) / np.vecdot(kernel, self.weights)
        noisy = (1 - NOISE_LEVELS) * own + NOISE_LEVELS / self.n_classes
        return float(np.max(np.log(noisy) @ self.importance))

    def best(self, runner: Runner) -> tuple[float, float]:
        """The best sigma and its mean log-likelihood."""
        grid = np.linspace(self.finest - 0.7, 1.0, 9)
        values = np.array(list(runner.map(self, grid.tolist())))
        # Where the likelihood is flat, the widest kernel is the steadiest.
        at = np.argmax(values + 1e-4 * np.arange(len(grid)))
        best, value, step = grid[at], values[at], grid[1] - grid[0]
        while (step := step / 2) > 0.05:
            trials = best - step, best + step
            for trial, trial_value in zip(trials, runner.map(self, trials), strict=True):
                if trial_value > value + 1e-5:
                    best, value = trial, trial_value
        return float(np.exp(best + self.log_scale)), float(value)


def _sample_voters(data: Dataset, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Rows and their importance. Small classes get more than their share of the rows."""
    voters = np.flatnonzero(data.tags.vote)
    label, vote = data.tags.label[voters], data.tags.vote[voters]
    if len(voters) <= ALL_ROWS:
        return voters, vote
    chance = vote / np.sqrt(np.bincount(label, vote)[label])
    chance = np.minimum(chance * (SAMPLED_ROWS / chance.sum()), 1)
    chosen = np.sort(np.argpartition(rng.random(len(voters)) / chance, SAMPLED_ROWS)[:SAMPLED_ROWS])
    return voters[chosen], vote[chosen] / chance[chosen]


def _pairs(
    data: Dataset, rows: np.ndarray, rng: np.random.Generator, runner: Runner
) -> list[np.ndarray]:
    """For each sampled row and each of its partners: squared distance, weight, and whether the
    labels match. The partners are its nearest rows, and a random sample that stands for the rest.
    """
    tags, own, voters = data.tags, data.tags.take(rows[:, None]), np.flatnonzero(data.tags.vote)
    n_far = min(len(voters), int(np.clip(len(data) // 50, ALL_ROWS, 4000)))
    far = np.sort(rng.choice(voters, n_far, replace=False))
    squares = pair_squares(data.points.take(rows, np.float64), data.points.take(far, np.float64))
    seen = (tags.group[far] != own.group) & (tags.copy[far] != own.copy)
    weights = seen * (tags.vote[far] * len(voters) / n_far)
    pairs = [squares, weights, tags.label[far] == own.label]
    if n_far == len(voters):
        return pairs

    n_near = int(np.clip(len(data) // 1000, 32, 1000))
    # Nothing votes in this search: only its neighbours are needed.
    silent = replace(
        data, tags=tags._replace(vote=np.zeros(len(data)), label=np.zeros_like(tags.label))
    )
    found = exact_rows(silent, rows, 1.0, Layout(1, 1, n_near, np.float32, np.float32), runner)
    position = np.searchsorted(far, found.neighbors).clip(max=n_far - 1)
    counted = np.nonzero(far[position] == found.neighbors)
    weights[counted[0], position[counted]] = 0
    near = tags.take(found.neighbors)
    near_weights = near.vote * (found.neighbors >= 0)
    near_pairs = found.distances.astype(np.float64) ** 2, near_weights, near.label == own.label
    return [np.hstack(parts) for parts in zip(near_pairs, pairs, strict=True)]


def _likelihood(data: Dataset, seed: int, runner: Runner) -> Likelihood | None:
    """None where no distance could tell one sigma from another."""
    rng = np.random.default_rng(seed)
    rows, importance = _sample_voters(data, rng)
    squares, weights, same = _pairs(data, rows, rng, runner)
    squares[weights == 0] = np.inf
    rank = min(8, squares.shape[1] - 1)
    rounding = COPY_SCALE * np.nan_to_num(np.partition(squares, rank)[:, rank, None], posinf=0)
    squares[squares <= rounding] = np.inf
    squares -= np.nan_to_num(squares.min(axis=1, keepdims=True), posinf=0)
    second = np.min(squares, axis=1, where=squares > rounding, initial=np.inf)
    if not (usable := second < np.inf).any():
        return None

    squares, weights, same, second = (values[usable] for values in (squares, weights, same, second))
    importance = importance[usable] / importance[usable].sum()
    unseen = squares == np.inf
    squares[unseen] = weights[unseen] = 0
    # Geometric means, which a wild row does not upset, and which treat weights as copies.
    logs = np.log(np.maximum(squares, second[:, None]))
    log_scale = importance @ (np.vecdot(logs, weights) / weights.sum(axis=1))
    gaps = np.minimum(squares * np.exp(-log_scale), 1e6).astype(np.float32)
    weights = np.maximum(weights, 1e-30 * (weights > 0)).astype(np.float32)
    finest = max(importance @ np.log(second) - log_scale, -60)
    return Likelihood(gaps, weights, weights * same, importance, log_scale, finest, data.n_classes)


def fit_sigma(data: Dataset, seed: int, runner: Runner) -> tuple[float, float]:
    """The best sigma and its likelihood. Copies of a row must already be apart in ``data``."""
    likelihood = _likelihood(data, seed, runner)
    return (1.0, -np.inf) if likelihood is None else likelihood.best(runner)
