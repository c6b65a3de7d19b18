"""Finding out what an index that the caller built holds, by searching it for a sample of X.

FAISS records only whether it compares by L2 or by inner product, and not how the rows were scaled.
A wrapped or quantised index cannot give its rows back, but every index can be searched.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from annreg.defaults import METRICS
from annreg.engines.exact.engine import nearest_neighbors
from annreg.engines.faiss_index import search
from annreg.inputs.dataset import Dataset, RowMetadata
from annreg.inputs.points import Points, pairwise_squares, points_for, squared_norms
from annreg.inputs.reading import FeatureSummary, row_blocks
from annreg.runtime.runner import Runner

# Enough to tell recalls apart that differ by a few percent. A row asks for no more than a tenth of
# the data, so that chance finds little.
SAMPLE_ROWS, N_RESULTS, ROWS_PER_RESULT = 256, 16, 10
TIED_SQUARE = 1e-3  # Relative, to allow for float32 products and float16 storage.
COPY_SQUARE = 1e-4  # of the usual squared distance: a row this near stands for the query itself
# A first result is some other row if the index gives it less than this part of its true square.
LEAST_CLAIM = 0.5
MAX_MISPLACED = 0.015  # of the sample. Fewer wrong rows add less than the default tolerance.
# Even a coarse index leads most rows to themselves, or to the nearest quarter of the data.
MIN_LOCATED, NEAR_QUANTILE = 0.5, 0.25
MAX_LENGTH_SPREAD = 0.01  # Up to this relative deviation, inner products rank as distances do.
TIED_RECALL = 0.005  # Within it, the plainer metric wins.
# A metric is refused if another's recall is higher by this much, and by so many standard errors.
RECALL_GAP, GAP_STANDARD_ERRORS = 0.05, 4
ROWS_OF = {"euclidean": "X as it is", "cosine": "unit rows", "standardized": "standardized rows"}


class LocatedIndex(NamedTuple):
    """A FAISS index, with the points as it holds them. Queries must be placed the same way."""

    index: Any
    space: Points


@dataclass(frozen=True)
class _Trial:
    """What the index answers if the sampled rows are placed in one space."""

    space: Points
    rows: np.ndarray
    queries: np.ndarray
    scores: np.ndarray  # the index's own squared distances or inner products
    results: np.ndarray
    squares: np.ndarray  # true, to the results; infinite where there is none

    def recalls(self, radii: np.ndarray) -> np.ndarray:
        """For each row, the share of results within its squared radius."""
        return np.mean(self.squares <= radii[:, None] * (1 + TIED_SQUARE), axis=1)

    def has_equal_lengths(self) -> bool:
        lengths = np.sqrt(squared_norms(self.queries))
        lengths = lengths[lengths > 0]
        return not len(lengths) or lengths.std() <= MAX_LENGTH_SPREAD * lengths.mean()

    def product_misfit(self) -> float:
        """How far the scores are from the inner products in this space, relative to their size."""
        query, rank = np.nonzero(self.results >= 0)
        others = self.space.take(self.results[query, rank], np.float64)
        products = np.einsum("ij,ij->i", self.queries[query], others)
        scores = self.scores[query, rank]
        size = np.abs(scores).sum(dtype=np.float64)
        return float(np.abs(scores - products).sum() / size) if size else np.inf

    def holds_rows_in_order(self, by_product: bool) -> bool:
        """An approximate index may miss rows, but it does not put another row in a row's place."""
        centred = self.queries - self.queries.mean(axis=0)
        by_chance = np.maximum(pairwise_squares(centred, centred), 0)
        finds_itself = (self.results == self.rows[:, None]).any(axis=1)
        finds_itself |= self.squares[:, 0] <= COPY_SQUARE * by_chance.mean()
        is_near = self.squares < np.quantile(by_chance, NEAR_QUANTILE, axis=1, keepdims=True)

        claimed = self.scores[:, 0]
        if by_product:
            claimed = 2 * (squared_norms(self.queries) - claimed)
        # Many rows can share one coarse code, and crowd each other out of the results.
        is_crowded = self.scores[:, 0] == self.scores[:, 1]
        has_impostor = (self.results[:, 0] >= 0) & (claimed < LEAST_CLAIM * self.squares[:, 0])
        is_misplaced = has_impostor & ~finds_itself & ~is_crowded
        is_located = finds_itself | (2 * is_near.sum(axis=1) > is_near.shape[1])
        return is_located.mean() >= MIN_LOCATED and is_misplaced.mean() <= MAX_MISPLACED


def _check_kind_and_shape(index: Any, raw: np.ndarray) -> None:
    import faiss

    if not isinstance(index, faiss.Index):
        raise TypeError(f"index must be a FAISS index or a factory string, not {index!r}.")
    if (index.ntotal, index.d) != raw.shape:
        raise ValueError(
            f"The index holds {index.ntotal:,} vectors of length {index.d}, but X is "
            f"{len(raw):,} × {raw.shape[1]}. Add all of X to it in order, or pass a factory string."
        )
    if index.metric_type not in (faiss.METRIC_L2, faiss.METRIC_INNER_PRODUCT):
        raise ValueError(
            f"The index has FAISS's metric_type {index.metric_type}, which matches no metric here. "
            "Build it with METRIC_L2, or with METRIC_INNER_PRODUCT on unit rows."
        )


def _spaces(points: Points, runner: Runner) -> list[Points]:
    """How a caller may have placed the rows, in the metric's own units: as they are, or centred."""
    plain = replace(points.uncentred(), scale=points.scale * points.unit_length, unit_length=1.0)
    unscaled = replace(plain, scale=np.ones_like(plain.scale))
    totals = runner.map(
        lambda rows: unscaled.take(rows, np.float64).sum(axis=0), row_blocks(points.raw)
    )
    return [plain, replace(plain, centre=np.sum(list(totals), axis=0) / len(points))]


def _try(index: Any, rows: np.ndarray, n_results: int, space: Points) -> _Trial:
    queries = space.take(rows, np.float64)
    scores, results = search(index, queries.astype(np.float32), n_results)
    squares = np.column_stack(
        [squared_norms(space.take(np.maximum(rank, 0), np.float64) - queries) for rank in results.T]
    )
    return _Trial(space, rows, queries, scores, results, np.where(results < 0, np.inf, squares))


def _true_radii(points: Points, rows: np.ndarray, n_results: int, runner: Runner) -> np.ndarray:
    """The squared distance within which each row has that many rows, itself included."""
    own = np.arange(len(points), dtype=np.int32)
    data = Dataset(points, RowMetadata(own, np.zeros(len(points)), own, own), 1)
    distances = nearest_neighbors(data, rows, n_results - 1, runner)[1]
    return (distances[:, -1].astype(np.float64) * points.unit_length) ** 2


def _require_equal_lengths(trials: list[_Trial]) -> None:
    if not min(trials, key=_Trial.product_misfit).has_equal_lengths():
        raise ValueError(
            "The index compares inner products of rows that differ in length, so it does not find "
            "the nearest rows in any metric. Add unit rows to it (faiss.normalize_L2) for "
            "metric='cosine', or build it with METRIC_L2."
        )


def _is_clearly_lower(recalls: np.ndarray, others: np.ndarray) -> bool:
    gaps = others - recalls
    return gaps.mean() > max(RECALL_GAP, GAP_STANDARD_ERRORS * gaps.std() / np.sqrt(len(gaps)))


def locate(
    index: Any, metric: str, raw: np.ndarray, summary: FeatureSummary, runner: Runner
) -> LocatedIndex:
    """Raises unless the index holds X in order, and in ``metric`` if that is not "auto"."""
    import faiss

    _check_kind_and_shape(index, raw)
    rng = np.random.default_rng(0)  # The answer must not depend on the job's seed.
    rows = rng.choice(len(raw), min(len(raw), SAMPLE_ROWS), replace=False)
    n_results = min(max(len(raw) // ROWS_PER_RESULT, 2), N_RESULTS)
    points = {name: points_for(raw, name, summary, runner) for name in METRICS}
    spaces = [space for each in points.values() for space in _spaces(each, runner)]
    trials = list(runner.map(partial(_try, index, rows, n_results), spaces))
    by_product = index.metric_type == faiss.METRIC_INNER_PRODUCT
    if by_product:
        _require_equal_lengths(trials)

    radii = {name: _true_radii(points[name], rows, n_results, runner) for name in METRICS}

    def recalls(trial: _Trial) -> np.ndarray:
        return trial.recalls(radii[trial.space.metric])

    def plainest_best(among: list[_Trial]) -> _Trial:
        highest = max(recalls(trial).mean() for trial in among)
        return next(trial for trial in among if recalls(trial).mean() >= highest - TIED_RECALL)

    best = plainest_best([trial for trial in trials if not by_product or trial.has_equal_lengths()])
    if not best.holds_rows_in_order(by_product):
        raise ValueError(
            "Searching the index for rows of X leads to other rows: it holds them in another "
            "order, under other ids, or holds other vectors. Add X to it in order, as it is, as "
            "unit rows or standardized, or pass a factory string."
        )
    if metric == "auto":
        return LocatedIndex(index, best.space)
    asked = plainest_best([trial for trial in trials if trial.space.metric == metric])
    if _is_clearly_lower(recalls(asked), recalls(best)):
        raise ValueError(
            f"The metric is {metric!r}, but the index holds {ROWS_OF[best.space.metric]}: it finds "
            f"{recalls(best).mean():.0%} of the {best.space.metric} neighbours and "
            f"{recalls(asked).mean():.0%} of the {metric} ones. Pass "
            f"metric={best.space.metric!r}, or build the index on {ROWS_OF[metric]}."
        )
    return LocatedIndex(index, asked.space)
