"""Approximate sums for one query at a time. docs/approximation.md gives the reasoning.

Cells are visited nearest first. A row whose sketch says that it matters is scored; a lighter one
is scored with a probability that follows its estimated weight, and counts for 1/probability rows.
The cells that are not visited are sampled in the same way, from their centroids' distances.
"""

from typing import NamedTuple

import numpy as np

from annreg.runtime.jit import inlined, kernel
from annreg.sums.cells import MOST_CELLS, SKETCH_BITS, SKETCH_WORDS, Cells, sketch_signs
from annreg.sums.primitives import count_bits, decay, keep_smallest, lowest_byte, prefetch
from annreg.sums.tally import HEADROOM, Tally, lower_shift

CHUNK = 1024
# Standard error of a squared distance from sketches, as a share of the two radii's product.
SKETCH_NOISE = 0.1
# A sampled row adds at most this many times 1/resolution of the sum on behalf of others.
MOST_EXTRA = 4.0
LEAST_REACH = 0.03
# A cell's rows weigh more on average than a row at their mean distance does: by this exponent.
FAR_ALLOWANCE = 3.0
f32, u64 = np.float32, np.uint64
# A cubic for 2 cos(angle), in x = SKETCH_BITS / 2 - differing bits.
COSINE_SLOPE, COSINE_BEND = f32(3.11 / (SKETCH_BITS / 2)), f32(1.11 / (SKETCH_BITS / 2) ** 3)


class Queries(NamedTuple):
    packed: np.ndarray
    about: np.ndarray
    sketched: np.ndarray
    centroid_squares: np.ndarray


class Scratch(NamedTuple):
    keys: np.ndarray  # for each cell: its distance in the high bits, its number in the low
    chance: np.ndarray
    sketch: np.ndarray
    differing: np.ndarray  # this and the rest: for each row of a chunk
    estimate: np.ndarray
    weight: np.ndarray
    hits: np.ndarray
    picked: np.ndarray
    odds: np.ndarray
    square: np.ndarray

    @staticmethod
    def allocate(n_cells: int) -> "Scratch":
        kinds = (np.int32, f32, f32, np.uint8, np.uint32, f32, np.float64)
        by_cell = np.empty(n_cells, np.uint32), np.empty(n_cells, f32)
        return Scratch(*by_cell, np.empty(SKETCH_WORDS, u64), *(np.empty(CHUNK, k) for k in kinds))


class Running(NamedTuple):
    """One query's sums so far, relative to its shift."""

    total: float
    moment: float  # sum of weight × squared distance


@inlined
def _estimate(cells: Cells, start: int, count: int, offset: float, scratch: Scratch) -> None:
    """Squared distances, from sketches, to rows of a cell whose centroid lies ``offset`` away."""
    sketch, radius, differing = cells.sketch, cells.radius, scratch.differing
    w0, w1, w2, w3 = scratch.sketch[0], scratch.sketch[1], scratch.sketch[2], scratch.sketch[3]
    for i in range(count):
        j = u64(start + i)
        differing[i] = (
            count_bits(sketch[0, j] ^ w0) + count_bits(sketch[1, j] ^ w1)
            + count_bits(sketch[2, j] ^ w2) + count_bits(sketch[3, j] ^ w3)
        )  # fmt: skip
    for i in range(count):
        x = f32(SKETCH_BITS / 2) - f32(differing[i])
        twice_cosine = x * (COSINE_SLOPE - COSINE_BEND * x * x)
        r = radius[u64(start + i)]
        scratch.estimate[i] = offset * offset + r * (r - offset * twice_cosine)


@inlined
def _bar_for(estimate: np.ndarray, count: int, wanted: int) -> float:
    """A value that a little over ``wanted`` of the estimates lie under."""
    low, high = f32(0), f32(1e-30)
    for i in range(count):
        high += f32(2) * estimate[i] / f32(count)
    for _ in range(24):
        middle, under = (low + high) / f32(2), np.int32(0)
        for i in range(count):
            under = np.int32(under + np.int32(estimate[i] < middle))
        low, high = (middle, high) if under < wanted else (low, middle)
        if wanted <= under < wanted + 16:
            break
    return high


@inlined
def _pick(
    cells: Cells,
    start: int,
    count: int,
    bar: float,
    warmth: float,
    near_bar: float,
    scratch: Scratch,
) -> int:
    """Pick rows that seem nearer than ``near_bar``, and others with probability
    ``exp(-(estimate - bar) / warmth)``. Returns how many."""
    estimate, hits, odds = scratch.estimate, scratch.hits, scratch.odds
    for i in range(count):
        lucky = estimate[i] - warmth * cells.luck[u64(start + i)] < bar
        hits[i] = lucky | (estimate[i] < near_bar)
    n_words = (count + 7) // 8
    for i in range(count, 8 * n_words):
        hits[i] = 0
    n_picked, hit_words = 0, hits.view(np.uint64)
    for word in range(n_words):
        flags = hit_words[word]
        while flags:
            i = u64(8 * word + lowest_byte(flags))
            flags &= flags - u64(1)
            j = start + np.int64(i)
            scratch.picked[u64(n_picked)], odds[u64(n_picked)] = j, estimate[i]
            estimate[i] = np.inf  # Not to be picked twice.
            prefetch(np.intp(cells.packed.ctypes.data + j * 2 * cells.packed.shape[1]))
            prefetch(np.intp(cells.about.ctypes.data + j * cells.about.itemsize))
            n_picked += 1
    for i in range(n_picked):
        excess = odds[i] - bar if odds[i] >= max(bar, near_bar) else f32(0)
        odds[i] = f32(1) / decay(excess / warmth)
    return n_picked


@inlined
def _score(
    cells: Cells, scratch: Scratch, count: int, queries: Queries, q: int, tally: Tally,
    running: Running, sharpness: float, most_extra: float,
) -> Running:  # fmt: skip
    """Add the picked rows to query q. Each stands for ``odds`` rows, up to a cap on its share."""
    packed, asked, query, picked = cells.packed, queries.packed, queries.about[q], scratch.picked
    group, copy, step = query.group, query.copy, np.float64(query.step)
    norm, row_bytes, nearest = step * step * query.norm, 2 * packed.shape[1], np.inf
    n_lines = min(row_bytes // 64 + 1, 16)
    for i in range(count):
        ahead = packed.ctypes.data + picked[min(i + 3, count - 1)] * row_bytes
        for line in range(1, n_lines):
            prefetch(np.intp(ahead + 64 * line))
        j, dot = picked[i], np.int32(0)
        for feature in range(packed.shape[1]):
            dot = np.int32(dot + np.int32(packed[j, feature]) * np.int32(asked[q, feature]))
        about = cells.about[j]
        its_step = np.float64(about.step)
        square = norm + its_step * (its_step * about.norm - 2 * step * dot)
        square = square if square > 1e-14 * norm else 0.0
        square = np.inf if (about.group == group) | (about.copy == copy) else square
        scratch.square[i] = square
        nearest = min(nearest, square if about.vote > 0 else np.inf)

    total, moment = running
    if (tally.shift[q] - nearest) * sharpness > HEADROOM:
        factor = lower_shift(tally, q, nearest, sharpness)
        total, moment = total * factor, moment * factor
    shift, weights = tally.shift[q], scratch.weight
    for i in range(count):
        weights[i] = decay(f32(max((scratch.square[i] - shift) * sharpness + HEADROOM, 0.0)))
    for i in range(count):
        about, square = cells.about[picked[i]], scratch.square[i]
        if square < tally.squares[q, 0]:
            keep_smallest(tally.squares, tally.neighbors, q, f32(square), about.row)
        if about.vote > 0 and square < np.inf:
            weight = about.vote * weights[i] * np.exp(HEADROOM)
            weight += min(weight * (scratch.odds[i] - f32(1)), most_extra * running.total)
            tally.mass[q, about.label] += weight
            total, moment = total + weight, moment + weight * square
    return Running(total, moment)


@inlined
def _next_key(keys: np.ndarray, floor: int) -> int:
    """The smallest key of at least ``floor``."""
    gap = np.uint32(0xFFFFFFFF)
    for cell in range(len(keys)):
        gap = min(gap, np.uint32(keys[cell] - np.uint32(floor)))
    return floor + gap


@kernel
def scan(
    cells: Cells, centroids: np.ndarray, queries: Queries, tally: Tally, sharpness: float,
    reach: float, resolution: float, scratch: Scratch, work: np.ndarray,
) -> None:  # fmt: skip
    """Fill the tally, and count each query's screened and scored rows in ``work``."""
    starts, spread, n_cells = cells.starts, cells.spread, len(centroids)
    keys, chance, sigma = scratch.keys, scratch.chance, 1 / sharpness
    n_scouts = tally.squares.shape[1] + 8
    near_slack = np.log2(resolution / 512) / 2
    most_extra = MOST_EXTRA / resolution

    for q in range(len(queries.about)):
        to_centroid = queries.centroid_squares[q]
        for cell in range(n_cells):
            bits = f32(max(to_centroid[cell], f32(0))).view(np.uint32)
            keys[cell] = bits & np.uint32(2**32 - MOST_CELLS) | np.uint32(cell)
        running, floor, screened, scored = Running(0.0, 0.0), 0, 0, 0
        bar = np.inf  # The squared distance at which a row holds 1/resolution of the sum.

        for _ in range(n_cells):
            key = _next_key(keys, floor)
            cell = key % MOST_CELLS
            square = max(to_centroid[cell], f32(0))
            # A query whose votes come from much closer than the next cell can stop early.
            if running.total > 0 and tally.squares[q, 0] < np.inf:
                closeness = running.moment / running.total / (square + 1e-30)
                if screened >= reach * max(closeness * closeness, LEAST_REACH):
                    break
            floor = key + 1
            sketch_signs(queries.sketched[q], centroids[cell], scratch.hits, scratch.sketch)
            noise = SKETCH_NOISE * np.sqrt(square * spread[cell])
            start = starts[cell]
            while start < starts[cell + 1]:
                count = min(CHUNK, starts[cell + 1] - start)
                _estimate(cells, start, count, f32(np.sqrt(square)), scratch)
                # The likeliest rows of the first chunk go ahead, to set the bars for the rest.
                for scouting in range(1 if screened == 0 else 0, -1, -1):
                    far_bar, near_bar = (
                        f32(bar + noise / 2),
                        f32(tally.squares[q, 0] + near_slack * noise),
                    )
                    if scouting:
                        far_bar, near_bar = (
                            f32(-np.inf),
                            _bar_for(scratch.estimate, count, n_scouts),
                        )
                    n_picked = _pick(
                        cells, start, count, far_bar, f32(sigma + noise / 2), near_bar, scratch
                    )
                    if n_picked:
                        running = _score(
                            cells,
                            scratch,
                            n_picked,
                            queries,
                            q,
                            tally,
                            running,
                            sharpness,
                            most_extra,
                        )
                        if running.total > 0:
                            bar = tally.shift[q] - sigma * np.log(running.total / resolution)
                        scored += n_picked
                start, screened = start + count, screened + count

        # The far cells: the first rows of each, which are a random sample of it.
        expected = f32(0)
        level, rate = f32(bar + FAR_ALLOWANCE * sigma), f32(sharpness)
        for cell in range(n_cells):
            share = decay(max(to_centroid[cell] + spread[cell] - level, f32(0)) * rate)
            chance[cell] = share if keys[cell] >= floor else f32(0)
        for cell in range(n_cells):
            expected += chance[cell] * f32(np.int32(starts[cell + 1] - starts[cell]))
        thinning = min(1.0, resolution / (expected + 1e-30))
        due, n_picked = keys[0] * 0.6180339887498949 % 1, 0
        for cell in range(n_cells if due + expected >= 1 else 0):
            due += thinning * chance[cell] * (starts[cell + 1] - starts[cell])
            if due >= 1:
                for j in range(starts[cell], min(starts[cell] + int(due), starts[cell + 1])):
                    scratch.picked[n_picked], scratch.odds[n_picked] = (
                        j,
                        1 / (thinning * chance[cell]),
                    )
                    n_picked += 1
                    if n_picked == CHUNK:
                        running = _score(
                            cells,
                            scratch,
                            n_picked,
                            queries,
                            q,
                            tally,
                            running,
                            sharpness,
                            most_extra,
                        )
                        scored, n_picked = scored + n_picked, 0
                due -= int(due)
        _score(cells, scratch, n_picked, queries, q, tally, running, sharpness, most_extra)
        work[q, 0], work[q, 1] = screened, scored + n_picked
