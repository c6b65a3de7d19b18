"""The ways in which one mistake could have given a row its labels."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from annreg.cleaning.multilabel.evidence import (
    LabelEvidence,
    LabelViews,
)
from annreg.cleaning.multilabel.prior import LabelPrior
from annreg.cleaning.multilabel.rates import Rates

MAX_ADDED_PART = 0.5  # of a label's rows, before the features are seen
MAX_LOG_ODDS = 30  # Sums of products stay finite in float32.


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

    def odds_by_kind(self) -> np.ndarray:
        """kind × row"""
        return self._kinds(self.swapped.sum(axis=1)).sum(axis=2, dtype=np.float64)

    def by_given_label(self, of_swaps: np.ndarray) -> np.ndarray:
        values = np.zeros_like(self.added, of_swaps.dtype)
        values[self.row, self.place] = of_swaps
        return values

    def _kinds(self, of_swaps: np.ndarray) -> np.ndarray:
        """kind × row × place"""
        return np.stack([self.dropped, self.added, self.by_given_label(of_swaps)])

    def _undone(self, has: np.ndarray, choice: np.ndarray, displaced: np.ndarray) -> np.ndarray:
        """``choice`` is a position in each row's ``_kinds``, or -1 for no mistake."""
        changed, rows = has.copy(), np.flatnonzero(choice >= 0)
        kind, place = np.divmod(choice[rows], has.shape[1])
        changed[rows, place] ^= True
        is_swap = kind == Rates._fields.index("swapped")
        changed[rows[is_swap], self.by_given_label(displaced)[rows, place][is_swap]] = True
        return changed

    def drawn(self, has: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """True labels for each row, at random by these odds."""
        choice = _draw(np.hstack(list(self._kinds(self.swapped.sum(axis=1)))), 1, rng)
        return self._undone(has, choice, _draw(self.swapped, 0, rng))

    def likeliest(self, has: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The true labels under each row's likeliest mistake, and its odds."""
        single = np.hstack(list(self._kinds(self.swapped.max(axis=1))))
        odds = single.max(axis=1)
        choice = np.where(odds > 0, single.argmax(axis=1), -1)
        return self._undone(has, choice, self.swapped.argmax(axis=1)), odds


def _draw(odds: np.ndarray, of_none: float, rng: np.random.Generator) -> np.ndarray:
    """A column of each row, or -1 for none."""
    running = np.cumsum(odds, axis=1, dtype=np.float64)
    drawn = np.sum(running <= rng.random((len(odds), 1)) * (running[:, -1:] + of_none), axis=1)
    return np.where(drawn < odds.shape[1], drawn, -1)
