"""All that the scan of a block of queries reads and writes, in one tuple for its kernels."""

from typing import NamedTuple

import numpy as np

from annreg.engines.accumulator import HEADROOM, Accumulator
from annreg.engines.ivf.codes import (
    CHUNK,
    Panel,
    QueryCodes,
    Stored,
)
from annreg.engines.ivf.index import Cells
from annreg.engines.lanes import (
    LANES,
    aligned,
)
from annreg.inputs.dataset import RowMetadata
from annreg.runtime.blocks import batches

f32 = np.float32
# These two are over the root of the resolution, so that their errors shrink as sampling error does.
# A row is measured if its rounding exceeds this part of the heaviest row's weight.
MOST_ROUNDING = 3.0
# A sampled row adds at most this part of the sum on behalf of others. That slight bias removes much
# of the variance.
MOST_EXTRA = 0.2
DECODED_ROWS = 256  # at a time, so that they stay in the cache
STATE = np.dtype(
    [
        ("group", "i4"),
        ("copy", "i4"),
        ("farthest", "f4"),  # the squared distance of the last neighbour so far
        ("nearest", "f4"),  # and of the nearest voter
        ("shift", "f4"),
        ("total", "f4"),  # relative to the shift, and over exp(HEADROOM)
        ("expected_total", "f4"),  # once all cells are in
        ("n_measured", "i4"),  # rows that got a fine distance
    ]
)


class Visitors(NamedTuple):
    """What the panel's queries bring to a cell, one value for each lane."""

    query: np.ndarray
    n_rows: np.ndarray  # that it takes from the start of the cell
    group: np.ndarray
    copy: np.ndarray
    least_vote: np.ndarray  # that a sampled row counts for
    scale: np.ndarray  # 1 / the probability of the visit
    farthest: np.ndarray
    nearest: np.ndarray
    shift: np.ndarray
    total: np.ndarray
    expected_total: np.ndarray
    measuring_limit: np.ndarray  # the rough distance under which a row needs a fine one


class Scan(NamedTuple):
    cells: Cells
    stored: Stored  # the queries, finely
    queries: QueryCodes
    states: np.ndarray
    sums: Accumulator
    inverse_bandwidth: np.float32
    most_rounding: np.float32
    most_extra: np.float32
    panel: Panel
    visitors: Visitors
    squares: np.ndarray  # place in the chunk × lane
    slot_mass: np.ndarray  # slot × lane
    marked: np.ndarray  # places in the chunk, each with a bit for the lanes that it is near
    vector: np.ndarray  # of one query

    @staticmethod
    def prepare(
        cells: Cells,
        stored: Stored,
        metadata: RowMetadata,
        sums: Accumulator,
        inverse_bandwidth: float,
        resolution: float,
    ) -> "Scan":
        n_features = cells.origins.shape[1]
        queries = QueryCodes.allocate(len(stored.rows), n_features)
        for part in batches(len(stored.rows), DECODED_ROWS):
            queries.fill(part.start, stored.vectors(part))
        states = aligned((len(stored.rows),), STATE)
        states["group"], states["copy"] = metadata.group, metadata.copy
        for distance in ("farthest", "nearest", "shift"):
            states[distance] = np.inf
        visitors = Visitors(*aligned((4, LANES), np.int32), *aligned((8, LANES), f32))
        squares, slot_mass = (aligned((size, LANES), f32) for size in (CHUNK, cells.most_slots))
        limits = (f32(part / resolution**0.5) for part in (MOST_ROUNDING, MOST_EXTRA))
        scratch = (
            Panel.allocate(queries),
            visitors,
            squares,
            slot_mass,
            np.empty(CHUNK, np.int64),
            aligned((n_features,), f32),
        )
        return Scan(cells, stored, queries, states, sums, f32(inverse_bandwidth), *limits, *scratch)

    def log_totals(self) -> np.ndarray:
        """Of each query's sum so far."""
        shift = self.states["shift"].astype(np.float64)
        with np.errstate(divide="ignore"):
            return np.log(self.states["total"]) + HEADROOM - shift * self.inverse_bandwidth
