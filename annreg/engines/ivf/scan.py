"""Approximate sums for one query at a time. docs/approximation.md gives the reasoning.

Cells are visited nearest first. A row whose sketch says that it matters is scored; a lighter one
is scored with a probability that follows its estimated weight, and counts for 1/probability rows.
The cells that are not visited are sampled in the same way, from their centroids' distances.
"""

from typing import NamedTuple

import numpy as np

from annreg.engines.accumulator import HEADROOM, Accumulator, lower_shift
from annreg.engines.ivf.index import CHUNK, MOST_CELLS, Cells, sketch_signs
from annreg.engines.ivf.screen import (
    FETCH_AHEAD,
    MOST_PASSED,
    Scratch,
    Thresholds,
    estimate,
    fetch_sketches,
    fetch_vector,
    pick,
    threshold_for,
)
from annreg.engines.primitives import decay, keep_smallest
from annreg.inputs.exclusion import is_excluded
from annreg.runtime.jit import inlined, kernel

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
    records: np.ndarray
    sketched: np.ndarray
    centroid_squares: np.ndarray


class Scan(NamedTuple):
    cells: Cells
    centroids: np.ndarray  # sketched
    queries: Queries
    sums: Accumulator
    scratch: Scratch
    inverse_bandwidth: float
    reach: float
    resolution: float


class Running(NamedTuple):
    """One query's sums so far, relative to its shift."""

    total: float
    moment: float  # sum of weight × squared distance
    pool: float  # the part of the total that has no class yet
    scored: int


@inlined
def _is_excluded(record: np.void, query: np.void) -> bool:
    return is_excluded(record.group, record.copy, query.group, query.copy)


@inlined
def _measure(state: Scan, q: int, count: int) -> float:
    """Squared distances to the picked rows; returns that of the nearest voter."""
    packed, asked, query = state.cells.packed, state.queries.packed, state.queries.records[q]
    picked, step = state.scratch.picked, np.float64(query.step)
    norm, nearest = step * step * query.norm, np.inf
    for i in range(count):
        if i + FETCH_AHEAD < count:
            fetch_vector(state.cells, picked[i + FETCH_AHEAD])
        j, dot = picked[i], np.int32(0)
        for feature in range(packed.shape[1]):
            dot = np.int32(dot + np.int32(packed[j, feature]) * np.int32(asked[q, feature]))
        record = state.cells.records[j]
        its_step = np.float64(record.step)
        square = norm + its_step * (its_step * record.norm - 2 * step * dot)
        square = square if square > 1e-14 * norm else 0.0
        square = np.inf if _is_excluded(record, query) else square
        state.scratch.square[i] = square
        nearest = min(nearest, square if record.vote > 0 else np.inf)
    return nearest


@inlined
def _score(state: Scan, q: int, count: int, running: Running, pooled: float) -> Running:
    """Add the picked rows to query q. Each stands for 1/probability rows, up to a cap."""
    sums, scratch, nearest = state.sums, state.scratch, _measure(state, q, count)
    total, moment, pool, scored = running
    if (sums.shift[q] - nearest) * state.inverse_bandwidth > HEADROOM:
        factor = lower_shift(sums, q, nearest, state.inverse_bandwidth)
        total, moment, pool = total * factor, moment * factor, pool * factor
    shift, most_extra = sums.shift[q], MOST_EXTRA / state.resolution * total
    for i in range(count):
        exponent = (scratch.square[i] - shift) * state.inverse_bandwidth + HEADROOM
        scratch.weight[i] = decay(f32(max(exponent, 0.0)))
    for i in range(count):
        record, square = state.cells.records[scratch.picked[i]], scratch.square[i]
        if square < sums.squares[q, 0]:
            keep_smallest(sums.squares, sums.neighbors, q, f32(square), record.row)
        if record.vote > 0 and square < np.inf:
            weight = record.vote * scratch.weight[i] * np.exp(HEADROOM)
            extra = min(weight * (scratch.inverse_probability[i] - f32(1)), most_extra)
            sums.class_mass[q, np.uint32(record.label)] += weight + (1 - pooled) * extra
            total, moment = total + weight + extra, moment + (weight + extra) * square
            pool += pooled * extra
    return Running(total, moment, pool, scored + count)


@inlined
def _threshold(state: Scan, q: int, running: Running) -> float:
    """The squared distance at which a row holds 1/resolution of the sum."""
    return state.sums.shift[q] - np.log(running.total / state.resolution) / state.inverse_bandwidth


@inlined
def _share_pool(
    state: Scan, q: int, pool: float, n_passed: int, threshold: float, temperature: float
) -> None:
    """Give the pool to the near misses' classes, by their estimated weights."""
    passed, weights, query = (
        state.scratch.passed,
        state.scratch.passed_estimate,
        state.queries.records[q],
    )
    for i in range(n_passed):
        weights[i] = decay(max(weights[i] - f32(threshold), f32(0)) / f32(temperature))
    total = 0.0
    for i in range(n_passed):
        record = state.cells.records[passed[i]]
        weights[i] *= 0.0 if _is_excluded(record, query) else record.vote
        total += weights[i]
    for i in range(n_passed):
        if weights[i] > 0:
            state.sums.class_mass[q, np.uint32(state.cells.records[passed[i]].label)] += (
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
def _visit_near(state: Scan, q: int) -> tuple[Running, int, int]:
    """The sums over the nearest cells, the rows screened, and the first unvisited key."""
    cells, scratch, heaps = state.cells, state.scratch, state.sums.squares
    running, threshold, temperature = Running(0.0, 0.0, 0.0, 0), np.inf, 0.0
    key, screened, n_picked, n_passed, pooled = _next_key(scratch.keys, 0), 0, 0, 0, POOLED
    neighbor_slack = np.log2(state.resolution / 512) / 2
    while key < 2**32:
        cell = key % MOST_CELLS
        square = max(state.queries.centroid_squares[q, cell], f32(0))
        # A query whose votes come from much closer than the next cell can stop early.
        if running.total > 0 and heaps[q, 0] < np.inf:
            closeness = running.moment / running.total / (square + 1e-30)
            if screened >= state.reach * max(closeness * closeness, LEAST_REACH):
                break
        fetch_sketches(cells, cells.starts[cell])
        sketch_signs(state.queries.sketched[q], state.centroids[cell], scratch.hits, scratch.sketch)
        key, noise = (
            _next_key(scratch.keys, key + 1),
            SKETCH_NOISE * np.sqrt(square * cells.spread[cell]),
        )
        temperature = 1 / state.inverse_bandwidth + noise / 2
        for start in range(cells.starts[cell], cells.starts[cell + 1], CHUNK):
            count = min(CHUNK, cells.starts[cell + 1] - start)
            estimate(cells, start, count, f32(np.sqrt(square)), scratch)
            # The likeliest rows of the first chunk go ahead, to set the thresholds for the rest.
            for is_first_pass in range(1 if screened == 0 else 0, -1, -1):
                if n_picked:  # Scored only now, so that their vectors have had time to arrive.
                    running = _score(state, q, n_picked, running, pooled)
                    threshold = _threshold(state, q, running)
                sure, even = f32(heaps[q, 0] + neighbor_slack * noise), f32(threshold + noise / 2)
                if is_first_pass:
                    sure, even = (
                        threshold_for(scratch.estimate, count, heaps.shape[1] + 8),
                        f32(-np.inf),
                    )
                pooled, thresholds = (
                    POOLED if n_passed < MOST_PASSED else 0.0,
                    Thresholds(sure, even, f32(temperature)),
                )
                n_picked, n_passed = pick(cells, start, count, thresholds, scratch, n_passed)
            screened += count
    running = _score(state, q, n_picked, running, pooled)
    _share_pool(state, q, running.pool, n_passed, _threshold(state, q, running), temperature)
    return running, screened, key


@inlined
def _sample_far(state: Scan, q: int, running: Running, floor: int) -> Running:
    """Score the first rows of each unvisited cell, which are a random sample of it."""
    starts, scratch, inclusion_probability = (
        state.cells.starts,
        state.scratch,
        state.scratch.inclusion_probability,
    )
    level, expected = (
        f32(_threshold(state, q, running) + FAR_ALLOWANCE / state.inverse_bandwidth),
        f32(0),
    )
    for cell in range(len(inclusion_probability)):
        typical = state.queries.centroid_squares[q, cell] + state.cells.spread[cell]
        fraction = decay(max(typical - level, f32(0)) * f32(state.inverse_bandwidth))
        inclusion_probability[cell] = fraction if scratch.keys[cell] >= floor else f32(0)
    for cell in range(len(inclusion_probability)):
        expected += inclusion_probability[cell] * f32(np.int32(starts[cell + 1] - starts[cell]))
    thinning = min(1.0, state.resolution / (expected + 1e-30))

    due, n_picked = scratch.keys[0] * 0.6180339887498949 % 1, 0  # an arbitrary start
    for cell in range(len(inclusion_probability) if due + expected >= 1 else 0):
        due += thinning * inclusion_probability[cell] * (starts[cell + 1] - starts[cell])
        if due >= 1:
            for j in range(starts[cell], min(starts[cell] + int(due), starts[cell + 1])):
                scratch.picked[n_picked] = j
                scratch.inverse_probability[n_picked] = 1 / (thinning * inclusion_probability[cell])
                n_picked += 1
                if n_picked == CHUNK:
                    running, n_picked = _score(state, q, n_picked, running, 0.0), 0
            due -= int(due)
    return _score(state, q, n_picked, running, 0.0)


@kernel
def scan(state: Scan, work: np.ndarray) -> None:
    """Fill the sums, and count each query's screened and scored rows in ``work``."""
    keys, centroid_squares = state.scratch.keys, state.queries.centroid_squares
    for q in range(len(work)):
        for cell in range(len(keys)):
            bits = f32(max(centroid_squares[q, cell], f32(0))).view(np.uint32)
            keys[cell] = bits & np.uint32(2**32 - MOST_CELLS) | np.uint32(cell)
        running, screened, floor = _visit_near(state, q)
        work[q, 0], work[q, 1] = screened, _sample_far(state, q, running, floor).scored
