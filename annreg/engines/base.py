"""What every engine offers. ``tests/test_engines.py`` holds each of them to it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from annreg.engines.sums import KernelSums, SumsLayout
from annreg.inputs.dataset import Dataset
from annreg.inputs.options import Effort, Options
from annreg.inputs.reading import FeatureSummary
from annreg.runtime.blocks import Rows, gather
from annreg.runtime.runner import Runner

MAX_BLOCK_ROWS = 4096  # A lost or interrupted block costs under a second.
BLOCKS_PER_JOB = 16  # Small jobs are cut finer, so that the threads finish together.


@dataclass(frozen=True)
class Problem:
    """The sums that are wanted, however they are computed."""

    data: Dataset
    sigma: float  # in the squared units of the data's points
    layout: SumsLayout

    def without_neighbors(self) -> Self:
        """With the one that a layout needs."""
        return replace(self, layout=self.layout._replace(n_neighbors=1))


class IndexBytes(NamedTuple):
    """What an engine's index takes for each row."""

    resident: int = 0
    spillable: int = 0  # may go to scratch files


class Partition(NamedTuple):
    """The rows' cells: the slow part of an inverted file, from which the rest is quickly made."""

    axes: np.ndarray
    centroids: np.ndarray
    spread: np.ndarray  # of each cell
    first_cells: np.ndarray  # of each row


@dataclass(frozen=True)
class Engine(ABC):
    """Built once for a problem, it then answers any queries.

    A query's sums depend on that query alone, not on the others or on the threads.
    """

    method: ClassVar[str]
    """The name that users know it by."""
    has_error: ClassVar[bool] = True
    """Whether its sums can differ from the true ones by more than rounding."""

    problem: Problem

    @classmethod
    def build(
        cls, problem: Problem, options: Options, rng: np.random.Generator, runner: Runner
    ) -> Self:
        """An engine with an index makes it here."""
        return cls(problem)

    @classmethod
    def settle_options(
        cls, options: Options, raw: np.ndarray, summary: FeatureSummary, runner: Runner
    ) -> Options:
        """The options to plan and ``build`` with, where the engine leaves less choice than they."""
        return options

    @classmethod
    def index_bytes(cls, n_features: int, options: Options) -> IndexBytes:
        return IndexBytes()

    @abstractmethod
    def leave_one_out(self, runner: Runner) -> KernelSums:
        """The sums of every row of the data."""

    @abstractmethod
    def sums_of(self, rows: np.ndarray, runner: Runner) -> KernelSums:
        """The same for a sample of the rows, in the order given."""

    @abstractmethod
    def predict(self, queries: Dataset, runner: Runner, with_neighbors: bool = True) -> KernelSums:
        """The sums at new points. Without ``with_neighbors``, it may list fewer neighbours."""

    def after_perfect_search(self, sums: KernelSums, exact: KernelSums) -> KernelSums:
        """What ``sums`` would have been if it had found the neighbours that ``exact`` lists."""
        return sums

    @property
    def partition(self) -> Partition | None:
        return None

    @property
    def effort(self) -> Effort | None:
        """None for an engine whose error cannot be traded for time.

        An engine that has an effort also implements ``with_more_effort``, ``sums_and_cost`` and
        ``refine``.
        """
        return None

    def with_more_effort(self, reach: float, resolution: float) -> Self:
        """With the parts of its effort multiplied by these factors."""
        return self

    def for_suspects(self, factor: float) -> Self:
        """A missed neighbour can turn a verdict, where sampling noise only nudges it."""
        return self.with_more_effort(factor, factor**0.5)

    def sums_and_cost(self, rows: np.ndarray) -> tuple[KernelSums, float]:
        """``sums_of`` in the calling thread, and a query's mean cost in nanoseconds."""
        raise NotImplementedError(f"Method {self.method!r} has no effort to tune.")

    def refine(self, sums: KernelSums, rows: np.ndarray, factor: float, runner: Runner) -> None:
        """Replace these rows of the leave-one-out ``sums``, by those of ``for_suspects``."""
        return


def block_size(n_queries: int, at_least: int) -> int:
    return min(max(n_queries // BLOCKS_PER_JOB, at_least), MAX_BLOCK_ROWS)


def run_blocks(
    function: Callable[[Any], KernelSums],
    blocks: Sequence[Rows],
    n_rows: int,
    runner: Runner,
    title: str = "Kernel sums",
    places: Sequence[Rows] | None = None,
) -> KernelSums:
    """Each block's sums, stored at its rows or else at its ``places``."""
    results = runner.stage(function, blocks, title)
    return KernelSums(*gather(n_rows, places or blocks, results, runner.workspace))
