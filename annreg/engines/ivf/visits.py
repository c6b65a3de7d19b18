"""Lists of which queries visit which cells, and how many of the rows they take."""

from typing import NamedTuple

import numpy as np

from annreg.engines.ivf.products import TILE_ROWS
from annreg.engines.lanes import LANES
from annreg.runtime.jit import inlined, kernel

N_DEPTHS = 8  # A visit of depth d takes the first 1/2**d of a cell.
MOST_VISITS = 1 << 20  # at a time, which takes 19 MB
LEAST_ROWS = 3 * TILE_ROWS  # With fewer, fetching the query takes longer than its products.
# Two bytes hold the number of a query within its block, and of any cell.
VISIT = np.dtype([("scale", "f4"), ("query", "i2"), ("cell", "i2"), ("depth", "i1")])


class Visits(NamedTuple):
    listed: np.ndarray
    in_order: np.ndarray  # by cell and depth
    starts: np.ndarray  # of each cell and depth in that order

    @staticmethod
    def allocate(n_queries: int, n_cells: int, each: int | None = None) -> "Visits":
        """With room for ``each`` visits by every query, or else for as many as are ever needed."""
        capacity = (
            min((n_queries + LANES) * n_cells, MOST_VISITS) if each is None else n_queries * each
        )
        listed, in_order = np.empty((2, capacity), VISIT)
        return Visits(listed, in_order, np.empty(n_cells * N_DEPTHS + 2, np.int32))

    @staticmethod
    def to_whole_cells(cells: np.ndarray, n_cells: int) -> "Visits":
        """``cells`` has a row for each query."""
        visits = Visits.allocate(len(cells), n_cells, each=cells.shape[1])
        listed = visits.listed.reshape(cells.shape)
        listed["query"], listed["cell"] = np.arange(len(cells))[:, None], cells
        listed["depth"], listed["scale"] = 0, 1
        sort_visits(visits, cells.size)
        return visits


@inlined
def rows_at_depth(size: int, depth: int) -> int:
    whole_tiles = ((size >> depth) + TILE_ROWS - 1) // TILE_ROWS * TILE_ROWS
    return min(max(whole_tiles, LEAST_ROWS), size)


@kernel
def sort_visits(visits: Visits, count: int) -> None:
    """A counting sort of the first ``count`` that are listed."""
    listed, in_order, starts = visits
    for key in range(len(starts)):
        starts[key] = 0
    for i in range(count):
        starts[np.uintp(listed[i].cell * N_DEPTHS + listed[i].depth + 2)] += 1
    for key in range(1, len(starts)):
        starts[key] += starts[key - 1]
    for i in range(count):
        place = np.uintp(listed[i].cell * N_DEPTHS + listed[i].depth + 1)
        in_order[np.uintp(starts[place])] = listed[i]
        starts[place] += 1
