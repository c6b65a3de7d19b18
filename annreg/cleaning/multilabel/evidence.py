"""What the other rows say about each of a row's labels, where it may have several."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from annreg.cleaning.cross_fitting import TrainingSample
from annreg.cleaning.evidence import Queries, own_and_likeliest
from annreg.cleaning.ridge import MAX_CLASSES
from annreg.cleaning.smoothers import Penalties, Smoothers
from annreg.runtime.runner import Runner

PENALTIES = Penalties(linear=(1.0,), kernel=(0.1, 1.0))
N_OTHER_LABELS = 15  # A missing label is hardly ever further down.
N_RANDOM_LABELS = 16  # In fitting, they stand for all that are left out.
FLOOR = 0.1  # of a label's frequency, added before taking logarithms
LINEAR_LOG_ODDS = 4  # A straight line is too sure far from the data: beyond this it is compressed.
MIN_VARIANCE = 1e-9


class LabelEvidence(NamedTuple):
    labels: np.ndarray  # row × place: the row's own, and the likeliest others
    is_given: np.ndarray
    stands_for: np.ndarray  # how many labels: 1, or more for a random one, or 0 for an empty place
    scores: np.ndarray  # view × row × place, each an estimate of the label's probability


@dataclass(frozen=True)
class LabelViews:
    smoothers: Smoothers
    frequency: np.ndarray
    rank: np.ndarray  # by frequency. Those from n_common on share that rank, and have no smoother.
    n_common: int
    # view × label: the line from a smoother's score to log-odds, as discriminant analysis has it
    slope: np.ndarray | None = None
    midpoint: np.ndarray | None = None

    @classmethod
    def fit(cls, queries: Queries, rng: np.random.Generator, runner: Runner) -> Self:
        training = TrainingSample.draw(queries.data, queries.features, queries.folds, rng)
        data = queries.data
        totals = data.metadata.vote @ data.targets_of(slice(None)).matrix(data.n_classes)
        pseudocount = totals[-1] / len(data.voters)
        frequency = (totals[:-1] + pseudocount / 2) / (totals[-1] + pseudocount)
        common = np.argsort(-frequency, kind="stable")[:MAX_CLASSES]
        rank = np.full(len(frequency), len(common))
        rank[common] = np.arange(len(common))
        training = replace(training, targets=training.targets[:, common])
        smoothers = Smoothers.fit(training, PENALTIES, rng, runner)
        return cls(smoothers, frequency.astype(np.float32), rank, len(common))

    def evidence(
        self, queries: Queries, rows: np.ndarray, n_own: int, rng: np.random.Generator | None = None
    ) -> LabelEvidence:
        """For rows of up to ``n_own`` labels. With ``rng``, for fitting."""
        n_labels = len(self.frequency)
        columns, proba, is_own = own_and_likeliest(queries, rows, n_own + 1 + N_OTHER_LABELS)
        # The column of ones is the heaviest, if the row has any voter at all.
        kept_proba = queries.sums.proba[rows]
        total = np.maximum(kept_proba.max(axis=1, keepdims=True), MIN_VARIANCE)
        stands_for: np.ndarray = ((columns >= 0) & (columns < n_labels)).astype(np.float32)
        if rng is not None and columns.shape[1] <= n_labels:
            n_drawn = min(N_RANDOM_LABELS, n_labels)
            steps = np.linspace(0, n_labels, n_drawn, endpoint=False, dtype=int)
            drawn = (rng.integers(n_labels, size=(len(rows), 1)) + steps) % n_labels
            is_new = ~(drawn[:, :, None] == columns[:, None, :]).any(axis=2)
            is_kept = drawn[:, :, None] == queries.sums.kept_classes[rows][:, None, :]
            columns = np.hstack([columns, drawn])
            proba = np.hstack([proba, np.vecdot(is_kept, kept_proba[:, None, :])])
            is_own = np.hstack([is_own, np.zeros_like(is_new)])
            stands_for = np.hstack([stands_for, is_new * np.float32(n_labels / n_drawn)])
        kernel = proba / total
        labels = np.where(stands_for > 0, columns, 0)
        rank = self.rank[labels]
        smooth = self.smoothers.predict(queries, rows, np.minimum(rank, self.n_common - 1))
        scores = np.stack(
            [kernel, *np.where(rank < self.n_common, smooth, kernel)], dtype=np.float32
        )
        return LabelEvidence(labels, is_own & (stands_for > 0), stands_for, scores)

    def calibrated(self, sample: LabelEvidence) -> Self:
        n_labels, keys = len(self.frequency), 2 * sample.labels.ravel() + sample.is_given.ravel()

        def totals(values: np.ndarray | float) -> np.ndarray:
            """absent, present × label"""
            weighted = (sample.stands_for * values).ravel()
            return np.bincount(keys, weighted, 2 * n_labels).reshape(n_labels, 2).T

        counts, lines = totals(1.0), []
        for scores in sample.scores[1:]:
            # Each mean leans on the frequency as if by one row.
            means = (totals(scores) + self.frequency) / (counts + 1)
            deviations = scores - means[sample.is_given.astype(np.intp), sample.labels]
            gap = np.maximum(means[1] - means[0], 0)
            variance = (totals(deviations**2).sum(axis=0) + gap**2) / (counts.sum(axis=0) + 1)
            lines.append([gap / (variance + MIN_VARIANCE), means.mean(axis=0)])
        slope, midpoint = np.moveaxis(np.array(lines, np.float32), 1, 0)
        return replace(self, slope=slope, midpoint=midpoint)

    def features(self, evidence: LabelEvidence) -> np.ndarray:
        """feature × row × place, each in log-odds"""
        assert self.slope is not None and self.midpoint is not None
        frequency, scores = self.frequency[evidence.labels], evidence.scores
        floor, clipped = FLOOR * np.minimum(frequency, 1 - frequency), np.clip(scores, 0, 1)
        linear = self.slope[:, evidence.labels] * (scores[1:] - self.midpoint[:, evidence.labels])
        return np.concatenate(
            [
                np.log((clipped + floor + MIN_VARIANCE) / (1 - clipped + floor + MIN_VARIANCE)),
                LINEAR_LOG_ODDS * np.arcsinh(linear / LINEAR_LOG_ODDS),
                np.log(frequency / (1 - frequency + MIN_VARIANCE))[None],
            ]
        )
