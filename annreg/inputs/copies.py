"""Numbering the sets of identical rows and of near copies, before any kernel sum.

Near copies are found by locality-sensitive hashing, so the cost is about that of reading X.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from annreg.inputs.exclusion import connected_components, first_rows_of_sets
from annreg.inputs.points import Points, pairwise_squares, squared_norms
from annreg.inputs.reading import BLOCK_VALUES
from annreg.runtime.blocks import batches
from annreg.runtime.jit import count_bits, inlined, kernel
from annreg.runtime.runner import Runner

# The usual distance is that to the row of this rank in a sample, which few copies get into.
SAMPLED_ROWS, SAMPLED_QUERIES, RANK = 2000, 200, 32
NEAR_COPY_RATIO = 1 / 6  # of that distance: a re-encoded image, or a text with other punctuation
CHANCE_COPIES = 1e-3  # The fraction of rows that may have a near copy by chance.
SEED = 0  # Which rows are copies does not depend on the job's seed.
FINEST_FLOAT32_RADIUS = 1e-3  # Points have about unit size.

# A bit is the parity of a random projection in steps of this many radii. A pair at the radius then
# differs in 7% of the bits, and unrelated rows in half.
STEP_RADII, SKETCH_WORDS = 12, 2
MAX_DIFFERING_BITS = 14  # Passes 97% of the pairs at the radius, and a quarter at twice that.
# The rows are sorted by this many rotations of their sketches, and compared with the next few.
N_SORTS, WINDOW = 8, 4
# A chain of close rows that is larger than both of these is a dense cluster. There, only rows
# within this fraction of the radius are copies.
MAX_CHAIN_ROWS, MAX_CHAIN_FRACTION, ROUNDING_RADIUS = 100, 0.03, 0.01
# Bounds on the work of splitting a chain of close rows into sets.
CHAINED_ROWS, OPEN_SETS, COMPARED_MEMBERS = 1 << 14, 32, 256


def identical_sets(row_hashes: np.ndarray) -> np.ndarray:
    return np.unique(row_hashes, return_inverse=True)[1].astype(np.int32)


def with_near_copies(
    points: Points, identical: np.ndarray, runner: Runner, radius: float | None = None
) -> np.ndarray:
    """Merges sets of identical rows, so that any two rows of a set are near copies.

    Returns ``identical`` itself if there are none.
    """
    radius = usual_copy_radius(points, identical) if radius is None else radius
    if not radius:
        return identical
    first_rows = first_rows_of_sets(identical)
    distinct = _DistinctRows(
        points, np.sort(first_rows), radius, np.random.default_rng(SEED), runner
    )
    leader = np.empty(len(identical), np.int32)
    leader[distinct.rows] = distinct.rows[distinct.split(distinct.chains())]
    merged = leader[first_rows]
    if np.array_equal(merged, first_rows):
        return identical
    return np.unique(merged, return_inverse=True)[1].astype(np.int32)[identical]


def usual_copy_radius(points: Points, identical: np.ndarray) -> float:
    """In few dimensions close pairs arise by chance, so it falls with the dimension."""
    rows, rng = np.sort(first_rows_of_sets(identical)), np.random.default_rng(SEED)
    drawn = rng.choice(rows, min(len(rows), SAMPLED_ROWS), replace=False)
    rank = min(RANK, len(drawn) // 2)
    if rank < 2:
        return 0.0
    sample = points.take(drawn, np.float64)
    squares = np.sort(pairwise_squares(sample[:SAMPLED_QUERIES], sample), axis=1)
    usual, nearer = np.sqrt(np.maximum(np.median(squares[:, [rank, rank // 2]], axis=0), 0))
    if not nearer:
        return 0.0
    # In d dimensions, twice as many rows lie within 2 ** (1 / d) times the distance.
    inverse_dimension = np.log2(usual / nearer)
    rows_within_usual = rank * len(rows) / len(drawn)
    by_chance = (CHANCE_COPIES / rows_within_usual) ** inverse_dimension
    return float(usual * min(NEAR_COPY_RATIO, by_chance))


@dataclass(frozen=True)
class _DistinctRows:
    """Its methods take and return positions in ``rows``."""

    points: Points
    rows: np.ndarray
    radius: float
    rng: np.random.Generator
    runner: Runner

    @property
    def precision(self) -> DTypeLike:
        return np.float32 if self.radius > FINEST_FLOAT32_RADIUS else np.float64

    @property
    def block_rows(self) -> int:
        return max(1, BLOCK_VALUES // max(self.points.n_features, 64 * SKETCH_WORDS))

    def vectors(self, positions: np.ndarray | slice) -> np.ndarray:
        return self.points.take(self.rows[positions], self.precision)

    def sketches(self) -> np.ndarray:
        """row × word"""
        shape = self.points.n_features, 64 * SKETCH_WORDS
        # Counted in pairs of steps, a projection's fractional part gives its parity.
        directions = self.rng.standard_normal(shape) / (2 * STEP_RADII * self.radius)
        directions = directions.astype(self.precision)
        offsets = self.rng.random(shape[1], np.float32)

        def sketch(positions: slice) -> np.ndarray:
            steps = self.vectors(positions) @ directions + offsets
            return np.packbits(steps - np.floor(steps) < 0.5, axis=1).view(np.uint64)

        blocks = batches(len(self.rows), self.block_rows)
        return np.concatenate(list(self.runner.map(sketch, blocks, "Finding copies")))

    def are_near(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        def check(pairs: slice) -> np.ndarray:
            return squared_norms(self.vectors(a[pairs]) - self.vectors(b[pairs])) <= self.radius**2

        parts = self.runner.map(check, batches(len(a), self.block_rows))
        return np.concatenate([np.empty(0, bool), *parts])

    def chains(self) -> np.ndarray:
        """Numbers the sets of rows that near copies link, in one step or in many."""
        sketches, n_rows = self.sketches(), len(self.rows)
        chain = np.arange(n_rows, dtype=np.int32)
        for a, b in self.runner.map(lambda sort: _alike_pairs(sketches, sort), range(N_SORTS)):
            is_new = chain[a] != chain[b]
            a, b = a[is_new], b[is_new]
            is_near = self.are_near(a, b)
            chain = connected_components(chain[a[is_near]], chain[b[is_near]], n_rows)[chain]
        return chain

    def split(self, chain: np.ndarray) -> np.ndarray:
        """The first row of each row's set, in which all pairs are within the radius."""
        sizes, leader = np.bincount(chain)[chain], np.arange(len(chain))
        is_cluster = sizes > max(MAX_CHAIN_ROWS, MAX_CHAIN_FRACTION * len(chain))
        radii = np.where(is_cluster, ROUNDING_RADIUS, 1) * self.radius
        chained = np.flatnonzero(sizes > 1)
        chained = chained[np.argsort(chain[chained], kind="stable")]

        def split_block(positions: np.ndarray) -> None:
            first, previous = np.empty((2, len(positions)), np.int32)
            open_sets, spread = np.empty(OPEN_SETS, np.int32), np.empty(len(positions))
            scratch = previous, open_sets, spread
            _complete_linkage(
                self.vectors(positions), chain[positions], radii[positions], first, *scratch
            )
            leader[positions] = positions[first]

        # Blocks end where chains do.
        starts = np.searchsorted(chain[chained], chain[chained[CHAINED_ROWS::CHAINED_ROWS]])
        self.runner.run(split_block, np.split(chained, np.unique(starts)))
        return leader


def _alike_pairs(sketches: np.ndarray, sort: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row with the most alike of the next few in one order, if their sketches nearly agree."""
    word = sketches[:, sort % SKETCH_WORDS]
    turn = 64 * SKETCH_WORDS // N_SORTS * (sort // SKETCH_WORDS)
    order = np.argsort(word << np.uint64(turn) | word >> np.uint64(-turn % 64)).astype(np.int32)
    step = np.zeros(len(order), np.int8)
    _steps_to_most_alike(sketches.take(order, axis=0), step)
    at = np.flatnonzero(step)
    return order[at], order[at + step[at]]


@kernel
def _steps_to_most_alike(sketches: np.ndarray, step: np.ndarray) -> None:
    for row in range(len(step)):
        fewest = MAX_DIFFERING_BITS + 1
        for ahead in range(1, min(WINDOW + 1, len(step) - row)):
            here, there = sketches[row], sketches[row + ahead]
            differing = count_bits(here[0] ^ there[0]) + count_bits(here[1] ^ there[1])
            if differing < fewest:
                fewest, step[row] = differing, ahead


@inlined
def _distance(vectors: np.ndarray, a: int, b: int) -> float:
    square = vectors.dtype.type(0)
    for feature in range(vectors.shape[1]):
        square += (vectors[a, feature] - vectors[b, feature]) ** 2
    return np.sqrt(square)


@inlined
def _is_near_all(
    vectors: np.ndarray, row: int, member: int, previous: np.ndarray, radius: float
) -> bool:
    for _ in range(COMPARED_MEMBERS):
        if member < 0:
            return True
        if _distance(vectors, row, member) > radius:
            return False
        member = previous[member]
    return False


@kernel
def _complete_linkage(
    vectors: np.ndarray,
    chain: np.ndarray,
    radii: np.ndarray,
    first: np.ndarray,
    previous: np.ndarray,
    open_sets: np.ndarray,
    spread: np.ndarray,
) -> None:
    """Each row joins a recent set of its chain whose members are all near it, or starts one.

    A set is named by its ``first`` row, from which ``previous`` leads through the other members.
    ``spread`` is their largest distance from the first.
    """
    n_sets = 0
    for row in range(len(chain)):
        if row and chain[row] != chain[row - 1]:
            n_sets = 0
        first[row], previous[row], spread[row], radius = row, -1, 0, radii[row]
        for slot in range(min(n_sets, OPEN_SETS)):
            leader = open_sets[slot]
            distance = _distance(vectors, row, leader)
            if distance + spread[leader] <= radius or (
                distance <= radius
                and _is_near_all(vectors, row, previous[leader], previous, radius)
            ):
                first[row], spread[leader] = leader, max(spread[leader], distance)
                previous[row], previous[leader] = previous[leader], row
                break
        if first[row] == row:
            open_sets[n_sets % OPEN_SETS] = row
            n_sets += 1
