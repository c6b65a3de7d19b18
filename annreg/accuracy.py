"""Measuring an engine's sums against exact ones."""

from dataclasses import dataclass

import numpy as np

from annreg.arrays import is_among
from annreg.display import Table, TitledRows
from annreg.engines.base import MAX_BLOCK_ROWS, Engine
from annreg.engines.sums import KernelSums
from annreg.runtime.blocks import batches

CONFIDENCE = 0.99
TIED_DISTANCE = 1e-4  # Relative; the engines round distances differently.
# 2,000 draws put ten in each tail. They are made in batches, and on few enough rows, to stay small.
INTERVAL_BATCHES, INTERVAL_BATCH_DRAWS, INTERVAL_ROWS = 20, 100, 50_000


@dataclass(frozen=True, repr=False)
class Accuracy(Table):
    """The error of a posterior on randomly drawn rows. All zero for exact sums.

    A row's error is its total-variation distance from the exact posterior.
    """

    method: str
    n_rows: int = 0
    mean_error: float = 0.0
    mean_error_interval: tuple[float, float] = (0.0, 0.0)
    """Holds the mean over all rows with 99% confidence."""
    p99_error: float = 0.0
    label_agreement: float = 1.0
    """Share of rows whose most probable class is the exact one."""
    neighbor_recall: float = 1.0
    search_error: float = 0.0
    """The part of the mean error that finding every true neighbour would remove."""
    truncation_error: float = 0.0
    """The rest: from leaving out, or estimating, the rows beyond the neighbours."""

    def table(self) -> TitledRows:
        if not self.n_rows:
            return "Exact sums", [("mean error", "0 (nothing was approximated)")]
        low, high = self.mean_error_interval
        return f"Method {self.method!r} against exact sums, on {self.n_rows:,} rows", [
            (
                "mean error",
                f"{self.mean_error:.4f} ({CONFIDENCE:.0%} interval {low:.4f} to {high:.4f})",
            ),
            ("  from search", f"{self.search_error:.4f}"),
            ("  from truncation", f"{self.truncation_error:.4f}"),
            ("p99 error", f"{self.p99_error:.4f}"),
            ("label agreement", f"{self.label_agreement:.1%}"),
            ("neighbour recall", f"{self.neighbor_recall:.1%}"),
        ]


def row_errors(sums: KernelSums, exact: KernelSums, n_classes: int) -> np.ndarray:
    if sums.is_dense:
        return np.abs(sums.proba - exact.proba).sum(axis=1, dtype=np.float64) / 2
    in_kept_classes = abs(sums.to_sparse(n_classes) - exact.to_sparse(n_classes)).sum(axis=1)
    in_the_rest = np.abs(sums.proba.sum(axis=1) - exact.proba.sum(axis=1))
    return (in_kept_classes + in_the_rest) / 2


def neighbor_recall(sums: KernelSums, exact: KernelSums) -> float:
    """A row that ties with the last true neighbour is as good as that neighbour."""
    wanted = exact.neighbors >= 0
    radius = np.max(exact.distances, axis=1, where=wanted, initial=0, keepdims=True)
    tied = np.abs(sums.distances - radius) <= TIED_DISTANCE * radius
    right = (sums.neighbors >= 0) & (is_among(sums.neighbors, exact.neighbors) | tied)
    return float(right.sum() / wanted.sum()) if wanted.any() else 1.0


def _mean_interval(errors: np.ndarray) -> tuple[float, float]:
    """Gaffke's bounds. Most errors are tiny and a few large, which defeats the normal interval."""
    rng = np.random.default_rng(0)
    errors = rng.permutation(errors)[:INTERVAL_ROWS]
    lows, highs = [], []
    for _ in range(INTERVAL_BATCHES):
        # Dirichlet weights over the errors and one unseen row, whose error may be 0 or 1.
        weights = rng.standard_exponential((INTERVAL_BATCH_DRAWS, len(errors) + 1))
        weights /= weights.sum(axis=1, keepdims=True)
        lows.append(weights[:, 1:] @ errors)
        highs.append(lows[-1] + weights[:, 0])
    tail = (1 - CONFIDENCE) / 2
    return float(np.quantile(lows, tail)), float(np.quantile(highs, 1 - tail))


def _truncation_error(engine: Engine, sums: KernelSums, exact: KernelSums) -> float:
    layout, total = engine.problem.layout, 0.0
    for rows in batches(sums.n_rows, layout.block_rows(MAX_BLOCK_ROWS)):
        ideal = engine.after_perfect_search(sums.take(rows), exact.take(rows))
        total += float(row_errors(ideal, exact.take(rows), layout.n_classes).sum())
    return total / sums.n_rows


def measure_accuracy(engine: Engine, sums: KernelSums, exact: KernelSums) -> Accuracy:
    """From the engine's sums of randomly drawn rows, and the exact sums of the same rows."""
    errors = row_errors(sums, exact, engine.problem.layout.n_classes)
    mean, truncation = float(errors.mean()), _truncation_error(engine, sums, exact)
    return Accuracy(
        method=engine.method,
        n_rows=len(errors),
        mean_error=mean,
        mean_error_interval=_mean_interval(errors),
        p99_error=float(np.quantile(errors, 0.99)),
        label_agreement=float(np.mean(sums.top_class() == exact.top_class())),
        neighbor_recall=neighbor_recall(sums, exact),
        search_error=max(mean - truncation, 0.0),
        truncation_error=min(truncation, mean),
    )
