"""Reading X block by block, and the one pass over it that checks and hashes every row."""

import hashlib
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from annreg.inputs.messages import name_rows
from annreg.runtime.blocks import Rows, batches
from annreg.runtime.jit import kernel
from annreg.runtime.runner import Runner

FINGERPRINT_BYTES = 12  # It guards against mix-ups, not forgery.
MIN_BLANK_FEATURES = 16  # With fewer, a row of zeros may well be a real one.
BLOCK_VALUES = 1 << 19  # A block of X stays in the processor's cache.
# The bits of a float16, and the factor that moves its exponent to float32's bias.
HALF_MAGNITUDE, HALF_INFINITY, HALF_SHIFT, HALF_REBIAS = 0x7FFF, 0x7C00, 13, 2.0**112
# Odd constants with well-mixed bits, for a multiply-and-shift hash. Stored fingerprints rely on it.
FIRST_MIXER, SECOND_MIXER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD1342543DE82EF95)


@kernel
def _widen(halves: np.ndarray, out: np.ndarray) -> None:
    """float16, as its bits, to float32. NumPy does this ten times slower, and numba not at all."""
    for i in range(len(halves)):
        magnitude = halves[i] & HALF_MAGNITUDE
        value = np.uint32(magnitude << HALF_SHIFT).view(np.float32) * np.float32(HALF_REBIAS)
        value = value if magnitude < HALF_INFINITY else np.float32(np.nan)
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
    return batches(len(raw), max(1, BLOCK_VALUES // raw.shape[1]))


@dataclass(frozen=True)
class FeatureSummary:
    row_hashes: np.ndarray  # equal for identical rows
    column_min: np.ndarray
    column_max: np.ndarray
    fingerprint: str
    """Of the rows in order, rounded to float32, so that it survives a change of file format."""
    zero_rows: np.ndarray


def blank_rows_of(summary: FeatureSummary) -> np.ndarray:
    """Those that look like failed embeddings."""
    return summary.zero_rows[: None if len(summary.column_min) >= MIN_BLANK_FEATURES else 0]


@kernel
def _hash_rows(words: np.ndarray, hashes: np.ndarray) -> None:
    for i in range(len(words)):
        total = np.uint64(0)
        for j in range(words.shape[1]):
            word_and_position = np.uint64(words[i, j]) | np.uint64(j) << np.uint64(32)
            mixed = word_and_position * FIRST_MIXER
            mixed = (mixed ^ mixed >> np.uint64(32)) * SECOND_MIXER
            total += mixed ^ mixed >> np.uint64(29)
        hashes[i] = total


def _row_hashes(block: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(block), np.uint64)
    _hash_rows((block + 0).view(np.uint32), hashes)  # Adding 0 turns -0.0 into 0.0.
    return hashes


class _BlockSummary(NamedTuple):
    row_hashes: np.ndarray
    float32_hashes: np.ndarray
    column_min: np.ndarray
    column_max: np.ndarray
    non_finite_rows: np.ndarray


def _summarize_block(raw: np.ndarray, rows: slice) -> _BlockSummary:
    block = read_rows(raw, rows)
    low, high = block.min(axis=0), block.max(axis=0)
    non_finite = np.empty(0, np.intp)
    if not (np.isfinite(low).all() and np.isfinite(high).all()):
        non_finite = rows.start + np.flatnonzero(~np.isfinite(block).all(axis=1))
    hashes = float32_hashes = _row_hashes(block)
    if block.dtype != np.float32:
        with np.errstate(over="ignore"):
            float32_hashes = _row_hashes(block.astype(np.float32))
    return _BlockSummary(hashes, float32_hashes, low, high, non_finite)


def summarize(raw: np.ndarray, runner: Runner) -> FeatureSummary:
    """Raises if X holds NaN or infinity."""
    blocks, hashes = row_blocks(raw), np.empty(len(raw), np.uint64)
    low, high = np.full(raw.shape[1], np.inf), np.full(raw.shape[1], -np.inf)
    digest, non_finite = hashlib.blake2b(digest_size=FINGERPRINT_BYTES), []
    parts = runner.map(partial(_summarize_block, raw), blocks, "Reading")
    for rows, part in zip(blocks, parts, strict=True):
        hashes[rows] = part.row_hashes
        low, high = np.fmin(low, part.column_min), np.fmax(high, part.column_max)
        digest.update(part.float32_hashes.astype("<u8").data)
        non_finite.append(part.non_finite_rows)
    if len(bad_rows := np.concatenate(non_finite)):
        raise ValueError(
            f"X has NaN or infinite values in {name_rows(bad_rows)}. Drop or fill them."
        )
    zero_hash = _row_hashes(np.zeros_like(read_rows(raw, slice(1))))
    return FeatureSummary(
        hashes, low, high, digest.hexdigest(), np.flatnonzero(hashes == zero_hash)
    )
