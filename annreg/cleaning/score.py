"""A verdict on each row, by Bayes' rule: the prior from the evidence, times the noise."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from annreg.cleaning.copy_votes import CopyVotes
from annreg.cleaning.evidence import Evidence, Queries
from annreg.cleaning.model import CleaningModel, Hypothesis
from annreg.cleaning.reliability import highest_probability, row_reliability
from annreg.cleaning.verdicts import Verdicts
from annreg.runtime.blocks import gather, scatter, split_rows
from annreg.runtime.runner import Runner

BLOCK_ROWS = 4096
DOUBTED_WEIGHT = 0.05  # Orders the rows that the believed hypothesis finds nothing in.
LINEAR_LOG_ODDS = 15  # Beyond it they are compressed, so that the surest rows still rank.


def _compressed(log_odds: np.ndarray) -> np.ndarray:
    beyond = np.maximum(abs(log_odds) - LINEAR_LOG_ODDS, 0)
    return np.copysign(np.minimum(abs(log_odds), LINEAR_LOG_ODDS) + np.log1p(beyond), log_odds)


@dataclass(frozen=True)
class Scorer:
    """Scores the rows that the model was fitted on, or any others."""

    model: CleaningModel
    queries: Queries
    is_settled: np.ndarray  # never to be flagged
    reliability: np.ndarray
    copy_votes: CopyVotes | None

    @classmethod
    def prepare(
        cls,
        model: CleaningModel,
        queries: Queries,
        outlier_z: np.ndarray,
        trusted: np.ndarray,
        blank_rows: np.ndarray,
    ) -> Self:
        metadata = queries.data.metadata
        reliability = row_reliability(outlier_z) * model.class_reliability[metadata.label]
        if copy_votes := CopyVotes.count(metadata, trusted, model):
            reliability[copy_votes.applies] = copy_votes.reliability
        is_settled = trusted.copy()
        is_settled[blank_rows], reliability[blank_rows] = True, 0
        return cls(model, queries, is_settled, reliability, copy_votes)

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
        candidates, prior, joint = self._belief_under(self.model.believed, evidence, rows)
        if self.model.doubted:
            other_candidates, prior, other = self._belief_under(self.model.doubted, evidence, rows)
            joint += DOUBTED_WEIGHT * (other * (other_candidates == candidates) - joint)
        is_given, labelled = candidates == evidence.given[:, None], evidence.given >= 0
        others = np.where(is_given, 0, joint)
        if_wrong, if_right = others.sum(axis=1), np.where(labelled, np.vecdot(joint, is_given), 1)

        error = 1 / (1 + np.exp(-_compressed(np.log(if_wrong) - np.log(if_right))))
        reliability = self.reliability[rows]
        error *= highest_probability(reliability)
        error *= labelled & ~self.is_settled[rows]

        belief = others * (np.where(labelled, error, 1) / if_wrong)[:, None]
        belief += is_given * (1 - error[:, None])
        alternative = candidates[np.arange(len(rows)), others.argmax(axis=1)]
        belief = belief.astype(self.queries.sums.proba.dtype)
        log_prior = np.log(prior / prior.sum(axis=1, keepdims=True)).astype(np.float16)
        return Verdicts(
            error, belief, candidates, alternative, reliability.astype(np.float32), log_prior
        )

    def _belief_under(
        self, hypothesis: Hypothesis, evidence: Evidence, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The candidates, to which copies may add one, their prior, and their probability."""
        prior, likelihood = hypothesis.prior_and_likelihood(evidence)
        candidates = evidence.candidates.copy()
        if self.copy_votes:
            self.copy_votes.add_to(rows, candidates, prior, likelihood)
        joint = prior * likelihood
        return candidates, prior, joint / joint.sum(axis=1, keepdims=True)
