"""Where no firm verdict is possible: outliers, tiny classes, and classes that X does not show.

Firmness runs from 0, for a row that cannot be judged, to 1.
"""

from typing import Any

import numpy as np

from annreg.inputs.dataset import Dataset
from annreg.runtime.runner import spans
from annreg.sums.tally import Sums

NEAREST = 8


def _isolation(sums: Sums) -> np.ndarray:
    """The mean distance to the nearest rows, in float32 and never 0."""
    isolation = np.empty(len(sums.distances), np.float32)
    for rows in spans(len(isolation), 65536):
        near = sums.distances[rows, :NEAREST]
        found = np.isfinite(near)
        isolation[rows] = near.sum(axis=1, where=found) / np.maximum(found.sum(axis=1), 1)
    return np.maximum(isolation, 1e-30)


def _robust_z(values: np.ndarray) -> np.ndarray:
    middle, high = np.quantile(values[:: -(-len(values) // 100_000)], [0.5, 0.84])
    return (values - np.float32(middle)) / np.float32(max(high - middle, 0.02))


def outlier_scores(sums: Sums) -> tuple[np.ndarray, np.ndarray]:
    """Each row's outlier score, and its firmness."""
    isolation = _isolation(sums)
    log_isolation = np.log(isolation)
    beside_neighbors = np.empty_like(isolation)
    for rows in spans(len(isolation), 65536):
        beside_neighbors[rows] = log_isolation[rows] - log_isolation[
            sums.neighbors[rows, :NEAREST]
        ].mean(axis=1)
    # The thin edge of a cloud is far from others too, but so are its neighbours.
    strangeness = np.minimum(_robust_z(log_isolation), _robust_z(beside_neighbors))
    return isolation / (isolation + np.float64(np.median(isolation))), np.clip(
        (4.5 - strangeness) / 2, 0, 1
    )


def class_firmness(data: Dataset, sums: Sums, wrong_into: np.ndarray) -> np.ndarray:
    """For each label. ``wrong_into`` is the share of all rows that wrongly carry it.

    If rows with a label are no nearer to each other than chance, the class may be real but unseen
    in X, and they must not all be flagged. They are doubted only as far as the noise that the
    other labels receive could account for them.
    """

    def mean_and_variance(classes: np.ndarray, shares: np.ndarray, count: Any) -> tuple[Any, Any]:
        mean, square = (np.bincount(classes, shares**p, data.n_classes) / count for p in (1, 2))
        return mean, np.maximum(square - mean**2, 1e-18)

    rows = np.flatnonzero(data.tags.label >= 0)
    label, copies = data.tags.label[rows], np.bincount(data.tags.copy)[data.tags.copy[rows]]
    own, own_variance = mean_and_variance(label, sums.own_share[rows], np.bincount(label))
    some = sums.take(slice(None, None, -(-len(data) // 50_000)))
    anyone, variance = mean_and_variance(
        some.kept_classes.ravel(), some.share.ravel(), len(some.share)
    )
    # Either variance alone misleads when a few rows hold most of the share. Pairs count twice.
    count = np.bincount(label, 1 / copies)
    error = np.sqrt(2 * np.sqrt(variance * own_variance) / count)
    shown = np.clip(((own - anyone) / error - 2) / 1.5, 0, 1)
    if np.count_nonzero(shown == 1) > 1 and count[shown == 1].sum() > count.sum() / 2:
        usual_inflow = np.median(wrong_into[shown == 1]) * count.sum()
        shown = np.maximum(shown, np.minimum(2 * usual_inflow / count, 1))
    return shown * np.clip((count - 2) / 4, 0, 1)
