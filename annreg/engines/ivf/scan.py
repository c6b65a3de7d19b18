"""Adding cells to the sums of the queries that visit them. docs/approximation.md has the method.

Each cell meets its visitors a panel at a time. Every pair gets a rough distance. It gets a fine one
if it is too close for bytes to resolve, or so heavy that its rounding would show.
"""

from typing import Any

import numpy as np

from annreg.engines.accumulator import HEADROOM, lower_shift
from annreg.engines.ivf.codes import (
    CHUNK,
    decode,
    fill_panel,
    fine_square,
    multiply_chunk,
    resolved_variances,
    rough_squares,
    round_query,
    rounding_variance,
)
from annreg.engines.ivf.index import chunk_number
from annreg.engines.ivf.state import Scan
from annreg.engines.ivf.visits import N_DEPTHS, Visits, rows_at_depth
from annreg.engines.lanes import (
    CACHE_LINE,
    LANES,
    filled,
    load,
    lowest_bit,
    square_root,
    store,
    true_lanes,
    where,
)
from annreg.engines.primitives import (
    bound_on_smallest,
    decay,
    keep_smallest,
    prefetch,
    rough_log,
)
from annreg.inputs.exclusion import is_excluded
from annreg.runtime.jit import inlined, kernel

f32 = np.float32
INFINITY = f32(np.inf)
MARGIN = 2.0  # standard errors of a rough distance
PREFETCHED_BYTES = 1024  # at most; the processor then follows on by itself


@inlined
def _prefetch_rows(array: np.ndarray, row: int, count: int = 1) -> None:
    start = array.ctypes.data + row * array.strides[0]
    size = min(count * array.strides[0], PREFETCHED_BYTES)
    for line in range(np.intp(start) // CACHE_LINE, np.intp(start + size - 1) // CACHE_LINE + 1):
        prefetch(line * CACHE_LINE)


@inlined
def _load_lanes(scan: Scan, cell: int, visits: np.ndarray, n_lanes: int) -> None:
    """Put the first visits into the lanes."""
    cells, visitors, panel = scan.cells, scan.visitors, scan.panel
    start, size = cells.starts[cell], cells.starts[cell + 1] - cells.starts[cell]
    for lane in range(LANES):
        visit = visits[min(lane, n_lanes - 1)]
        query, n_rows = np.uintp(visit.query), rows_at_depth(size, visit.depth)
        state = scan.states[query]
        visitors.query[lane], visitors.n_rows[lane] = query, n_rows if lane < n_lanes else 0
        visitors.least_vote[lane] = cells.records[start + n_rows].priority if n_rows < size else 0
        visitors.scale[lane], visitors.total[lane] = visit.scale, state.total
        visitors.expected_total[lane] = state.expected_total
        visitors.group[lane], visitors.copy[lane] = state.group, state.copy
        visitors.farthest[lane], visitors.nearest[lane] = state.farthest, state.nearest
        visitors.shift[lane], panel.codes[lane] = state.shift, query
    if cells.origin[cell]:
        for lane in range(n_lanes):
            panel.codes[lane] = len(scan.states) + lane
            origin = cells.origins[cells.origin[cell]]
            decode(scan.stored, visitors.query[lane], scan.vector)
            round_query(scan.vector, origin, scan.queries, panel.codes[lane])
    fill_panel(panel, scan.queries)
    for lane in range(n_lanes):
        _prefetch_rows(scan.sums.class_mass, visitors.query[lane])
        if not visits[lane].depth:
            _prefetch_rows(scan.sums.squares, visitors.query[lane])
            _prefetch_rows(scan.sums.neighbors, visitors.query[lane])
    for ahead in range(n_lanes, min(n_lanes + LANES, len(visits))):
        _prefetch_rows(scan.queries.words, visits[ahead].query)
        _prefetch_rows(scan.states, visits[ahead].query)
        _prefetch_rows(scan.queries.scales, visits[ahead].query)


@inlined
def _fill_squares(scan: Scan, first: int, count: int, n_before: int, may_exclude: bool) -> Any:
    """Rough distances, infinite for the pairs that are left out. Returns each lane's least."""
    visitors, records, scales = scan.visitors, scan.cells.records, scan.cells.codes.scales
    _prefetch_rows(records, first, count)
    _prefetch_rows(scales, first, count)
    terms = multiply_chunk(scan.panel, scan.cells.codes, first, count)
    group, copy = load(visitors.group, 0), load(visitors.copy, 0)
    n_wanted, least = load(visitors.n_rows, 0) - n_before, filled(INFINITY)
    leaves_some_out = may_exclude or true_lanes(n_wanted < count) != 0
    for place in range(count):
        square = rough_squares(scan.panel, terms, place, scales[np.uintp(first + place)])
        if leaves_some_out:
            record = records[np.uintp(first + place)]
            is_out = is_excluded(group, copy, record.group, record.copy) | (n_wanted <= place)
            square = where(is_out, INFINITY, square)
        store(scan.squares, place, square)
        least = min(square, least)
    return least


@inlined
def _least(squares: np.ndarray, count: int) -> Any:
    least = filled(INFINITY)
    for place in range(count):
        least = min(load(squares, place), least)
    return least


@inlined
def _limits(scan: Scan, cell: int, count: int, nearest: Any) -> Any:
    """Sets the measuring limit. Returns the rough distance under which a row needs any care."""
    visitors, n_features = scan.visitors, len(scan.vector)
    farthest = load(visitors.farthest, 0)
    if true_lanes(farthest == INFINITY):
        in_chunk = bound_on_smallest(scan.squares, count, scan.sums.n_neighbors)
        farthest = where(farthest == INFINITY, in_chunk, farthest)
    variance = rounding_variance(scan.panel, scan.cells.step[cell])

    def error_at(square: Any) -> Any:
        """Of a rough square. Even a copy seems as far away as its rounding is long."""
        floor = variance * n_features
        return square_root(variance) * square_root(square + floor) * 2 + floor * 0.25

    # Rounding shows in the sum, for rows that weigh nearly as much as the nearest voter.
    nearest = min(nearest, load(visitors.nearest, 0))
    error = error_at(nearest)
    felt_error = min(error * scan.inverse_bandwidth, 1) / scan.most_rounding
    heavy = nearest + rough_log(felt_error) / scan.inverse_bandwidth + error * MARGIN
    # It shows in the order of the neighbours, for rows that are too close to resolve.
    maybe_neighbor = where(farthest == 0, 0, farthest + error_at(farthest) * MARGIN)
    unresolved = min(maybe_neighbor, variance * resolved_variances(n_features))
    measuring_limit = max(where(nearest < INFINITY, heavy, 0), unresolved)
    store(visitors.measuring_limit, 0, measuring_limit)
    return max(measuring_limit, farthest)


@inlined
def _fine_square(scan: Scan, position: int) -> float:
    """From the query that was decoded last."""
    origin = scan.cells.origins[scan.cells.records[position].origin]
    return fine_square(scan.cells.codes, position, origin, scan.vector)


@inlined
def _take_near_rows(scan: Scan, first: int, count: int, limit: Any) -> None:
    """Measure the rows under the limit if need be, and offer them as neighbours."""
    visitors, sums, n_marked = scan.visitors, scan.sums, 0
    for place in range(count):  # Without a branch, which would be a coin toss.
        lanes = true_lanes(load(scan.squares, place) < limit)
        scan.marked[np.uintp(n_marked)] = place << LANES | lanes
        n_marked += lanes != 0
    for mark in scan.marked[:n_marked]:
        place, lanes = np.uintp(mark >> LANES), mark & (1 << LANES) - 1
        position = np.uintp(first) + place
        while lanes:
            lane, lanes = np.uintp(lowest_bit(lanes)), lanes & lanes - 1
            query = np.uintp(visitors.query[lane])
            if scan.squares[place, lane] < visitors.measuring_limit[lane]:
                decode(scan.stored, query, scan.vector)
                scan.squares[place, lane] = _fine_square(scan, position)
                scan.states[query].n_measured += 1
            keep_smallest(sums.squares, sums.neighbors, query, scan.squares[place, lane], position)
            visitors.farthest[lane] = sums.squares[query, np.uintp(sums.n_neighbors - 1)]


@inlined
def _note_nearest(scan: Scan, nearest: Any) -> None:
    """Lower the shifts that the weights would outgrow."""
    visitors, rate = scan.visitors, scan.inverse_bandwidth
    store(visitors.nearest, 0, min(nearest, load(visitors.nearest, 0)))
    lanes = true_lanes((load(visitors.shift, 0) - nearest) * rate > HEADROOM)
    while lanes:
        lane, lanes = lowest_bit(lanes), lanes & lanes - 1
        square = visitors.shift[lane] = visitors.nearest[lane]
        factor = lower_shift(scan.sums, visitors.query[lane], square, rate)
        visitors.total[lane] *= factor
        visitors.expected_total[lane] *= factor


@inlined
def _add_weights(scan: Scan, first: int, first_entry: int, n_voters: int, n_lanes: int) -> None:
    entries, end = scan.cells.entries, first_entry
    visitors, records, rate = scan.visitors, scan.cells.records, scan.inverse_bandwidth
    shift, total, n_slots = load(visitors.shift, 0), load(visitors.total, 0), 0
    least_vote, scale = load(visitors.least_vote, 0), load(visitors.scale, 0)
    final_total = max(load(visitors.expected_total, 0), total)
    most_extra = where(total == 0, INFINITY, final_total * scan.most_extra)
    has_samples = true_lanes((least_vote > 0) | (scale > 1))
    for place in range(n_voters):
        record = records[np.uintp(first + place)]
        kernel_value = decay(max(0, (load(scan.squares, place) - shift) * rate + HEADROOM))
        weight = kernel_value * record.vote
        if has_samples:
            extra_votes = max(least_vote, record.vote) * scale - record.vote
            weight += min(kernel_value * extra_votes, most_extra)
        for _ in range(record.n_entries):
            entry, end = entries[np.uintp(end)], end + 1
            store(
                scan.slot_mass, entry.slot, load(scan.slot_mass, entry.slot) + weight * entry.value
            )
            n_slots = max(n_slots, entry.slot + 1)
        total += weight
    store(visitors.total, 0, total)
    for lane in range(n_lanes):
        class_mass = scan.sums.class_mass[np.uintp(visitors.query[lane])]
        for slot in range(n_slots):
            label = np.uintp(entries[np.uintp(first_entry + slot)].slot_class)
            class_mass[label] += scan.slot_mass[slot, lane] * np.exp(HEADROOM)
    for slot in range(n_slots):
        store(scan.slot_mass, slot, f32(0))


@inlined
def _add_chunk(
    scan: Scan, cell: int, n_before: int, count: int, n_lanes: int, may_exclude: bool
) -> None:
    first = scan.cells.starts[cell] + n_before
    n_voters = min(scan.cells.n_voters[cell] - n_before, count)
    first_entry = scan.cells.first_entry[np.uintp(chunk_number(cell, first))]
    _prefetch_rows(scan.cells.entries, first_entry, count)
    least = _fill_squares(scan, first, count, n_before, may_exclude)
    nearest = least if n_voters == count else _least(scan.squares, n_voters)
    limit = _limits(scan, cell, count, nearest)
    if true_lanes(least < limit):
        _take_near_rows(scan, first, count, limit)
        nearest = _least(scan.squares, n_voters)
    _note_nearest(scan, nearest)
    _add_weights(scan, first, first_entry, n_voters, n_lanes)


@inlined
def _store_lanes(scan: Scan, n_lanes: int) -> int:
    """Store what the visitors have gained. Returns how many rows they took."""
    visitors, n_pairs = scan.visitors, 0
    for lane in range(n_lanes):
        state = scan.states[np.uintp(visitors.query[lane])]
        state.farthest, state.nearest = visitors.farthest[lane], visitors.nearest[lane]
        state.shift, state.total = visitors.shift[lane], visitors.total[lane]
        state.expected_total = visitors.expected_total[lane]
        n_pairs += visitors.n_rows[lane]
    return n_pairs


@kernel
def visit_cells(scan: Scan, visits: Visits, may_exclude: bool) -> int:
    """Make the visits, which are sorted. Returns the number of pairs that they asked for.

    Without ``may_exclude``, every row of these cells may vouch for its visitors.
    """
    n_pairs = 0
    for cell in range(len(scan.cells.spread)):
        start, stop = visits.starts[cell * N_DEPTHS], visits.starts[(cell + 1) * N_DEPTHS]
        for first_visit in range(start, stop, LANES):
            n_lanes = min(LANES, stop - first_visit)
            _load_lanes(scan, cell, visits.in_order[first_visit : visits.starts[-1]], n_lanes)
            n_rows = scan.visitors.n_rows[0]  # The deepest visit comes first.
            for n_before in range(0, n_rows, CHUNK):
                count = min(CHUNK, n_rows - n_before)
                _add_chunk(scan, cell, n_before, count, n_lanes, may_exclude)
            n_pairs += _store_lanes(scan, n_lanes)
    return n_pairs


@kernel
def name_neighbors(scan: Scan) -> None:
    """After the last visit: their fine distances, and their rows in place of their positions."""
    squares, neighbors, cells = scan.sums.squares, scan.sums.neighbors, scan.cells
    for query in range(len(neighbors)):
        decode(scan.stored, query, scan.vector)
        for rank in range(neighbors.shape[1]):
            if query + 1 < len(neighbors):
                coming = neighbors[query + 1, rank]
                for array in (cells.codes.high, cells.codes.low):
                    _prefetch_rows(array, coming)
                _prefetch_rows(cells.codes.scales, coming)
                _prefetch_rows(cells.records, coming)
            if neighbors[query, rank] >= 0:
                position = np.uintp(neighbors[query, rank])
                squares[query, rank] = _fine_square(scan, position)
                neighbors[query, rank] = cells.records[position].row
