"""Vectors in bytes: how rows and queries are rounded, and the distances between them.

A row is ``step * (high + low / LOW_LEVELS)``. Its high bytes give a rough distance to many queries
at once, and both bytes a fine distance to one.
"""

from typing import Any, NamedTuple

import numpy as np

from annreg.engines.ivf.products import TILE_ROWS, WORD_BYTES, multiply
from annreg.engines.lanes import LANES, aligned, convert, load
from annreg.engines.primitives import transpose_patch
from annreg.runtime.blocks import ceil_div
from annreg.runtime.jit import inlined, kernel, shared_with_python

f32, i32 = np.float32, np.int32
ROW_LEVELS, LOW_LEVELS = 127, 254
QUERY_LEVELS, QUERY_ZERO = 63, 64  # The products take a query's bytes from 0 to 127.
SMALLEST_STEP = 1e-30  # for a vector of zeros
ROUNDING_VARIANCE = 1 / 12  # of one feature, in steps squared
CHUNK = 16 * TILE_ROWS  # rows at a time: their distances to a panel stay in the fastest cache
PATCH_WORDS = 8  # Queries are transposed in squares of this side.
# A rough squared distance is good to about 1% above this many times a feature's rounding variance,
# plus this many times a whole vector's.
RESOLVED_FEATURE_VARIANCES, RESOLVED_VECTOR_VARIANCES = 4e4, 10
SCALES = np.dtype([("step", "f4"), ("norm", "f4"), ("zero", "i4")])
"""``norm`` is that of the rough vector less that of its rounding, so rough distances have no bias.
``zero`` is a row's product with a query of zeros."""


def code_width(n_features: int) -> int:
    return ceil_div(n_features, WORD_BYTES) * WORD_BYTES


class Codes(NamedTuple):
    high: np.ndarray  # with TILE_ROWS spare rows, which the last products read
    low: np.ndarray
    scales: np.ndarray

    @staticmethod
    def allocate(n_rows: int, n_features: int, empty: Any = np.empty) -> "Codes":
        shape = n_rows + TILE_ROWS, code_width(n_features)
        return Codes(empty(shape, np.int8), empty(shape, np.int8), empty((n_rows,), SCALES))

    @staticmethod
    def of(vectors: np.ndarray) -> "Codes":
        origins = np.zeros((1, vectors.shape[1]), f32)
        return Stored.of(vectors, origins, np.zeros(len(vectors), i32)).codes


@inlined
def _per_step(step: float) -> float:
    """Without the bound, the compiler would divide each feature by the step."""
    return min(f32(1) / step, f32(2 / SMALLEST_STEP))


@inlined
def _round(vector: np.ndarray, origin: np.ndarray, levels: int, zero: int, out: np.ndarray) -> Any:
    """``vector - origin`` in whole steps from ``zero``. Returns the step and the norm."""
    largest = i32(0)
    for k in range(len(vector)):  # Magnitudes sort as their bits do, and that compiles better.
        largest = max(largest, f32(abs(vector[k] - origin[k])).view(i32))
    step = max(i32(largest).view(f32) / f32(levels), f32(SMALLEST_STEP))
    per_step, norm = _per_step(step), f32(0)
    for k in range(len(vector)):
        exact = (vector[k] - origin[k]) * per_step
        rounded = np.rint(exact)
        out[k] = i32(rounded + f32(zero))
        norm += exact * (rounded + rounded - exact)
    return step, norm * step * step


@kernel
def encode(
    vectors: np.ndarray, origins: np.ndarray, origin: np.ndarray, to: np.ndarray, codes: Codes
) -> None:
    """Store each ``vectors[i] - origins[origin[i]]`` as row ``to[i]``."""
    for i in range(len(vectors)):
        vector, centre, scales = vectors[i], origins[origin[i]], codes.scales[to[i]]
        high, low = codes.high[to[i]], codes.low[to[i]]
        scales.step, scales.norm = _round(vector, centre, ROW_LEVELS, 0, high)
        per_step, total = _per_step(scales.step), i32(0)
        for k in range(len(vector)):
            rest = (vector[k] - centre[k]) * per_step - f32(high[k])
            low[k] = i32(np.rint(rest * f32(LOW_LEVELS)))
            total = i32(total + high[k])
        for k in range(len(vector), len(high)):
            high[k] = low[k] = 0
        scales.zero = total * QUERY_ZERO


@inlined
def _in_steps(high: int, low: int) -> float:
    return f32(high) + f32(low) * f32(1 / LOW_LEVELS)


class Stored(NamedTuple):
    """Some rows of ``codes``, each relative to one of the origins, to be decoded when needed."""

    codes: Codes
    rows: np.ndarray
    origins: np.ndarray
    origin: np.ndarray

    @staticmethod
    def of(vectors: np.ndarray, origins: np.ndarray, origin: np.ndarray) -> "Stored":
        codes, rows = Codes.allocate(*vectors.shape), np.arange(len(vectors), dtype=i32)
        encode(vectors, origins, origin, rows, codes)
        return Stored(codes, rows, origins, origin)

    def vectors(self, part: slice) -> np.ndarray:
        some = self._replace(rows=self.rows[part], origin=self.origin[part])
        vectors = np.empty((len(some.rows), self.origins.shape[1]), f32)
        _decode_all(some, vectors)
        return vectors


@inlined
def decode(stored: Stored, i: int, out: np.ndarray) -> None:
    codes, row, centre = stored.codes, stored.rows[i], stored.origins[stored.origin[i]]
    high, low, step = codes.high[row], codes.low[row], codes.scales[row].step
    for k in range(len(out)):
        out[k] = centre[k] + step * _in_steps(high[k], low[k])


@kernel
def _decode_all(stored: Stored, out: np.ndarray) -> None:
    for i in range(len(out)):
        decode(stored, i, out[i])


@inlined
def fine_square(codes: Codes, row: int, origin: np.ndarray, query: np.ndarray) -> float:
    """The squared distance from a row that was stored relative to ``origin``."""
    high, low, step, square = codes.high[row], codes.low[row], codes.scales[row].step, f32(0)
    for k in range(len(query)):
        square += (query[k] - origin[k] - step * _in_steps(high[k], low[k])) ** 2
    is_copy = square <= f32(len(query) / (2 * LOW_LEVELS) ** 2) * step * step
    return f32(0) if is_copy else square


class QueryCodes(NamedTuple):
    """The last ``LANES`` codes are spare, for queries that are rounded about another origin."""

    bytes: np.ndarray
    words: np.ndarray  # the same memory
    scales: np.ndarray

    @staticmethod
    def allocate(n_queries: int, n_features: int) -> "QueryCodes":
        n_words = ceil_div(n_features, WORD_BYTES * PATCH_WORDS) * PATCH_WORDS
        words = aligned((n_queries + LANES, n_words), i32)
        return QueryCodes(words.view(np.int8), words, np.empty(len(words), SCALES))

    @staticmethod
    def of(vectors: np.ndarray) -> "QueryCodes":
        queries = QueryCodes.allocate(*vectors.shape)
        queries.fill(0, vectors)
        return queries

    def fill(self, first: int, vectors: np.ndarray) -> None:
        _round_queries(vectors, np.zeros(vectors.shape[1], f32), self, first)


@inlined
def round_query(vector: np.ndarray, origin: np.ndarray, queries: QueryCodes, to: int) -> None:
    scales = queries.scales[to]
    scales.step, scales.norm = _round(vector, origin, QUERY_LEVELS, QUERY_ZERO, queries.bytes[to])


@kernel
def _round_queries(
    vectors: np.ndarray, origin: np.ndarray, queries: QueryCodes, first: int
) -> None:
    for i in range(len(vectors)):
        round_query(vectors[i], origin, queries, first + i)


class Panel(NamedTuple):
    """``LANES`` queries side by side."""

    codes: np.ndarray  # the number of each lane's query code
    words: np.ndarray
    step: np.ndarray
    norm: np.ndarray
    products: np.ndarray  # with a chunk of rows

    @staticmethod
    def allocate(queries: QueryCodes) -> "Panel":
        words = aligned((queries.words.shape[1], LANES), i32)
        step, norm = aligned((2, LANES), f32)
        return Panel(np.zeros(LANES, np.intp), words, step, norm, aligned((CHUNK, LANES), i32))


@inlined
def fill_panel(panel: Panel, queries: QueryCodes) -> None:
    """With the queries that ``panel.codes`` names."""
    for word in range(0, len(panel.words), PATCH_WORDS):
        for lane in range(0, LANES, PATCH_WORDS):
            transpose_patch(queries.words, panel.codes, panel.words, lane, word)
    for lane in range(LANES):
        scales = queries.scales[np.uintp(panel.codes[lane])]
        panel.step[lane], panel.norm[lane] = scales.step, scales.norm


@inlined
def multiply_chunk(panel: Panel, codes: Codes, first: int, count: int) -> Any:
    """Returns the terms of the queries that ``rough_squares`` takes."""
    multiply(panel.words, codes.high, panel.products, first, count)
    return load(panel.step, 0) * -2, load(panel.norm, 0)


@inlined
def rough_squares(panel: Panel, terms: Any, place: int, scales: np.void) -> Any:
    """From every lane to the row at this place of the chunk."""
    product = convert(load(panel.products, place) - scales.zero, f32)
    return max(product * scales.step * terms[0] + (terms[1] + scales.norm), 0)


@inlined
def rounding_variance(panel: Panel, row_step: float) -> Any:
    """Of one feature of the difference between a query and a row."""
    step = load(panel.step, 0)
    return (step * step + row_step * row_step) * ROUNDING_VARIANCE


@shared_with_python
def resolved_variances(n_features: int) -> float:
    return RESOLVED_FEATURE_VARIANCES + RESOLVED_VECTOR_VARIANCES * n_features
