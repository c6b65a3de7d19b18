"""Making, filling and inspecting FAISS indexes."""

from typing import Any

import numpy as np

from annreg.inputs.points import Points
from annreg.runtime.blocks import batches
from annreg.runtime.runner import Runner
from annreg.runtime.threads import faiss_threads

FLAT_ROWS = 20_000  # Up to here, searching every row is as quick as building an index.
TRAINING_ROWS, TRAINING_ROWS_PER_CELL = 100_000, 64  # More hardly improves the centroids.
# FAISS's own search depths suit one neighbour; these suit a neighbour graph.
MIN_NPROBE, CELLS_PER_PROBE, MIN_EF_SEARCH = 16, 64, 64
ONE_PASS_GRAPHS = ("NSG", "NNDescent", "PiPNN")  # These cannot be added to.


def _from_description(description: str, n_features: int) -> Any:
    import faiss

    try:
        return faiss.index_factory(n_features, description)
    except RuntimeError:
        raise ValueError(
            f"FAISS cannot make the index {description!r} for {n_features} features. "
            "Try 'Flat', 'HNSW32' or 'IVF1024,Flat'."
        ) from None


def count_cells(index: Any, n_features: int) -> int:
    """The number of cells in an inverted-file index, or in one of that description."""
    import faiss

    index = _from_description(index, n_features) if isinstance(index, str) else index
    lists = faiss.try_extract_index_ivf(index) if isinstance(index, faiss.Index) else None
    if lists is None:
        raise ValueError(
            "method='approx' works over an inverted file, such as index='IVF1024,Flat'. "
            "For any other index, use method='knn'."
        )
    return int(lists.nlist)


def _set_search_depth(index: Any, n_neighbors: int) -> None:
    import faiss

    if (lists := faiss.try_extract_index_ivf(index)) is not None:
        lists.nprobe = max(MIN_NPROBE, lists.nlist // CELLS_PER_PROBE)
        lists.cp.min_points_per_centroid = 1  # Silences a warning about small data.
        lists.cp.max_points_per_centroid = TRAINING_ROWS_PER_CELL
    elif hasattr(index, "hnsw"):
        index.hnsw.efSearch = max(MIN_EF_SEARCH, 2 * n_neighbors)


def _fill(index: Any, points: Points, rng: np.random.Generator, runner: Runner) -> None:
    if not index.is_trained:
        sample = rng.choice(len(points), min(len(points), TRAINING_ROWS), replace=False)
        try:
            index.train(points.take(np.sort(sample)))
        except RuntimeError:
            raise ValueError(
                f"FAISS cannot train this index on {len(sample):,} rows. Use fewer cells."
            ) from None
    one_pass = any(kind in type(index).__name__ for kind in ONE_PASS_GRAPHS)
    blocks = [slice(None)] if one_pass else batches(len(points))
    for rows in runner.watch(blocks, "Indexing", len(blocks)):
        index.add(points.take(rows))


def build_index(
    description: str | None,
    points: Points,
    n_neighbors: int,
    rng: np.random.Generator,
    runner: Runner,
) -> Any:
    default = "Flat" if len(points) <= FLAT_ROWS else f"IVF{int(len(points) ** 0.5)},Flat"
    index = _from_description(description or default, points.n_features)
    _set_search_depth(index, n_neighbors)
    with faiss_threads(runner.n_threads):
        _fill(index, points, rng, runner)
    return index


def check_callers_index(index: Any, points: Points) -> None:
    import faiss

    if not isinstance(index, faiss.Index):
        raise TypeError(f"index must be a FAISS index or a factory string, not {index!r}.")
    if (index.ntotal, index.d) != (len(points), points.n_features):
        raise ValueError(
            f"The index holds {index.ntotal:,} vectors of length {index.d}, but X is "
            f"{len(points):,} × {points.n_features}. Add all of X to it in order, or pass a "
            "factory string."
        )
