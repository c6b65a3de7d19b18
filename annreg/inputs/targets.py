"""What each row adds to the kernel sums: a few weighted columns, of which a class is one."""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse

from annreg.runtime.blocks import Rows


def entries_of_rows(starts: np.ndarray, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Of a CSR layout: where these rows start on their own, and the places of their entries."""
    firsts = starts[:-1][rows]
    sizes = starts[1:][rows] - firsts
    own_starts = np.append(0, np.cumsum(sizes))
    return own_starts, np.arange(own_starts[-1]) + np.repeat(firsts - own_starts[:-1], sizes)


class Targets(NamedTuple):
    """Positive values, in the layout of a CSR matrix. Only a row that casts no vote is empty."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, matrix: scipy.sparse.csr_array) -> Self:
        starts, columns = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
        return cls(starts, columns, matrix.data.astype(np.float64))

    @classmethod
    def of_classes(cls, codes: np.ndarray) -> Self:
        """An unlabelled row gets the first class, for which it casts no vote."""
        columns = np.maximum(codes, 0).astype(np.int32, copy=False)
        return cls(np.arange(len(codes) + 1), columns, np.ones(len(codes)))

    @property
    def n_rows(self) -> int:
        return len(self.starts) - 1

    @property
    def row_of_entry(self) -> np.ndarray:
        return np.repeat(np.arange(self.n_rows), np.diff(self.starts))

    def take(self, rows: Rows) -> "Targets":
        starts, entries = entries_of_rows(self.starts, rows)
        return Targets(starts, self.columns[entries], self.values[entries])

    def matrix(self, n_columns: int) -> scipy.sparse.csr_array:
        shape = self.n_rows, n_columns
        return scipy.sparse.csr_array((self.values, self.columns, self.starts), shape)
