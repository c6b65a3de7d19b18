"""From an engine to the findings, for labels that are not one class a row."""

from dataclasses import replace

import numpy as np
import scipy.sparse

from annreg.audit.outliers import OutlierModel
from annreg.cleaning.annotators.consensus import find_consensus
from annreg.cleaning.evidence import Queries
from annreg.cleaning.findings import Findings
from annreg.cleaning.multilabel.judging import judge_label_sets
from annreg.cleaning.regression.estimates import estimate_targets
from annreg.cleaning.reliability import highest_probability, row_reliability
from annreg.cleaning.verdicts import Verdicts
from annreg.engines.base import Engine
from annreg.inputs.annotations import Consensus
from annreg.inputs.label_sets import LabelSets
from annreg.inputs.labels import UNLABELLED, Labels
from annreg.inputs.measurements import Measurements
from annreg.runtime.runner import Runner


def examine_targets(
    engine: Engine,
    labels: Labels,
    trusted: np.ndarray,
    blank_rows: np.ndarray,
    pred_probs: np.ndarray | None,
    seed: int,
    runner: Runner,
) -> Findings:
    data, rng = engine.problem.data, np.random.default_rng(seed)
    sums = engine.leave_one_out(runner)
    queries = Queries.of_fitted(data, sums, rng)
    if isinstance(labels, Consensus):
        queries = replace(queries, pred_probs=pred_probs)
        codes, verdicts = find_consensus(
            queries, labels.annotations, trusted, blank_rows, rng, runner
        )
        return Findings(sums, labels.with_codes(codes), verdicts)

    may_err = (labels.codes != UNLABELLED) & ~trusted
    reliability = row_reliability(OutlierModel.fit(sums).z_scores(sums))
    may_err[blank_rows], reliability[blank_rows] = False, 0
    most_probability = highest_probability(reliability)
    if isinstance(labels, LabelSets):
        sets = judge_label_sets(queries, may_err, most_probability, rng, runner)
        other, labels = labels.with_marks(sets.best)
        probabilities = sets.error_probability, sets.best_probability
        details: dict[str, np.ndarray | scipy.sparse.csr_array] = {
            "first_missing": sets.missing,
            "first_extra": sets.extra,
        }
    else:
        assert isinstance(labels, Measurements)
        estimates = estimate_targets(queries, labels.values, labels.knots, trusted, rng, runner)
        other, labels = labels.codes_of(labels.rounded(estimates.estimate, estimates.spread))
        error = estimates.error_probability * may_err * most_probability
        probabilities = error, np.where(labels.codes == UNLABELLED, 1, error)
        details = {name: getattr(estimates, name) for name in estimates._fields[1:]}
    verdicts = Verdicts.of_two(labels.codes, other, *probabilities, reliability)
    return Findings(sums, labels, verdicts, details=details)
