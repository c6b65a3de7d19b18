"""Rows that lie too far from the others, or in too small a class, to be judged firmly."""

import numpy as np

from annreg.inputs.dataset import Dataset
from annreg.runtime.runner import spans
from annreg.sums.tally import Sums

NEAREST = 10


def _isolation(sums: Sums) -> np.ndarray:
    """A mean distance to the nearest rows, in which the nearer count for more."""
    isolation = np.empty(len(sums.distances), np.float32)
    for rows in spans(len(isolation), 65536):
        near = sums.distances[rows, :NEAREST]
        weights = np.isfinite(near) / np.arange(1, near.shape[1] + 1)
        isolation[rows] = np.vecdot(np.nan_to_num(near, posinf=0), weights) / (weights.sum(axis=1) + 1e-30)
    return np.maximum(isolation, 1e-30)


def _robust_z(values: np.ndarray) -> np.ndarray:
    middle, high = np.quantile(values[:: -(-len(values) // 100_000)], [0.5, 0.84])
    return (values - np.float32(middle)) / np.float32(max(high - middle, 0.02))


def outlier_scores(data: Dataset, sums: Sums) -> tuple[np.ndarray, np.ndarray]:
    """Each row's outlier score, and how far a verdict on it can be trusted, both from 0 to 1."""
    isolation = _isolation(sums)
    log_isolation = np.log(isolation)
    beside_neighbors = np.empty_like(isolation)
    for rows in spans(len(isolation), 65536):
        beside_neighbors[rows] = log_isolation[rows] - log_isolation[sums.neighbors[rows, :NEAREST]].mean(axis=1)
    # The thin edge of a cloud is far from others too, but so are its neighbours.
    strangeness = np.minimum(_robust_z(log_isolation), _robust_z(beside_neighbors))
    firmness = np.clip((4.5 - strangeness) / 2, 0, 1)

    label = data.tags.label + 1
    distinct = np.bincount(label, 1 / np.bincount(data.tags.copy)[data.tags.copy])
    firmness *= np.clip((distinct - 2) / 4, 0, 1).astype(np.float32)[label]
    return isolation / (isolation + np.float64(np.median(isolation))), firmness
