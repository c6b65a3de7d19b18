"""A public call's data arguments, checked against each other."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from annreg import defaults
from annreg.inputs import summed
from annreg.inputs.annotations import as_annotations, long_columns
from annreg.inputs.columns import as_groups, require_rows, shared_index
from annreg.inputs.containers import is_instance
from annreg.inputs.features import as_matrix, with_checked_chunks
from annreg.inputs.forms import as_grid, one_hot_column, read_marks
from annreg.inputs.label_sets import as_label_sets
from annreg.inputs.labels import Labels, as_labels, as_votes, looks_measured
from annreg.inputs.measurements import as_measurements
from annreg.inputs.options import Options, check_choice
from annreg.inputs.targets import Targets
from annreg.inputs.tasks import recognise_task
from annreg.runtime.runner import Runner

MAX_ROWS = 2**31 - 1  # Row numbers are int32.


class Given(NamedTuple):
    """y, as read for a task."""

    labels: Labels
    columns: Labels  # of the kernel sums
    targets: Targets | None = None


@dataclass(frozen=True)
class Inputs:
    raw: np.ndarray
    given: Given
    votes: np.ndarray
    groups: np.ndarray
    index: Any  # the pandas index, if any

    @property
    def labels(self) -> Labels:
        return self.given.columns


def read_features(X: Any, runner: Runner) -> np.ndarray:
    if is_instance(X, "dask.array", "Array") and X.ndim == 2:
        X = runner.scratch_copy(with_checked_chunks(X))
    raw = as_matrix(X, runner.workspace.empty)
    if len(raw) > MAX_ROWS:
        raise ValueError(f"X has {len(raw):,} rows; the limit is {MAX_ROWS:,}. Split the data.")
    return raw


def _read_classes(y: Any, n_rows: int, unlabelled: Any) -> Labels:
    if (grid := as_grid(y)) is None or len(grid.columns) == 1:
        return as_labels(y, n_rows, unlabelled)
    marks = read_marks(y, "y")
    require_rows("y", len(marks.is_blank), n_rows)
    column = one_hot_column(marks, marks.form.columns, "y")
    return replace(as_labels(column, n_rows, None), form=marks.form)


def read_given(y: Any, task: str | None, n_rows: int, index: Any, unlabelled: Any) -> Given:
    """Without a task, y must be a column of classes."""
    if task is None:
        labels = as_labels(y, n_rows, unlabelled)
        if looks_measured(labels.classes, n_labelled := int(np.sum(labels.codes >= 0))):
            raise ValueError(
                f"y looks continuous: {len(labels.classes):,} different numbers in {n_labelled:,} "
                "rows. This needs classes. Bin the numbers, give the classes names, or use "
                "find_label_issues with task='regression'."
            )
        return Given(labels, labels)
    check_choice("task", task, defaults.TASKS)
    match recognise_task(y) if task == "auto" else task:
        case "annotators":
            consensus = as_annotations(y, n_rows, index, unlabelled)
            return Given(consensus, *summed.of_annotations(consensus))
        case "multilabel":
            sets, marks = as_label_sets(y, n_rows)
            return Given(sets, *summed.of_marks(marks))
        case "regression":
            measurements = as_measurements(y, n_rows, unlabelled)
            return Given(measurements, *summed.of_measurements(measurements))
    labels = _read_classes(y, n_rows, unlabelled)
    return Given(labels, labels)


def read_inputs(
    X: Any,
    y: Any,
    groups: Any,
    sample_weight: Any,
    options: Options,
    runner: Runner,
    task: str | None = None,
    **more: Any,
) -> Inputs:
    """``more`` are further per-row arguments, whose pandas indexes must match too."""
    by_row = None if long_columns(y) is not None else y
    index = shared_index(X=X, y=by_row, groups=groups, sample_weight=sample_weight, **more)
    raw = read_features(X, runner)
    given = read_given(y, task, len(raw), index, options.unlabelled)
    votes = as_votes(sample_weight, given.columns)
    return Inputs(raw, given, votes, as_groups(groups, len(raw)), index)
