"""Identical rows and near copies."""

import numpy as np

from annreg.engines.sums import KernelSums
from annreg.inputs.dataset import RowMetadata
from annreg.inputs.exclusion import connected_components
from annreg.runtime.blocks import batches, strided_sample

NEAR_COPY_RATIO = 0.2  # of the usual distance to a row's last neighbour
CHANCE_COPIES = 1e-3  # The fraction of rows that may have a near copy by chance.
SAMPLED_ROWS = 10_000  # Plenty for a median.
LINKS_PER_ROW = 4  # Enough to connect a group.


def _near_copy_distance(distances: np.ndarray) -> float:
    """In few dimensions close pairs arise by chance, so it falls with the dimension."""
    sample = distances[strided_sample(len(distances), SAMPLED_ROWS)]
    n_neighbors = sample.shape[1]
    last, middle = sample[:, -1], sample[:, (n_neighbors - 1) // 2]
    usable = np.isfinite(last) & (middle > 0)
    if not usable.any():
        return 0.0
    # In d dimensions, twice as many neighbours lie within 2 ** (1 / d) times the distance.
    inverse_dimension = np.median(np.log2(last[usable] / middle[usable]))
    ratio = min(NEAR_COPY_RATIO, (CHANCE_COPIES / n_neighbors) ** inverse_dimension)
    return float(ratio * np.median(last[usable]))


def has_conflict(group: np.ndarray, label: np.ndarray) -> np.ndarray:
    """For each row, whether its group holds two different labels."""
    labelled = label >= 0
    some_label = np.full(group.max() + 1, -1, np.int32)
    some_label[group[labelled]] = label[labelled]
    is_mixed = np.zeros(len(some_label), bool)
    is_mixed[group[labelled & (label != some_label[group])]] = True
    return is_mixed[group]


def duplicate_groups(sums: KernelSums, metadata: RowMetadata) -> tuple[np.ndarray, np.ndarray]:
    """Group numbers from 0, or -1 for a row on its own; and where a group's labels conflict."""
    threshold, copy, edges = _near_copy_distance(sums.distances), metadata.copy, []
    for rows in batches(len(copy)):
        row, rank = np.nonzero(sums.distances[rows, :LINKS_PER_ROW] <= threshold)
        edges.append([copy[rows][row], copy[sums.neighbors[rows][row, rank]]])
    a, b = np.hstack(edges)
    component = connected_components(a, b, copy.max() + 1)[copy]
    is_shared = np.bincount(component) > 1
    number = np.where(is_shared, np.cumsum(is_shared, dtype=np.int32) - 1, -1)
    return number[component], has_conflict(component, metadata.label)
