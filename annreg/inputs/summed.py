"""Each kind of label as the targets that the engines sum.

Each function also gives every row one of its own columns, as a label to choose the kernel by.
"""

import numpy as np
import scipy.sparse

from annreg.inputs.annotations import Consensus
from annreg.inputs.forms import Marks
from annreg.inputs.labels import UNLABELLED, Labels
from annreg.inputs.measurements import Measurements
from annreg.inputs.targets import Targets

ANY_LABEL = "(any)"


def _one_of_each_row(starts: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Drawn evenly, so that the likelihood of the draws is on average that of them all."""
    sizes = np.diff(starts)
    places = starts[:-1] + np.random.default_rng(0).integers(np.maximum(sizes, 1))
    return np.append(columns, UNLABELLED).astype(np.int32)[np.where(sizes > 0, places, -1)]


def of_annotations(consensus: Consensus) -> tuple[Labels, Targets]:
    """Each class's part of the row's answers."""
    annotations, classes = consensus.annotations, consensus.classes
    shares = annotations.counts(len(classes))
    n_answers = shares.data.astype(np.intp)
    shares.data /= np.repeat(np.diff(annotations.starts), np.diff(shares.indptr))
    # By class, so that the order of the annotators changes nothing.
    answers = np.repeat(shares.indices, n_answers)
    codes = _one_of_each_row(annotations.starts, answers)
    return Labels(classes, classes, codes).with_codes(codes), Targets.of(shares)


def of_marks(marks: Marks) -> tuple[Labels, Targets]:
    """A 1 for each label, and in a last column. A label's sum over that one is its probability."""
    matrix, is_labelled = marks.matrix, ~marks.is_blank
    codes = _one_of_each_row(matrix.indptr, matrix.indices)
    codes[(codes == UNLABELLED) & is_labelled] = matrix.shape[1]
    columns = np.append(marks.form.columns.astype(object), ANY_LABEL)
    targets = scipy.sparse.hstack([matrix, scipy.sparse.csr_array(is_labelled[:, None])], "csr")
    return Labels(columns, columns, codes).with_codes(codes), Targets.of(targets)


def of_measurements(measurements: Measurements) -> tuple[Labels, Targets]:
    """A value is divided between the two knots around it, which keeps every weighted mean."""
    rows = np.flatnonzero(measurements.codes != UNLABELLED)
    values, knots = measurements.values[rows], measurements.knots
    place = np.interp(values, knots, np.arange(len(knots)))
    below, part_above = np.floor(place).astype(np.intp), place % 1
    entries = np.tile(rows, 2), np.append(below, np.minimum(below + 1, len(knots) - 1))
    shape = len(measurements.codes), len(knots)
    targets = scipy.sparse.csr_array((np.append(1 - part_above, part_above), entries), shape)
    targets.eliminate_zeros()
    codes = np.full(shape[0], UNLABELLED, np.int32)
    codes[rows] = np.round(place)
    return Labels(knots, knots, codes).with_codes(codes), Targets.of(targets)
