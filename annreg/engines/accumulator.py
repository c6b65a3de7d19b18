"""Running sums and nearest neighbours for a block of queries."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from annreg.engines.lanes import LANES, aligned
from annreg.engines.primitives import keep_smallest
from annreg.engines.sums import KernelSums, SumsLayout
from annreg.inputs.dataset import Dataset
from annreg.runtime.blocks import ceil_div
from annreg.runtime.jit import inlined, kernel

# Moving a shift costs a pass over all classes, so it waits until weights reach exp(HEADROOM).
HEADROOM = 20.0
# Within these, 1/sigma times a squared distance neither overflows nor vanishes.
FLOAT32_BANDWIDTH_LIMIT, FLOAT64_BANDWIDTH_LIMIT = 1e30, 1e250


def inverse_bandwidth_of(sigma: float, precision: DTypeLike) -> float:
    limit = FLOAT32_BANDWIDTH_LIMIT if precision == np.float32 else FLOAT64_BANDWIDTH_LIMIT
    return 1 / min(max(sigma, 1 / limit), limit)


class Accumulator(NamedTuple):
    """A query's sums are ``class_mass * exp(-shift / sigma)``: the shift prevents underflow."""

    class_mass: np.ndarray
    shift: np.ndarray
    squares: np.ndarray  # of the neighbours' distances, in order; there may be spare columns
    neighbors: np.ndarray
    n_neighbors: int

    @staticmethod
    def empty(n_rows: int, layout: SumsLayout, precision: DTypeLike) -> "Accumulator":
        return Accumulator(
            np.zeros((n_rows, layout.n_classes)),
            np.full(n_rows, np.inf),
            *neighbor_lists(n_rows, layout.n_neighbors, precision),
            layout.n_neighbors,
        )

    @staticmethod
    def over_neighbors(
        neighbors: np.ndarray, squares: np.ndarray, data: Dataset, sigma: float
    ) -> "Accumulator":
        """The sums over just these neighbours, of which -1 is none."""
        votes = np.where(neighbors >= 0, data.metadata.vote[neighbors], 0)
        shift = np.min(squares, axis=1, where=votes > 0, initial=np.inf).astype(np.float64)
        query, rank = np.nonzero(votes)
        exponents = (shift[query] - squares[query, rank]) * inverse_bandwidth_of(sigma, np.float64)
        class_mass = np.zeros((len(neighbors), data.n_classes))
        targets = data.targets_of(neighbors[query, rank])
        pair, weights = targets.row_of_entry, votes[query, rank] * np.exp(exponents)
        np.add.at(class_mass, (query[pair], targets.columns), weights[pair] * targets.values)
        return Accumulator(class_mass, shift, squares.copy(), neighbors.copy(), neighbors.shape[1])

    def finish(self, own_label: np.ndarray, sigma: float, layout: SumsLayout) -> KernelSums:
        """This uses the running sums up."""
        mass, total = self.class_mass, self.class_mass.sum(axis=1)
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            log_total = np.log(total) - self.shift / sigma
        no_voter = total == 0  # Then every class is equally likely.
        mass[no_voter], total[no_voter] = 1, layout.n_classes
        own_proba = np.where(own_label < 0, np.nan, mass[np.arange(len(mass)), own_label] / total)
        columns = np.empty((len(mass), 0), np.int32)
        if not layout.is_dense:
            mass, columns = _heaviest(mass, layout.n_kept)
        _mend_order(self.squares, self.neighbors)
        return KernelSums(
            np.divide(mass, total[:, None], out=np.empty(mass.shape, layout.dtype)),
            columns,
            own_proba.astype(layout.dtype),
            log_total,
            self.neighbors[:, : self.n_neighbors],
            np.sqrt(self.squares, out=self.squares)[:, : self.n_neighbors].astype(
                layout.precision, copy=False
            ),
        )


def neighbor_lists(n_rows: int, count: int, precision: DTypeLike) -> tuple[np.ndarray, np.ndarray]:
    """Keys and ids for ``keep_smallest``."""
    shape = n_rows, ceil_div(count, LANES) * LANES
    return aligned(shape, precision, np.inf), aligned(shape, np.int32, -1)


@kernel
def _mend_order(keys: np.ndarray, ids: np.ndarray) -> None:
    """An insertion sort of each row, since only a few distances have changed."""
    for row in range(len(keys)):
        for place in range(1, keys.shape[1]):
            key, id_, at = keys[row, place], ids[row, place], place
            while at and keys[row, at - 1] > key:
                keys[row, at], ids[row, at] = keys[row, at - 1], ids[row, at - 1]
                at -= 1
            keys[row, at], ids[row, at] = key, id_


def _heaviest(mass: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The ``count`` largest values of each row, and their columns."""
    negated, columns = neighbor_lists(len(mass), count, np.float64)
    _keep_heaviest(mass, negated, columns)
    return -negated[:, :count], columns[:, :count]


@kernel
def _keep_heaviest(mass: np.ndarray, negated: np.ndarray, columns: np.ndarray) -> None:
    for row in range(len(mass)):
        threshold = negated[row, -1]
        for column in range(mass.shape[1]):
            if -mass[row, column] < threshold:
                keep_smallest(negated, columns, row, -mass[row, column], column)
                threshold = negated[row, -1]


@inlined
def lower_shift(sums: Accumulator, row: int, nearest: float, inverse_bandwidth: float) -> float:
    """Take the row's sums relative to ``nearest`` instead. They shrink by the result."""
    factor = np.exp((nearest - sums.shift[row]) * inverse_bandwidth)
    if sums.shift[row] < np.inf:
        for column in range(sums.class_mass.shape[1]):
            sums.class_mass[row, column] *= factor
    sums.shift[row] = nearest
    return factor
