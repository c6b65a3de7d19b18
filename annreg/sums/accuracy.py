"""Measuring approximate sums against exact ones."""

from dataclasses import dataclass

import numpy as np

from annreg.display import Table
from annreg.inputs.dataset import Tags
from annreg.runtime.runner import spans
from annreg.sums.knn import tally_neighbors
from annreg.sums.tally import Layout, Sums

CONFIDENCE = 0.99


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

    def table(self) -> tuple[str, list[tuple[str, str]]]:
        if self.method == "exact":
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


def row_errors(found: Sums, exact: Sums, n_classes: int) -> np.ndarray:
    if found.is_dense:
        return np.abs(found.share - exact.share).sum(axis=1, dtype=np.float64) / 2
    kept = abs(found.to_sparse(n_classes) - exact.to_sparse(n_classes)).sum(axis=1)
    return (kept + np.abs(found.share.sum(axis=1) - exact.share.sum(axis=1))) / 2


def neighbor_recall(found: Sums, exact: Sums) -> float:
    """A row that ties with the last true neighbour is as good as that neighbour."""
    wanted = exact.neighbors >= 0
    radius = np.max(exact.distances, axis=1, where=wanted, initial=0, keepdims=True)
    tied = np.abs(found.distances - radius) <= 1e-4 * radius
    right = (found.neighbors >= 0) & (_among(found.neighbors, exact.neighbors) | tied)
    return float(right.sum() / wanted.sum()) if wanted.any() else 1.0


def _among(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    offsets = np.arange(len(rows), dtype=np.int64)[:, None] << 32
    return np.isin(rows + offsets, others + offsets)


def _interval(errors: np.ndarray, rng: np.random.Generator) -> tuple[float, float]:
    """Gaffke's bounds. Most errors are tiny and a few large, which defeats the normal interval."""
    lows, highs = [], []
    for _ in range(20):
        weights = rng.standard_exponential((100, min(len(errors), 50_000) + 1))
        weights /= weights.sum(axis=1, keepdims=True)
        lows.append(weights[:, 1:] @ errors[: weights.shape[1] - 1])
        highs.append(lows[-1] + weights[:, 0])
    tail = (1 - CONFIDENCE) / 2
    return float(np.quantile(lows, tail)), float(np.quantile(highs, 1 - tail))


def _with_true_neighbors(
    method: str, found: Sums, exact: Sums, tags: Tags, sigma: float, layout: Layout
) -> Sums:
    """What the method would have returned after a perfect search."""
    seen = _among(exact.neighbors, found.neighbors) & (method != "knn")
    squares = exact.distances.astype(np.float64) ** 2
    tally = tally_neighbors(np.where(seen, -1, exact.neighbors), squares, tags, sigma, layout)
    missed = tally.finish(np.full(len(squares), -1), sigma, layout)
    if method == "knn":
        return missed
    with np.errstate(invalid="ignore"):
        weight = np.nan_to_num(
            np.exp(missed.log_total - np.logaddexp(missed.log_total, found.log_total))
        )
    mass = tally.mass * 0
    for sums, factor in ((missed, weight), (found, 1 - weight)):
        mass[np.arange(len(mass))[:, None], sums.kept_classes] += sums.share * factor[:, None]
    mixed = tally._replace(mass=mass).finish(np.full(len(mass), -1), sigma, layout)
    return mixed._replace(share=mixed.share * mass.sum(axis=1, keepdims=True))


def measure(
    method: str, found: Sums, exact: Sums, tags: Tags, sigma: float, layout: Layout
) -> Accuracy:
    errors = row_errors(found, exact, layout.n_classes)
    truncation = 0.0
    for part in spans(len(errors), layout.block_rows(4096)):
        ideal = _with_true_neighbors(
            method, found.take(part), exact.take(part), tags, sigma, layout
        )
        truncation += row_errors(ideal, exact.take(part), layout.n_classes).sum() / len(errors)
    mean = float(errors.mean())
    rng = np.random.default_rng(0)
    return Accuracy(
        method=method,
        n_rows=len(errors),
        mean_error=mean,
        mean_error_interval=_interval(rng.permutation(errors), rng),
        p99_error=float(np.quantile(errors, 0.99)),
        label_agreement=float(np.mean(found.top_class() == exact.top_class())),
        neighbor_recall=neighbor_recall(found, exact),
        search_error=max(mean - float(truncation), 0.0),
        truncation_error=min(float(truncation), mean),
    )
