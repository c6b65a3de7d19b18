"""The cells that rows are sorted into, learned from a sample."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from annreg.arrays import leading_axes
from annreg.engines.ivf.codes import Codes
from annreg.engines.ivf.kmeans import cell_means, find_cells
from annreg.engines.ivf.routing import MOST_CELLS, Router, nearest_cells
from annreg.inputs.points import Points, squared_norms
from annreg.runtime.blocks import batches, ceil_div, gather, strided_sample
from annreg.runtime.runner import Runner

# Every row is compared with every centroid, and with the rows of a few cells. This balances them.
CELLS_PER_ROOT, MIN_CELL_ROWS = 3.6, 128
MANY_FEATURES = 32  # With fewer, a cell borders on few others, and larger cells serve as well.
TRAINING_ROWS_PER_CELL = 32  # Twice as many save under 2% of the pairs.
CELLS_PER_REGION = 16  # Cells are numbered region by region, so that a block's queries are alike.
# Cells divide the leading principal subspace, of a third of the features within these bounds. That
# costs a tenth more pairs, and pays if it saves more products with centroids than it makes itself.
FEATURES_PER_AXIS, MIN_AXES, MAX_AXES = 3, 128, 256
AXIS_COST = 8  # in centroids: float32 products, and the further pairs
SUBSPACE_ROWS, SUBSPACE_ITERATIONS = 8192, 3
BLOCK_ROWS, CACHED_ROWS, AVERAGED_CELLS = 16384, 512, 64


def default_cell_count(n_rows: int, n_features: int) -> int:
    per_root = CELLS_PER_ROOT * min(n_features / MANY_FEATURES, 1) ** 0.5
    return max(1, int(min(per_root * n_rows**0.5, n_rows / MIN_CELL_ROWS)))


def _principal_axes(
    points: Points, rows: np.ndarray, n_cells: int, rng: np.random.Generator
) -> np.ndarray:
    """There are none where projecting would not pay."""
    n_features = points.n_features
    count = int(np.clip(n_features // FEATURES_PER_AXIS, MIN_AXES, MAX_AXES))
    if n_cells * (1 - count / n_features) < AXIS_COST * count:
        return np.empty((n_features, 0), np.float32)
    # As directions, so that a wild row counts like any other.
    some = points.take(rows, np.float64)
    some /= np.sqrt(squared_norms(some) + np.finfo(np.float64).tiny)[:, None]
    axes = leading_axes(some.astype(np.float32), count, SUBSPACE_ITERATIONS, rng)
    # A random rotation spreads the variance evenly over the bytes.
    return axes @ np.linalg.qr(rng.standard_normal((count, count), np.float32))[0]


def _project(axes: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return vectors @ axes if axes.size else vectors


def _learn(
    points: Points, n_cells: int, rng: np.random.Generator, runner: Runner
) -> tuple[np.ndarray, np.ndarray]:
    size = min(len(points), n_cells * TRAINING_ROWS_PER_CELL)
    rows = np.sort(rng.choice(len(points), size, replace=False))
    axes = _principal_axes(points, rows[strided_sample(size, SUBSPACE_ROWS)], n_cells, rng)
    sample = runner.workspace.empty((size, axes.shape[1] or points.n_features), np.float32)

    def draw(block: slice) -> None:
        sample[block] = _project(axes, points.take(rows[block]))

    runner.run(draw, batches(size, CACHED_ROWS))
    cell = find_cells(sample, n_cells, rng, runner)

    # The centroids in all the features. Cells that ended up empty are left out.
    order, sizes = np.argsort(cell, kind="stable"), np.bincount(cell)
    members = np.split(rows[order], np.cumsum(sizes[sizes > 0])[:-1])

    def centroids_of(cells: slice) -> np.ndarray:
        sizes = [len(each) for each in members[cells]]
        cell = np.repeat(np.arange(len(sizes)), sizes)
        return cell_means(points.take(np.concatenate(members[cells])), cell, len(sizes))

    parts = runner.map(centroids_of, batches(len(members), AVERAGED_CELLS))
    centroids, n_regions = np.concatenate(list(parts)), ceil_div(len(members), CELLS_PER_REGION)
    region = find_cells(_project(axes, centroids), n_regions, rng, runner)
    return axes, centroids[np.argsort(region, kind="stable")]


@dataclass(frozen=True)
class Quantizer:
    axes: np.ndarray
    centroids: np.ndarray
    codes: Codes  # of the centroids, in the coordinates of the axes

    @classmethod
    def train(cls, points: Points, n_cells: int, rng: np.random.Generator, runner: Runner) -> Self:
        n_cells = min(n_cells, len(points), MOST_CELLS)
        return cls.of(*runner.once(partial(_learn, points, n_cells, rng, runner)))

    @classmethod
    def of(cls, axes: np.ndarray, centroids: np.ndarray) -> Self:
        return cls(axes, centroids, Codes.of(_project(axes, centroids)))

    def router(self, vectors: np.ndarray) -> Router:
        return Router.prepare(self.codes, _project(self.axes, vectors))

    def assign(self, points: Points, runner: Runner) -> list[np.ndarray]:
        """Each row's nearest few cells, and its squared distance from the first one's centroid."""
        blocks = batches(len(points), BLOCK_ROWS)
        parts = runner.stage(partial(self._assign_block, points), blocks, "Sorting into cells")
        return gather(len(points), blocks, parts, runner.workspace)

    def _assign_block(self, points: Points, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        first_cells, squares = [], []
        for start in range(rows.start, rows.stop, CACHED_ROWS):
            vectors = points.take(slice(start, min(start + CACHED_ROWS, rows.stop)))
            first_cells.append(nearest_cells(self.codes, _project(self.axes, vectors)))
            vectors -= self.centroids[first_cells[-1][:, 0]]
            squares.append(squared_norms(vectors))
        return np.concatenate(first_cells), np.concatenate(squares)
