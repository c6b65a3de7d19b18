"""Adding a tile of dot products to the running sums.

A tile has a row for each data point and a column for each query. The inner loops run along the
queries, so they vectorise in whatever order the labels come.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from annreg.engines.accumulator import HEADROOM, Accumulator, lower_shift
from annreg.engines.lanes import lowest_bit
from annreg.engines.primitives import decay, keep_smallest, transpose_patch
from annreg.inputs.dataset import Dataset
from annreg.inputs.exclusion import is_excluded
from annreg.inputs.points import squared_norms
from annreg.runtime.blocks import Rows, ceil_div
from annreg.runtime.jit import kernel


class TileRows(NamedTuple):
    """The rows along one side of a tile."""

    vectors: np.ndarray
    norms: np.ndarray  # squared
    votes: np.ndarray
    group: np.ndarray
    copy: np.ndarray
    classes: np.ndarray  # those present, so that a tile's cost does not grow with all the classes
    starts: np.ndarray  # of each row's targets, which are the next two
    slot: np.ndarray  # a position in classes
    votes_for_slot: np.ndarray

    @staticmethod
    def load(data: Dataset, rows: Rows, precision: DTypeLike) -> "TileRows":
        vectors, metadata = data.points.take(rows, precision), data.metadata.take(rows)
        targets = data.targets_of(rows)
        classes, slot = np.unique(targets.columns, return_inverse=True)
        votes_for_slot = (metadata.vote[targets.row_of_entry] * targets.values).astype(precision)
        of_rows = (
            squared_norms(vectors),
            metadata.vote.astype(precision),
            metadata.group,
            metadata.copy,
        )
        return TileRows(vectors, *of_rows, classes, targets.starts, slot, votes_for_slot)


def transposed(tile: np.ndarray) -> np.ndarray:
    """Several times faster than NumPy's copy, which moves one number at a time."""
    out = np.empty(tile.shape[::-1], tile.dtype)
    _transpose(tile, np.arange(len(tile)), out)
    return out


@kernel
def _transpose(tile: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    # Two 8 × 8 patches at a time fill whole cache lines of the output.
    n_rows, n_columns = tile.shape
    whole_rows, whole_columns = n_rows - n_rows % 16, n_columns - n_columns % 8
    for first in range(0, whole_rows, 16):
        for q in range(0, whole_columns, 8):
            transpose_patch(tile, rows, out, first, q)
            transpose_patch(tile, rows, out, first + 8, q)
    for j in range(n_rows):
        for q in range(whole_columns if j < whole_rows else 0, n_columns):
            out[q, j] = tile[j, q]


def add_tile(
    tile: np.ndarray,
    data: TileRows,
    first_row: int,
    queries: TileRows,
    sums: Accumulator,
    inverse_bandwidth: float,
) -> None:
    """Add ``vote * exp(-|q - x|² / sigma)`` to each query's sums. Overwrites the tile."""
    n_queries = tile.shape[1]
    nearest = np.full(n_queries, np.inf, tile.dtype)
    farthest_kept = sums.squares[:, sums.n_neighbors - 1].copy()
    hit_words = np.zeros(ceil_div(n_queries, 8), np.uint64)  # a byte for each query
    tile_mass = np.zeros((len(data.classes), n_queries), tile.dtype)
    # Floats that are not negative sort as their bits do, and an integer minimum compiles better.
    bits = tile.view(f"i{tile.itemsize}"), nearest.view(f"i{tile.itemsize}")
    # numba dispatches on plain tuples in C, but on named ones in Python, holding the GIL.
    plain = tuple(data), tuple(queries), tuple(sums)
    scratch = nearest, farthest_kept, hit_words, tile_mass, *bits
    _add_tile(tile, plain, first_row, inverse_bandwidth, *scratch)


@kernel
def _add_tile(
    tile: np.ndarray,
    plain: tuple,
    first_row: int,
    inverse_bandwidth: float,
    nearest: np.ndarray,
    farthest_kept: np.ndarray,
    hit_words: np.ndarray,
    tile_mass: np.ndarray,
    tile_bits: np.ndarray,
    nearest_bits: np.ndarray,
) -> None:
    data, queries, sums = TileRows(*plain[0]), TileRows(*plain[1]), Accumulator(*plain[2])
    n_rows, n_queries = tile.shape
    norms, group, copy = queries.norms, queries.group, queries.copy
    real = tile.dtype.type
    infinity, rate = real(np.inf), real(inverse_bandwidth)
    hits = hit_words.view(np.uint8)

    # Products become squared distances, and the nearest rows go into the neighbour heaps.
    for j in range(n_rows):
        norm, its_group, its_copy = data.norms[j], data.group[j], data.copy[j]
        for q in range(n_queries):
            square = abs(norm + norms[q] - (tile[j, q] + tile[j, q]))
            tile[j, q] = infinity if is_excluded(group[q], copy[q], its_group, its_copy) else square
        for q in range(n_queries):
            hits[q] = tile[j, q] < farthest_kept[q]
        if data.votes[j] > 0:
            for q in range(n_queries):
                nearest_bits[q] = min(nearest_bits[q], tile_bits[j, q])
        for word in range(len(hit_words)):
            flags = hit_words[word]
            while flags:
                q = 8 * word + np.int64(lowest_bit(flags)) // 8
                flags &= flags - np.uint64(1)
                keep_smallest(sums.squares, sums.neighbors, q, tile[j, q], first_row + j)
                farthest_kept[q] = sums.squares[q, sums.n_neighbors - 1]

    # The tile's own sums, relative to each query's nearest voter in it.
    for j in range(n_rows):
        if data.votes[j] > 0:
            for q in range(n_queries):
                tile[j, q] = decay((tile[j, q] - nearest[q]) * rate)
            for entry in range(data.starts[j], data.starts[j + 1]):
                vote, slot = data.votes_for_slot[entry], data.slot[entry]
                for q in range(n_queries):
                    tile_mass[slot, q] += vote * tile[j, q]

    for q in range(n_queries):
        if nearest[q] < infinity:
            if (sums.shift[q] - nearest[q]) * inverse_bandwidth > HEADROOM:
                lower_shift(sums, q, np.float64(nearest[q]), inverse_bandwidth)
            factor = np.exp((sums.shift[q] - nearest[q]) * inverse_bandwidth)
            for slot in range(len(tile_mass)):
                if tile_mass[slot, q] > 0:
                    sums.class_mass[q, data.classes[slot]] += factor * tile_mass[slot, q]
