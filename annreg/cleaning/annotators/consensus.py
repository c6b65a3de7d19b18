"""A consensus of several annotators, with a prior from the features. See docs/tasks.md."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from annreg.arrays import rows_to_csr
from annreg.cleaning.annotators.confusions import Confusions, counted
from annreg.cleaning.cross_fitting import TrainingSample
from annreg.cleaning.evidence import (
    BLOCK_ROWS,
    N_CANDIDATES,
    Classifiers,
    Evidence,
    Queries,
    own_and_likeliest,
)
from annreg.cleaning.likelihood import FIRST_WEIGHT, MIN_GAIN, WEIGHT_PENALTY, standardised
from annreg.cleaning.prior import softmax
from annreg.cleaning.verdicts import Verdicts
from annreg.inputs.annotations import Annotations
from annreg.inputs.labels import UNLABELLED
from annreg.runtime.blocks import Rows, batches, concatenated, gather, split_rows, strided_sample
from annreg.runtime.runner import Runner

ROUNDS, ROUNDS_ON_ALL_ROWS = 7, 2  # of expectation-maximisation, for each fit of the classifiers
FIRST_ACCURACY = 0.8  # of every annotator, at the start
SAMPLED_ROWS = 10_000  # Plenty for a few weights.
BLOCK_ANSWERS = 1 << 13  # Their temporaries stay in the cache.
# People who read one row share its ambiguity, so their answers are not quite independent.
ANSWER_WEIGHT = 0.85


@dataclass(frozen=True)
class _Rows:
    """Some rows' answers, and the classes that each row may have."""

    answers: Annotations
    candidates: np.ndarray
    weights: np.ndarray  # in the counts
    trusted: np.ndarray
    n_classes: int

    def answer_counts(self, rows: Rows) -> np.ndarray:
        answers, candidates = self.answers.take(rows), self.candidates[rows]
        is_answer = candidates[answers.row] == answers.label[:, None]
        return answers.sum_by_row(is_answer.astype(np.float32))

    def log_likelihood(self, belief: np.ndarray, runner: Runner) -> np.ndarray:
        """Under the annotators' confusions as ``belief`` has them. A row of zeros is left out."""
        counts = counted(belief, self.weights)
        confusions = Confusions.count(self.answers, self.candidates, counts, self.n_classes)

        def of_block(rows: slice) -> np.ndarray:
            return confusions.log_likelihood(
                self.answers.take(rows), self.candidates[rows], counts[rows]
            )

        block_rows = max(BLOCK_ANSWERS * len(belief) // len(self.answers.label), 1)
        logs = np.concatenate(list(runner.map(of_block, batches(len(belief), block_rows))))
        trusted = np.flatnonzero(self.trusted)
        votes = self.answer_counts(trusted)
        logs[trusted] = np.where(votes < votes.max(axis=1, keepdims=True), -np.inf, logs[trusted])
        return ANSWER_WEIGHT * logs


def _evidence(classifiers: Classifiers, queries: Queries, rows: np.ndarray) -> Evidence:
    width = min(queries.data.n_classes, N_CANDIDATES)
    candidates, proba, _ = own_and_likeliest(queries, rows, width)
    return classifiers.evidence_for(queries, rows, candidates, proba, np.ones(len(rows)))


def _fit_weights(features: np.ndarray, log_likelihood: np.ndarray, start: np.ndarray) -> np.ndarray:
    """By the likelihood of the answers. The features are feature × place × row."""
    likelihood = softmax(np.ascontiguousarray(log_likelihood.T), axis=0)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        prior = softmax(np.tensordot(weights.astype(np.float32), features, 1), axis=0)
        marginal = np.sum(prior * likelihood, axis=0)
        by_logit = prior * (1 - likelihood / marginal)
        value = WEIGHT_PENALTY * weights @ weights / 2 - np.log(marginal).sum(dtype=np.float64)
        by_weight = features.reshape(len(weights), -1) @ by_logit.ravel()
        return value, by_weight + WEIGHT_PENALTY * weights

    # Only frequency may count against a class, so features that say nothing get no weight.
    bounds = [(0, None)] * (len(start) - 1) + [(None, None)]
    limits = {"ftol": MIN_GAIN / features.shape[2]}
    return minimize(loss, start, method="L-BFGS-B", jac=True, bounds=bounds, options=limits).x


def _maximize(
    rows: _Rows, evidence: Evidence, belief: np.ndarray, runner: Runner
) -> tuple[np.ndarray, np.ndarray]:
    """The weights of the evidence, and the belief under them."""
    sample = strided_sample(len(belief), SAMPLED_ROWS)
    features, spread = standardised(evidence.features[sample])
    weights = np.full(len(spread), FIRST_WEIGHT)
    for _ in range(ROUNDS):
        log_likelihood = rows.log_likelihood(belief, runner)
        weights = _fit_weights(features, log_likelihood[sample], weights)
        belief = softmax(evidence.features @ (weights / spread).astype(np.float32) + log_likelihood)
    return (weights / spread).astype(np.float32), belief


def _fit(
    queries: Queries,
    training: TrainingSample,
    answers: Annotations,
    weights: np.ndarray,
    trusted: np.ndarray,
    rng: np.random.Generator,
    runner: Runner,
) -> tuple[Classifiers, np.ndarray, np.ndarray]:
    """The classifiers, their weights, and the belief about the training rows."""
    at, n_classes = training.rows, queries.data.n_classes

    def evidence_by(classifiers: Classifiers) -> Evidence:
        parts = runner.map(
            lambda block: _evidence(classifiers, queries, block), split_rows(at, BLOCK_ROWS)
        )
        return Evidence(*concatenated(parts))

    classifiers = Classifiers.fit_to(training, rng, runner)
    evidence = evidence_by(classifiers)
    rows = _Rows(answers.take(at), evidence.candidates, weights[at], trusted[at], n_classes)
    # From the answers alone, one answer a row would look perfect, and stay so.
    features, _ = standardised(evidence.features)
    log_odds = np.log(FIRST_ACCURACY / (1 - FIRST_ACCURACY) * (n_classes - 1))
    logits = FIRST_WEIGHT * features[:-1].sum(axis=0).T + log_odds * rows.answer_counts(slice(None))
    _, belief = _maximize(rows, evidence, softmax(logits.astype(np.float32)), runner)
    # The consensus is a better teacher than the answers were.
    consensus = rows_to_csr(belief, rows.candidates, belief > 0, n_classes)
    classifiers = classifiers.refit(replace(training, targets=consensus), runner)
    return classifiers, *_maximize(rows, evidence_by(classifiers), belief, runner)


def find_consensus(
    queries: Queries,
    answers: Annotations,
    trusted: np.ndarray,
    blank_rows: np.ndarray,
    rng: np.random.Generator,
    runner: Runner,
) -> tuple[np.ndarray, Verdicts]:
    """Each row's class, or UNLABELLED without an answer, and the verdicts on those."""
    data, n_rows = queries.data, len(trusted)
    is_answered, is_seen = np.diff(answers.starts) > 0, np.ones(n_rows, bool)
    if data.n_classes == 1:
        return np.where(is_answered, 0, UNLABELLED).astype(np.int32), Verdicts.of_one_class(n_rows)
    is_seen[blank_rows] = False
    training = TrainingSample.draw(data, queries.features, queries.folds, rng)
    weights = data.metadata.vote / data.metadata.vote[data.voters].mean()
    classifiers, of_features, known = _fit(
        queries, training, answers, weights, trusted, rng, runner
    )

    def prior_of(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        evidence = _evidence(classifiers, queries, rows)
        logits = evidence.features @ of_features * is_seen[rows, None]
        return evidence.candidates, np.log(softmax(logits))

    blocks = split_rows(np.arange(n_rows), BLOCK_ROWS)
    candidates, log_prior = gather(
        n_rows, blocks, runner.map(prior_of, blocks, "Judging"), runner.workspace
    )
    rows = _Rows(answers, candidates, weights, trusted, data.n_classes)
    belief = np.zeros_like(log_prior)
    belief[training.rows] = known
    for _ in range(ROUNDS_ON_ALL_ROWS):
        belief = softmax(log_prior + rows.log_likelihood(belief, runner))

    everywhere, best = np.arange(n_rows), belief.argmax(axis=1)
    others = belief.copy()
    others[everywhere[is_answered], best[is_answered]] = 0
    verdicts = Verdicts(
        error_probability=others.sum(axis=1, dtype=np.float64) * (is_answered & ~trusted),
        belief=belief,
        candidates=candidates,
        alternative=candidates[everywhere, others.argmax(axis=1)],
        reliability=np.ones(n_rows, np.float32),
        log_prior=log_prior.astype(np.float16),
    )
    return np.where(is_answered, candidates[everywhere, best], UNLABELLED), verdicts
