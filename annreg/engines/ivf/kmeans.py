"""Lloyd's k-means on 8-bit products and the runner's threads.

The k-means of FAISS and of scikit-learn are several times slower, and run on OpenMP, which can
crash beside PyTorch on macOS.
"""

from functools import partial

import numpy as np
import scipy.sparse

from annreg.engines.ivf.codes import Codes
from annreg.engines.ivf.routing import nearest_cells
from annreg.runtime.blocks import split_rows
from annreg.runtime.runner import Runner

BLOCK_ROWS = 2048
ITERATIONS = 4  # Rough cells serve nearly as well as converged ones.


def cell_means(vectors: np.ndarray, cell: np.ndarray, n_cells: int) -> np.ndarray:
    shares = (1 / np.bincount(cell)[cell]).astype(vectors.dtype)
    columns = np.arange(len(cell) + 1)
    return scipy.sparse.csc_array((shares, cell, columns), (n_cells, len(cell))) @ vectors


def find_cells(
    vectors: np.ndarray, n_cells: int, rng: np.random.Generator, runner: Runner
) -> np.ndarray:
    """Each vector's cell."""

    def assign(centroids: np.ndarray) -> np.ndarray:
        nearest = partial(nearest_cells, Codes.of(centroids))
        return np.concatenate(list(runner.map(nearest, split_rows(vectors, BLOCK_ROWS))))[:, 0]

    cell = assign(vectors[rng.choice(len(vectors), n_cells, replace=False)])
    for _ in runner.watch(range(ITERATIONS), "Finding cells", ITERATIONS):
        centroids = cell_means(vectors, cell, n_cells)
        is_empty = np.bincount(cell, minlength=n_cells) == 0
        # An empty cell starts again at a random row, which most likely splits a large cell.
        centroids[is_empty] = vectors[rng.choice(len(vectors), is_empty.sum(), replace=False)]
        cell = assign(centroids)
    return cell
