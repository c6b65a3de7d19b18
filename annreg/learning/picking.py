"""The order in which rows are offered for review: the most doubtful, mixed with random ones."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from annreg.learning.embedding import Embedding
from annreg.learning.measuring import Measurement

# A random draw favours doubtful rows, but not so far that it would miss the model's blind spots.
UNIFORM_FRACTION = 0.75
# Enough picks are random to measure as well as this fraction of plain random reviews would.
MEASURING_WORTH, RANDOM_FRACTIONS = 0.5, (0.25, 0.6)
# The first picks are spread over this many of the most doubtful rows, so that each teaches
# something new. With more picks than that, spread comes by itself.
SPREAD_PICKS, SPREAD_POOL = 300, 1500


def random_fraction(measured: Measurement | None) -> float:
    return float(
        np.clip(MEASURING_WORTH / (measured.efficiency if measured else 1), *RANDOM_FRACTIONS)
    )


def draw_rows(
    pool: np.ndarray, doubt: np.ndarray, n_draws: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of the pool, and their probabilities. More draws leave the first ones as they are."""
    if not len(pool):
        return pool, np.empty(0)
    weights = np.sqrt(doubt[pool]) + np.finfo(float).tiny
    probability = UNIFORM_FRACTION / len(pool) + (1 - UNIFORM_FRACTION) * weights / weights.sum()
    drawn = rng.choice(len(pool), n_draws, p=probability)
    return pool[drawn], probability[drawn]


def most_doubtful(gain: np.ndarray, rows: np.ndarray, embedding: Embedding | None) -> Iterator[int]:
    """The rows by their gain, at first discounted by their likeness to those before them."""
    top = (
        np.argpartition(-gain[rows], min(SPREAD_POOL, len(rows)) - 1)[:SPREAD_POOL]
        if len(rows)
        else rows
    )
    if embedding is not None:
        pool = rows[np.sort(top)]
        discounted, directions = gain[pool], embedding.directions(pool)
        for _ in range(min(SPREAD_PICKS, len(pool))):
            best = discounted.argmax()
            yield pool[best]
            unlikeness = 1 - np.clip(directions @ directions[best], 0, 1)
            discounted[best] = -1
            np.multiply(discounted, unlikeness, out=discounted, where=discounted > 0)
    yield from rows[np.argsort(-gain[rows], kind="stable")]


def interleave(
    doubtful: Iterator[int],
    drawn: np.ndarray,
    unit: np.ndarray,
    fraction: float,
    start: int,
    n: int,
) -> np.ndarray:
    """``n`` rows, no two of one unit, of which ``fraction`` are drawn.

    The pattern goes on from position ``start``, so that rounds of one row also measure.
    """
    seen: set[int] = set()

    def unseen(rows: Iterator[int]) -> Iterator[int]:
        for row in rows:
            if unit[row] not in seen:
                seen.add(unit[row])
                yield row

    by_doubt = unseen(doubtful)
    by_chance = chain(unseen(iter(drawn)), by_doubt)
    is_random = np.diff(np.floor(np.arange(start, start + n + 1) * fraction)) > 0
    picks = chain.from_iterable(islice(by_chance if each else by_doubt, 1) for each in is_random)
    return np.fromiter(picks, np.intp)
