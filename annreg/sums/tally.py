"""Running sums for a block of queries, and the finished form that every method returns."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike

from annreg.inputs.points import Rows
from annreg.runtime.jit import inlined, kernel
from annreg.runtime.runner import spans
from annreg.runtime.workspace import Workspace, require_memory
from annreg.sums.primitives import keep_smallest

DENSE_CLASSES = 128
DENSE_ENTRIES = 1 << 27
KEPT_CLASSES = 64
# Moving a shift costs a pass over all classes, so it waits until weights reach exp(HEADROOM).
HEADROOM = 20.0


class Layout(NamedTuple):
    """The shape of a finished row."""

    n_classes: int
    n_kept: int  # classes stored for each row: all of them, or the heaviest
    n_neighbors: int
    dtype: DTypeLike  # of the shares
    precision: DTypeLike  # the least that exact sums are computed in, and that of the distances

    @property
    def row_bytes(self) -> int:
        class_bytes = np.dtype(self.dtype).itemsize + 4 * (self.n_kept < self.n_classes)
        return (
            self.n_kept * class_bytes
            + (4 + np.dtype(self.precision).itemsize) * self.n_neighbors
            + 16
        )

    def block_rows(self, most: int) -> int:
        """As many rows as keep a block's running sums small."""
        return int(np.clip((1 << 22) // max(self.n_classes, self.n_neighbors), 16, most))


def classes_to_keep(n_rows: int, n_classes: int) -> int:
    dense = n_classes <= DENSE_CLASSES or n_rows * n_classes <= DENSE_ENTRIES
    return n_classes if dense else KEPT_CLASSES


class Sums(NamedTuple):
    share: np.ndarray  # of each kept class in the row's total
    columns: np.ndarray  # the kept classes; no columns if all are kept, in order
    own_share: np.ndarray  # of the row's own label; NaN without one
    log_total: np.ndarray
    neighbors: np.ndarray  # nearest first; -1 where there are too few
    distances: np.ndarray

    def take(self, rows: Rows) -> "Sums":
        return Sums(*(values[rows] for values in self))

    @staticmethod
    def joined(parts: Sequence["Sums"]) -> "Sums":
        return Sums(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def is_dense(self) -> bool:
        return self.columns.shape[1] == 0

    @property
    def kept_classes(self) -> np.ndarray:
        if self.is_dense:
            return np.broadcast_to(np.arange(self.share.shape[1], dtype=np.int32), self.share.shape)
        return self.columns

    def top_class(self) -> np.ndarray:
        return self.kept_classes[np.arange(len(self.share)), self.share.argmax(axis=1)]

    def to_sparse(self, n_classes: int) -> scipy.sparse.csr_array:
        return rows_to_csr(self.share, self.kept_classes, self.share > 0, n_classes)


def rows_to_csr(
    values: np.ndarray, columns: np.ndarray, keep: np.ndarray, n_columns: int
) -> scipy.sparse.csr_array:
    starts = np.concatenate([[0], np.cumsum(keep.sum(axis=1))])
    starts = starts.astype(np.int32 if starts[-1] < 2**31 else np.int64)
    return scipy.sparse.csr_array((values[keep], columns[keep], starts), (len(values), n_columns))


def spread_out(
    share: np.ndarray, columns: np.ndarray, n_classes: int, what: str, instead: str
) -> np.ndarray:
    """Dense probabilities, in which the classes that were not kept split what is left evenly."""
    require_memory(
        len(share) * n_classes * share.itemsize,
        f"{what} of {len(share):,} × {n_classes:,}",
        instead,
    )
    dense = np.empty((len(share), n_classes), share.dtype)
    dense[:] = np.maximum(1 - share.sum(axis=1, keepdims=True), 0) / max(
        n_classes - share.shape[1], 1
    )
    np.put_along_axis(dense, columns, share, axis=1)
    return dense


def top_of(share: np.ndarray, columns: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's ``count`` largest shares, largest first, and their columns."""
    blocks = spans(len(share), 4096)
    order = np.concatenate([np.argsort(-share[rows], axis=1)[:, :count].copy() for rows in blocks])
    return np.take_along_axis(share, order, axis=1), np.take_along_axis(columns, order, axis=1)


def gather(
    n_rows: int,
    places: Sequence[Rows],
    blocks: Iterable[Sequence[np.ndarray]],
    workspace: Workspace,
) -> list[np.ndarray]:
    """Whole arrays from the parts that each block returns for its rows."""
    blocks = iter(blocks)
    first = next(blocks)
    wholes = [workspace.empty((n_rows, *part.shape[1:]), part.dtype) for part in first]
    scatter(wholes, places, chain([first], blocks))
    return wholes


def scatter(
    wholes: Sequence[np.ndarray], places: Sequence[Rows], blocks: Iterable[Sequence[np.ndarray]]
) -> None:
    for rows, parts in zip(places, blocks, strict=True):
        for whole, part in zip(wholes, parts, strict=True):
            whole[rows] = part


class Tally(NamedTuple):
    """A query's class sums are ``mass * exp(-shift / sigma)``: the shift prevents underflow."""

    mass: np.ndarray
    shift: np.ndarray
    squares: np.ndarray  # max-heaps of the neighbours' squared distances
    neighbors: np.ndarray

    @staticmethod
    def start(n_rows: int, layout: Layout, precision: DTypeLike) -> "Tally":
        return Tally(
            np.zeros((n_rows, layout.n_classes)),
            np.full(n_rows, np.inf),
            np.full((n_rows, layout.n_neighbors), np.inf, precision),
            np.full((n_rows, layout.n_neighbors), -1, np.int32),
        )

    def finish(self, own_label: np.ndarray, sigma: float, layout: Layout) -> Sums:
        mass, total = self.mass, self.mass.sum(axis=1)
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            log_total = np.log(total) - self.shift / sigma
        unseen = total == 0  # Without any voter, every class is equally likely.
        mass[unseen], total[unseen] = 1, layout.n_classes
        own = np.where(own_label < 0, np.nan, mass[np.arange(len(mass)), own_label] / total)
        columns = np.empty((len(mass), 0), np.int32)
        if layout.n_kept < layout.n_classes:
            mass, columns = heaviest(mass, layout.n_kept)
        order = np.argsort(self.squares, axis=1)
        return Sums(
            (mass / total[:, None]).astype(layout.dtype),
            columns,
            own.astype(layout.dtype),
            log_total,
            np.take_along_axis(self.neighbors, order, axis=1),
            np.sqrt(np.take_along_axis(self.squares, order, axis=1)).astype(layout.precision),
        )


def heaviest(mass: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The ``count`` largest values of each row, in no order, and their columns."""
    keys = np.full((len(mass), count), np.inf)
    columns = np.zeros((len(mass), count), np.int32)
    _keep_heaviest(mass, keys, columns)
    return -keys, columns


@kernel
def _keep_heaviest(mass: np.ndarray, keys: np.ndarray, columns: np.ndarray) -> None:
    for row in range(len(mass)):
        bar = keys[row, 0]
        for column in range(mass.shape[1]):
            if -mass[row, column] < bar:
                keep_smallest(keys, columns, row, -mass[row, column], column)
                bar = keys[row, 0]


@inlined
def lower_shift(tally: Tally, row: int, nearest: float, sharpness: float) -> float:
    """Take the row's sums relative to ``nearest`` instead. They shrink by the result."""
    factor = np.exp((nearest - tally.shift[row]) * sharpness)
    if tally.shift[row] < np.inf:
        for column in range(tally.mass.shape[1]):
            tally.mass[row, column] *= factor
    tally.shift[row] = nearest
    return factor


def sharpness_of(sigma: float, precision: DTypeLike) -> float:
    """1/sigma, kept where its products with squared distances stay meaningful."""
    limit = 1e30 if precision == np.float32 else 1e250
    return 1 / min(max(sigma, 1 / limit), limit)
