"""The log-odds of each true label, given the evidence and the row's other labels."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

from annreg.arrays import rows_to_csr, sum_by_row
from annreg.cleaning.logistic import fit_logistic

PRECISION = 0.1  # Only keeps the weights finite where some number of labels never occurs.
# Around these quantiles of the rows' numbers of labels, each number has a weight of its own.
SIZE_QUANTILES = 0.001, 0.02, 0.2, 0.5, 0.8, 0.98, 0.999
PAIR_PSEUDOCOUNT = 1.0
FIRST_STEPS, LATER_STEPS = 6, 1  # of Newton's method; each round goes on from the last


def _log_odds_ratios(
    both: np.ndarray, sizes: np.ndarray, n_rows: int, own: tuple[int, int]
) -> np.ndarray:
    """label × label, without a row that has both, or only the first, as ``own`` says."""
    first, second = sizes[:, None] - both, sizes - both
    neither = n_rows - both - first - second
    cells = [
        np.maximum(each, 0) + PAIR_PSEUDOCOUNT
        for each in (both - own[0], neither, first - own[1], second)
    ]
    return np.log(cells[0] * cells[1] / (cells[2] * cells[3]))


@dataclass(frozen=True)
class LabelPrior:
    weights: np.ndarray  # of the features, of the pairs, and then of each size
    size_edges: np.ndarray  # between the numbers of other labels that share a weight
    # By the ranks of a label that the row has, and of another that it has or lacks: how much more
    # often they go together than the features explain. The last rank has nothing.
    with_present: np.ndarray
    with_absent: np.ndarray
    alone_weights: np.ndarray  # of the features and a constant, where no other label is known

    def alone(self, features: np.ndarray) -> np.ndarray:
        """The probability of each label of an unlabelled row."""
        return expit(np.tensordot(self.alone_weights[:-1], features, 1) + self.alone_weights[-1])

    def pair_terms(self, rank: np.ndarray, has: np.ndarray) -> np.ndarray:
        """row × place: the sum over the row's other labels."""
        row, place = np.nonzero(has)
        pairs = rank[row, place, None] * len(self.with_absent) + rank[row]
        terms = np.where(
            has[row], self.with_present.ravel()[pairs], self.with_absent.ravel()[pairs]
        )
        return sum_by_row(terms, row, len(has))

    def log_odds(self, features: np.ndarray, rank: np.ndarray, has: np.ndarray) -> np.ndarray:
        """Without the term for the number of other labels."""
        of_features = self.weights[: len(features)].astype(np.float32)
        return np.tensordot(of_features, features, 1) + self.pair_weight * self.pair_terms(
            rank, has
        )

    def size_term(self, n_others: np.ndarray) -> np.ndarray:
        of_sizes = self.weights[-len(self.size_edges) - 1 :].astype(np.float32)
        return of_sizes[np.searchsorted(self.size_edges, n_others)]

    @property
    def pair_weight(self) -> np.float32:
        return np.float32(self.weights[-len(self.size_edges) - 2])


@dataclass(frozen=True)
class PriorFitter:
    """By pseudo-likelihood on a sample of the rows, with a guess at their true labels."""

    features: np.ndarray
    rank: np.ndarray
    stands_for: np.ndarray
    expected_pairs: np.ndarray  # from the features alone, over the two labels' expected sizes
    first: LabelPrior

    @classmethod
    def prepare(
        cls,
        features: np.ndarray,
        rank: np.ndarray,
        stands_for: np.ndarray,
        has: np.ndarray,
        n_ranks: int,
    ) -> Self:
        design = np.concatenate([features, np.ones_like(features[:1])]).reshape(
            len(features) + 1, -1
        )
        weights = fit_logistic(
            design, has.ravel(), np.zeros(len(design)), PRECISION, row_weights=stands_for.ravel()
        )
        proba = expit(weights @ design).reshape(has.shape) * stands_for
        expected = rows_to_csr(proba, rank, stands_for > 0, n_ranks)
        sizes = np.maximum(expected.sum(axis=0), np.finfo(np.float32).tiny)
        pairs = (expected.T @ expected).toarray() / sizes / sizes[:, None]

        n_labels = has.sum(axis=1)
        usual = np.quantile(n_labels, SIZE_QUANTILES, method="nearest")
        edges = np.unique(np.maximum([0, *(usual - 1), *usual], 0)) + 0.5
        start = np.concatenate([weights[:-1], [0], np.full(len(edges) + 1, weights[-1])])
        no_pairs = np.zeros((n_ranks, n_ranks), np.float32)
        return cls(
            features, rank, stands_for, pairs, LabelPrior(start, edges, no_pairs, no_pairs, weights)
        )

    def fit(self, has: np.ndarray, last: LabelPrior) -> LabelPrior:
        with_present, with_absent = self._pairs(has)
        prior = replace(last, with_present=with_present, with_absent=with_absent)
        size = np.searchsorted(last.size_edges, has.sum(axis=1, keepdims=True) - has)
        is_size = size == np.arange(len(last.size_edges) + 1)[:, None, None]
        design = np.concatenate([self.features, prior.pair_terms(self.rank, has)[None], is_size])
        weights = fit_logistic(
            design.reshape(len(design), -1),
            has.ravel(),
            last.weights,
            PRECISION,
            self.first.weights,
            self.stands_for.ravel(),
            FIRST_STEPS if last is self.first else LATER_STEPS,
        )
        return replace(prior, weights=weights)

    def _pairs(self, has: np.ndarray) -> list[np.ndarray]:
        marks = rows_to_csr(has.astype(np.float32), self.rank, has, len(self.expected_pairs))
        both, sizes = (marks.T @ marks).toarray(), marks.sum(axis=0)
        limits = sizes[:, None] + sizes - len(has), np.minimum(sizes[:, None], sizes)
        expected = np.clip(self.expected_pairs * sizes[:, None] * sizes, *limits).astype(np.float32)
        explained = _log_odds_ratios(expected, sizes, len(has), (0, 0))
        tables = [
            _log_odds_ratios(both, sizes, len(has), own) - explained for own in ((1, 0), (0, 1))
        ]
        for table in tables:
            np.fill_diagonal(table, 0)
            table[-1] = table[:, -1] = 0
        return tables
