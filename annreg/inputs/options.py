"""The options that every entry point shares, checked before any work starts."""

import math
import os
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np

from annreg import defaults
from annreg.runtime.runner import Runner
from annreg.runtime.workspace import Workspace, parse_memory

SEED_LIMIT = 2**31  # RandomState draws a C long, which has 32 bits on Windows.


class Effort(NamedTuple):
    """How hard ``method="approx"`` works on each row."""

    reach: float
    """About how many rows, in its nearest cells, a typical query takes whatever they weigh."""
    resolution: float
    """A row that seems to hold 1/resolution of the sum is taken; lighter ones are sampled."""


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_count(name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_threshold(threshold: float) -> None:
    if not 0 <= threshold <= 1:
        raise ValueError(f"threshold must lie between 0 and 1, not {threshold!r}.")


def _is_positive(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) < math.inf


def check_copy_distance(distance: Any) -> None:
    if distance is not None and distance != 0 and not _is_positive(distance):
        raise ValueError(f"copy_distance must be a finite number of at least 0, not {distance!r}.")


@dataclass(frozen=True)
class Options:
    """See :func:`annreg.loo_posterior` for their meaning."""

    sigma: float | str = defaults.SIGMA
    metric: str = defaults.METRIC
    method: str = defaults.METHOD
    tolerance: float = defaults.TOLERANCE
    n_neighbors: int = defaults.N_NEIGHBORS
    index: Any = None
    effort: Effort | None = None
    copy_distance: float | None = None
    unlabelled: Any = defaults.UNLABELLED
    random_state: Any = defaults.RANDOM_STATE
    n_jobs: int | None = None
    progress: bool | None = None
    memory_limit: float | str | None = None
    scratch_dir: str | os.PathLike[str] | None = None
    checkpoint: str | os.PathLike[str] | None = None
    client: Any = None

    @classmethod
    def among(cls, arguments: dict[str, Any]) -> Self:
        """The options among a public function's arguments."""
        return cls(**{f.name: arguments[f.name] for f in fields(cls) if f.name in arguments})

    def __post_init__(self) -> None:
        check_choice("metric", self.metric, (*defaults.METRICS, "auto"))
        check_choice("method", self.method, defaults.METHODS)
        check_count("n_neighbors", self.n_neighbors)
        if not _is_positive(self.sigma) and str(self.sigma) not in defaults.SIGMA_RULES:
            raise ValueError(
                f"sigma must be 'auto', 'paper' or a positive finite number, not {self.sigma!r}."
            )
        if not _is_positive(self.tolerance) or self.tolerance >= 1:
            raise ValueError(
                f"tolerance must lie between 0 and 1, not {self.tolerance!r}. "
                "For no error at all, use method='exact'."
            )
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or not self.n_jobs):
            raise ValueError(f"n_jobs must be a thread count, or -1 for all, not {self.n_jobs!r}.")
        if self.effort is not None and not (
            np.shape(self.effort) == (2,) and all(map(_is_positive, self.effort))
        ):
            raise ValueError(f"effort must be Effort(reach, resolution), not {self.effort!r}.")
        check_copy_distance(self.copy_distance)
        if self.index is not None and self.method == "exact":
            raise ValueError("method='exact' uses no index. Omit index, or use method='knn'.")

    def draw_seed(self) -> int:
        if isinstance(self.random_state, Integral):
            check_count("random_state", self.random_state, least=0)
        if isinstance(self.random_state, np.random.RandomState):
            return int(self.random_state.randint(SEED_LIMIT))
        return int(np.random.default_rng(self.random_state).integers(SEED_LIMIT))

    def resources(self) -> "Options":
        """Only what bounds the threads and memory of this machine."""
        return Options(
            n_jobs=self.n_jobs, memory_limit=self.memory_limit, scratch_dir=self.scratch_dir
        )

    def count_threads(self) -> int:
        if (n_jobs := int(self.n_jobs or -1)) > 0:
            return n_jobs
        import joblib  # Its count honours container quotas and CPU affinity.

        return max(1, joblib.cpu_count() + 1 + n_jobs)

    def runner(self) -> Runner:
        workspace = Workspace(parse_memory(self.memory_limit), self.scratch_dir)
        return Runner(self.count_threads(), workspace, self.progress, self.client)
