"""Classes whose rows have the same kind of neighbours, as two names for one class do."""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from annreg.arrays import largest_of_rows, rows_to_csr
from annreg.engines.sums import KernelSums
from annreg.runtime.blocks import strided_sample

SAMPLED_ROWS, SAMPLED_ROWS_PER_CLASS = 100_000, 50  # whichever is more; plenty for class means
HEAVIEST_CLASSES = 8  # of each row. The rest is mostly noise, and would make the product dense.
SHRINKAGE_ROWS = 3  # A class of a few rows may lie inside another by chance.


class Overlaps(NamedTuple):
    """Pairs of classes, most alike first."""

    first: np.ndarray
    second: np.ndarray
    overlap: np.ndarray


def class_overlaps(sums: KernelSums, labels: np.ndarray, n_classes: int) -> Overlaps:
    """The cosine between two classes' mean posteriors, for the classes that are neighbours.

    Random noise adds the same to all of those, and the sizes of the classes cancel.
    """
    rows = np.flatnonzero(labels >= 0)
    rows = rows[strided_sample(len(rows), max(SAMPLED_ROWS, SAMPLED_ROWS_PER_CLASS * n_classes))]
    proba, classes = largest_of_rows(sums.proba[rows], sums.kept_classes[rows], HEAVIEST_CLASSES)
    members = labels[rows], np.arange(len(rows))
    membership = scipy.sparse.csr_array((np.ones(len(rows)), members), (n_classes, len(rows)))
    mass = membership @ rows_to_csr(proba, classes, proba > 0, n_classes)

    sizes, lengths = membership.sum(axis=1), np.sqrt(mass.multiply(mass).sum(axis=1))
    scale = np.sqrt(sizes / (sizes + SHRINKAGE_ROWS)) / np.where(lengths > 0, lengths, 1)
    profiles = scipy.sparse.diags_array(scale) @ mass
    cosines = (profiles @ profiles.T).multiply(mass + mass.T > 0)
    pairs = scipy.sparse.triu(cosines, k=1).tocoo()
    order = np.argsort(-pairs.data, kind="stable")
    return Overlaps(pairs.row[order], pairs.col[order], pairs.data[order])
