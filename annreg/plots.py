"""Matplotlib plots. Each draws on ``ax``, or on a new figure, and returns the axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from annreg.api import check_accuracy
from annreg.inputs.options import Effort
from annreg.results.class_issues import ClassIssues
from annreg.results.issues import LabelIssues

HISTOGRAM_BINS, LONGEST_NAME = 40, 24  # What fits on a figure of the default size.
# From well under to well over what real data needs. The reach is in √rows.
FIRST_REACH, FIRST_RESOLUTION, EFFORT_STEPS = 1, 256, (1, 4, 16, 64)


def _axes(ax: Any) -> Any:
    if ax is not None:
        return ax
    try:
        import matplotlib.pyplot as plt
    except ImportError:
        raise ImportError("Plots need Matplotlib: pip install matplotlib") from None
    return plt.subplots(layout="constrained")[1]


def score_distribution(found: LabelIssues, ax: Any = None) -> Any:
    """A histogram of the error probabilities, with the flagged rows in their own colour."""
    ax, scores = _axes(ax), found.error_probability
    parts = scores[~found.is_issue], scores[found.is_issue]
    ax.hist(
        parts,
        bins=np.linspace(0, 1, HISTOGRAM_BINS + 1),
        stacked=True,
        log=True,
        label=["kept", "flagged"],
    )
    ax.set(xlabel="error probability", ylabel="rows")
    ax.legend()
    return ax


def noise_matrix(found: ClassIssues, ax: Any = None, max_classes: int = 25) -> Any:
    """How often each true class gets each wrong label, for the classes most involved."""
    ax, matrix = _axes(ax), scipy.sparse.csr_array(found.noise_matrix)
    wrong = matrix - scipy.sparse.diags_array(matrix.diagonal())
    involved = wrong.max(axis=0).toarray().ravel() + wrong.max(axis=1).toarray().ravel()
    shown = np.sort(np.argsort(-involved)[:max_classes])
    image = ax.imshow(wrong[shown][:, shown].toarray(), cmap="Blues", vmin=0)
    names = [str(label)[:LONGEST_NAME] for label in found.classes[shown]]
    ax.set_xticks(range(len(shown)), names, rotation=90, parse_math=False)
    ax.set_yticks(range(len(shown)), names, parse_math=False)
    ax.set(xlabel="given label", ylabel="true class")
    ax.figure.colorbar(image, ax=ax, label="share of the true class")
    return ax


def error_against_effort(
    X: Any, y: Any, efforts: Sequence[Effort] | None = None, ax: Any = None, **options: Any
) -> Any:
    """The measured error of ``method="approx"`` at several efforts, with its interval."""
    ax = _axes(ax)
    reach = FIRST_REACH * len(X) ** 0.5
    efforts = efforts or [Effort(reach * step, FIRST_RESOLUTION * step) for step in EFFORT_STEPS]
    checks = [check_accuracy(X, y, effort=effort, **options) for effort in efforts]
    steps = np.arange(len(efforts))
    ax.semilogy(steps, [check.mean_error for check in checks], "o-", label="mean")
    ax.fill_between(steps, *np.transpose([c.mean_error_interval for c in checks]), alpha=0.2)
    ax.semilogy(steps, [check.p99_error for check in checks], "s--", label="p99")
    ax.set_xticks(steps, [f"{reach:,.0f}\n{resolution:,.0f}" for reach, resolution in efforts])
    ax.set(xlabel="effort: reach, resolution", ylabel="error")
    ax.legend()
    return ax
