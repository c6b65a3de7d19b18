"""Screening a chunk of a cell by its sketches, to pick the rows that are worth scoring."""

from typing import NamedTuple

import numpy as np

from annreg.engines.ivf.index import CHUNK, SKETCH_BITS, SKETCH_WORDS, Cells
from annreg.engines.primitives import count_bits, decay, lowest_byte, prefetch
from annreg.runtime.jit import inlined

f32, u64 = np.float32, np.uint64
MOST_PASSED = 16 * CHUNK
FETCH_AHEAD = 6
NEAR_MISS = f32(2)  # A row that had a probability of over exp(-this) is remembered if not picked.
# A cubic for 2 cos(angle), in x = SKETCH_BITS / 2 - differing bits.
COSINE_SLOPE, COSINE_BEND = f32(3.11 / (SKETCH_BITS / 2)), f32(1.11 / (SKETCH_BITS / 2) ** 3)


class Scratch(NamedTuple):
    sketch: np.ndarray  # of the query, relative to the current cell
    # For each cell.
    keys: np.ndarray  # its distance in the high bits, its number in the low
    inclusion_probability: np.ndarray
    # For each row of the chunk.
    differing: np.ndarray
    estimate: np.ndarray
    hits: np.ndarray
    # For each picked row.
    picked: np.ndarray
    inverse_probability: np.ndarray  # 1 / the probability that it had
    square: np.ndarray
    weight: np.ndarray
    # For each near miss of the query.
    passed: np.ndarray
    passed_estimate: np.ndarray

    @staticmethod
    def allocate(n_cells: int) -> "Scratch":
        return Scratch(
            np.empty(SKETCH_WORDS, u64),
            *(np.empty(n_cells, kind) for kind in (np.uint32, f32)),
            *(np.empty(CHUNK, kind) for kind in (np.int32, f32, np.uint8)),
            *(np.empty(CHUNK, kind) for kind in (np.uint32, f32, np.float64, f32)),
            *(np.empty(MOST_PASSED + CHUNK, kind) for kind in (np.uint32, f32)),
        )


class Thresholds(NamedTuple):
    """Rows that seem nearer than ``sure`` are picked, and others with the probability
    ``exp(-(estimate - even) / temperature)``."""

    sure: float
    even: float
    temperature: float


@inlined
def fetch_vector(cells: Cells, j: int) -> None:
    address = cells.packed.ctypes.data + j * cells.packed.strides[0]
    for line in range(min(cells.packed.strides[0] // 64 + 1, 16)):
        prefetch(np.intp(address + 64 * line))


@inlined
def fetch_sketches(cells: Cells, j: int) -> None:
    """The first of a cell's sketches; the processor then follows on by itself."""
    for line in range(8):
        prefetch(np.intp(cells.radius.ctypes.data + 4 * j + 64 * line))
        for word in range(SKETCH_WORDS):
            row = cells.sketch.ctypes.data + word * cells.sketch.strides[0]
            prefetch(np.intp(row + 8 * j + 64 * line))


@inlined
def estimate(cells: Cells, start: int, count: int, offset: float, scratch: Scratch) -> None:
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
def threshold_for(estimates: np.ndarray, count: int, wanted: int) -> float:
    """A value that a little over ``wanted`` of the estimates lie under."""
    low, high = f32(0), f32(1e-30)
    for i in range(count):
        high += f32(2) * estimates[i] / f32(count)
    for _ in range(24):
        middle, under = (low + high) / f32(2), np.int32(0)
        for i in range(count):
            under = np.int32(under + np.int32(estimates[i] < middle))
        low, high = (middle, high) if under < wanted else (low, middle)
        if wanted <= under < wanted + 16:
            break
    return high


@inlined
def pick(
    cells: Cells, start: int, count: int, thresholds: Thresholds, scratch: Scratch, n_passed: int
) -> tuple[int, int]:
    """Fill ``picked`` and add to ``passed``; returns their lengths."""
    estimates, hits, inverse_probability = (
        scratch.estimate,
        scratch.hits,
        scratch.inverse_probability,
    )
    # Rows are in random order, so a short table, which stays in the cache, serves them all.
    exponentials = cells.exponentials[start % CHUNK :]
    sure, even, temperature = thresholds
    notable = max(sure, even + NEAR_MISS * temperature)
    for i in range(count):
        sampled = estimates[i] - temperature * exponentials[i] < even
        hits[i] = sampled | (estimates[i] < notable)
    n_words = (count + 7) // 8
    for i in range(count, 8 * n_words):
        hits[i] = 0

    n_picked, hit_words = 0, hits.view(np.uint64)
    for word in range(n_words):
        flags = hit_words[word]
        while flags:
            i = 8 * word + lowest_byte(flags)
            flags &= flags - u64(1)
            j, guess = start + i, estimates[u64(i)]
            prefetch(np.intp(cells.records.ctypes.data + j * cells.records.itemsize))
            # Written to both lists and counted in one: a branch here would be a coin toss.
            chosen = (guess < sure) | (guess - temperature * exponentials[u64(i)] < even)
            scratch.picked[u64(n_picked)], inverse_probability[u64(n_picked)] = j, guess
            scratch.passed[u64(n_passed)], scratch.passed_estimate[u64(n_passed)] = j, guess
            n_picked, n_passed = n_picked + chosen, n_passed + 1 - chosen
    for i in range(n_picked):
        if i < FETCH_AHEAD:
            fetch_vector(cells, scratch.picked[i])
        estimates[u64(scratch.picked[i] - start)] = np.inf  # Not to be picked twice.
    for i in range(n_picked):
        excess = (
            inverse_probability[i] - even if inverse_probability[i] >= max(even, sure) else f32(0)
        )
        inverse_probability[i] = f32(1) / decay(excess / temperature)
    return n_picked, min(n_passed, MOST_PASSED)
