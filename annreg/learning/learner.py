"""New verdicts from the first ones and all reviews so far, without a new search."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse

from annreg.arrays import largest_of_rows
from annreg.cleaning.cross_fitting import MIN_WEIGHT, LinearFit
from annreg.cleaning.discriminant import solve_discriminant
from annreg.cleaning.evidence import N_CANDIDATES
from annreg.cleaning.prior import softmax
from annreg.cleaning.reliability import MIN_RELIABILITY, ramp
from annreg.cleaning.verdicts import Verdicts
from annreg.inputs.labels import UNLABELLED
from annreg.learning.correction import Correction, Examples, Inputs, Objective
from annreg.learning.embedding import Embedding
from annreg.learning.reviews import Reviews
from annreg.learning.selection import Anchors, find_anchors
from annreg.runtime.blocks import Rows, batches, gather, strided_sample
from annreg.runtime.runner import Runner

FLOOR = 1e-5  # on each probability, so that reviews can overturn any verdict
MAX_EXTRA_CLASSES = 8  # that reviews add to every row's candidates
EXCLUDED_LOGIT = -1e3  # of an extra class that a row already has
MAX_REVIEWS, MAX_TRUSTED = 10_000, 2000  # More add time, and hardly any accuracy.
CLUSTER_ROWS, CLUSTER_ROWS_PER_CLASS = 8000, 20  # whichever is more; plenty for class means
BLOCK_ROWS = 4096
# The correction counts in full once it gains this many times what it would by chance.
FULL_GAIN_RATIO = 4.0
SUPPORTING_REVIEWS = 0.75, 3.0  # The numbers of them at which it counts not at all, and in full.


@dataclass(frozen=True)
class Learner:
    first: Verdicts
    given: np.ndarray
    trusted: np.ndarray
    n_classes: int
    embedding: Embedding
    reviews: Reviews
    n_random: int  # of the reviews, how many were drawn at random

    def verdicts(self, runner: Runner) -> Verdicts:
        """For all rows, before the reviewed ones are settled."""
        examples = self._examples(None)
        if not len(examples.weights):
            return Verdicts(*(values.copy() for values in self.first))
        # The classes' shapes are fitted to all rows, as a first correction labels them. That finds
        # boundaries which the few reviews only hint at.
        objective = Objective.prepare(examples, self.n_classes)
        # The first fit allows for no slips, or it would dismiss any review that is a surprise.
        rough = replace(objective, wrong_reviews=0.0).minimize()[0]
        clusters = self._fit_clusters(objective.correction(rough))
        objective = replace(objective, examples=self._examples(clusters))
        fits = [(objective, rough), (_with_simulated_reviews(objective), None)]
        (point, gain), (_, by_chance) = runner.map(lambda fit: fit[0].minimize(fit[1]), fits)
        credit = _shrinkage(gain, by_chance) * _support(objective, point)
        correction = objective.correction(point * credit)

        blocks = batches(len(self.given), BLOCK_ROWS)
        parts = runner.map(lambda rows: self._score(rows, correction, clusters), blocks)
        return Verdicts(*gather(len(self.given), blocks, parts, runner.workspace))

    @cached_property
    def _taught(self) -> Reviews:
        """The rows whose class is known: trusted ones, and then reviewed ones."""
        trusted = np.flatnonzero(self.trusted)
        trusted = trusted[strided_sample(len(trusted), MAX_TRUSTED)]
        known = Reviews.of(trusted, self.given[trusted]).followed_by(self.reviews)
        in_order = np.argsort(known.rows)  # so that the order of the reviews changes nothing
        kept = in_order[known.codes[in_order] >= 0]
        return known.take(kept[strided_sample(len(kept), MAX_REVIEWS + MAX_TRUSTED)])

    @cached_property
    def _was_candidate(self) -> np.ndarray:
        """For each taught row, whether its class is among its first candidates."""
        rows, codes = self._taught.rows, self._taught.codes
        return (self.first.candidates[rows] == codes[:, None]).any(axis=1)

    @cached_property
    def _extra_classes(self) -> np.ndarray:
        """Those that reviewed rows most often had without their being candidates."""
        classes, counts = np.unique(self._taught.codes[~self._was_candidate], return_counts=True)
        return classes[np.argsort(-counts, kind="stable")[:MAX_EXTRA_CLASSES]]

    @cached_property
    def _anchors(self) -> Anchors:
        return find_anchors(self.reviews, self.n_random, self.first, self.given, self.embedding)

    @cached_property
    def _was_corrected(self) -> np.ndarray:
        """For each label, whether a review found it wrong; and last, True for no label."""
        given, was_corrected = self.given[self.reviews.rows], np.zeros(self.n_classes + 1, bool)
        was_corrected[given[given != self.reviews.codes]] = was_corrected[UNLABELLED] = True
        return was_corrected

    @cached_property
    def _log_frequency(self) -> np.ndarray:
        counts = np.bincount(self.given[self.given != UNLABELLED], minlength=self.n_classes) + 1
        return np.log(counts / counts.sum(), dtype=np.float32)

    def _inputs(self, rows: Rows, clusters: LinearFit | None) -> Inputs:
        candidates, extra = self.first.candidates[rows], self._extra_classes
        # A trusted row's first label is unknown, so it says nothing about the noise.
        given = np.where(self.trusted[rows], UNLABELLED, self.given[rows])
        has_label = (given != UNLABELLED)[:, None]
        prior = np.exp(self.first.log_prior[rows], dtype=np.float32)
        belief = np.where(has_label, self.first.belief[rows].astype(np.float32), prior)

        is_repeated = (candidates[:, :, None] == extra).any(axis=1)
        candidates = np.hstack([candidates, np.broadcast_to(extra, is_repeated.shape)])
        of_extra = np.zeros(is_repeated.shape, np.float32)
        log_belief, log_prior = (
            np.log(np.hstack([each, of_extra]) + FLOOR) for each in (belief, prior)
        )
        logits = log_belief.copy()
        logits[:, belief.shape[1] :][is_repeated] = EXCLUDED_LOGIT

        vectors, by_cluster = self.embedding.take(rows), np.zeros_like(logits)
        if clusters:
            by_cluster = np.log(softmax(clusters.scores(vectors, candidates)[..., 0]) + FLOOR)
        is_given, log_frequency = candidates == given[:, None], self._log_frequency[candidates]
        scores = [log_belief * has_label, log_prior, is_given, log_frequency, by_cluster]
        return Inputs(candidates, given, logits, np.array(scores, np.float32), vectors)

    def _examples(self, clusters: LinearFit | None) -> Examples:
        rows, codes = self._taught.rows, self._taught.codes
        usable = self._was_candidate | np.isin(codes, self._extra_classes)
        anchors, anchor_weights = self._anchors
        inputs = self._inputs(np.append(rows[usable], anchors), clusters)

        n_known, targets = np.count_nonzero(usable), softmax(inputs.logits)
        is_true = inputs.candidates[:n_known] == codes[usable, None]
        targets[:n_known] = is_true & (inputs.logits[:n_known] > EXCLUDED_LOGIT)
        weights = np.append(np.ones(n_known), anchor_weights).astype(np.float32)
        return Examples(inputs, targets, weights)

    def _fit_clusters(self, correction: Correction) -> LinearFit:
        """Linear discriminant analysis of a sample, with the corrected beliefs as its labels."""
        n_sampled = max(CLUSTER_ROWS, CLUSTER_ROWS_PER_CLASS * self.n_classes)
        inputs = self._inputs(strided_sample(len(self.given), n_sampled), None)
        belief = softmax(inputs.logits + correction.of(inputs))
        places = inputs.candidates.ravel(), np.repeat(np.arange(len(belief)), belief.shape[1])
        members = scipy.sparse.csr_array((belief.ravel(), places), (self.n_classes, len(belief)))
        sizes = members.sum(axis=1) + MIN_WEIGHT
        fit = solve_discriminant(inputs.vectors.T @ inputs.vectors, members @ inputs.vectors, sizes)
        offsets = fit.offsets + np.log(sizes)[:, None]
        return LinearFit(np.ascontiguousarray(fit.weights, np.float32), offsets.astype(np.float32))

    def _score(self, rows: slice, correction: Correction, clusters: LinearFit) -> Verdicts:
        inputs, first = self._inputs(rows, clusters), self.first
        candidates, given = inputs.candidates, self.given[rows]
        # A class that X does not show looks wrong to any model, until a review says so.
        may_change = (first.reliability[rows] >= MIN_RELIABILITY) | self._was_corrected[given]
        added = correction.of(inputs) * may_change[:, None]
        belief = softmax((inputs.logits + added).astype(np.float64))
        # Only the likeliest are kept, so that memory stays as it was.
        width = max(first.candidates.shape[1], min(belief.shape[1], N_CANDIDATES))
        log_prior = inputs.scores[1]
        if belief.shape[1] > width:
            is_given = inputs.is_given & (inputs.logits > EXCLUDED_LOGIT)
            all_places = np.broadcast_to(np.arange(belief.shape[1]), belief.shape)
            places = largest_of_rows(belief + is_given, all_places, width)[1]
            belief, candidates, log_prior = (
                np.take_along_axis(values, places, axis=1)
                for values in (belief, candidates, log_prior)
            )
            belief /= belief.sum(axis=1, keepdims=True)
        others = np.where(candidates == given[:, None], 0, belief)
        return Verdicts(
            error_probability=np.minimum(others.sum(axis=1), 1) * (given != UNLABELLED),
            belief=belief.astype(first.belief.dtype),
            candidates=candidates,
            alternative=candidates[np.arange(len(belief)), others.argmax(axis=1)],
            reliability=first.reliability[rows],
            log_prior=log_prior.astype(first.log_prior.dtype),
        )


def _with_simulated_reviews(objective: Objective) -> Objective:
    """Drawn from the first verdicts. What a fit gains on them, it gains by chance."""
    inputs, targets, weights = objective.examples
    noise = np.random.default_rng(0).gumbel(size=targets.shape)
    drawn = np.eye(targets.shape[1], dtype=np.float32)[np.argmax(inputs.logits + noise, axis=1)]
    is_review = targets.max(axis=1, keepdims=True) == 1
    simulated = Examples(inputs, np.where(is_review, drawn, targets), weights)
    return replace(objective, examples=simulated)


def _shrinkage(gain: float, by_chance: float) -> float:
    """As in the James–Stein estimator: verdicts that the reviews bear out stay as they are."""
    if gain <= by_chance:
        return 0.0
    return min((1 - by_chance / gain) / (1 - 1 / FULL_GAIN_RATIO), 1)


def _support(objective: Objective, point: np.ndarray) -> float:
    """From 0 to 1. A correction that rests on one review alone may rest on a slip."""
    inputs, targets, weights = objective.examples
    before = softmax(inputs.logits)
    after = softmax(inputs.logits + objective.correction(point).of(inputs))
    gains = np.maximum(np.vecdot(targets, np.log(after / before)) * weights, 0).astype(np.float64)
    n_effective = gains.sum() ** 2 / (gains @ gains) if gains.any() else 0
    return float(ramp(n_effective, SUPPORTING_REVIEWS))
