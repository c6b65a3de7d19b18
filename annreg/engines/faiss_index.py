"""Making, filling, searching and inspecting FAISS indexes."""

from functools import partial
from typing import Any

import numpy as np

from annreg.engines.faiss_threads import faiss_threads
from annreg.inputs.points import Points
from annreg.runtime.blocks import batches
from annreg.runtime.runner import Runner

FLAT_ROWS = 20_000  # Up to here, searching every row is as quick as building an index.
TRAINING_ROWS, TRAINING_ROWS_PER_CELL = 100_000, 64  # More hardly improves the centroids.
# FAISS's own search depths suit one neighbour; these suit a neighbour graph.
MIN_NPROBE, CELLS_PER_PROBE, MIN_EF_SEARCH = 16, 64, 64
REFINED_CANDIDATES = 4  # for each result. At FAISS's 1, refining could only reorder the results.
ADDED_ROWS = 16384  # at a time, since Ctrl-C has to wait for FAISS
ONE_PASS_GRAPHS = ("NSG", "NNDescent", "PiPNN")  # These cannot be added to.


def _from_description(description: str, n_features: int) -> Any:
    import faiss

    try:
        with faiss_threads(1):
            return faiss.index_factory(n_features, description)
    except RuntimeError:
        raise ValueError(
            f"FAISS cannot make the index {description!r} for {n_features} features. "
            "Try 'Flat', 'HNSW32' or 'IVF1024,Flat'."
        ) from None


def _layers(index: Any) -> list[Any]:
    """The index, what it wraps, and so on inwards. They last only as long as ``index`` does."""
    import faiss

    layer = faiss.downcast_index(index)
    inner = getattr(layer, "index", None) or getattr(layer, "base_index", None)
    return [layer] if inner is None else [layer, *_layers(inner)]


def is_exhaustive(index: Any) -> bool:
    """Whether it compares each query with every row."""
    return hasattr(_layers(index)[-1], "codes")


def search(index: Any, queries: np.ndarray, n_results: int) -> tuple[np.ndarray, np.ndarray]:
    """The index's scores and row numbers, best first, computed in the calling thread."""
    with faiss_threads(1):
        scores, rows = index.search(queries, n_results)
    if rows.max() >= index.ntotal:
        raise ValueError("The index's ids must be X's row numbers. Add X without ids.")
    return scores, rows


def count_cells(index: Any, n_features: int) -> int:
    """The number of cells in an inverted-file index, or in one of that description."""
    import faiss

    index = _from_description(index, n_features) if isinstance(index, str) else index
    lists = _layers(index)[-1] if isinstance(index, faiss.Index) else None
    if not isinstance(lists, faiss.IndexIVF):
        raise ValueError(
            "method='approx' works over an inverted file, such as index='IVF1024,Flat'. "
            "For any other index, use method='knn'."
        )
    return int(lists.nlist)


def _set_search_depth(index: Any, n_results: int) -> None:
    import faiss

    for layer in _layers(index):
        depth = max(MIN_EF_SEARCH, 2 * n_results)
        if isinstance(layer, faiss.IndexRefine):
            layer.k_factor = REFINED_CANDIDATES
            n_results *= REFINED_CANDIDATES
        elif isinstance(layer, faiss.IndexIVF):
            layer.nprobe = max(MIN_NPROBE, layer.nlist // CELLS_PER_PROBE)
            layer.cp.min_points_per_centroid = 1  # Silences a warning about small data.
            layer.cp.max_points_per_centroid = TRAINING_ROWS_PER_CELL
            _set_search_depth(layer.quantizer, layer.nprobe)
        elif isinstance(layer, faiss.IndexHNSW):
            layer.hnsw.efSearch = depth
        elif isinstance(layer, faiss.IndexNSG):
            layer.nsg.search_L = depth


def _train(index: Any, points: Points, n_threads: int, rows: np.ndarray) -> None:
    try:
        with faiss_threads(n_threads):
            index.train(points.take(rows))
    except RuntimeError:
        raise ValueError(
            f"FAISS cannot train this index on {len(rows):,} rows. Use fewer cells."
        ) from None


def _add(index: Any, points: Points, n_threads: int, rows: slice) -> None:
    with faiss_threads(n_threads):
        if hasattr(index, "id_map"):
            index.add_with_ids(points.take(rows), np.arange(rows.start, rows.stop))
        else:
            index.add(points.take(rows))


def build_index(
    description: str | None,
    points: Points,
    n_neighbors: int,
    rng: np.random.Generator,
    runner: Runner,
) -> Any:
    n_rows = len(points)
    default = "Flat" if n_rows <= FLAT_ROWS else f"IVF{int(n_rows**0.5)},Flat"
    index = _from_description(description or default, points.n_features)
    _set_search_depth(index, n_neighbors)
    if not index.is_trained:
        sample = np.sort(rng.choice(n_rows, min(n_rows, TRAINING_ROWS), replace=False))
        runner.run(partial(_train, index, points, runner.n_threads), [sample])
    one_pass = any(kind in type(_layers(index)[-1]).__name__ for kind in ONE_PASS_GRAPHS)
    blocks = batches(n_rows, n_rows if one_pass else ADDED_ROWS)
    for rows in runner.watch(blocks, "Indexing", len(blocks)):
        runner.run(partial(_add, index, points, runner.n_threads), [rows])  # One at a time.
    return index
