"""The nearest rows to a few queries, by 8-bit products with every row and no index."""

from functools import partial

import numpy as np

from annreg.engines.accumulator import neighbor_lists
from annreg.engines.ivf.codes import Codes
from annreg.engines.ivf.routing import Router, route
from annreg.engines.lanes import LANES, aligned, load, lowest_bit, true_lanes
from annreg.engines.primitives import keep_smallest
from annreg.inputs.dataset import Dataset, RowMetadata
from annreg.inputs.exclusion import is_excluded
from annreg.runtime.blocks import batches, ceil_div, concatenated, split_rows
from annreg.runtime.jit import kernel
from annreg.runtime.runner import Runner
from annreg.runtime.threads import stop_if_cancelled

BLOCK_ROWS = 1024  # Their bytes stay in the cache while all the queries pass.
MEASURED = 32  # The distances to so many are exact, and the others good to 1%.
N_BLOCKS = 2  # of queries: each one reads and rounds all the data


@kernel
def _offer_rows(
    router: Router,
    first_row: int,
    rows: RowMetadata,
    queries: RowMetadata,
    lists: tuple[np.ndarray, np.ndarray],
    farthest: np.ndarray,
) -> None:
    squares, neighbors = lists
    for first in range(0, len(squares), LANES):
        n_lanes = route(router, first)
        for lane in range(LANES):
            farthest[lane] = squares[first + lane, -1] if lane < n_lanes else 0
        limit = load(farthest, 0)
        for row in range(len(router.squares)):
            lanes = true_lanes(load(router.squares, row) < limit)
            while lanes:
                lane, lanes = lowest_bit(lanes), lanes & lanes - 1
                query, square = first + lane, router.squares[row, lane]
                if not is_excluded(
                    rows.group[row], rows.copy[row], queries.group[query], queries.copy[query]
                ):
                    keep_smallest(squares, neighbors, query, square, first_row + row)


def _search(data: Dataset, count: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    vectors, queries = data.points.take(rows), data.metadata.take(rows)
    first_block = Router.prepare(Codes.of(data.points.take(slice(BLOCK_ROWS))), vectors)
    lists, farthest = neighbor_lists(len(rows), count, np.float32), aligned((LANES,), np.float32)
    for block in batches(len(data), BLOCK_ROWS):
        stop_if_cancelled()
        codes = Codes.of(data.points.take(block))
        router = first_block._replace(
            centroids=codes, squares=first_block.squares[: len(codes.scales)]
        )
        _offer_rows(router, block.start, data.metadata.take(block), queries, lists, farthest)
    squares, neighbors = lists
    squares[:, :MEASURED] = data.points.squares_to(vectors, neighbors[:, :MEASURED])
    return neighbors[:, :count], np.sqrt(squares[:, :count])


def rough_neighbors(
    data: Dataset, rows: np.ndarray, count: int, runner: Runner
) -> tuple[np.ndarray, np.ndarray]:
    """The neighbours of a sample of the rows, and their distances."""
    n_blocks = N_BLOCKS if runner.checkpoint else max(N_BLOCKS, runner.n_workers)
    blocks = split_rows(rows, ceil_div(len(rows), n_blocks * LANES) * LANES)
    parts = runner.stage(partial(_search, data, count), blocks, "Neighbours of sampled rows")
    neighbors, distances = concatenated(parts)
    return neighbors, distances
