"""Each row's current decision, and the actions that can be undone."""

import numpy as np

from annreg.learning.reviews import DROPPED, UNKNOWN, Reviews
from annreg.review.decisions import Action
from annreg.review.journal import Journal


class Decided:
    """The latest decision on each row."""

    def __init__(self, n_rows: int) -> None:
        self.codes = np.full(n_rows, UNKNOWN, np.int32)
        self.in_bulk = np.zeros(n_rows, bool)
        self.position = np.zeros(n_rows, np.int64)  # among all reviews, for the newest first
        self.n_reviews = 0

    def add(self, reviews: Reviews) -> None:
        self.codes[reviews.rows], self.in_bulk[reviews.rows] = reviews.codes, reviews.in_bulk
        self.position[reviews.rows] = self.n_reviews + np.arange(len(reviews))
        self.n_reviews += len(reviews)

    def of(self, rows: np.ndarray) -> Reviews:
        return Reviews(rows, self.codes[rows], self.in_bulk[rows])

    def is_open(self, rows: np.ndarray | slice) -> np.ndarray:
        """A skipped row is still open."""
        return self.codes[rows] < DROPPED


class History:
    """Nothing changes here until the journal has it on disk."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.decided = Decided(journal.spelling.n_rows)
        self.actions: list[Reviews] = []
        self._reversals: list[Reviews] = []
        for action in journal.stored.actions:
            self._apply(action)

    @property
    def can_undo(self) -> bool:
        return bool(self._reversals)

    def decide(self, reviews: Reviews) -> None:
        if len(reviews):
            self._commit(Action(reviews))

    def undo(self) -> Reviews:
        """What the rows of the last action are now, as they were before it."""
        if not self._reversals:
            return Reviews()
        reversal = self._reversals[-1]
        self._commit(Action(reversal, is_undo=True))
        return reversal

    def _commit(self, action: Action) -> None:
        self._journal.append(action)
        self._apply(action)

    def _apply(self, action: Action) -> None:
        if action.is_undo:
            del self._reversals[-1:]
        else:
            self._reversals.append(self.decided.of(action.reviews.rows))
        self.decided.add(action.reviews)
        self.actions.append(action.reviews)
