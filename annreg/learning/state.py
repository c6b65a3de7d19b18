"""A result's verdicts through the rounds of review."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from annreg.cleaning.verdicts import Verdicts
from annreg.inputs.labels import UNLABELLED, Labels
from annreg.learning import picking
from annreg.learning.features import Features
from annreg.learning.learner import Learner
from annreg.learning.measuring import (
    Draws,
    Measurement,
    Round,
    advance_rounds,
    measure,
    merge_rounds,
    overconfidence,
)
from annreg.learning.recalibration import recalibrate
from annreg.learning.reviews import DROPPED, SKIPPED, UNKNOWN, Reviews

COPY_BELIEF = 0.99  # that a row has the class of its reviewed copy
SPARE_DRAWS = 1000  # kept of a round, for the rest of a list that is handed in piece by piece
# What reviews teach about other rows has grown with the logarithm of their number, from about this
# many. The model overrates that gain by about this factor.
FIRST_USEFUL_REVIEWS, OVERRATING = 10, 3.5
NEXT_REVIEWS, WORTHWHILE_GAIN = 100, 5  # Few people go on for less than one fix in twenty.


@dataclass(frozen=True)
class ReviewState:
    labels: Labels  # as given, with any classes that reviews added
    first: Verdicts  # before any review
    verdicts: Verdicts
    trusted: np.ndarray
    blank_rows: np.ndarray
    duplicate_group: np.ndarray
    duplicate_conflict: np.ndarray
    seed: int
    reviews: Reviews = field(default_factory=Reviews)
    rounds: tuple[Round, ...] = ()

    def learn(
        self,
        new: Reviews,
        labels: Labels,
        features: Features | None,
        recorded: Sequence[Round] | None,
    ) -> Self:
        """``recorded`` are the rounds that offered the rows. If None, this state offered them."""
        learnt = replace(self, labels=labels, reviews=self.reviews.followed_by(new))
        examined = learnt.reviews.examined
        rounds = merge_rounds([*self.rounds, *(recorded or ())])
        skipped = new.rows[new.codes == SKIPPED]
        n_new = len(np.setdiff1d(new.examined.rows, self.reviews.examined.rows)) + len(skipped)
        if n_new and recorded is None:
            is_met, is_examined = learnt.answers != UNKNOWN, np.zeros(len(self.trusted), bool)
            is_met[skipped] = is_examined[skipped] = is_examined[examined.rows] = True
            offered = [*rounds, self._round(n_new + SPARE_DRAWS)]
            rounds = merge_rounds(advance_rounds(offered, is_met, is_examined, n_new))

        learnt = replace(learnt, rounds=rounds)
        learnt = replace(learnt, verdicts=learnt.predicted(features))
        learnt.settle()
        return learnt

    def predicted(self, features: Features | None) -> Verdicts:
        """The first verdicts, as the reviews correct them. Only classes need the features."""
        given, examined = self.labels.codes, self.reviews.examined
        if not self.labels.are_classes:
            return recalibrate(self.first, given, examined, self._answers_as_offered)
        assert features is not None
        n_random, n_classes = sum(each.n_reached for each in self.rounds), len(self.labels.classes)
        learner = Learner(
            self.first, given, self.trusted, n_classes, features.embedding, examined, n_random
        )
        with features.resources.runner() as runner:
            return learner.verdicts(runner)

    def settle(self) -> None:
        """Write what is known over what was predicted."""
        given, verdicts = self.labels.codes, self.verdicts
        is_kept = self.trusted.copy()
        is_kept[self.blank_rows] = True
        kept = np.flatnonzero(is_kept & (given != UNLABELLED))
        verdicts.settle(kept, given[kept], given, 1.0)
        copies = np.flatnonzero((self.answers >= 0) & ~is_kept)
        verdicts.settle(copies, self.answers[copies], given, COPY_BELIEF)
        reviewed = self.reviews.rows[self.reviews.codes != DROPPED]
        verdicts.settle(reviewed, self.answers[reviewed], given, 1.0)
        dropped = self.reviews.rows[self.reviews.codes == DROPPED]
        verdicts.error_probability[dropped] = given[dropped] != UNLABELLED

    def pick(self, n: int, features: Features | None) -> np.ndarray:
        open_rows = np.flatnonzero(self.is_open)
        n = min(n, len(open_rows))
        # One review settles all copies of a row.
        gain = np.bincount(self._unit, self._doubt * self.is_open, len(self._unit))[self._unit]
        doubtful = picking.most_doubtful(gain, open_rows, features.embedding if features else None)
        fraction = picking.random_fraction(self.measured)
        drawn = self._round(n + SPARE_DRAWS).draws.rows
        return picking.interleave(doubtful, drawn, self._unit, fraction, len(self.reviews), n)

    def commonest_changes(self, rows: np.ndarray, n: int) -> list[tuple[int, int, int]]:
        """Among these labelled rows: a given class, an alternative, and how many rows have both."""
        size = len(self.labels.classes)
        keys = self.labels.codes[rows].astype(np.int64) * size + self.verdicts.alternative[rows]
        pairs, counts = np.unique(keys, return_counts=True)
        top = np.argsort(-counts, kind="stable")[:n]
        columns = *np.divmod(pairs[top], size), counts[top]
        return list(zip(*(column.tolist() for column in columns), strict=True))

    @cached_property
    def answers(self) -> np.ndarray:
        return self.reviews.answers(self._unit)

    @cached_property
    def _answers_as_offered(self) -> np.ndarray:
        """No suggested number is exactly right, so any corrected one counts as that."""
        if self.labels.task != "regression":
            return self.answers
        is_corrected = (self.answers >= 0) & (self.answers != self.labels.codes)
        return np.where(is_corrected, self.first.alternative, self.answers)

    @cached_property
    def is_reviewed(self) -> np.ndarray:
        is_reviewed = np.zeros(len(self.trusted), bool)
        is_reviewed[self.reviews.rows] = True
        return is_reviewed

    @cached_property
    def measured(self) -> Measurement | None:
        if not len(self.reviews):
            return None
        return measure(self.rounds, self.answers, self.labels.codes, self.counted)

    @cached_property
    def counted(self) -> np.ndarray:
        """The rows whose first labels the noise rate is about."""
        return (self.labels.codes != UNLABELLED) & ~self.trusted

    @cached_property
    def modelled_rate(self) -> float:
        n_wrong = np.sum(self.verdicts.error_probability, where=self._modelled)
        return float(n_wrong / max(np.count_nonzero(self.counted), 1))

    @cached_property
    def noise_rate(self) -> float:
        """The model uses every review but may be biased, and the measurement is the reverse."""
        if self.measured is None:
            return self.modelled_rate
        return float(
            np.clip((self.modelled_rate + self.measured.rate) / 2, *self.measured.interval)
        )

    def expected_wrong(self, is_changed: np.ndarray) -> float:
        """Among the counted rows, if these take their alternatives."""
        final = np.where(is_changed, self.verdicts.alternative, self.labels.codes)
        in_doubt = self._modelled & ~self.is_reviewed
        n_wrong = np.sum(1 - self.verdicts.belief_in(final), where=in_doubt)
        if self.measured is None:
            return float(max(n_wrong, 0))
        # The model may be too sure of itself, or blind to wrong labels that the draws prove.
        unseen = max(self.measured.interval[0] - self.modelled_rate, 0) * self.counted.sum()
        likely = max(
            n_wrong * overconfidence(self.rounds, self._answers_as_offered), n_wrong + unseen, 0
        )
        return float(min(likely, np.count_nonzero(in_doubt)))

    def expected_gain(self, n: int) -> float:
        """How many wrong labels the next ``n`` reviews should remove."""
        doubt = self._doubt[self.is_open & self.counted]
        if (n := min(n, len(doubt))) == 0:
            return 0.0
        n_random = n * picking.random_fraction(self.measured)
        direct = n_random * doubt.mean() + (n - n_random) * np.partition(doubt, -n)[-n:].mean()
        if not (n_reviews := len(self.reviews.examined)):
            return float(direct)
        first_choice = self.first.likeliest(slice(None))
        improvement = 1 - self._doubt - self.verdicts.belief_in(first_choice)
        taught = np.sum(improvement, where=self.is_open & self.counted) / OVERRATING
        so_far, after = np.log1p(np.array([n_reviews, n_reviews + n]) / FIRST_USEFUL_REVIEWS)
        growth = after / so_far - 1
        return float(min(direct + taught * growth, doubt.sum()))

    @cached_property
    def _unit(self) -> np.ndarray:
        """Numbers the sets of rows that one review answers for: copies, unless they show that the
        features do not decide the class.
        """
        group, rows = self.duplicate_group, np.arange(len(self.duplicate_group), dtype=np.int32)
        is_undecided = np.zeros(group.max() + 2, bool)  # The last place is for no group.
        is_undecided[group[self.duplicate_conflict & ~self.first.is_judged]] = True
        if not self.labels.are_classes:  # Such copies are not judged by each other.
            is_undecided[group[self.duplicate_conflict]] = True
        is_undecided[group[self.blank_rows]] = is_undecided[-1] = True
        member = np.empty(len(is_undecided), np.int32)
        member[group] = rows
        return np.where(is_undecided[group], rows, member[group])

    @cached_property
    def is_open(self) -> np.ndarray:
        return (self.answers == UNKNOWN) & ~self.trusted

    @cached_property
    def _modelled(self) -> np.ndarray:
        """The counted rows; before any review, only those that could be judged."""
        return self.counted if len(self.reviews) else self.counted & self.verdicts.is_judged

    @cached_property
    def _doubt(self) -> np.ndarray:
        """The probability that a row's likeliest class is wrong."""
        return np.maximum(1 - self.verdicts.belief.max(axis=1).astype(np.float64), 0)

    def _round(self, n_draws: int) -> Round:
        """It depends on this state alone, so the answers to it are recognised without a record."""
        rng = np.random.default_rng([self.seed, len(self.reviews)])
        is_known = self.answers != UNKNOWN
        error = np.where(
            is_known, self.answers != self.labels.codes, self.verdicts.error_probability
        )
        pool = np.flatnonzero(self.counted & self.is_open)
        rows, probability = picking.draw_rows(pool, self._doubt, n_draws, rng)
        draws = Draws(
            rows, probability, error[rows], self.verdicts.likeliest(rows), self._doubt[rows]
        )
        return Round(draws, float(np.sum(error, where=self.counted)), len(self.reviews))
