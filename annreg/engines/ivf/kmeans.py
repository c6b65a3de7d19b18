"""Lloyd's k-means on NumPy's products and the runner's threads.

The k-means of FAISS and of scikit-learn run on OpenMP, which can crash beside PyTorch on macOS.
"""

from functools import partial

import numpy as np
import scipy.sparse

from annreg.inputs.points import squared_norms
from annreg.runtime.blocks import batches
from annreg.runtime.runner import Runner

ITERATIONS = 5  # Rough cells serve as well as converged ones.
BLOCK_ROWS = 512  # Their distances to the centroids stay in the cache.


def _nearest(
    vectors: np.ndarray, centroids: np.ndarray, half_norms: np.ndarray, rows: slice
) -> np.ndarray:
    closeness = vectors[rows] @ centroids.T
    closeness -= half_norms
    return closeness.argmax(axis=1)


def find_centroids(
    vectors: np.ndarray, n_cells: int, rng: np.random.Generator, runner: Runner
) -> np.ndarray:
    n_rows = len(vectors)
    centroids = vectors[rng.choice(n_rows, n_cells, replace=False)]
    for _ in range(ITERATIONS):
        nearest = partial(_nearest, vectors, centroids, squared_norms(centroids) / 2)
        cell = np.concatenate(list(runner.map(nearest, batches(n_rows, BLOCK_ROWS))))
        sizes = np.bincount(cell, minlength=n_cells)
        shares = (1 / sizes[cell]).astype(vectors.dtype)
        means = scipy.sparse.csr_array((shares, (cell, np.arange(n_rows))), (n_cells, n_rows))
        centroids = means @ vectors
        # An empty cell starts again at a random row, which most likely splits a large cell.
        is_empty = sizes == 0
        centroids[is_empty] = vectors[rng.choice(n_rows, is_empty.sum(), replace=False)]
    return centroids
