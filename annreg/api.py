"""The public functions."""

import os
import warnings
from dataclasses import replace
from typing import Any, Literal, overload

import numpy as np

from annreg import defaults
from annreg.accuracy import Accuracy
from annreg.audit.duplicates import duplicate_groups
from annreg.audit.outliers import OutlierScale
from annreg.checking.fitted import Fitted, for_new_rows
from annreg.cleaning.findings import Findings, examine_classes
from annreg.cleaning.tasks import examine_targets
from annreg.engines.sums import KernelSums
from annreg.inputs.arguments import Inputs, read_inputs
from annreg.inputs.columns import as_mask
from annreg.inputs.labels import Labels
from annreg.inputs.options import Effort, Options, check_count, check_threshold
from annreg.inputs.pred_probs import as_pred_probs
from annreg.inputs.tasks import recognise_task
from annreg.learning.state import ReviewState
from annreg.planning.plan import Plan, make_plan
from annreg.planning.verification import verify
from annreg.results.annotator_issues import AnnotatorIssues
from annreg.results.issues import LabelIssues
from annreg.results.kinds import RESULTS
from annreg.results.multilabel_issues import MultiLabelIssues
from annreg.results.posterior import Posterior
from annreg.results.regression_issues import RegressionIssues
from annreg.results.single_label_issues import SingleLabelIssues


def _posterior(plan: Plan, labels: Labels, sums: KernelSums) -> Posterior:
    """Takes ``sums`` over, and brings its distances to the metric's units."""
    points = plan.data.points
    sums = sums.in_units_of(points.unit_length)
    return Posterior(plan.sigma, points.metric, plan.engine.effort, plan.accuracy, labels, sums)


def loo_posterior(
    X: Any,
    y: Any,
    *,
    sigma: float | str = defaults.SIGMA,
    metric: str = defaults.METRIC,
    method: str = defaults.METHOD,
    tolerance: float = defaults.TOLERANCE,
    n_neighbors: int = defaults.N_NEIGHBORS,
    index: Any = None,
    effort: Effort | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    unlabelled: Any = defaults.UNLABELLED,
    random_state: Any = defaults.RANDOM_STATE,
    n_jobs: int | None = None,
    progress: bool | None = None,
    memory_limit: float | str | None = None,
    scratch_dir: str | os.PathLike[str] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    client: Any = None,
) -> Posterior:
    """Jankowski's leave-one-out class posterior, with the kernel ``exp(-|a - b|² / sigma)``.

    Parameters
    ----------
    X : array-like of shape (rows, features)
        Any real dtype: an array or memmap, a data frame, a CPU tensor or a Dask array.
    y : array-like of shape (rows,)
        Labels of any kind. None or NaN is unlabelled: the row gets a posterior but casts no vote.
    sigma : "auto", "paper" or float
        "auto" has the best leave-one-out likelihood, allowing for wrong labels. "paper" is D²/N.
    metric : "euclidean", "cosine", "standardized" or "auto"
        "cosine" is Euclidean on unit rows, and "standardized" on columns of unit variance.
        "auto" takes that of a built ``index``, or picks by likelihood unless sigma is a number.
    method : "auto", "exact", "approx" or "knn"
        "approx" meets ``tolerance``, going exact if it has to. "knn" sums over the neighbours
        alone. "auto" is the faster of "exact" and "approx", or "knn" if ``index`` is given.
    tolerance : float
        The mean total-variation error that "approx" aims under.
    n_neighbors : int
        How many neighbours are kept for each row.
    index : str or faiss.Index, optional
        For "knn", a factory string, or an index that holds X in order as ``metric`` sees it. For
        "approx", an inverted-file index or string whose number of cells is to be used.
    effort : Effort, optional
        A fixed effort for "approx", in place of one that meets ``tolerance``.
    groups : array-like of shape (rows,), optional
        Rows of one group do not vouch for each other.
    sample_weight : array-like of shape (rows,), optional
        The weight of each row's vote.
    unlabelled : "auto", None or a label
        A value of y that also means unlabelled. "auto" takes -1 so, if it stands beside three or
        more classes numbered 0, 1, 2, ... With None, every value is a class.
    random_state : int, NumPy generator or None
    n_jobs : int, optional
        The most threads; all the cores by default. Fewer run if ``memory_limit`` requires it.
    progress : bool, optional
        By default, bars appear for long work in a terminal or notebook.
    memory_limit : bytes or a size such as "4GB", optional
        Large arrays go to scratch files beyond it. By default, 60% of the available memory.
    scratch_dir : path, optional
        The folder for those files. With ``client``, all workers must share it.
    checkpoint : path, optional
        A folder for finished blocks, from which an interrupted run continues.
    client : dask.distributed.Client, optional
        Spreads the blocks over a cluster.
    """
    options = Options.among(locals())
    with options.runner() as runner:
        inputs = read_inputs(X, y, groups, sample_weight, options, runner)
        plan = make_plan(inputs, options, runner)
        return _posterior(plan, inputs.labels, plan.engine.leave_one_out(runner))


def check_accuracy(
    X: Any,
    y: Any,
    n_rows: int = defaults.CHECKED_ROWS,
    *,
    for_cleaning: bool = False,
    task: str = defaults.TASK,
    groups: Any = None,
    sample_weight: Any = None,
    **options: Any,
) -> Accuracy:
    """Measure against exact sums the plan that :func:`loo_posterior` runs with these options.

    The method ``"auto"`` means ``"approx"`` here, since exact sums leave nothing to check.

    Parameters
    ----------
    n_rows : int
        The most rows to measure, among those that neither set nor checked the effort. Data that
        has hardly any such rows is measured whole.
    for_cleaning : bool
        Measure the plan of :func:`find_label_issues` instead: with its default metric, with copies
        of a row kept apart, and with ``"auto"`` as it resolves there, which may be exact sums.
    task : str
        As for :func:`find_label_issues`. Any task but classes is measured ``for_cleaning``.
    """
    check_count("n_rows", n_rows)
    task = recognise_task(y) if task == "auto" else task
    for_cleaning = for_cleaning or task != "classes"
    options.setdefault("metric", defaults.CLEANING_METRIC if for_cleaning else defaults.METRIC)
    chosen = Options(**options)
    if chosen.method == "auto" and chosen.index is None and not for_cleaning:
        chosen = replace(chosen, method="approx")
    with chosen.runner() as runner:
        inputs = read_inputs(X, y, groups, sample_weight, chosen, runner, task)
        return verify(make_plan(inputs, chosen, runner, for_cleaning=for_cleaning), n_rows, runner)


@overload
def find_label_issues(
    X: Any, y: Any, *, task: Literal["auto", "classes"] = ..., **options: Any
) -> SingleLabelIssues: ...
@overload
def find_label_issues(
    X: Any, y: Any, *, task: Literal["annotators"], **options: Any
) -> AnnotatorIssues: ...
@overload
def find_label_issues(
    X: Any, y: Any, *, task: Literal["multilabel"], **options: Any
) -> MultiLabelIssues: ...
@overload
def find_label_issues(
    X: Any, y: Any, *, task: Literal["regression"], **options: Any
) -> RegressionIssues: ...
@overload
def find_label_issues(X: Any, y: Any, *, task: str, **options: Any) -> LabelIssues: ...
def find_label_issues(
    X: Any,
    y: Any,
    *,
    task: str = defaults.TASK,
    trusted: Any = None,
    pred_probs: Any = None,
    threshold: float = defaults.THRESHOLD,
    groups: Any = None,
    sample_weight: Any = None,
    metric: str = defaults.CLEANING_METRIC,
    copy_distance: float | None = None,
    **options: Any,
) -> LabelIssues:
    """For each row, the probability that its label is wrong, and what the label should be.

    Parameters
    ----------
    task : "auto", "classes", "annotators", "multilabel" or "regression"
        What y holds: one class a row, or one-hot rows; rows × annotators, or a long table of row,
        annotator and label; a 0/1 matrix, or a list of labels a row; or numbers. "auto" raises an
        error that names the choices, if y can be read in two ways.
    trusted : mask of shape (rows,), optional
        Labels that have been verified. They vote, teach the classes, and are never flagged.
    pred_probs : array-like of shape (rows, classes), optional
        A model's out-of-fold probabilities, with the classes in sorted order or as column names.
        They count as far as they help to predict the labels. Only for classes and annotators.
    threshold : float
        Rows whose error probability exceeds it are flagged.
    metric : str
        By default, whichever metric best predicts the labels.
    copy_distance : float, optional
        Rows this close are near copies. It is in the units of ``posterior.distances``, so name the
        ``metric`` too. By default, a sixth of the usual distance; with 0, only identical rows.

    X, y and the other options are those of :func:`annreg.loo_posterior`.
    """
    check_threshold(threshold)
    chosen = Options(metric=metric, copy_distance=copy_distance, **options)
    with chosen.runner() as runner:
        inputs = read_inputs(
            X,
            y,
            groups,
            sample_weight,
            chosen,
            runner,
            task,
            trusted=trusted,
            pred_probs=pred_probs,
        )
        labels = inputs.given.labels
        trusted = as_mask(trusted, "trusted", len(inputs.raw)) & (inputs.labels.codes >= 0)
        pred_probs = None if pred_probs is None else as_pred_probs(pred_probs, inputs.given)
        plan = make_plan(inputs, chosen, runner, for_cleaning=True)
        known = plan.engine, labels, trusted, plan.blank_rows, pred_probs
        if labels.task == "classes":
            findings = examine_classes(*known, threshold, plan.seed, runner)
        else:
            findings = examine_targets(*known, plan.seed, runner)
    for warning in findings.warnings:
        warnings.warn(warning, stacklevel=2)
    found = _issues(plan, inputs, findings, trusted, threshold, chosen)
    return found.with_reviews([], []) if trusted.any() and labels.task == "classes" else found


def _issues(
    plan: Plan,
    inputs: Inputs,
    findings: Findings,
    trusted: np.ndarray,
    threshold: float,
    options: Options,
) -> LabelIssues:
    labels, verdicts, details = findings.labels, findings.verdicts, findings.details
    copies = duplicate_groups(plan.data.metadata._replace(label=labels.codes))
    state = ReviewState(labels, verdicts, verdicts, trusted, plan.blank_rows, *copies, plan.seed)
    if labels.task == "classes":
        model = for_new_rows(findings.model) if findings.model else None
        vote = plan.data.metadata.vote.astype(np.float32)
        details = {"fitted": Fitted(vote, model, plan.engine.partition, options.copy_distance)}
    outlier_score = OutlierScale.fit(findings.sums).scores(findings.sums)
    found = RESULTS[labels.task](
        _posterior(plan, inputs.labels, findings.sums),
        state,
        is_issue=verdicts.error_probability > threshold,
        threshold=threshold,
        outlier_score=outlier_score,
        index=inputs.index,
        fingerprint=plan.summary.fingerprint,
        warnings=findings.warnings,
        **details,
    )
    return replace(found, features=found.features_for(inputs.raw, options.resources()))
