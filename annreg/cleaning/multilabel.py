"""Several labels a row, of which one may be missing, extra or swapped. See docs/tasks.md."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse

from annreg.arrays import rows_to_csr, sum_by_row
from annreg.cleaning.evidence import BLOCK_ROWS, Queries
from annreg.cleaning.label_evidence import (
    N_OTHER_LABELS,
    N_RANDOM_LABELS,
    LabelEvidence,
    LabelViews,
)
from annreg.cleaning.label_prior import LabelPrior, PriorFitter
from annreg.cleaning.label_rates import Rates, rate_bounds
from annreg.runtime.blocks import split_rows
from annreg.runtime.runner import Runner

SAMPLED_ROWS, SAMPLED_PLACES = 20_000, 400_000  # whichever is less
# Of stochastic expectation-maximisation, which is slow to settle. Small samples can afford more.
LEAST_ROUNDS, MOST_ROUNDS = 20, 60
FIRST_RATE = 0.03  # Where the labels cannot tell noise from chance, the rates stay about here.
WRONG_PSEUDOCOUNT = 0.1  # of each kind
MAX_ADDED_PART = 0.5  # of a label's rows, before the features are seen
MAX_LOG_ODDS = 30  # Sums of products stay finite in float32.
MIN_LISTED = 1e-3  # probability of a missing label
BLOCK_PAIRS = 1 << 20  # of a row's own label with another


@dataclass(frozen=True)
class Mistakes:
    """The odds of each single mistake against none, row × place."""

    dropped: np.ndarray
    added: np.ndarray
    row: np.ndarray  # of each given label, as is the next
    place: np.ndarray
    swapped: np.ndarray  # given label × the place of the label that it displaced

    @classmethod
    def of(
        cls,
        evidence: LabelEvidence,
        features: np.ndarray,
        views: LabelViews,
        prior: LabelPrior,
        rates: Rates,
    ) -> Self:
        has, rank = evidence.is_given, views.rank[evidence.labels]
        (row, place), size = np.nonzero(has), has.sum(axis=1, keepdims=True, dtype=np.float32)
        log_odds = prior.log_odds(features, rank, has)
        dropped, added, swapped = (np.float32(each / (1 - sum(rates))) for each in rates)
        # That this very label is the one that comes in: any alike, unless it is too rare for that.
        chance = np.minimum(
            1 / (len(views.rank) - size + 1),
            MAX_ADDED_PART * views.frequency[evidence.labels] / (added + swapped),
        )

        def odds(logs: np.ndarray) -> np.ndarray:
            return np.exp(np.clip(logs, -MAX_LOG_ODDS, MAX_LOG_ODDS))

        may_lack = ~has & (evidence.stands_for == 1)
        together = prior.pair_weight * prior.with_absent[rank[row, place, None], rank[row]]
        exchange = odds(log_odds[row] - together - log_odds[row, place, None]) * may_lack[row]
        return cls(
            odds(log_odds + prior.size_term(size)) * may_lack * (dropped / (size + 1)),
            odds(-log_odds - prior.size_term(size - 1)) * has * (added * chance),
            row,
            place,
            exchange * (swapped * chance[row, place, None] / size[row]),
        )

    def times(self, factor: np.ndarray) -> Self:
        by_row = factor[:, None].astype(np.float32)
        return replace(
            self,
            dropped=self.dropped * by_row,
            added=self.added * by_row,
            swapped=self.swapped * by_row[self.row],
        )

    def total_odds(self) -> np.ndarray:
        return self.kinds(self.swapped.sum(axis=1)).sum(axis=(0, 2), dtype=np.float64)

    def by_given_label(self, of_swaps: np.ndarray) -> np.ndarray:
        values = np.zeros_like(self.added, of_swaps.dtype)
        values[self.row, self.place] = of_swaps
        return values

    def kinds(self, of_swaps: np.ndarray) -> np.ndarray:
        """kind × row × place"""
        return np.stack([self.dropped, self.added, self.by_given_label(of_swaps)])

    def undone(self, has: np.ndarray, choice: np.ndarray, displaced: np.ndarray) -> np.ndarray:
        """``choice`` is a position in each row's ``kinds``, or -1 for no mistake."""
        changed, rows = has.copy(), np.flatnonzero(choice >= 0)
        kind, place = np.divmod(choice[rows], has.shape[1])
        changed[rows, place] ^= True
        is_swap = kind == Rates._fields.index("swapped")
        changed[rows[is_swap], self.by_given_label(displaced)[rows, place][is_swap]] = True
        return changed


def _by_row(kinds: np.ndarray) -> np.ndarray:
    return np.hstack(list(kinds))


def _draw(odds: np.ndarray, of_none: float, rng: np.random.Generator) -> np.ndarray:
    """A column of each row, or -1 for none."""
    running = np.cumsum(odds, axis=1, dtype=np.float64)
    drawn = np.sum(running <= rng.random((len(odds), 1)) * (running[:, -1:] + of_none), axis=1)
    return np.where(drawn < odds.shape[1], drawn, -1)


def _fit(
    views: LabelViews, evidence: LabelEvidence, may_err: np.ndarray, rng: np.random.Generator
) -> tuple[LabelPrior, Rates]:
    features, rank, given = views.features(evidence), views.rank[evidence.labels], evidence.is_given
    fitter = PriorFitter.prepare(features, rank, evidence.stands_for, given, views.n_common + 1)
    prior = fitter.fit(given, fitter.first)
    log_odds = prior.log_odds(features, rank, given) + prior.size_term(
        given.sum(axis=1, keepdims=True) - given
    )
    limits = rate_bounds(evidence, log_odds, len(views.rank))
    rates = Rates(*[FIRST_RATE] * len(Rates._fields)).within(*limits)
    for _ in range(min(LEAST_ROUNDS * SAMPLED_PLACES // given.size, MOST_ROUNDS)):
        mistakes = Mistakes.of(evidence, features, views, prior, rates).times(may_err)
        kinds = mistakes.kinds(mistakes.swapped.sum(axis=1))
        by_kind = kinds.sum(axis=2, dtype=np.float64)
        n_expected = np.sum(by_kind / (1 + by_kind.sum(axis=0)), axis=1) + WRONG_PSEUDOCOUNT
        rates = Rates(*n_expected / (np.count_nonzero(may_err) + 1)).within(*limits)
        guess = mistakes.undone(
            given, _draw(_by_row(kinds), 1, rng), _draw(mistakes.swapped, 0, rng)
        )
        prior = fitter.fit(guess, prior)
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
    odds = mistakes.total_odds()
    extra, missing = (each / (1 + odds[:, None]).astype(np.float32) for each in (extra, missing))
    single = _by_row(mistakes.kinds(swapped.max(axis=1)))
    best_odds = single.max(axis=1)
    best = mistakes.undone(
        has, np.where(best_odds > 0, single.argmax(axis=1), -1), swapped.argmax(axis=1)
    )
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
    views, distinct = LabelViews.fit(queries, rng, runner), data.one_of_each_copy(data.voters)
    widest = int(n_own[distinct].max())
    n_sampled = min(
        len(distinct),
        SAMPLED_ROWS,
        SAMPLED_PLACES // min(n_labels + 1, widest + N_OTHER_LABELS + N_RANDOM_LABELS),
    )
    rows = np.sort(rng.choice(distinct, n_sampled, replace=False))
    sample = views.evidence(queries, rows, int(n_own[rows].max()), rng)
    views = views.calibrated(sample)
    prior, rates = _fit(views, sample, may_err[rows], rng)

    def judge(block: np.ndarray) -> SetVerdicts:
        evidence = views.evidence(queries, block, int(n_own[block].max()))
        features, unlabelled = views.features(evidence), np.flatnonzero(n_own[block] < 0)
        mistakes = Mistakes.of(evidence, features, views, prior, rates).times(may_err[block])
        odds = mistakes.total_odds()
        mistakes = mistakes.times(
            most_probability[block] / (1 + odds * (1 - most_probability[block]))
        )
        proba = prior.alone(features[:, unlabelled]) * evidence.stands_for[unlabelled]
        return _judge(evidence, mistakes, unlabelled, proba, n_labels)

    block_rows = int(np.clip(BLOCK_PAIRS // (n_own.mean() + 1) ** 2, 1, BLOCK_ROWS))
    parts = list(
        zip(
            *runner.map(judge, split_rows(np.arange(len(data)), block_rows), "Judging"), strict=True
        )
    )
    matrices = (scipy.sparse.vstack(each, format="csr").sorted_indices() for each in parts[2:])
    return SetVerdicts(*map(np.concatenate, parts[:2]), *matrices)
