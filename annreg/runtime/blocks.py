"""Cutting rows into blocks or samples, and putting the blocks' results together again."""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from annreg.runtime.workspace import Workspace

Rows = slice | np.ndarray
# For plain NumPy passes over per-row arrays: temporaries stay at a few megabytes.
PASS_ROWS = 1 << 16


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def batches(n_rows: int, size: int = PASS_ROWS) -> list[slice]:
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def split_rows(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return [rows[batch] for batch in batches(len(rows), size)]


def strided_sample(n_rows: int, at_most: int) -> slice:
    """Evenly spaced rows. Unlike a random sample it needs no seed, and indexing with it no copy."""
    return slice(None, None, max(ceil_div(n_rows, at_most), 1))


def concatenated(results: Iterable[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """Whole arrays from the parts that consecutive blocks return."""
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]


def gather(
    n_rows: int,
    blocks: Sequence[Rows],
    results: Iterable[Sequence[np.ndarray]],
    workspace: Workspace,
) -> list[np.ndarray]:
    """Whole arrays from the parts that each block returns for its rows."""
    results = iter(results)
    first = next(results)
    wholes = [workspace.empty((n_rows, *part.shape[1:]), part.dtype) for part in first]
    scatter(wholes, blocks, chain([first], results))
    return wholes


def scatter(
    wholes: Sequence[np.ndarray], blocks: Sequence[Rows], results: Iterable[Sequence[np.ndarray]]
) -> None:
    for rows, parts in zip(blocks, results, strict=True):
        for whole, part in zip(wholes, parts, strict=True):
            whole[rows] = part
