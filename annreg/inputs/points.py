"""X as the metric sees it, read block by block.

Rows are centred and scaled to about unit size, so that float32 products neither overflow nor lose
close pairs far from the origin.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from annreg.inputs.features import name_rows
from annreg.runtime.jit import kernel
from annreg.runtime.runner import Runner, spans

Rows = slice | np.ndarray
METRICS = ("euclidean", "cosine", "standardized")


@kernel
def _widen(halves: np.ndarray, out: np.ndarray) -> None:
    """float16, as its bits, to float32. NumPy does this ten times slower, and numba not at all."""
    for i in range(len(halves)):
        magnitude = halves[i] & 0x7FFF
        value = np.uint32(magnitude << 13).view(np.float32) * np.float32(2.0**112)
        value = value if magnitude < 0x7C00 else np.float32(np.nan)
        out[i] = value if halves[i] == magnitude else -value


def read_rows(raw: np.ndarray, rows: Rows) -> np.ndarray:
    """The rows, C-ordered, in the narrower float type that holds the values."""
    block = raw[rows]
    if block.dtype != np.float16:
        narrow = np.can_cast(block.dtype, np.float32)
        return np.require(block, np.float32 if narrow else np.float64, ["C", "A", "W", "E"])
    out = np.empty(block.shape, np.float32)
    _widen(block.ravel().view(np.uint16), out.ravel())
    return out


def row_blocks(raw: np.ndarray) -> list[slice]:
    return spans(len(raw), max(1, (1 << 19) // raw.shape[1]))


def _power_of_two(magnitude: Any) -> Any:
    """The power of two that brings ``magnitude`` to about 1. Multiplying by it is exact."""
    return np.ldexp(1.0, -np.clip(np.frexp(magnitude)[1], -1000, 1000))


@dataclass(frozen=True)
class Survey:
    """What one pass over X finds."""

    hashes: np.ndarray  # equal for identical rows
    low: np.ndarray
    high: np.ndarray


def _survey_block(raw: np.ndarray, rows: slice) -> tuple[np.ndarray, ...]:
    block = read_rows(raw, rows)
    low, high = block.min(axis=0), block.max(axis=0)
    bad = np.empty(0, np.intp)
    if not (np.isfinite(low).all() and np.isfinite(high).all()):
        bad = rows.start + np.flatnonzero(~np.isfinite(block).all(axis=1))
    block = block + 0  # -0.0 becomes 0.0
    hashes = np.empty(len(block), np.uint64)
    _hash_rows(block.view(np.uint32), hashes)
    return hashes, low, high, bad


@kernel
def _hash_rows(words: np.ndarray, hashes: np.ndarray) -> None:
    for i in range(len(words)):
        total = np.uint64(0)
        for j in range(words.shape[1]):
            mixed = (np.uint64(words[i, j]) | np.uint64(j) << np.uint64(32)) * np.uint64(
                0x9E3779B97F4A7C15
            )
            mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD1342543DE82EF95)
            total += mixed ^ mixed >> np.uint64(29)
        hashes[i] = total


def survey(raw: np.ndarray, runner: Runner) -> Survey:
    blocks = row_blocks(raw)
    hashes = np.empty(len(raw), np.uint64)
    low, high, bad = np.full(raw.shape[1], np.inf), np.full(raw.shape[1], -np.inf), []
    for rows, found in zip(
        blocks, runner.map(partial(_survey_block, raw), blocks, "Reading"), strict=True
    ):
        hashes[rows] = found[0]
        low, high = np.fmin(low, found[1]), np.fmax(high, found[2])
        bad.append(found[3])
    if len(bad_rows := np.concatenate(bad)):
        raise ValueError(
            f"X has NaN or infinite values in {name_rows(bad_rows)}. Drop or fill them."
        )
    return Survey(hashes, low, high)


@dataclass(frozen=True)
class Points:
    """Row i stands for ``(raw[i] * shrink, made unit for cosine, - centre) * stretch``."""

    raw: np.ndarray
    metric: str
    shrink: np.ndarray
    centre: np.ndarray
    stretch: np.ndarray
    unit_length: float  # the length, in the metric's own units, of one unit here

    def __len__(self) -> int:
        return len(self.raw)

    @property
    def n_features(self) -> int:
        return self.raw.shape[1]

    def take(self, rows: Rows, dtype: DTypeLike = np.float32) -> np.ndarray:
        block = read_rows(self.raw, rows)
        out = np.empty(block.shape, dtype)
        _place(block, self.metric == "cosine", self.shrink, self.centre, self.stretch, out)
        return out

    def with_rows(self, raw: np.ndarray) -> Self:
        return replace(self, raw=raw)


@kernel
def _place(
    block: np.ndarray,
    to_unit: bool,
    shrink: np.ndarray,
    centre: np.ndarray,
    stretch: np.ndarray,
    out: np.ndarray,
) -> None:
    for i in range(len(block)):
        square = 0.0
        if to_unit:
            for j in range(block.shape[1]):
                square += (block[i, j] * shrink[j]) ** 2
        factor = 1.0 / np.sqrt(square) if square > 0 else 1.0
        for j in range(block.shape[1]):
            value = (block[i, j] * shrink[j] * factor - centre[j]) * stretch[j]
            # New points may lie anywhere; the bound keeps their squares finite in float32.
            value = value if value < 1e15 else 1e15
            out[i, j] = value if value > -1e15 else -1e15


def place_points(raw: np.ndarray, metric: str, found: Survey, runner: Runner) -> Points:
    ones = np.ones(raw.shape[1])
    magnitude = np.maximum(np.abs(found.low), np.abs(found.high))
    shrink = _power_of_two(magnitude if metric == "standardized" else magnitude.max()) * ones
    points = Points(raw, metric, shrink, 0 * ones, ones, 1.0)
    # The median stays among the rows when a few of them are very far away.
    sample = points.take(slice(None, None, -(-len(raw) // 256)), np.float64)
    points = replace(points, centre=np.quantile(sample, 0.5, axis=0, method="lower"))
    if metric == "cosine":
        return points
    if metric == "euclidean":
        stretch = _power_of_two(np.max(found.high * shrink - found.low * shrink))
        length = 1 / float(stretch) / float(shrink[0])
        return replace(points, stretch=stretch * ones, unit_length=length)

    def moments(rows: slice) -> np.ndarray:
        block = points.take(rows, np.float64)
        return np.array([block.sum(axis=0), np.einsum("ij,ij->j", block, block)])

    mean, mean_square = np.sum(list(runner.map(moments, row_blocks(raw))), axis=0) / len(raw)
    deviation = np.sqrt(np.maximum(mean_square - mean**2, 0))
    return replace(points, stretch=np.divide(1, deviation, out=0 * ones, where=deviation > 0))
