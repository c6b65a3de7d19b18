"""Where no firm verdict is possible: outliers, tiny classes, and classes that X does not show.

Reliability runs from 0, for a row that cannot be judged, to 1.
"""

import numpy as np

from annreg.engines.sums import KernelSums
from annreg.inputs.dataset import Dataset
from annreg.runtime.blocks import strided_sample

# Each pair gives the values at which reliability is 0 and 1.
OUTLIER_Z = 4.5, 2.5
CLASS_Z = 2.0, 3.5  # how much nearer to each other than chance a class's rows are
CLASS_SIZE = 2, 6  # distinct rows
INFLOW_ALLOWANCE = 2  # A label may receive this many times the usual number of wrong rows.
MIN_RELIABILITY = 0.5  # Below it a row can hardly be flagged, and counts as not judged.
UNRELIABLE_PROBABILITY = 0.15  # The most that a row which cannot be judged is given.
SAMPLED_ROWS = 50_000  # Plenty for class means.
MIN_VARIANCE = 1e-18


def ramp(values: np.ndarray | float, ends: tuple[float, float]) -> np.ndarray:
    return np.clip((values - ends[0]) / (ends[1] - ends[0]), 0, 1)


def row_reliability(outlier_z: np.ndarray) -> np.ndarray:
    return ramp(outlier_z, OUTLIER_Z)


def highest_probability(reliability: np.ndarray) -> np.ndarray:
    """What a row's error probability is scaled by."""
    return reliability + (1 - reliability) * UNRELIABLE_PROBABILITY


def _moments_by_class(
    classes: np.ndarray, proba: np.ndarray, count: np.ndarray | int, n_classes: int
) -> tuple[np.ndarray, np.ndarray]:
    mean = np.bincount(classes, proba, n_classes) / count
    mean_square = np.bincount(classes, proba**2, n_classes) / count
    return mean, np.maximum(mean_square - mean**2, MIN_VARIANCE)


def class_reliability(data: Dataset, sums: KernelSums, wrong_into: np.ndarray) -> np.ndarray:
    """For each label. ``wrong_into`` is the fraction of all rows that wrongly carry it.

    If rows with a label are no nearer to each other than chance, the class may be real but unseen
    in X, and they must not all be flagged. They are doubted only as far as the noise that the
    other labels receive could account for them.
    """
    metadata, n_classes = data.metadata, data.n_classes
    rows = np.flatnonzero(metadata.label >= 0)
    label, n_copies = metadata.label[rows], np.bincount(metadata.copy)[metadata.copy[rows]]
    n_distinct = np.bincount(label, 1 / n_copies)

    own, own_variance = _moments_by_class(
        label, sums.own_proba[rows], np.bincount(label), n_classes
    )
    sample = sums.take(strided_sample(len(data), SAMPLED_ROWS))
    by_chance, chance_variance = _moments_by_class(
        sample.kept_classes.ravel(), sample.proba.ravel(), sample.n_rows, n_classes
    )
    # Either variance alone misleads when a few rows hold most of the mass. Pairs count twice.
    standard_error = np.sqrt(2 * np.sqrt(chance_variance * own_variance) / n_distinct)
    reliability = ramp((own - by_chance) / standard_error, CLASS_Z)

    is_clear = reliability == 1
    if np.count_nonzero(is_clear) > 1 and n_distinct[is_clear].sum() > n_distinct.sum() / 2:
        usual_inflow = np.median(wrong_into[is_clear]) * n_distinct.sum()
        explained_by_noise = np.minimum(INFLOW_ALLOWANCE * usual_inflow / n_distinct, 1)
        reliability = np.maximum(reliability, explained_by_noise)
    return reliability * ramp(n_distinct, CLASS_SIZE)
