"""Verdicts on a batch of new rows. The reference says what the classes are, and the batch itself
how often its labels are wrong.
"""

from dataclasses import dataclass

import numpy as np

from annreg.audit.duplicates import duplicate_groups
from annreg.checking.noise import fit_noise
from annreg.checking.reference import Reference
from annreg.cleaning.evidence import MAX_FOLDS, Queries
from annreg.cleaning.fit import MODEL_ROWS
from annreg.cleaning.folds import Folds
from annreg.cleaning.score import Scorer
from annreg.cleaning.verdicts import Verdicts
from annreg.engines.sums import KernelSums
from annreg.inputs.copies import identical_sets, with_near_copies
from annreg.inputs.dataset import Dataset
from annreg.inputs.labels import UNLABELLED
from annreg.runtime.blocks import scatter, strided_sample
from annreg.runtime.runner import Runner

COPY_CANDIDATES = 2  # nearest rows, whose distances are measured again in full precision


@dataclass(frozen=True)
class BatchFindings:
    sums: KernelSums  # with distances in the metric's units
    verdicts: Verdicts
    outlier_score: np.ndarray
    is_outlier: np.ndarray
    duplicate_of: np.ndarray
    duplicate_group: np.ndarray
    duplicate_conflict: np.ndarray


def _sums_and_copies(
    reference: Reference, queries: Dataset, runner: Runner
) -> tuple[KernelSums, np.ndarray]:
    """A copy in the reference does not vouch for a row, as it would not within one data set."""
    sums = reference.engine.predict(queries, runner)
    nearest = sums.neighbors[:, :COPY_CANDIDATES]
    squares = reference.data.points.squares_to(
        queries.points.take(slice(None), np.float64), nearest
    )
    closest = nearest[np.arange(len(nearest)), squares.argmin(axis=1)]
    duplicate_of = np.where(squares.min(axis=1) <= reference.copy_radius**2, closest, -1)
    if len(rows := np.flatnonzero(duplicate_of >= 0)):
        copies = queries.subset(rows)
        copies = copies.with_copies(
            reference.data.metadata.copy[duplicate_of[rows]], one_vote=False
        )
        scatter(sums, [rows], [reference.engine.predict(copies, runner)])
    return sums, duplicate_of


def examine_batch(
    reference: Reference,
    raw: np.ndarray,
    labels: np.ndarray,
    row_hashes: np.ndarray,
    blank_rows: np.ndarray,
    runner: Runner,
) -> BatchFindings:
    """``labels`` beyond the reference's classes are not judged."""
    is_unknown = labels >= reference.data.n_classes
    known_labels = np.where(is_unknown, UNLABELLED, labels)
    queries = reference.data.new_points(raw, known_labels)
    sums, duplicate_of = _sums_and_copies(reference, queries, runner)
    sums, duplicate_of[blank_rows] = sums.in_units_of(queries.points.unit_length), -1

    identical = identical_sets(row_hashes)
    copy = with_near_copies(queries.points, identical, runner, reference.copy_radius)
    own = queries.metadata._replace(label=labels, group=np.arange(len(raw)), copy=copy)
    if reference.model is None:
        verdicts = Verdicts.of_one_class(len(raw))
    else:
        folds = Folds.draw(own, MAX_FOLDS, np.random.default_rng(0))
        rows = np.setdiff1d(np.flatnonzero(known_labels != UNLABELLED), blank_rows)
        rows = queries.with_copies(copy, one_vote=False).one_of_each_copy(rows)
        scored = Queries.of(queries, sums, folds)
        sample = rows[strided_sample(len(rows), MODEL_ROWS)]
        model = fit_noise(reference.model, scored, sample, runner)
        outlier_z = reference.outliers.z_scores(sums)
        verdicts = Scorer.prepare(model, scored, outlier_z, is_unknown, blank_rows).score_all(
            runner
        )
    unknown = np.flatnonzero(is_unknown)
    verdicts.settle(unknown, labels[unknown], labels, 1.0)
    verdicts.reliability[unknown] = 0
    scale = reference.outlier_scale
    return BatchFindings(
        sums, verdicts, scale.scores(sums), scale.flags(sums), duplicate_of, *duplicate_groups(own)
    )
