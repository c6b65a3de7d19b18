"""Choosing sigma, and the metric, by the leave-one-out likelihood of the full sums."""

from dataclasses import dataclass, replace

import numpy as np

from annreg.inputs.dataset import Dataset
from annreg.inputs.points import Points, row_blocks
from annreg.runtime.runner import Runner, spans
from annreg.sums.exact import exact_rows
from annreg.sums.tally import Layout

SAMPLED_ROWS = 1000
EXACT_DIAMETER_ROWS = 20_000
METRIC_TRIAL_ROWS = 6000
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
        square = max(runner.map(lambda b: pair_squares(vectors[b], vectors[b.start :]).max(), blocks))
    else:
        blocks = row_blocks(points.raw)
        mean = sum(runner.map(lambda b: points.take(b, np.float64).sum(axis=0), blocks)) / len(points)
        radii = runner.map(lambda b: np.linalg.norm(points.take(b, np.float64) - mean, axis=1), blocks)
        square = np.sort(np.concatenate(list(radii)))[-2:].sum() ** 2
    return float(square / len(points)) if square > 0 else 1.0


@dataclass(frozen=True)
class Likelihood:
    """Sampled rows' distances to their nearest rows, and to a weighted sample of all the others."""

    gaps: np.ndarray  # squared distances less the row's smallest, in units of scale
    weights: np.ndarray
    own_weights: np.ndarray  # of the rows with the same label
    importance: np.ndarray
    scale: float
    n_classes: int

    def __call__(self, log_sigma: float) -> float:
        kernel = np.exp(np.maximum(self.gaps * np.float32(-np.exp(-log_sigma)), -60))
        own = np.vecdot(kernel, self.own_weights) / np.vecdot(kernel, self.weights)
        noisy = (1 - NOISE_LEVELS) * own + NOISE_LEVELS / self.n_classes
        return float(np.max(np.log(noisy) @ self.importance))

    def best(self, runner: Runner) -> tuple[float, float]:
        """The best sigma and its mean log-likelihood."""
        second = np.min(self.gaps, axis=1, where=self.gaps > 0, initial=1)
        grid = np.linspace(np.log(max(np.median(second), 1e-30) / 2), 0.5, 9)
        values = np.array(list(runner.map(self, grid)))
        # Where the likelihood is flat, the widest kernel is the steadiest.
        at = np.argmax(values + 1e-4 * np.arange(len(grid)))
        best, value, step = grid[at], values[at], grid[1] - grid[0]
        while (step := step / 2) > 0.05:
            trials = best - step, best + step
            for trial, trial_value in zip(trials, runner.map(self, trials), strict=True):
                if trial_value > value + 1e-5:
                    best, value = trial, trial_value
        return float(np.exp(best) * self.scale), float(value)


def _sample_voters(data: Dataset, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Rows and their importance. Small classes get more than their share of the rows."""
    voters = np.flatnonzero(data.tags.vote)
    label, vote = data.tags.label[voters], data.tags.vote[voters]
    if len(voters) <= SAMPLED_ROWS:
        return voters, vote
    chance = vote / np.sqrt(np.bincount(label, vote)[label])
    chance = np.minimum(chance * (SAMPLED_ROWS / chance.sum()), 1)
    chosen = np.sort(np.argpartition(rng.random(len(voters)) / chance, SAMPLED_ROWS)[:SAMPLED_ROWS])
    return voters[chosen], vote[chosen] / chance[chosen]


def _likelihood(data: Dataset, seed: int, runner: Runner) -> Likelihood | None:
    rng, tags = np.random.default_rng(seed), data.tags
    rows, importance = _sample_voters(data, rng)
    voters = np.flatnonzero(tags.vote)
    n_far = min(len(voters), int(np.clip(len(data) // 50, SAMPLED_ROWS, 4000)))
    far = np.sort(rng.choice(voters, n_far, replace=False))

    n_near = min(len(data), int(np.clip(len(data) // 1000, 32, 1000)))
    # Nothing votes in this search: only its neighbours are needed.
    silent = replace(data, tags=tags._replace(vote=np.zeros(len(data)), label=np.zeros_like(tags.label)))
    found = exact_rows(silent, rows, np.inf, Layout(1, 1, n_near, np.float32, np.float32), runner)
    near_squares = found.distances.astype(np.float64) ** 2
    far_squares = pair_squares(data.points.take(rows, np.float64), data.points.take(far, np.float64))

    position = np.searchsorted(far, found.neighbors).clip(max=n_far - 1)
    counted = np.nonzero(far[position] == found.neighbors)
    own = tags.take(rows[:, None])
    far_weights = tags.vote[far] * ((tags.group[far] != own.group) & (tags.copy[far] != own.copy))
    far_weights[counted[0], position[counted]] = 0
    near_weights = tags.vote[found.neighbors] * (found.neighbors >= 0)
    squares = np.hstack([near_squares, far_squares])
    weights = np.hstack([near_weights, far_weights * (len(voters) / n_far)], dtype=np.float32)
    same = np.hstack([tags.label[found.neighbors] == own.label, tags.label[far] == own.label])
    reach = np.max(near_squares, axis=1, where=found.neighbors >= 0, initial=0, keepdims=True)
    weights[squares <= COPY_SCALE * reach] = 0

    if not (usable := weights.any(axis=1)).any():
        return None
    squares, weights, same = squares[usable], weights[usable], same[usable]
    squares -= np.min(squares, axis=1, where=weights > 0, initial=np.inf, keepdims=True)
    squares *= weights > 0
    typical = squares[:, -64:][squares[:, -64:] > 0]
    if not len(typical):
        return None
    scale = float(np.median(typical))
    gaps = np.minimum(squares / scale, 1e6).astype(np.float32)
    importance = importance[usable] / importance[usable].sum()
    return Likelihood(gaps, weights, weights * same, importance, scale, data.n_classes)


def fit_sigma(data: Dataset, seed: int, runner: Runner) -> tuple[float, float]:
    """The best sigma and its likelihood. Copies of a row must already be apart in ``data``."""
    likelihood = _likelihood(data, seed, runner)
    return (1.0, -np.inf) if likelihood is None else likelihood.best(runner)


def trial_rows(data: Dataset, seed: int) -> np.ndarray:
    """Rows to compare metrics on: enough of each class to have neighbours, from fewer classes."""
    if len(data) <= METRIC_TRIAL_ROWS:
        return np.arange(len(data))
    rng = np.random.default_rng(seed)
    voters = rng.permutation(np.flatnonzero(data.tags.vote))
    label = rng.permutation(data.n_classes).astype(np.int32)[data.tags.label[voters]]
    order = np.argsort(label, kind="stable")
    rank = np.arange(len(order)) - np.searchsorted(label[order], np.arange(data.n_classes))[label[order]]
    kept = order[rank < max(40, METRIC_TRIAL_ROWS // data.n_classes)]
    return np.sort(voters[kept[:METRIC_TRIAL_ROWS]])
