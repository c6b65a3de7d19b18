"""How each annotator answers each true class: Dawid and Skene's model, in three levels.

An annotator's own counts lean on their accuracy and habits, and those on everybody's. Each answer
is judged by the counts without it, or an annotator of few rows would vouch for themselves.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from annreg.inputs.annotations import Annotations

# Each level counts for this many answers in the one above it.
CLASS_ANSWERS, ACCURACY_ANSWERS, HABIT_ANSWERS, COMMON_ANSWERS, COVERAGE_ANSWERS = 20, 5, 3, 20, 5
# Everybody's confusions are taken as this much uniform. Otherwise a class of ambiguous rows forms,
# and takes the name of a real one.
UNIFORM_PART = 0.6
ACCURACY_BOUNDS, MIN_LIKELIHOOD = (1e-3, 1 - 1e-3), 1e-6
DENSE_KEYS = 1 << 23  # 64 MB
MIN_COUNTED_BELIEF = 1e-3  # Keeps the tables of many annotators and classes sparse.


class Totals(NamedTuple):
    """Sums by whole-number keys. ``keys`` is None where they are few enough to be positions."""

    sums: np.ndarray
    keys: np.ndarray | None

    @classmethod
    def of(cls, keys: np.ndarray, values: np.ndarray, n_keys: int) -> Self:
        if n_keys <= DENSE_KEYS:
            return cls(np.bincount(keys, values, n_keys).astype(np.float32), None)
        distinct, places = np.unique(np.append(keys, n_keys), return_inverse=True)
        return cls(np.bincount(places, np.append(values, 0)).astype(np.float32), distinct)

    def at(self, keys: np.ndarray) -> np.ndarray:
        if self.keys is None:
            return self.sums[keys]
        places = np.searchsorted(self.keys, keys)
        return self.sums[places] * (self.keys[places] == keys)


def counted(belief: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """What each row adds to the counts."""
    return np.where(belief > MIN_COUNTED_BELIEF, belief * weights[:, None], 0).astype(np.float32)


def _specialisation(answers: Annotations, n_classes: int) -> np.ndarray:
    """For each annotator: 1 for a rule that gives one class or abstains, and 0 for most people."""
    pairs, counts = np.unique(
        answers.annotator.astype(np.int64) * n_classes + answers.label, return_counts=True
    )
    n_annotators, annotator = len(answers.annotators), pairs // n_classes
    n_answers = np.bincount(annotator, counts, n_annotators)
    alike = np.bincount(annotator, counts * (counts - 1), n_annotators)
    variety = 1 - alike / np.maximum(n_answers * (n_answers - 1), 1)
    usual = 1 - np.sum((np.bincount(answers.label) / len(answers.label)) ** 2)
    return (np.clip(1 - variety / max(usual, MIN_LIKELIHOOD), 0, 1) ** 2).astype(np.float32)


@dataclass(frozen=True)
class Confusions:
    """Expected numbers of answers, by annotator, true class and answer."""

    n_classes: int
    by_all: Totals
    by_annotator_and_true: Totals
    by_true_and_answer: Totals
    wrong_by_annotator_and_answer: Totals
    specialisation: np.ndarray
    by_annotator: np.ndarray
    right_by_annotator: np.ndarray
    by_true: np.ndarray
    right_by_true: np.ndarray
    wrong_by_answer: np.ndarray

    @classmethod
    def count(
        cls, answers: Annotations, candidates: np.ndarray, counts: np.ndarray, n_classes: int
    ) -> Self:
        """``counts`` are from ``counted``."""
        at, place = np.nonzero((counts > 0)[answers.row])
        true, count = (each[answers.row[at], place] for each in (candidates, counts))
        annotator, answer = answers.annotator[at].astype(np.int64), answers.label[at]
        right, n_annotators = count * (true == answer), len(answers.annotators)
        own_true, n_own = annotator * n_classes + true, n_annotators * n_classes
        vectors = (
            np.bincount(keys, values, size).astype(np.float32)
            for keys, values, size in [
                (annotator, count, n_annotators),
                (annotator, right, n_annotators),
                (true, count, n_classes),
                (true, right, n_classes),
                (answer, count - right, n_classes),
            ]
        )
        return cls(
            n_classes,
            Totals.of(own_true * n_classes + answer, count, n_own * n_classes),
            Totals.of(own_true, count, n_own),
            Totals.of(true.astype(np.int64) * n_classes + answer, count, n_classes**2),
            Totals.of(annotator * n_classes + answer, count - right, n_own),
            _specialisation(answers, n_classes),
            *vectors,
        )

    def log_likelihood(
        self, answers: Annotations, candidates: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        """Of each row's answers, under each candidate. ``counts`` are what these rows added."""
        true, own = candidates[answers.row].astype(np.int64), counts[answers.row]
        annotator, answer = answers.annotator[:, None].astype(np.int64), answers.label[:, None]
        own_true = annotator * self.n_classes + true
        n_alike = self.by_all.at(own_true * self.n_classes + answer) - own
        n_seen = np.maximum(self.by_annotator_and_true.at(own_true) - own, 0)
        expected = self._expected(annotator, true, answer, own)
        likelihood = (n_alike + CLASS_ANSWERS * expected) / (n_seen + CLASS_ANSWERS)

        # That a rule answers at all is its evidence. People's batches would only mislead.
        n_answers = self.by_annotator[annotator] - own.sum(axis=1, keepdims=True)
        by_chance = np.maximum(n_answers, 0) * (self.by_true / self.by_true.sum())[true]
        coverage = (n_seen + COVERAGE_ANSWERS) / (by_chance + COVERAGE_ANSWERS)
        logs = np.log(np.maximum(likelihood, MIN_LIKELIHOOD))
        return answers.sum_by_row(logs + self.specialisation[annotator] * np.log(coverage))

    def _expected(
        self, annotator: np.ndarray, true: np.ndarray, answer: np.ndarray, own: np.ndarray
    ) -> np.ndarray:
        """The probability of the answer, from all but the annotator's counts of this class."""
        is_right, own_total = true == answer, own.sum(axis=1, keepdims=True)
        own_right = np.sum(own, axis=1, where=is_right, keepdims=True)
        overall = np.clip(
            (self.right_by_true.sum() + 1) / (self.by_true.sum() + 2), *ACCURACY_BOUNDS
        )
        uniform = np.where(is_right, overall, (1 - overall) / (self.n_classes - 1))

        n_common = self.by_true_and_answer.at(true * self.n_classes + answer) - own
        common = (n_common + COMMON_ANSWERS * uniform) / (self.by_true[true] - own + COMMON_ANSWERS)
        common += UNIFORM_PART * (uniform - common)
        recall = (self.right_by_true + COMMON_ANSWERS * overall) / (self.by_true + COMMON_ANSWERS)
        recall = (recall + UNIFORM_PART * (overall - recall))[true]

        n_right, n_answers = self.right_by_annotator[annotator], self.by_annotator[annotator]
        accuracy = (n_right - own_right + ACCURACY_ANSWERS * overall) / (
            n_answers - own_total + ACCURACY_ANSWERS
        )
        accuracy = np.clip(accuracy, *ACCURACY_BOUNDS)
        skill = accuracy / (1 - accuracy) * (1 - overall) / overall

        usual = self.wrong_by_answer / max(self.wrong_by_answer.sum(), MIN_LIKELIHOOD)
        usual = (usual + UNIFORM_PART * (1 / self.n_classes - usual))[answer]
        n_wrong = self.wrong_by_annotator_and_answer.at(annotator * self.n_classes + answer)
        habit = (n_wrong - own_total + own_right + HABIT_ANSWERS) / (
            (n_answers - n_right) * usual + HABIT_ANSWERS
        )
        return common * np.where(is_right, skill, habit) / (recall * skill + 1 - recall)
