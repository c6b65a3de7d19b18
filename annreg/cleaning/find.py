"""``find_label_issues``: the posterior, the model on top of it, and a verdict for each row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from annreg.cleaning.duplicates import Disputes, duplicate_groups
from annreg.cleaning.evidence import Evidence, Witnesses
from annreg.cleaning.firmness import class_firmness, outlier_scores
from annreg.cleaning.issues import LabelIssues, check_threshold
from annreg.cleaning.model import Model, fit_model
from annreg.inputs.labels import as_mask
from annreg.inputs.options import Options
from annreg.job import plan_job, read_inputs
from annreg.posterior import Posterior
from annreg.runtime.runner import Runner, spans
from annreg.sums.plan import Plan
from annreg.sums.tally import Sums, gather, scatter

MODEL_ROWS = 60_000
BLOCK_ROWS = 4096
SUSPECT_SHARE = 0.4  # of the threshold, from which a row is scored again
CAREFUL_EFFORT = 3.0
UNSURE_PROBABILITY = 0.15  # The most that a row which cannot be judged is given.


@dataclass(frozen=True)
class Judge:
    witnesses: Witnesses
    model: Model
    disputes: Disputes | None
    trusted: np.ndarray
    firmness: np.ndarray

    def __call__(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """Error probability, belief in each candidate, the candidates, and the best alternative."""
        evidence = self.witnesses.evidence(rows)
        prior, likelihood = self.model.judge(evidence)
        if self.disputes:
            self.disputes.weigh_in(rows, evidence.candidates, prior, likelihood)
        joint, is_given = prior * likelihood, evidence.is_given
        others = np.where(is_given, 0, joint)
        labelled, wrong = evidence.given >= 0, others.sum(axis=1)
        log_odds = np.log(wrong) - np.log(np.where(labelled, np.vecdot(joint, is_given), 1))
        error = 1 / (1 + np.exp(-_compressed(log_odds)))
        firmness = self.firmness[rows]
        error *= firmness + (1 - firmness) * UNSURE_PROBABILITY
        error *= labelled & ~self.trusted[rows]
        belief = others * (np.where(labelled, error, 1) / wrong)[:, None]
        belief += is_given * (1 - error[:, None])
        alternative = evidence.candidates[np.arange(len(rows)), others.argmax(axis=1)]
        dtype = self.witnesses.sums.share.dtype
        return error, belief.astype(dtype), evidence.candidates, alternative


def _compressed(log_odds: np.ndarray) -> np.ndarray:
    """Keeps the surest probabilities distinct in float64, for ranking."""
    beyond = np.maximum(abs(log_odds) - 15, 0)
    return np.copysign(np.minimum(abs(log_odds), 15) + np.log1p(beyond), log_odds)


def _fit(
    witnesses: Witnesses, trusted: np.ndarray, rng: np.random.Generator, runner: Runner
) -> Model:
    tags, n_classes = witnesses.data.tags, witnesses.data.n_classes
    voters = np.flatnonzero(tags.vote)
    one_of_each = np.full(tags.copy.max() + 1, -1, np.int32)
    one_of_each[tags.copy[voters[::-1]]] = voters[::-1]
    distinct = np.sort(one_of_each[one_of_each >= 0])
    size = min(len(distinct), max(MODEL_ROWS, 10 * n_classes))
    rows = np.sort(rng.choice(distinct, size, replace=False))
    parts = runner.map(witnesses.evidence, _blocks(rows))
    evidence = Evidence(*map(np.concatenate, zip(*parts, strict=True)))
    frequency = np.bincount(tags.label[distinct], minlength=n_classes) / len(distinct)
    return fit_model(
        evidence, witnesses.n_free, ~trusted[rows], frequency, len(witnesses.linear.fits)
    )


def _blocks(rows: np.ndarray) -> list[np.ndarray]:
    return [rows[part] for part in spans(len(rows), BLOCK_ROWS)]


def _verdicts(
    plan: Plan,
    sums: Sums,
    trusted: np.ndarray,
    firmness: np.ndarray,
    threshold: float,
    seed: int,
    runner: Runner,
) -> list[np.ndarray]:
    data, rng = plan.data, np.random.default_rng(seed)
    if data.n_classes == 1:
        only = np.zeros((len(data), 1), np.int32)
        return [np.zeros(len(data)), np.ones(only.shape), only, only[:, 0]]
    witnesses = Witnesses.fit(data, sums, rng, runner)
    model = _fit(witnesses, trusted, rng, runner)
    firmness = firmness * class_firmness(data, sums, model.noise.wrong_into)[data.tags.label]
    if disputes := Disputes.among(data.tags, trusted, data.n_classes):
        firmness[disputes.disputed] = 1  # Their copies are direct evidence.
    judge = Judge(witnesses, model, disputes, trusted, firmness)
    blocks = _blocks(np.arange(len(data), dtype=np.int32))
    verdicts = gather(len(data), blocks, runner.map(judge, blocks, "Judging"), runner.workspace)

    if plan.effort is not None:  # A missed neighbour must not become a flag.
        suspects = np.flatnonzero(verdicts[0] > SUSPECT_SHARE * min(threshold, 0.5))
        plan.refine(sums, suspects, CAREFUL_EFFORT, runner)
        blocks = _blocks(suspects)
        scatter(verdicts, blocks, runner.map(judge, blocks))
    return verdicts


def find_label_issues(
    X: Any, y: Any, *, trusted: Any = None, threshold: float = 0.5, groups: Any = None,
    sample_weight: Any = None, metric: str = "auto", **options: Any,
) -> LabelIssues:  # fmt: skip
    """For each row, the probability that its label is wrong, and what the label should be.

    Parameters
    ----------
    trusted : mask of shape (rows,), optional
        Labels that have been verified. They vote, and are never flagged.
    threshold : float
        Rows whose error probability exceeds it are flagged.
    metric : str
        By default, whichever metric best predicts the labels.

    X, y and the other options are those of :func:`annreg.loo_posterior`.
    """
    check_threshold(threshold)
    chosen = Options(metric=metric, **options)
    with chosen.runner() as runner:
        inputs = read_inputs(X, y, groups, sample_weight, runner, trusted=trusted)
        trusted = as_mask(trusted, "trusted", len(inputs.raw)) & (inputs.labels.codes >= 0)
        plan = plan_job(inputs, chosen, runner, for_cleaning=True)
        sums = plan.sums(runner)
        outlier_score, firmness = outlier_scores(sums)
        error, belief, candidates, alternative = _verdicts(
            plan, sums, trusted, firmness, threshold, chosen.draw_seed(), runner
        )
        group, conflict = duplicate_groups(sums, plan.data.tags)
    posterior = Posterior._of(inputs, plan, sums, chosen)
    return LabelIssues(
        posterior,
        error,
        error > threshold,
        outlier_score,
        group,
        conflict,
        trusted,
        belief,
        candidates,
        alternative,
        inputs.index,
    )
