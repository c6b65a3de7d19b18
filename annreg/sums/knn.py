"""The plain truncated sum over the neighbours that a FAISS index returns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from annreg.inputs.dataset import Dataset, Tags
from annreg.inputs.points import Points, read_rows
from annreg.runtime.runner import Runner, faiss_threads, spans, stop_if_cancelled
from annreg.sums.tally import Layout, Sums, Tally, sharpness_of

FLAT_ROWS = 20_000
TRAINING_ROWS = 100_000


def new_index(description: str, n_features: int) -> Any:
    import faiss

    try:
        return faiss.index_factory(n_features, description)
    except RuntimeError:
        raise ValueError(
            f"FAISS cannot make the index {description!r} for {n_features} features. "
            "Try 'Flat', 'HNSW32' or 'IVF1024,Flat'."
        ) from None


def inverted_lists(index: Any, n_features: int) -> int:
    """The number of cells in an inverted-file index, or in one of that description."""
    import faiss

    index = new_index(index, n_features) if isinstance(index, str) else index
    lists = faiss.try_extract_index_ivf(index) if isinstance(index, faiss.Index) else None
    if lists is None:
        raise ValueError(
            "method='approx' works over an inverted file, such as index='IVF1024,Flat'. "
            "For any other index, use method='knn'."
        )
    return int(lists.nlist)


def _fill(index: Any, points: Points, rng: np.random.Generator, runner: Runner) -> None:
    if not index.is_trained:
        sample = rng.choice(len(points), min(len(points), TRAINING_ROWS), replace=False)
        try:
            index.train(points.take(np.sort(sample)))
        except RuntimeError:
            raise ValueError(
                f"FAISS cannot train this index on {len(sample):,} rows. Use fewer cells."
            ) from None
    # A graph that is built in one pass cannot be added to.
    one_pass = any(kind in type(index).__name__ for kind in ("NSG", "NNDescent", "PiPNN"))
    blocks = spans(len(points), len(points) if one_pass else 65536)
    for rows in runner.watch(blocks, "Indexing", len(blocks)):
        index.add(points.take(rows))


def _index_from(description: str | None, points: Points, n_neighbors: int) -> Any:
    """An empty index whose search depth, unlike FAISS's default, suits a neighbour graph."""
    import faiss

    default = "Flat" if len(points) <= FLAT_ROWS else f"IVF{int(len(points) ** 0.5)},Flat"
    description = description or default
    index = new_index(description, points.n_features)
    if (lists := faiss.try_extract_index_ivf(index)) is not None:
        lists.nprobe = max(16, lists.nlist // 64)
        lists.cp.min_points_per_centroid, lists.cp.max_points_per_centroid = 1, 64
    elif hasattr(index, "hnsw"):
        index.hnsw.efSearch = max(64, 2 * n_neighbors)
    return index


@dataclass(frozen=True)
class KnnSums:
    index: Any
    in_callers_space: bool  # The index holds the caller's vectors, not centred and scaled ones.
    data: Dataset
    sigma: float
    layout: Layout
    new_points: Dataset | None = None

    @classmethod
    def build(
        cls,
        index: Any,
        data: Dataset,
        sigma: float,
        layout: Layout,
        rng: np.random.Generator,
        runner: Runner,
    ) -> "KnnSums":
        import faiss

        shape = len(data), data.points.n_features
        if index is None or isinstance(index, str):
            index = _index_from(index, data.points, layout.n_neighbors)
            with faiss_threads(runner.n_threads):
                _fill(index, data.points, rng, runner)
            return cls(index, False, data, sigma, layout)
        if not isinstance(index, faiss.Index):
            raise TypeError(f"index must be a FAISS index or a factory string, not {index!r}.")
        if (index.ntotal, index.d) != shape:
            raise ValueError(
                f"The index holds {index.ntotal:,} vectors of length {index.d}, but X is "
                f"{shape[0]:,} × {shape[1]}. Add all of X to it in order, or pass a factory string."
            )
        return cls(index, True, data, sigma, layout)

    def __call__(self, rows: np.ndarray) -> Sums:
        queries = self.new_points or self.data
        with faiss_threads(1):
            neighbors = self._search(queries, rows)
        squares = np.empty(neighbors.shape, self.layout.precision)
        for part in spans(len(rows), max(1, 2048 // max(1, neighbors.shape[1]))):
            near = self.data.points.take(neighbors[part].ravel(), squares.dtype)
            near = near.reshape(*neighbors[part].shape, queries.points.n_features)
            near -= queries.points.take(rows[part], squares.dtype)[:, None]
            squares[part] = np.einsum("ijk,ijk->ij", near, near)
        squares[neighbors < 0] = np.inf
        tally = tally_neighbors(neighbors, squares, self.data.tags, self.sigma, self.layout)
        return tally.finish(queries.tags.label[rows], self.sigma, self.layout)

    def _search(self, queries: Dataset, rows: np.ndarray) -> np.ndarray:
        """The nearest rows outside each query's own group, asking for more until enough."""
        vectors = self._vectors(queries.points, rows)
        tags, wanted = self.data.tags, self.layout.n_neighbors
        neighbors = np.full((len(rows), wanted), -1, np.int32)
        # FAISS cannot be interrupted in a thread, so a search of all the rows takes few queries.
        exhaustive = hasattr(self.index, "codes")
        most = max(16, int(3e10 / self.data.points.raw.size)) if exhaustive else 1024
        pending, asked = np.arange(len(rows)), wanted + 1
        while len(pending):
            short = []
            for part in spans(len(pending), max(1, min(most, (1 << 17) // asked))):
                stop_if_cancelled()
                at = pending[part]
                found = self.index.search(vectors[at], asked)[1]
                if found.max() >= len(self.data):
                    raise ValueError("The index's ids must be X's row numbers. Add X without ids.")
                own = queries.tags.take(rows[at, None])
                usable = (
                    (found >= 0) & (tags.group[found] != own.group) & (tags.copy[found] != own.copy)
                )
                first = np.argsort(~usable, axis=1, kind="stable")[:, :wanted]
                neighbors[at] = np.take_along_axis(np.where(usable, found, -1), first, axis=1)
                short.append(at[(usable.sum(axis=1) < wanted) & (found[:, -1] >= 0)])
            pending = np.concatenate(short)[: None if asked < len(self.data) else 0]
            asked = min(4 * asked, len(self.data))
        return neighbors

    def _vectors(self, points: Points, rows: np.ndarray) -> np.ndarray:
        if not self.in_callers_space:
            return points.take(rows)
        if points.metric == "cosine":
            return replace(points, centre=0 * points.centre).take(rows)
        return read_rows(points.raw, rows).astype(np.float32, copy=False)


def tally_neighbors(
    neighbors: np.ndarray, squares: np.ndarray, tags: Tags, sigma: float, layout: Layout
) -> Tally:
    """The sums over just these neighbours."""
    votes = np.where(neighbors >= 0, tags.vote[neighbors], 0)
    shift = np.min(squares, axis=1, where=votes > 0, initial=np.inf).astype(np.float64)
    query, rank = voters = np.nonzero(votes)
    weights = votes[voters] * np.exp(
        (shift[query] - squares[voters]) * sharpness_of(sigma, np.float64)
    )
    mass = np.zeros((len(neighbors), layout.n_classes))
    np.add.at(mass, (query, tags.label[neighbors[query, rank]]), weights)
    return Tally(mass, shift, squares, neighbors)
