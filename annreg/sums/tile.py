"""Folding a tile of dot products into the running sums.

A tile has a row for each data point and a column for each query. The inner loops run along the
queries, so they vectorise in whatever order the labels come.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from annreg.inputs.dataset import Dataset
from annreg.inputs.points import Rows
from annreg.runtime.jit import kernel
from annreg.sums.primitives import decay, keep_smallest, lowest_byte, transpose_patch
from annreg.sums.tally import HEADROOM, Tally, lower_shift


class Side(NamedTuple):
    """The rows along one side of a tile."""

    vectors: np.ndarray
    norms: np.ndarray  # squared
    votes: np.ndarray
    group: np.ndarray
    copy: np.ndarray
    classes: np.ndarray  # those present, so that a tile's cost does not grow with all the classes
    slot: np.ndarray  # each row's position in classes


def load_side(data: Dataset, rows: Rows, precision: DTypeLike) -> Side:
    vectors, tags = data.points.take(rows, precision), data.tags.take(rows)
    classes, slot = np.unique(np.maximum(tags.label, 0), return_inverse=True)
    norms = np.einsum("ij,ij->i", vectors, vectors)
    return Side(vectors, norms, tags.vote.astype(precision), tags.group, tags.copy, classes, slot)


@kernel
def transpose(tile: np.ndarray, out: np.ndarray) -> None:
    """Several times faster than NumPy's copy, which moves one number at a time."""
    n_rows, n_columns = tile.shape
    whole_rows, whole_columns = n_rows - n_rows % 16, n_columns - n_columns % 8
    for first in range(0, whole_rows, 16):
        for q in range(0, whole_columns, 8):
            transpose_patch(tile, out, first, q)
            transpose_patch(tile, out, first + 8, q)
    for j in range(n_rows):
        for q in range(whole_columns if j < whole_rows else 0, n_columns):
            out[q, j] = tile[j, q]


def fold(
    tile: np.ndarray, data: Side, first_row: int, queries: Side, tally: Tally, sharpness: float
) -> None:
    """Add ``vote * exp(-|q - x|² * sharpness)`` to each query's sums. Overwrites the tile."""
    n_queries = tile.shape[1]
    nearest = np.full(n_queries, np.inf, tile.dtype)
    bar = tally.squares[:, 0].copy()
    hits = np.zeros(-(-n_queries // 8), np.uint64)
    part = np.zeros((len(data.classes), n_queries), tile.dtype)
    # Floats that are not negative sort as their bits do, and an integer minimum compiles better.
    bits = tile.view(f"i{tile.itemsize}"), nearest.view(f"i{tile.itemsize}")
    # numba dispatches on plain tuples in C, but on named ones in Python, holding the GIL.
    plain = tuple(data), tuple(queries), tuple(tally)
    _fold(tile, plain, first_row, sharpness, nearest, bar, hits, part, *bits)


@kernel
def _fold(
    tile: np.ndarray, plain: tuple, first_row: int, sharpness: float,
    nearest: np.ndarray, bar: np.ndarray, hit_words: np.ndarray, part: np.ndarray,
    tile_bits: np.ndarray, nearest_bits: np.ndarray,
) -> None:  # fmt: skip
    data, queries, tally = Side(*plain[0]), Side(*plain[1]), Tally(*plain[2])
    n_rows, n_queries = tile.shape
    norms, group, copy = queries.norms, queries.group, queries.copy
    real = tile.dtype.type
    far, rate = real(np.inf), real(sharpness)
    hits = hit_words.view(np.uint8)

    for j in range(n_rows):
        norm, its_group, its_copy = data.norms[j], data.group[j], data.copy[j]
        for q in range(n_queries):
            square = norm + norms[q] - (tile[j, q] + tile[j, q])
            square = abs(square)
            tile[j, q] = far if (group[q] == its_group) | (copy[q] == its_copy) else square
        for q in range(n_queries):
            hits[q] = tile[j, q] < bar[q]
        if data.votes[j] > 0:
            for q in range(n_queries):
                nearest_bits[q] = min(nearest_bits[q], tile_bits[j, q])
        for word in range(len(hit_words)):
            flags = hit_words[word]
            while flags:
                q = 8 * word + lowest_byte(flags)
                flags &= flags - np.uint64(1)
                keep_smallest(tally.squares, tally.neighbors, q, tile[j, q], first_row + j)
                bar[q] = tally.squares[q, 0]

    for j in range(n_rows):
        vote, slot = data.votes[j], data.slot[j]
        if vote > 0:
            for q in range(n_queries):
                part[slot, q] += vote * decay((tile[j, q] - nearest[q]) * rate)
    for q in range(n_queries):
        if nearest[q] < far:
            if (tally.shift[q] - nearest[q]) * sharpness > HEADROOM:
                lower_shift(tally, q, np.float64(nearest[q]), sharpness)
            factor = np.exp((tally.shift[q] - nearest[q]) * sharpness)
            for slot in range(len(part)):
                if part[slot, q] > 0:
                    tally.mass[q, data.classes[slot]] += factor * part[slot, q]
