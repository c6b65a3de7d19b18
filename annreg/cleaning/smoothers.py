"""Smoother views of numeric targets than the kernel sums: ridge regressions, out of fold."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from annreg.cleaning.cross_fitting import LinearFit, Moments, TrainingSample
from annreg.cleaning.discriminant import Discriminant
from annreg.cleaning.evidence import Queries, out_of_fold_scores
from annreg.cleaning.ridge import KernelRidge, solve_ridge
from annreg.runtime.runner import Runner


@dataclass(frozen=True)
class Penalties:
    linear: tuple[float, ...]  # for each feature, whose variance is about 1
    kernel: tuple[float, ...]

    def solve_linear(self, moments: Moments) -> LinearFit:
        return solve_ridge([each * len(moments.gram) for each in self.linear], moments)


@dataclass(frozen=True)
class Smoothers:
    penalties: Penalties
    linear: Discriminant  # for its features
    curved: KernelRidge

    @classmethod
    def fit(
        cls,
        training: TrainingSample,
        penalties: Penalties,
        rng: np.random.Generator,
        runner: Runner,
    ) -> Self:
        linear = Discriminant.fit(training, rng, runner, penalties.solve_linear)
        return cls(penalties, linear, KernelRidge.fit(training, rng, runner, penalties.kernel))

    def refit(self, training: TrainingSample, runner: Runner) -> Self:
        linear = self.linear.refit(training, self.penalties.solve_linear, runner)
        curved = self.curved.refit(training, self.penalties.kernel, runner)
        return type(self)(self.penalties, linear, curved)

    def predict(self, queries: Queries, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """penalty × row × column, the linear ones first."""
        views = (
            out_of_fold_scores(each, queries, rows, columns) for each in (self.linear, self.curved)
        )
        return np.concatenate(list(views))
