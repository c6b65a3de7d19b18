"""From a result to the reference that it makes, and from new rows to a result's parts."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from annreg.checking.batch import examine_batch
from annreg.checking.fitted import Fitted
from annreg.checking.labels import batch_labels
from annreg.checking.reference import Reference, fit_again
from annreg.engines.sums import KernelSums
from annreg.inputs.arguments import read_features
from annreg.inputs.columns import shared_index
from annreg.inputs.dataset import Dataset, RowMetadata
from annreg.inputs.labels import UNLABELLED, label_text
from annreg.inputs.messages import listing
from annreg.inputs.reading import blank_rows_of, summarize
from annreg.learning.features import Features
from annreg.learning.state import ReviewState
from annreg.results.posterior import Posterior
from annreg.runtime.runner import Runner


@dataclass(frozen=True)
class AgainstReference:
    """What a result of ``check`` knows about the reference."""

    duplicate_of: np.ndarray
    is_outlier: np.ndarray
    neighbor_codes: np.ndarray  # the classes of each row's neighbours


class Batch(NamedTuple):
    """The fields of a ``LabelIssues``."""

    posterior: Posterior
    state: ReviewState
    outlier_score: np.ndarray
    index: Any
    fingerprint: str
    warnings: list[str]
    against: AgainstReference


def as_reference(
    posterior: Posterior, state: ReviewState, features: Features, fitted: Fitted | None
) -> Reference:
    """A reviewed row votes for its new class. A dropped one, or one of an added class, does not."""
    (points, summary), n_classes = features.verified, len(posterior.classes)
    rows, group = np.arange(len(points), dtype=np.int32), state.duplicate_group
    copy = np.where(group >= 0, group, group.max() + 1 + rows).astype(np.int32)
    given = posterior.given.codes
    with features.resources.runner() as runner:
        if fitted is None:
            vote = (given != UNLABELLED).astype(float)
            vote[state.blank_rows] = 0
            data = Dataset(points, RowMetadata(given, vote, rows, rows), n_classes)
            data = data.with_copies(copy, one_vote=True)
            fitted = fit_again(data, posterior.sums, state.trusted, runner)
        label = np.where(state.is_reviewed, state.answers, given)
        label[label >= n_classes] = UNLABELLED
        vote = np.where(given == UNLABELLED, 1, fitted.vote.astype(float)) * (label != UNLABELLED)
        data = Dataset(points, RowMetadata(label, vote, rows, copy), n_classes)
        kernel = posterior.sums, posterior.sigma, posterior.effort
        return Reference.prepare(data, summary.row_hashes, *kernel, fitted, runner)


def _with_classes(sums: KernelSums, n_classes: int) -> KernelSums:
    if not sums.is_dense:
        return sums
    return sums._replace(proba=np.pad(sums.proba, [(0, 0), (0, n_classes - sums.proba.shape[1])]))


def check_batch(
    reference: Reference,
    posterior: Posterior,
    seed: int,
    X: Any,
    y: Any,
    unlabelled: Any,
    runner: Runner,
) -> tuple[Batch, np.ndarray]:
    """Also gives X as an array."""
    index, raw = shared_index(X=X, y=y), read_features(X, runner)
    if raw.shape[1] != (n_features := reference.data.points.n_features):
        raise ValueError(
            f"The new rows have {raw.shape[1]:,} features, and the reference has {n_features:,}. "
            "Embed both with the same model."
        )
    labels, summary = batch_labels(y, len(raw), posterior.given, unlabelled), summarize(raw, runner)
    blank_rows = blank_rows_of(summary)
    found = examine_batch(reference, raw, labels.codes, summary.row_hashes, blank_rows, runner)

    warnings = []
    if unknown := [label_text(label) for label in labels.classes[len(posterior.classes) :]]:
        warnings.append(f"The reference has no class {listing(unknown)}. Its rows were not judged.")
    sums = _with_classes(found.sums, len(labels.classes))
    state = ReviewState(
        labels,
        first=found.verdicts,
        verdicts=found.verdicts,
        trusted=np.zeros(len(raw), bool),
        blank_rows=blank_rows,
        duplicate_group=found.duplicate_group,
        duplicate_conflict=found.duplicate_conflict,
        seed=seed,
    )
    neighbor_codes = reference.data.metadata.label[sums.neighbors]
    batch = Batch(
        replace(posterior, given=labels, sums=sums, n_reference_rows=len(posterior)),
        state,
        found.outlier_score,
        index,
        summary.fingerprint,
        warnings,
        AgainstReference(found.duplicate_of, found.is_outlier, neighbor_codes),
    )
    return batch, raw
