"""Distances from queries to the centroids of all cells, in the space that the cells divide."""

from typing import NamedTuple

import numpy as np

from annreg.engines.ivf.codes import (
    CHUNK,
    Codes,
    Panel,
    QueryCodes,
    fill_panel,
    fine_square,
    multiply_chunk,
    resolved_variances,
    rough_squares,
    rounding_variance,
)
from annreg.engines.lanes import (
    LANES,
    aligned,
    filled,
    load,
    lowest_bit,
    reinterpret,
    store,
    true_lanes,
)
from annreg.runtime.jit import inlined, kernel

MOST_CELLS = 1 << 14  # A cell's number takes the place of bits that a rough distance does not need.
N_FIRST_CELLS = 3  # A row lies in the nearest, and as a query it starts with all of these.
NO_KEY = np.int32(2**31 - 1)


class Router(NamedTuple):
    centroids: Codes
    queries: QueryCodes
    panel: Panel
    squares: np.ndarray  # cell × lane
    vectors: np.ndarray  # of the queries
    origin: np.ndarray

    @staticmethod
    def prepare(centroids: Codes, vectors: np.ndarray) -> "Router":
        queries, origin = QueryCodes.of(vectors), np.zeros(vectors.shape[1], np.float32)
        squares = aligned((len(centroids.scales), LANES), np.float32)
        return Router(centroids, queries, Panel.allocate(queries), squares, vectors, origin)


@inlined
def route(router: Router, first_query: int) -> int:
    """Fill ``squares`` for the queries from this one on. Returns how many lanes hold one."""
    centroids, queries, panel, squares = router[:4]
    n_lanes = min(LANES, len(router.vectors) - first_query)
    for lane in range(LANES):
        panel.codes[lane] = first_query + min(lane, n_lanes - 1)
    fill_panel(panel, queries)
    # Within a tight cluster far from the origin, bytes cannot tell the cells apart.
    unresolved = rounding_variance(panel, np.float32(0)) * resolved_variances(len(router.origin))
    for first in range(0, len(squares), CHUNK):
        count = min(CHUNK, len(squares) - first)
        terms = multiply_chunk(panel, centroids, first, count)
        for place in range(count):
            cell = np.uintp(first + place)
            rough = rough_squares(panel, terms, place, centroids.scales[cell])
            store(squares, cell, rough)
            lanes = true_lanes(rough < unresolved)
            while lanes:
                lane, lanes = lowest_bit(lanes), lanes & lanes - 1
                query = router.vectors[panel.codes[lane]]
                squares[cell, lane] = fine_square(centroids, cell, router.origin, query)
    return n_lanes


@kernel
def _nearest_cells(router: Router, keys: np.ndarray) -> None:
    """A key is a square whose last bits give way to the cell's number."""
    for first_query in range(0, len(router.vectors), LANES):
        route(router, first_query)
        first = second = third = filled(NO_KEY)
        for cell in range(len(router.squares)):
            key = reinterpret(load(router.squares, cell), np.int32) & -MOST_CELLS | cell
            third, second = min(max(key, second), third), min(max(key, first), second)
            first = min(key, first)
        for rank, nearest in enumerate((first, second, third)):
            store(keys[rank], first_query // LANES, nearest)


def nearest_cells(centroids: Codes, vectors: np.ndarray) -> np.ndarray:
    """Each vector's ``N_FIRST_CELLS`` nearest cells, or as many as there are, nearest first."""
    keys = np.empty((N_FIRST_CELLS, len(vectors) + LANES), np.int32)
    _nearest_cells(Router.prepare(centroids, vectors), keys)
    return (keys[: len(centroids.scales), : len(vectors)].T % MOST_CELLS).astype(np.int16)
