"""What is believed about each row's class."""

from typing import NamedTuple, Self

import numpy as np

from annreg.cleaning.reliability import MIN_RELIABILITY
from annreg.inputs.labels import UNLABELLED
from annreg.runtime.blocks import Rows


class Verdicts(NamedTuple):
    error_probability: np.ndarray
    belief: np.ndarray  # that each candidate class is the true one
    candidates: np.ndarray
    alternative: np.ndarray  # the most probable class other than the given one
    reliability: np.ndarray  # from 0, for a row that cannot be judged, to 1
    log_prior: np.ndarray  # of each candidate, before the row's own label is seen

    @classmethod
    def of_one_class(cls, n_rows: int) -> Self:
        return cls(
            error_probability=np.zeros(n_rows),
            belief=np.ones((n_rows, 1)),
            candidates=np.zeros((n_rows, 1), np.int32),
            alternative=np.zeros(n_rows, np.int32),
            reliability=np.zeros(n_rows, np.float32),
            log_prior=np.zeros((n_rows, 1), np.float16),
        )

    @classmethod
    def of_two(
        cls,
        given: np.ndarray,
        other: np.ndarray,
        error_probability: np.ndarray,
        other_probability: np.ndarray,
        reliability: np.ndarray,
    ) -> Self:
        """Where the possible answers are too many to list: the given one, and the best other."""
        is_other = other != given
        belief = (1 - error_probability) * (given != UNLABELLED), other_probability * is_other
        return cls(
            error_probability,
            np.column_stack(belief).astype(np.float32),
            np.column_stack([given, np.where(is_other, other, UNLABELLED)]).astype(np.int32),
            other.astype(np.int32),
            reliability.astype(np.float32),
            log_prior=np.zeros((len(given), 2), np.float16),
        )

    @property
    def is_judged(self) -> np.ndarray:
        return self.reliability >= MIN_RELIABILITY

    def likeliest(self, rows: Rows) -> np.ndarray:
        places = self.belief[rows].argmax(axis=1)[:, None]
        return np.take_along_axis(self.candidates[rows], places, axis=1)[:, 0]

    def belief_in(self, classes: np.ndarray) -> np.ndarray:
        return np.vecdot(self.belief, self.candidates == classes[:, None])

    def settle(self, rows: np.ndarray, true: np.ndarray, given: np.ndarray, belief: float) -> None:
        """In place: these rows have the ``true`` classes, with at least this belief."""
        given, candidates, before = given[rows], self.candidates[rows], self.belief[rows]
        absent = np.flatnonzero(~(candidates == true[:, None]).any(axis=1))
        weakest = np.where(candidates == given[:, None], np.inf, before).argmin(axis=1)
        candidates[absent, weakest[absent]] = true[absent]
        after = (1 - belief) * before + belief * (candidates == true[:, None])
        self.candidates[rows], self.belief[rows] = candidates, after
        is_other = candidates != given[:, None]
        self.error_probability[rows] = np.sum(after, axis=1, where=is_other) * (given >= 0)
        self.alternative[rows] = np.where(true == given, self.alternative[rows], true)
