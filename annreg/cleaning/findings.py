"""From an engine to all that is found about its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from annreg.audit.outliers import OutlierModel
from annreg.cleaning.evidence import Queries
from annreg.cleaning.fit import ModelSample
from annreg.cleaning.leakage import SAW_OWN_LABELS, saw_own_labels
from annreg.cleaning.model import CleaningModel
from annreg.cleaning.score import Scorer
from annreg.cleaning.verdicts import Verdicts
from annreg.defaults import THRESHOLD
from annreg.engines.base import Engine
from annreg.engines.sums import KernelSums
from annreg.inputs.labels import Labels
from annreg.runtime.runner import Runner

# A missed neighbour must not become a flag, nor make an outlier of a wrong label. So rows from
# this fraction of the threshold are summed again, with this many times the effort.
SUSPECT_FRACTION, CAREFUL_EFFORT = 0.25, 3.0


@dataclass(frozen=True)
class Findings:
    sums: KernelSums
    labels: Labels  # with any classes that the verdicts suggest
    verdicts: Verdicts
    model: CleaningModel | None = None  # for new rows, so without pred_probs, which they lack
    warnings: Sequence[str] = ()
    details: Mapping[str, Any] = field(default_factory=dict)  # the fields of its task's result


def examine_classes(
    engine: Engine,
    labels: Labels,
    trusted: np.ndarray,
    blank_rows: np.ndarray,
    pred_probs: np.ndarray | None,
    threshold: float,
    seed: int,
    runner: Runner,
) -> Findings:
    data, rng = engine.problem.data, np.random.default_rng(seed)
    sums = engine.leave_one_out(runner)
    warnings = []
    if data.n_classes == 1:
        model, verdicts = None, Verdicts.of_one_class(len(data))
    else:
        fitted = Queries.of_fitted(data, sums, rng)
        sample = ModelSample.draw(fitted, trusted, rng, runner)
        model, fit = sample.fit(fitted, runner)
        with_pred_probs = model
        if pred_probs is not None and saw_own_labels(pred_probs, sample.rows, fit):
            warnings.append(SAW_OWN_LABELS)
        elif pred_probs is not None:
            fitted = replace(fitted, pred_probs=pred_probs)
            with_pred_probs = sample.fit(fitted, runner)[0]
        verdicts = _verdicts(
            engine, with_pred_probs, fitted, trusted, blank_rows, threshold, runner
        )
    return Findings(sums, labels, verdicts, model, warnings)


def _verdicts(
    engine: Engine,
    model: CleaningModel,
    fitted: Queries,
    trusted: np.ndarray,
    blank_rows: np.ndarray,
    threshold: float,
    runner: Runner,
) -> Verdicts:
    """Also refines the sums of the suspects."""

    def scorer() -> Scorer:
        outlier_z = OutlierModel.fit(fitted.sums).z_scores(fitted.sums)
        return Scorer.prepare(model, fitted, outlier_z, trusted, blank_rows)

    verdicts = scorer().score_all(runner)
    if engine.effort is not None:
        lowest = SUSPECT_FRACTION * min(threshold, THRESHOLD)
        suspects = np.flatnonzero(verdicts.error_probability > lowest)
        engine.refine(fitted.sums, suspects, CAREFUL_EFFORT, runner)
        scorer().score_again(verdicts, suspects, runner)
    return verdicts
