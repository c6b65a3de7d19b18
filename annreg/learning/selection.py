"""Guarding against reviews that people picked themselves.

Someone who hands in only the errors that they came across does not show that all labels are wrong.
So unless such reviews look like a random sample, unreviewed rows are added as anchors that stand by
their first verdicts, except in regions where the reviews are concentrated.
"""

from typing import NamedTuple

import numpy as np

from annreg.cleaning.reliability import ramp
from annreg.cleaning.verdicts import Verdicts
from annreg.defaults import THRESHOLD
from annreg.inputs.labels import UNLABELLED
from annreg.inputs.points import pairwise_squares
from annreg.learning.embedding import Embedding
from annreg.learning.reviews import Reviews
from annreg.runtime.blocks import strided_sample

REVIEWS_PER_RANDOM_DRAW = 5  # to_review never picks more for each
ANCHORS_PER_REVIEW = 8  # Errors alone then suggest no more than one wrong label in nine.
ANCHOR_ROWS = 400  # of all rows, and as many of the flagged ones
MAX_Z = 3.0  # A random sample is hardly ever further from the whole.
ALL_WRONG = 0.8  # No random sample has more, while the labels are of any use.
MIN_SAMPLE = 20  # Fewer reviews cannot show that they are random.
ONE_CLASS = 0.4  # Nor is a class that much commoner among random reviews than among the labels.
REGION_WIDTH = 0.25  # of the usual squared distance between rows
CONCENTRATION = 1.7, 1.0  # of reviews over rows, at which an anchor counts not at all and in full


class Anchors(NamedTuple):
    rows: np.ndarray
    weights: np.ndarray


def _looks_random(reviews: Reviews, first: Verdicts, given: np.ndarray, sample: np.ndarray) -> bool:
    rows, n_reviews = reviews.rows, len(reviews)
    is_corrected = (reviews.codes != given[rows]) & (given[rows] != UNLABELLED)
    if n_reviews < MIN_SAMPLE or not 0 < is_corrected.mean() <= ALL_WRONG:
        return False
    commonest_class = np.bincount(reviews.codes + 1).argmax() - 1
    if np.mean(reviews.codes == commonest_class) - np.mean(given == commonest_class) > ONE_CLASS:
        return False

    def z_score(picked: np.ndarray, whole: np.ndarray) -> float:
        standard_error = whole.std() * np.sqrt(1 / n_reviews + 1 / len(whole))
        return abs(picked.mean() - whole.mean()) / max(standard_error, 1 / len(whole))

    suspicion = np.sort(first.error_probability[sample])
    ranks = (np.searchsorted(suspicion, first.error_probability[each]) for each in (rows, sample))
    # The commonest label's lead is partly chance, so it is allowed twice as much.
    commonest = np.bincount(given[rows] + 1).argmax() - 1
    of_label = z_score(given[rows] == commonest, given[sample] == commonest)
    return z_score(*ranks) < MAX_Z and of_label < 2 * MAX_Z


def find_anchors(
    reviews: Reviews, n_random: int, first: Verdicts, given: np.ndarray, embedding: Embedding
) -> Anchors:
    """``n_random`` of the reviews are known to have been drawn at random."""
    n_picked = len(reviews) - REVIEWS_PER_RANDOM_DRAW * n_random
    sample = np.arange(len(given))[strided_sample(len(given), ANCHOR_ROWS)]
    if n_picked <= 0 or _looks_random(reviews, first, given, sample):
        return Anchors(np.empty(0, np.intp), np.empty(0))
    flagged = np.setdiff1d(np.flatnonzero(first.error_probability > THRESHOLD), reviews.rows)
    strata = np.setdiff1d(sample, reviews.rows), flagged[strided_sample(len(flagged), ANCHOR_ROWS)]
    rows = np.concatenate(strata)
    # A stratum's rows never count for more than themselves.
    weights = np.repeat(
        [
            min(ANCHORS_PER_REVIEW * n_picked, size) / max(len(stratum), 1)
            for stratum, size in zip(strata, (len(given), len(flagged)), strict=True)
        ],
        [len(stratum) for stratum in strata],
    )

    reviewed = np.sort(reviews.rows)[strided_sample(len(reviews), ANCHOR_ROWS)]
    vectors = embedding.take(rows)
    to_reviewed, to_sample = (
        pairwise_squares(vectors, embedding.take(each)) for each in (reviewed, sample)
    )
    width = max(REGION_WIDTH * np.mean(to_sample) if len(rows) else 0, np.finfo(np.float32).eps)
    reviewed_density, density = (
        np.exp(-np.maximum(squares, 0) / width).mean(axis=1) for squares in (to_reviewed, to_sample)
    )
    concentration = reviewed_density / (density + np.finfo(np.float32).eps)
    return Anchors(rows, weights * ramp(concentration, CONCENTRATION))
