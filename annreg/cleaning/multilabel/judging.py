"""Several labels a row, of which one may be missing, extra or swapped. See docs/tasks.md."""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from annreg.arrays import rows_to_csr, sum_by_row
from annreg.cleaning.evidence import BLOCK_ROWS, Queries
from annreg.cleaning.multilabel.evidence import (
    N_OTHER_LABELS,
    N_RANDOM_LABELS,
    LabelEvidence,
    LabelViews,
)
from annreg.cleaning.multilabel.mistakes import Mistakes
from annreg.cleaning.multilabel.prior import LabelPrior, PriorFitter
from annreg.cleaning.multilabel.rates import Rates, rate_bounds
from annreg.inputs.dataset import Dataset
from annreg.runtime.blocks import split_rows
from annreg.runtime.runner import Runner

SAMPLED_ROWS, SAMPLED_PLACES = 20_000, 400_000  # whichever is less
OWN_LABELS_PER_PLACE = 8  # A place costs as much again for each so many labels of its row.
# Of stochastic expectation-maximisation, which is slow to settle. Small samples can afford more.
LEAST_ROUNDS, MOST_ROUNDS = 20, 60
FIRST_RATE = 0.03  # Where the labels cannot tell noise from chance, the rates stay about here.
WRONG_PSEUDOCOUNT = 0.1  # of each kind
MIN_LISTED = 1e-3  # probability of a missing label
BLOCK_PAIRS = 1 << 20  # of a row's own label with another


def _sample(data: Dataset, n_own: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, int]:
    """The rows to fit on, and the rounds that they can afford."""
    rows = data.one_of_each_copy(data.voters)
    width = min(data.n_classes, n_own[rows].max() + N_OTHER_LABELS + N_RANDOM_LABELS)
    affordable = max(SAMPLED_PLACES / width / max(n_own[rows].mean() / OWN_LABELS_PER_PLACE, 1), 1)
    count = int(min(len(rows), SAMPLED_ROWS, affordable))
    n_rounds = int(min(LEAST_ROUNDS * affordable / count, MOST_ROUNDS))
    return np.sort(rng.choice(rows, count, replace=False)), n_rounds


def _fit(
    views: LabelViews,
    evidence: LabelEvidence,
    may_err: np.ndarray,
    n_rounds: int,
    rng: np.random.Generator,
) -> tuple[LabelPrior, Rates]:
    features, rank, given = views.features(evidence), views.rank[evidence.labels], evidence.is_given
    fitter = PriorFitter.prepare(features, rank, evidence.stands_for, given, views.n_common + 1)
    prior = fitter.fit(given, fitter.first)
    log_odds = prior.log_odds(features, rank, given) + prior.size_term(
        given.sum(axis=1, keepdims=True) - given
    )
    limits = rate_bounds(evidence, log_odds, len(views.rank))
    rates = Rates(*[FIRST_RATE] * len(Rates._fields)).within(*limits)
    for _ in range(n_rounds):
        mistakes = Mistakes.of(evidence, features, views, prior, rates).times(may_err)
        by_kind = mistakes.odds_by_kind()
        n_expected = np.sum(by_kind / (1 + by_kind.sum(axis=0)), axis=1) + WRONG_PSEUDOCOUNT
        rates = Rates(*n_expected / (np.count_nonzero(may_err) + 1)).within(*limits)
        prior = fitter.fit(mistakes.drawn(given, rng), prior)
    return prior, rates


class SetVerdicts(NamedTuple):
    error_probability: np.ndarray
    best_probability: np.ndarray  # of the likeliest other set, which is the next
    best: scipy.sparse.csr_array
    missing: scipy.sparse.csr_array  # the probability that a label should be there, and is not
    extra: scipy.sparse.csr_array  # and that one is there, and should not be


def _judge(
    evidence: LabelEvidence,
    mistakes: Mistakes,
    unlabelled: np.ndarray,
    prior_proba: np.ndarray,
    n_labels: int,
) -> SetVerdicts:
    has, swapped = evidence.is_given, mistakes.swapped
    extra = mistakes.added + mistakes.by_given_label(swapped.sum(axis=1))
    missing = mistakes.dropped + sum_by_row(swapped, mistakes.row, len(has))
    odds = mistakes.odds_by_kind().sum(axis=0)
    extra, missing = (each / (1 + odds[:, None]).astype(np.float32) for each in (extra, missing))
    best, best_odds = mistakes.likeliest(has)
    best_probability = best_odds / (1 + odds)

    missing[unlabelled], best[unlabelled] = prior_proba, prior_proba > 1 / 2
    best_probability[unlabelled] = np.maximum(prior_proba, 1 - prior_proba).prod(axis=1)
    listed = (best.astype(np.int8), best), (missing, missing > MIN_LISTED), (extra, has)
    matrices = (rows_to_csr(values, evidence.labels, keep, n_labels) for values, keep in listed)
    return SetVerdicts(odds / (1 + odds), best_probability, *matrices)


def judge_label_sets(
    queries: Queries,
    may_err: np.ndarray,
    most_probability: np.ndarray,
    rng: np.random.Generator,
    runner: Runner,
) -> SetVerdicts:
    """``most_probability`` scales down the error probability of a row that is hard to judge."""
    data = queries.data
    assert data.targets is not None
    n_own, n_labels = np.diff(data.targets.starts) - 1, data.n_classes - 1
    views = LabelViews.fit(queries, rng, runner)
    rows, n_rounds = _sample(data, n_own, rng)
    sample = views.evidence(queries, rows, int(n_own[rows].max()), rng)
    views = views.calibrated(sample)
    prior, rates = _fit(views, sample, may_err[rows], n_rounds, rng)

    def judge(block: np.ndarray) -> SetVerdicts:
        evidence = views.evidence(queries, block, int(n_own[block].max()))
        features, unlabelled = views.features(evidence), np.flatnonzero(n_own[block] < 0)
        mistakes = Mistakes.of(evidence, features, views, prior, rates).times(may_err[block])
        odds = mistakes.odds_by_kind().sum(axis=0)
        mistakes = mistakes.times(
            most_probability[block] / (1 + odds * (1 - most_probability[block]))
        )
        proba = prior.alone(features[:, unlabelled]) * evidence.stands_for[unlabelled]
        return _judge(evidence, mistakes, unlabelled, proba, n_labels)

    block_rows = int(np.clip(BLOCK_PAIRS // (n_own.mean() + 1) ** 2, 1, BLOCK_ROWS))
    blocks = split_rows(np.arange(len(data)), block_rows)
    parts = list(zip(*runner.map(judge, blocks, "Judging"), strict=True))
    matrices = (scipy.sparse.vstack(each, format="csr").sorted_indices() for each in parts[2:])
    return SetVerdicts(*map(np.concatenate, parts[:2]), *matrices)
