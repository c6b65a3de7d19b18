"""A verdict on each row, by Bayes' rule: the prior from the evidence, times the noise."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from annreg.cleaning.copy_votes import CopyVotes
from annreg.cleaning.evidence import Queries
from annreg.cleaning.model import CleaningModel
from annreg.cleaning.reliability import row_reliability
from annreg.runtime.blocks import gather, scatter, split_rows
from annreg.runtime.runner import Runner

BLOCK_ROWS = 4096
UNRELIABLE_PROBABILITY = 0.15  # The most that a row which cannot be judged is given.
LINEAR_LOG_ODDS = 15  # Beyond it they are compressed, so that the surest rows still rank.


class Verdicts(NamedTuple):
    error_probability: np.ndarray
    belief: np.ndarray  # that each candidate class is the true one
    candidates: np.ndarray
    alternative: np.ndarray  # the most probable class other than the given one

    @classmethod
    def of_one_class(cls, n_rows: int) -> Self:
        only = np.zeros((n_rows, 1), np.int32)
        return cls(np.zeros(n_rows), np.ones(only.shape), only, only[:, 0])


def _compressed(log_odds: np.ndarray) -> np.ndarray:
    beyond = np.maximum(abs(log_odds) - LINEAR_LOG_ODDS, 0)
    return np.copysign(np.minimum(abs(log_odds), LINEAR_LOG_ODDS) + np.log1p(beyond), log_odds)


@dataclass(frozen=True)
class Scorer:
    """Scores the rows that the model was fitted on, or any others."""

    model: CleaningModel
    queries: Queries
    trusted: np.ndarray
    reliability: np.ndarray
    copy_votes: CopyVotes | None

    @classmethod
    def prepare(
        cls, model: CleaningModel, queries: Queries, outlier_z: np.ndarray, trusted: np.ndarray
    ) -> Self:
        metadata = queries.data.metadata
        reliability = row_reliability(outlier_z) * model.class_reliability[metadata.label]
        if copy_votes := CopyVotes.count(metadata, trusted, queries.data.n_classes):
            reliability[copy_votes.applies] = 1  # Their copies are direct evidence.
        return cls(model, queries, trusted, reliability, copy_votes)

    def score_all(self, runner: Runner) -> Verdicts:
        n_rows = len(self.queries.data)
        blocks = split_rows(np.arange(n_rows, dtype=np.int32), BLOCK_ROWS)
        parts = runner.map(self.score, blocks, "Judging")
        return Verdicts(*gather(n_rows, blocks, parts, runner.workspace))

    def score_again(self, verdicts: Verdicts, rows: np.ndarray, runner: Runner) -> None:
        blocks = split_rows(rows, BLOCK_ROWS)
        scatter(verdicts, blocks, runner.map(self.score, blocks))

    def score(self, rows: np.ndarray) -> Verdicts:
        evidence = self.model.classifiers.evidence(self.queries, rows)
        prior, likelihood = self.model.prior_and_likelihood(evidence)
        if self.copy_votes:
            self.copy_votes.add_to(rows, evidence.candidates, prior, likelihood)
        joint, is_given, labelled = prior * likelihood, evidence.is_given, evidence.given >= 0
        others = np.where(is_given, 0, joint)
        if_wrong, if_right = others.sum(axis=1), np.where(labelled, np.vecdot(joint, is_given), 1)

        error = 1 / (1 + np.exp(-_compressed(np.log(if_wrong) - np.log(if_right))))
        reliability = self.reliability[rows]
        error *= reliability + (1 - reliability) * UNRELIABLE_PROBABILITY
        error *= labelled & ~self.trusted[rows]

        belief = others * (np.where(labelled, error, 1) / if_wrong)[:, None]
        belief += is_given * (1 - error[:, None])
        alternative = evidence.candidates[np.arange(len(rows)), others.argmax(axis=1)]
        belief = belief.astype(self.queries.sums.proba.dtype)
        return Verdicts(error, belief, evidence.candidates, alternative)
