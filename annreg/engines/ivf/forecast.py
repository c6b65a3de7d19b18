"""Choosing the further cells that each query visits, by the weight that they seem to hold.

A cell's score is a squared distance, and each of its rows seems to weigh ``exp(-score * rate)``.
Scores are only compared with each other, so a poor forecast costs time, which tuning finds.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from annreg.engines.accumulator import inverse_bandwidth_of
from annreg.engines.ivf.index import Cells
from annreg.engines.ivf.quantizer import Quantizer
from annreg.engines.ivf.routing import Router, route
from annreg.engines.ivf.state import Scan
from annreg.engines.ivf.visits import LEAST_ROWS, N_DEPTHS, Visits, sort_visits
from annreg.engines.lanes import (
    LANES,
    aligned,
    convert,
    filled,
    load,
    lowest_bit,
    reinterpret,
    store,
    true_lanes,
    where,
)
from annreg.engines.primitives import bound_on_smallest, rough_decay, rough_log
from annreg.inputs.options import Effort
from annreg.runtime.blocks import batches
from annreg.runtime.jit import inlined, kernel

f32 = np.float32
INFINITY = f32(np.inf)
# A wide cell's rows are further off on average, but more of them come close.
SPREAD_SHARE = 0.25
SHARPNESS = 1.2  # A sample's variance falls off faster with distance than its weight does.
# A cell that merits a sample of this part of it is taken whole, since sampling adds variance.
WHOLE_FROM = 0.25
# Where a query's first cells hold little weight, one overlooked row can outweigh all that was
# found. So its reach follows this power of its rank by that weight, from 0 to 1, down to this rank.
REACH_POWER, LEAST_DENSITY_RANK = -1.25, 0.06
# The nearest cells are ranked by the least score of each pool of cells. There are enough pools
# that few of the cells within reach share one.
LEAST_POOLS, POOLS_PER_REACHED_CELL = 128, 2
BATCH_ROWS = 32 * LANES  # Their vectors stay in the cache.
MAX_RESOLUTION = 1e20  # Keeps float32 finite.
CERTAIN = 1 << 24  # Chances add up as integers, which is faster.
SCRAMBLER = 0x9E3779  # the golden ratio in those bits


class Forecast(NamedTuple):
    offsets: np.ndarray  # A score is the squared distance from the cell's centroid, plus this.
    least_samples: np.ndarray  # how many of the smallest sample each cell holds, and at least one
    rate: np.float32
    first_log_weights: np.ndarray  # that a sample of the queries found, sorted

    @staticmethod
    def of(cells: Cells, sigma: float, first_log_weights: np.ndarray) -> "Forecast":
        sizes, n_features = np.diff(cells.starts), cells.origins.shape[1]
        # From afar, a Gaussian cell acts as one row under a kernel that is widened by its variance.
        spread = np.quantile(cells.spread, 0.5, weights=sizes, method="inverted_cdf")
        rate = SHARPNESS * inverse_bandwidth_of(sigma + 2 * float(spread) / n_features, f32)
        offsets = np.where(sizes > 0, SPREAD_SHARE * cells.spread, INFINITY)
        least_samples = np.maximum(sizes / LEAST_ROWS, 1).astype(f32)
        return Forecast(offsets, least_samples, f32(rate), np.sort(first_log_weights))


def _pools(forecast: Forecast, scan: Scan, reach: float) -> tuple[int, np.ndarray]:
    """Their number, a power of two, and how many of them hold a cell within each query's reach."""

    def reached(density_rank: Any) -> Any:
        boost = (2 * np.maximum(density_rank, LEAST_DENSITY_RANK)) ** REACH_POWER
        return np.minimum(reach * boost / scan.cells.starts[-1], 1)

    sampled, n_cells = forecast.first_log_weights, len(forecast.offsets)
    wanted = max(POOLS_PER_REACHED_CELL * reached(0) * n_cells, LEAST_POOLS)
    n_pools = 1 << math.ceil(math.log2(min(wanted, n_cells)))
    n_used = min(n_pools, n_cells)
    fraction = reached(np.searchsorted(sampled, scan.log_totals()) / len(sampled))
    return n_pools, np.ceil(n_used * (1 - (1 - fraction) ** (n_cells / n_used))).astype(np.int32)


class CellChoice(NamedTuple):
    """The choice of cells for a batch of the scan's queries."""

    first_query: int  # of the batch; the arrays start there
    router: Router  # Its squares become scores, and then weights.
    forecast: Forecast
    votes: np.ndarray  # of each cell
    first_cells: np.ndarray
    states: np.ndarray  # of the scan, which learns here what total to expect
    pools_reached: np.ndarray
    resolution: np.float32
    pools: np.ndarray  # scratch, as are the rest
    lanes: np.ndarray
    marked: np.ndarray  # cells, each with a bit for the lanes that visit it

    @staticmethod
    def for_batches(
        quantizer: Quantizer,
        forecast: Forecast,
        scan: Scan,
        first_cells: np.ndarray,
        effort: Effort,
    ) -> Iterator["CellChoice"]:
        n_pools, reached = _pools(forecast, scan, effort.reach)
        reached = np.pad(reached, (0, LANES))
        resolution = f32(min(effort.resolution, MAX_RESOLUTION))
        votes, lanes = scan.cells.votes, aligned((2, LANES), f32)
        scratch = aligned((n_pools, LANES), f32), lanes, np.empty(len(votes), np.int64)
        for rows in batches(len(first_cells), BATCH_ROWS):
            router = quantizer.router(scan.stored.vectors(rows))
            own = first_cells[rows], scan.states[rows], reached[rows.start :]
            yield CellChoice(rows.start, router, forecast, votes, *own, resolution, *scratch)


@inlined
def _score_cells(choice: CellChoice, first: int) -> tuple[Any, Any]:
    """Returns each lane's least score, and that which its reach ends at."""
    scores, least = choice.router.squares, filled(INFINITY)
    for pool in range(len(choice.pools)):
        store(choice.pools, pool, INFINITY)
    for cell in range(len(scores)):
        score = load(scores, cell) + choice.forecast.offsets[cell]
        pool = cell & (len(choice.pools) - 1)
        store(scores, cell, score)
        store(choice.pools, pool, min(score, load(choice.pools, pool)))
        least = min(score, least)
    n_reached = load(choice.pools_reached, first // LANES)
    return least, bound_on_smallest(choice.pools, len(choice.pools), n_reached)


@inlined
def _weigh_cells(choice: CellChoice, least: Any, reach_end: Any) -> Any:
    """A row's weight in each cell, negated within the reach. Returns the weight of all rows."""
    weights, total = choice.router.squares, filled(f32(0))
    for cell in range(len(weights)):
        score = load(weights, cell)
        weight = rough_decay((score - least) * choice.forecast.rate)
        store(weights, cell, where(score < reach_end, weight * -1, weight))
        total += weight * choice.votes[cell]
    return total


@inlined
def _set_first_cells_aside(choice: CellChoice, first: int, n_lanes: int, total: Any) -> None:
    """What they held, against what they seemed to, also tells what total to expect."""
    weights, totals = choice.router.squares, choice.lanes[0]
    store(totals, 0, total)
    for lane in range(n_lanes):
        state, in_first_cells = choice.states[first + lane], f32(0)
        for first_cell in choice.first_cells[first + lane]:
            in_first_cells += abs(weights[first_cell, lane]) * choice.votes[first_cell]
            weights[first_cell, lane] = 0
        state.expected_total = state.total * totals[lane] / in_first_cells if in_first_cells else 0


@inlined
def _fraction_and_chance(choice: CellChoice, cell: int, sampling_rate: Any) -> tuple[Any, Any]:
    """The part of the cell that each lane's sample should be, and the probability of a visit."""
    weight = load(choice.router.squares, cell)
    fraction = weight * sampling_rate
    fraction = where((weight < 0) | (fraction > WHOLE_FROM), 1, fraction)
    return fraction, min(fraction * choice.forecast.least_samples[cell], 1)


@inlined
def _mark_cells(choice: CellChoice, n_lanes: int, sampling_rate: Any) -> int:
    """A lane visits a cell whenever its chances have added up to one more. Returns their number."""
    # The start is arbitrary, but the query's own.
    due, n_marked = reinterpret(sampling_rate, np.int32) * SCRAMBLER, 0
    for cell in range(len(choice.marked)):
        chance = _fraction_and_chance(choice, cell, sampling_rate)[1]
        due = (due & CERTAIN - 1) + convert(chance * CERTAIN, np.int32)
        lanes = true_lanes(due >= CERTAIN) & (1 << n_lanes) - 1
        choice.marked[np.uintp(n_marked)] = cell << LANES | lanes
        n_marked += lanes != 0
    return n_marked


@inlined
def _list_panel(choice: CellChoice, first: int, listed: np.ndarray, count: int) -> int:
    n_lanes, depths, scales = route(choice.router, first), choice.lanes[0], choice.lanes[1]
    least, reach_end = _score_cells(choice, first)
    total = _weigh_cells(choice, least, reach_end)
    _set_first_cells_aside(choice, first, n_lanes, total)
    sampling_rate = min(choice.resolution / total, MAX_RESOLUTION)
    for mark in choice.marked[: _mark_cells(choice, n_lanes, sampling_rate)]:
        cell, lanes = mark >> LANES, mark & (1 << LANES) - 1
        fraction, chance = _fraction_and_chance(choice, cell, sampling_rate)
        store(depths, 0, min(0.5 - rough_log(fraction) * (1 / np.log(2)), N_DEPTHS - 1))
        store(scales, 0, 1 / chance)
        while lanes:
            lane, lanes = np.uintp(lowest_bit(lanes)), lanes & lanes - 1
            visit = listed[np.uintp(count)]
            visit.query, visit.cell = choice.first_query + first + np.intp(lane), cell
            visit.depth, visit.scale = depths[lane], scales[lane]
            count += 1
    return count


@kernel
def _list_visits(choice: CellChoice, first: int, visits: Visits, count: int) -> tuple[int, int]:
    """Adds to ``count`` visits while there is room. Returns the next query, and the new count."""
    most = len(visits.listed) - choice.router.squares.size
    while first < len(choice.first_cells) and count <= most:
        first, count = first + LANES, _list_panel(choice, first, visits.listed, count)
    return first, count


def fill_visits(choices: Iterator[CellChoice], visits: Visits) -> Iterator[int]:
    """Yields their number whenever the list is full, or complete, and sorted."""
    count = 0
    for choice in choices:
        first, count = _list_visits(choice, 0, visits, count)
        while first < len(choice.first_cells):
            sort_visits(visits, count)
            yield count
            first, count = _list_visits(choice, first, visits, 0)
    sort_visits(visits, count)
    yield count
