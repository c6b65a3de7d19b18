"""A public call's data arguments, checked against each other."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from annreg.inputs.columns import as_groups, shared_index
from annreg.inputs.containers import is_instance
from annreg.inputs.features import as_matrix, with_checked_chunks
from annreg.inputs.labels import Labels, as_labels, as_votes
from annreg.inputs.options import Options
from annreg.runtime.runner import Runner

MAX_ROWS = 2**31 - 1  # Row numbers are int32.


@dataclass(frozen=True)
class Inputs:
    raw: np.ndarray
    labels: Labels
    votes: np.ndarray
    groups: np.ndarray
    index: Any  # the pandas index, if any


def read_features(X: Any, runner: Runner) -> np.ndarray:
    if is_instance(X, "dask.array", "Array") and X.ndim == 2:
        X = runner.scratch_copy(with_checked_chunks(X))
    raw = as_matrix(X, runner.workspace.empty)
    if len(raw) > MAX_ROWS:
        raise ValueError(f"X has {len(raw):,} rows; the limit is {MAX_ROWS:,}. Split the data.")
    return raw


def read_inputs(
    X: Any, y: Any, groups: Any, sample_weight: Any, options: Options, runner: Runner, **more: Any
) -> Inputs:
    """``more`` are further per-row arguments, whose pandas indexes must match too."""
    index = shared_index(X=X, y=y, groups=groups, sample_weight=sample_weight, **more)
    raw = read_features(X, runner)
    labels = as_labels(y, len(raw), options.unlabelled)
    return Inputs(raw, labels, as_votes(sample_weight, labels), as_groups(groups, len(raw)), index)
