"""Approximate sums for one query at a time. docs/approximation.md gives the reasoning.

Cells are visited nearest first. A row whose sketch says that it matters is scored; a lighter one
is scored with a probability that follows its estimated weight, and counts for 1/probability rows.
The cells that are not visited are sampled in the same way, from their centroids' distances.
"""

from typing import NamedTuple

import numpy as np

from annreg.runtime.jit import inlined, kernel
from annreg.sums.cells import CHUNK, MOST_CELLS, Cells, sketch_signs
from annreg.sums.primitives import decay, keep_smallest
from annreg.sums.screen import (
    FETCH_AHEAD,
    MOST_PASSED,
    Bars,
    Scratch,
    bar_for,
    estimate,
    fetch_sketches,
    fetch_vector,
    pick,
)
from annreg.sums.tally import HEADROOM, Tally, lower_shift

f32 = np.float32
# Standard error of a squared distance from sketches, as a share of the two radii's product.
SKETCH_NOISE = 0.1
# A sampled row adds at most this many times 1/resolution of the sum on behalf of others.
MOST_EXTRA = 4.0
# This share of what it adds goes to the classes of the near misses, which are known, not its own.
POOLED = 0.75
LEAST_REACH = 0.03
# A cell's rows weigh more on average than a row at their mean distance does: by this exponent.
FAR_ALLOWANCE = 3.0


class Queries(NamedTuple):
    packed: np.ndarray
    about: np.ndarray
    sketched: np.ndarray
    centroid_squares: np.ndarray


class Scan(NamedTuple):
    cells: Cells
    centroids: np.ndarray  # sketched
    queries: Queries
    tally: Tally
    scratch: Scratch
    sharpness: float
    reach: float
    resolution: float


class Running(NamedTuple):
    """One query's sums so far, relative to its shift."""

    total: float
    moment: float  # sum of weight × squared distance
    pool: float  # the part of the total that has no class yet
    scored: int


@inlined
def _hidden(about: np.void, query: np.void) -> bool:
    return (about.group == query.group) | (about.copy == query.copy)


@inlined
def _measure(job: Scan, q: int, count: int) -> float:
    """Squared distances to the picked rows; returns that of the nearest voter."""
    packed, asked, query = job.cells.packed, job.queries.packed, job.queries.about[q]
    picked, step = job.scratch.picked, np.float64(query.step)
    norm, nearest = step * step * query.norm, np.inf
    for i in range(count):
        if i + FETCH_AHEAD < count:
            fetch_vector(job.cells, picked[i + FETCH_AHEAD])
        j, dot = picked[i], np.int32(0)
        for feature in range(packed.shape[1]):
            dot = np.int32(dot + np.int32(packed[j, feature]) * np.int32(asked[q, feature]))
        about = job.cells.about[j]
        its_step = np.float64(about.step)
        square = norm + its_step * (its_step * about.norm - 2 * step * dot)
        square = square if square > 1e-14 * norm else 0.0
        square = np.inf if _hidden(about, query) else square
        job.scratch.square[i] = square
        nearest = min(nearest, square if about.vote > 0 else np.inf)
    return nearest


@inlined
def _score(job: Scan, q: int, count: int, running: Running, pooled: float) -> Running:
    """Add the picked rows to query q. Each stands for ``odds`` rows, up to a cap on its share."""
    tally, scratch, nearest = job.tally, job.scratch, _measure(job, q, count)
    total, moment, pool, scored = running
    if (tally.shift[q] - nearest) * job.sharpness > HEADROOM:
        factor = lower_shift(tally, q, nearest, job.sharpness)
        total, moment, pool = total * factor, moment * factor, pool * factor
    shift, most_extra = tally.shift[q], MOST_EXTRA / job.resolution * total
    for i in range(count):
        exponent = (scratch.square[i] - shift) * job.sharpness + HEADROOM
        scratch.weight[i] = decay(f32(max(exponent, 0.0)))
    for i in range(count):
        about, square = job.cells.about[scratch.picked[i]], scratch.square[i]
        if square < tally.squares[q, 0]:
            keep_smallest(tally.squares, tally.neighbors, q, f32(square), about.row)
        if about.vote > 0 and square < np.inf:
            weight = about.vote * scratch.weight[i] * np.exp(HEADROOM)
            extra = min(weight * (scratch.odds[i] - f32(1)), most_extra)
            tally.mass[q, np.uint32(about.label)] += weight + (1 - pooled) * extra
            total, moment = total + weight + extra, moment + (weight + extra) * square
            pool += pooled * extra
    return Running(total, moment, pool, scored + count)


@inlined
def _bar(job: Scan, q: int, running: Running) -> float:
    """The squared distance at which a row holds 1/resolution of the sum."""
    return job.tally.shift[q] - np.log(running.total / job.resolution) / job.sharpness


@inlined
def _share_pool(job: Scan, q: int, pool: float, n_passed: int, bar: float, warmth: float) -> None:
    """Give the pool to the near misses' classes, by their estimated weights."""
    passed, weights, query = job.scratch.passed, job.scratch.passed_estimate, job.queries.about[q]
    for i in range(n_passed):
        weights[i] = decay(max(weights[i] - f32(bar), f32(0)) / f32(warmth))
    total = 0.0
    for i in range(n_passed):
        about = job.cells.about[passed[i]]
        weights[i] *= 0.0 if _hidden(about, query) else about.vote
        total += weights[i]
    for i in range(n_passed):
        if weights[i] > 0:
            job.tally.mass[q, np.uint32(job.cells.about[passed[i]].label)] += (
                pool / total * weights[i]
            )


@inlined
def _next_key(keys: np.ndarray, floor: int) -> int:
    """The smallest key of at least ``floor``; 2**32 or more if there is none."""
    gap = np.uint32(0xFFFFFFFF)
    for cell in range(len(keys)):
        gap = min(gap, np.uint32(keys[cell] - np.uint32(floor)))
    return np.int64(floor) + np.int64(gap)


@inlined
def _visit_near(job: Scan, q: int) -> tuple[Running, int, int]:
    """The sums over the nearest cells, the rows screened, and the first unvisited key."""
    cells, scratch, heaps = job.cells, job.scratch, job.tally.squares
    running, bar, warmth = Running(0.0, 0.0, 0.0, 0), np.inf, 0.0
    key, screened, n_picked, n_passed, pooled = _next_key(scratch.keys, 0), 0, 0, 0, POOLED
    neighbor_slack = np.log2(job.resolution / 512) / 2
    while key < 2**32:
        cell = key % MOST_CELLS
        square = max(job.queries.centroid_squares[q, cell], f32(0))
        # A query whose votes come from much closer than the next cell can stop early.
        if running.total > 0 and heaps[q, 0] < np.inf:
            closeness = running.moment / running.total / (square + 1e-30)
            if screened >= job.reach * max(closeness * closeness, LEAST_REACH):
                break
        fetch_sketches(cells, cells.starts[cell])
        sketch_signs(job.queries.sketched[q], job.centroids[cell], scratch.hits, scratch.sketch)
        key, noise = (
            _next_key(scratch.keys, key + 1),
            SKETCH_NOISE * np.sqrt(square * cells.spread[cell]),
        )
        warmth = 1 / job.sharpness + noise / 2
        for start in range(cells.starts[cell], cells.starts[cell + 1], CHUNK):
            count = min(CHUNK, cells.starts[cell + 1] - start)
            estimate(cells, start, count, f32(np.sqrt(square)), scratch)
            # The likeliest rows of the first chunk go ahead, to set the bars for the rest.
            for scouting in range(1 if screened == 0 else 0, -1, -1):
                if n_picked:  # Scored only now, so that their vectors have had time to arrive.
                    running = _score(job, q, n_picked, running, pooled)
                    bar = _bar(job, q, running)
                sure, even = f32(heaps[q, 0] + neighbor_slack * noise), f32(bar + noise / 2)
                if scouting:
                    sure, even = bar_for(scratch.estimate, count, heaps.shape[1] + 8), f32(-np.inf)
                pooled, bars = (
                    POOLED if n_passed < MOST_PASSED else 0.0,
                    Bars(sure, even, f32(warmth)),
                )
                n_picked, n_passed = pick(cells, start, count, bars, scratch, n_passed)
            screened += count
    running = _score(job, q, n_picked, running, pooled)
    _share_pool(job, q, running.pool, n_passed, _bar(job, q, running), warmth)
    return running, screened, key


@inlined
def _sample_far(job: Scan, q: int, running: Running, floor: int) -> Running:
    """Score the first rows of each unvisited cell, which are a random sample of it."""
    starts, scratch, chance = job.cells.starts, job.scratch, job.scratch.chance
    level, expected = f32(_bar(job, q, running) + FAR_ALLOWANCE / job.sharpness), f32(0)
    for cell in range(len(chance)):
        typical = job.queries.centroid_squares[q, cell] + job.cells.spread[cell]
        share = decay(max(typical - level, f32(0)) * f32(job.sharpness))
        chance[cell] = share if scratch.keys[cell] >= floor else f32(0)
    for cell in range(len(chance)):
        expected += chance[cell] * f32(np.int32(starts[cell + 1] - starts[cell]))
    thinning = min(1.0, job.resolution / (expected + 1e-30))

    due, n_picked = scratch.keys[0] * 0.6180339887498949 % 1, 0  # an arbitrary start
    for cell in range(len(chance) if due + expected >= 1 else 0):
        due += thinning * chance[cell] * (starts[cell + 1] - starts[cell])
        if due >= 1:
            for j in range(starts[cell], min(starts[cell] + int(due), starts[cell + 1])):
                scratch.picked[n_picked] = j
                scratch.odds[n_picked] = 1 / (thinning * chance[cell])
                n_picked += 1
                if n_picked == CHUNK:
                    running, n_picked = _score(job, q, n_picked, running, 0.0), 0
            due -= int(due)
    return _score(job, q, n_picked, running, 0.0)


@kernel
def scan(job: Scan, work: np.ndarray) -> None:
    """Fill the tally, and count each query's screened and scored rows in ``work``."""
    keys, centroid_squares = job.scratch.keys, job.queries.centroid_squares
    for q in range(len(work)):
        for cell in range(len(keys)):
            bits = f32(max(centroid_squares[q, cell], f32(0))).view(np.uint32)
            keys[cell] = bits & np.uint32(2**32 - MOST_CELLS) | np.uint32(cell)
        running, screened, floor = _visit_near(job, q)
        work[q, 0], work[q, 1] = screened, _sample_far(job, q, running, floor).scored
