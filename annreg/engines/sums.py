"""The finished kernel sums that every engine returns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike

from annreg.arrays import rows_to_csr
from annreg.runtime.blocks import Rows, concatenated

# All classes are stored while there are this few, or while rows × classes stays under this.
DENSE_CLASSES, DENSE_ENTRIES = 128, 1 << 27
KEPT_CLASSES = 64  # Otherwise, each row's heaviest.
FLOAT64_ENTRIES = 1 << 24  # Up to here, double precision costs too little memory to matter.
BLOCK_ENTRIES = 1 << 22  # of a block's running sums: 32 MB a thread
FLOAT32_UNITS = 1e-20, 1e20  # In units beyond these, float32 distances could vanish or overflow.
MIN_BLOCK_ROWS = 16  # Fewer would spend their time in Python.


class SumsLayout(NamedTuple):
    """The shape and types of a finished row."""

    n_classes: int
    n_kept: int  # classes stored for each row: all of them, or the heaviest
    n_neighbors: int
    dtype: DTypeLike  # of the probabilities
    precision: DTypeLike  # the least that exact sums are computed in, and that of the distances

    @staticmethod
    def choose(
        n_rows: int, n_classes: int, n_neighbors: int, precision: DTypeLike, is_lean: bool
    ) -> "SumsLayout":
        """If ``is_lean``, memory never grows with rows × classes, however small that is."""
        dense = n_classes <= DENSE_CLASSES or (n_rows * n_classes <= DENSE_ENTRIES and not is_lean)
        n_kept = n_classes if dense else KEPT_CLASSES
        dtype = np.float64 if n_rows * n_kept <= FLOAT64_ENTRIES else precision
        return SumsLayout(n_classes, n_kept, min(n_neighbors, max(n_rows - 1, 1)), dtype, precision)

    @property
    def is_dense(self) -> bool:
        return self.n_kept == self.n_classes

    @property
    def row_bytes(self) -> int:
        index_bytes, scalar_bytes = np.int32().itemsize, 2 * np.float64().itemsize
        class_bytes = np.dtype(self.dtype).itemsize + (0 if self.is_dense else index_bytes)
        neighbor_bytes = np.dtype(self.precision).itemsize + index_bytes
        return self.n_kept * class_bytes + self.n_neighbors * neighbor_bytes + scalar_bytes

    def block_rows(self, at_most: int) -> int:
        """As many rows as keep a block's running sums small."""
        fitting = BLOCK_ENTRIES // max(self.n_classes, self.n_neighbors)
        return min(max(fitting, MIN_BLOCK_ROWS), at_most)


class KernelSums(NamedTuple):
    proba: np.ndarray  # each kept class's part of the row's total
    columns: np.ndarray  # the kept classes; no columns if all are kept, in order
    own_proba: np.ndarray  # of the row's own label; NaN without one
    log_total: np.ndarray
    neighbors: np.ndarray  # nearest first; -1 where there are too few
    distances: np.ndarray

    def take(self, rows: Rows) -> "KernelSums":
        return KernelSums(*(values[rows] for values in self))

    @staticmethod
    def concatenate(parts: Sequence["KernelSums"]) -> "KernelSums":
        return KernelSums(*concatenated(parts))

    @property
    def n_rows(self) -> int:
        return len(self.proba)

    @property
    def is_dense(self) -> bool:
        return self.columns.shape[1] == 0

    @property
    def kept_classes(self) -> np.ndarray:
        if self.is_dense:
            return np.broadcast_to(np.arange(self.proba.shape[1], dtype=np.int32), self.proba.shape)
        return self.columns

    def in_units_of(self, unit_length: float) -> "KernelSums":
        """Takes the distances over, and multiplies them by this."""
        distances = self.distances
        if not FLOAT32_UNITS[0] < unit_length < FLOAT32_UNITS[1]:
            distances = distances.astype(np.float64)
        distances *= unit_length
        return self._replace(distances=distances)

    def top_class(self) -> np.ndarray:
        return self.kept_classes[np.arange(self.n_rows), self.proba.argmax(axis=1)]

    def to_sparse(self, n_classes: int) -> scipy.sparse.csr_array:
        return rows_to_csr(self.proba, self.kept_classes, self.proba > 0, n_classes)
