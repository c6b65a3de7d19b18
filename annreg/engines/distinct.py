"""Sums over the distinct rows, for data that is largely copies. Any engine can do the summing."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse

from annreg.engines.base import MAX_BLOCK_ROWS, Engine, Partition, Problem
from annreg.engines.sums import KernelSums
from annreg.inputs.dataset import Dataset
from annreg.inputs.options import Effort
from annreg.inputs.targets import Targets
from annreg.runtime.blocks import PASS_ROWS, batches, gather, scatter, split_rows
from annreg.runtime.jit import kernel
from annreg.runtime.runner import Runner

MIN_ROWS = 2000  # Fewer are summed in less time than merging them takes.
# Merging pays once it halves the rows, or once the average row has this many copies: no cell could
# hold them apart.
MAX_DISTINCT_FRACTION, MANY_COPIES = 0.5, 1000


@dataclass(frozen=True)
class Merger:
    """Sets of identical rows that have one label, and that the same other rows may vouch for."""

    set_of_row: np.ndarray
    members: np.ndarray  # by set
    starts: np.ndarray

    @classmethod
    def if_worthwhile(cls, data: Dataset, row_hashes: np.ndarray) -> Self | None:
        if len(data) < MIN_ROWS or not _saves_work(_run_starts(np.sort(row_hashes))):
            return None
        label, _, group, _ = data.metadata
        keys = np.where(np.bincount(group)[group] > 1, group, -1), label, row_hashes
        members = np.lexsort(keys).astype(np.int32)
        starts = _run_starts(*(key[members] for key in keys))
        if not _saves_work(starts):
            return None
        set_of_row = np.empty_like(members)
        set_of_row[members] = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        return cls(set_of_row, members, starts)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def firsts(self) -> np.ndarray:
        return self.members[self.starts[:-1]]

    def merged(self, problem: Problem, runner: Runner) -> Problem:
        """With one row for each set, which casts all its votes."""
        data, firsts = problem.data, self.firsts
        blocks = batches(len(firsts), MAX_BLOCK_ROWS)
        parts = ([data.points.raw[firsts[block]]] for block in blocks)
        (raw,) = gather(len(firsts), blocks, parts, runner.workspace)
        votes = np.bincount(self.set_of_row, data.metadata.vote)
        metadata = data.metadata.take(firsts)._replace(vote=votes)
        targets = data.targets and self._mean_targets(data, votes)
        merged = Dataset(data.points.with_rows(raw), metadata, data.n_classes, targets)
        return replace(problem, data=merged)

    def _mean_targets(self, data: Dataset, set_votes: np.ndarray) -> Targets:
        """Only cleaning has targets. It keeps copies apart, so no row needs its own set's."""
        rows = data.voters
        sets, targets = self.set_of_row[rows], data.targets_of(rows).matrix(data.n_classes)
        parts = data.metadata.vote[rows] / set_votes[sets], (sets, np.arange(len(rows)))
        return Targets.of(scipy.sparse.csr_array(parts, (len(self), len(rows))) @ targets)


def _run_starts(*keys: np.ndarray) -> np.ndarray:
    """Where each run of equal keys starts, and where the last one ends."""
    changes = np.logical_or.reduce([key[1:] != key[:-1] for key in keys])
    return np.flatnonzero(np.concatenate([[True], changes, [True]]))


def _saves_work(starts: np.ndarray) -> bool:
    sizes, n_rows = np.diff(starts), starts[-1]
    return len(sizes) <= MAX_DISTINCT_FRACTION * n_rows or sizes @ sizes >= MANY_COPIES * n_rows


@kernel
def _list_members(
    merger: tuple[np.ndarray, np.ndarray],
    own: tuple[np.ndarray, np.ndarray],
    near_sets: tuple[np.ndarray, np.ndarray],
    near_rows: tuple[np.ndarray, np.ndarray],
) -> None:
    """The rows of the query's own set, unless that is -1, and then those of the nearest sets."""
    (members, starts), (own_row, own_set), (neighbors, distances) = merger, own, near_rows
    for query in range(len(neighbors)):
        n_listed = 0
        for rank in range(-1, neighbors.shape[1]):
            each = own_set[query] if rank < 0 else near_sets[0][query, rank]
            for row in members[starts[each] : starts[each + 1]] if each >= 0 else members[:0]:
                if n_listed == neighbors.shape[1]:
                    break
                if row != own_row[query]:
                    neighbors[query, n_listed] = row
                    distances[query, n_listed] = 0 if rank < 0 else near_sets[1][query, rank]
                    n_listed += 1


def _with_own_copies(sums: KernelSums, label: np.ndarray, votes: np.ndarray) -> KernelSums:
    """Adds votes for each row's own label, from a distance of 0."""
    rows = np.flatnonzero(votes > 0)
    log_total = np.logaddexp(sums.log_total[rows], np.log(votes[rows]))
    share = np.exp(np.log(votes[rows]) - log_total)
    sums.log_total[rows] = log_total
    sums.proba[rows] *= (1 - share)[:, None]
    sums.own_proba[rows] = sums.own_proba[rows] * (1 - share) + share
    place = label[rows]
    if not sums.is_dense:  # The label takes the lightest class's place, if it has none.
        is_own = sums.columns[rows] == label[rows, None]
        place = np.where(is_own, -1, sums.proba[rows]).argmin(axis=1)
        gains = sums.own_proba[rows] >= sums.proba[rows, place]
        rows, place = rows[gains], place[gains]
        sums.columns[rows, place] = label[rows]
    sums.proba[rows, place] = sums.own_proba[rows]
    return sums


@dataclass(frozen=True)
class DistinctRowsEngine(Engine):
    merger: Merger
    inner: Engine  # of the merged problem

    @property
    def method(self) -> str:  # type: ignore[override]
        return self.inner.method

    @property
    def has_error(self) -> bool:  # type: ignore[override]
        return self.inner.has_error

    def leave_one_out(self, runner: Runner) -> KernelSums:
        sums, set_of_row = self.inner.leave_one_out(runner), self.merger.set_of_row
        blocks = split_rows(
            np.arange(len(set_of_row)), self.problem.layout.block_rows(MAX_BLOCK_ROWS)
        )
        parts = runner.map(lambda rows: self._of_rows(sums.take(set_of_row[rows]), rows), blocks)
        return KernelSums(*gather(len(set_of_row), blocks, parts, runner.workspace))

    def sums_of(self, rows: np.ndarray, runner: Runner) -> KernelSums:
        sets, place = np.unique(self.merger.set_of_row[rows], return_inverse=True)
        return self._of_rows(self.inner.sums_of(sets, runner).take(place), rows)

    def predict(self, queries: Dataset, runner: Runner, with_neighbors: bool = True) -> KernelSums:
        nobody = np.full(len(queries), -1)
        return self._with_members(
            self.inner.predict(queries, runner, with_neighbors), nobody, nobody
        )

    def after_perfect_search(self, sums: KernelSums, exact: KernelSums) -> KernelSums:
        return replace(self.inner, problem=self.problem).after_perfect_search(sums, exact)

    @property
    def partition(self) -> Partition | None:
        own = self.inner.partition
        return own and own._replace(first_cells=own.first_cells[self.merger.set_of_row])

    @property
    def effort(self) -> Effort | None:
        return self.inner.effort

    def with_more_effort(self, reach: float, resolution: float) -> Self:
        return replace(self, inner=self.inner.with_more_effort(reach, resolution))

    def sums_and_cost(self, rows: np.ndarray) -> tuple[KernelSums, float]:
        """The cost is that of a distinct row."""
        sums, cost = self.inner.sums_and_cost(self.merger.set_of_row[rows])
        return self._of_rows(sums, rows), cost

    def refine(self, sums: KernelSums, rows: np.ndarray, factor: float, runner: Runner) -> None:
        blocks = split_rows(rows[np.argsort(self.merger.set_of_row[rows])], PASS_ROWS)
        careful = self.for_suspects(factor)
        scatter(sums, blocks, (careful.sums_of(block, runner) for block in blocks))

    def _of_rows(self, sums: KernelSums, rows: np.ndarray) -> KernelSums:
        """From the sums of these rows' sets, which it takes over."""
        merger, metadata = self.merger, self.problem.data.metadata
        sets = merger.set_of_row[rows]
        first = merger.members[merger.starts[sets]]
        last = merger.members[merger.starts[sets + 1] - 1]
        copies_vouch = metadata.may_vouch(first, metadata.take(last))
        votes = (self.inner.problem.data.metadata.vote[sets] - metadata.vote[rows]) * copies_vouch
        sums = _with_own_copies(sums, metadata.label[rows], votes)
        return self._with_members(sums, rows, np.where(copies_vouch, sets, -1))

    def _with_members(self, sums: KernelSums, rows: np.ndarray, own_sets: np.ndarray) -> KernelSums:
        neighbors = np.full(sums.neighbors.shape, -1, np.int32)
        distances = np.full(sums.distances.shape, np.inf, sums.distances.dtype)
        merger = self.merger.members, self.merger.starts
        own = rows.astype(np.intp), own_sets.astype(np.intp)
        _list_members(merger, own, (sums.neighbors, sums.distances), (neighbors, distances))
        return sums._replace(neighbors=neighbors, distances=distances)
