"""Learning from reviews where a row has only its given answer and one other.

Two things are fitted again: how often answers of each error probability are wrong, and how often
the other answer is then right. Rows are picked by those probabilities, which biases neither.
"""

import numpy as np
from scipy.special import expit, logit

from annreg.cleaning.logistic import fit_logistic
from annreg.cleaning.verdicts import Verdicts
from annreg.inputs.labels import UNLABELLED
from annreg.learning.reviews import Reviews

# Before any review, the log-odds may be off by about 0.7, and their slope by 0.2.
UNCHANGED, PRECISION = np.array([0.0, 1.0]), np.array([2.0, 25.0])
SUREST = 1e-6


def _recalibrated(probability: np.ndarray, rows: np.ndarray, is_true: np.ndarray) -> np.ndarray:
    log_odds = logit(np.clip(probability.astype(np.float64), SUREST, 1 - SUREST))
    design = np.stack([np.ones(len(rows)), log_odds[rows]])
    offset, slope = fit_logistic(design, is_true, UNCHANGED, PRECISION, UNCHANGED)
    return np.where(probability > 0, expit(offset + max(slope, SUREST) * log_odds), 0)


def recalibrate(
    first: Verdicts, given: np.ndarray, reviews: Reviews, answers: np.ndarray
) -> Verdicts:
    """``answers`` has the code that counts for each reviewed row."""
    rows = reviews.rows[(reviews.codes >= 0) & (first.error_probability[reviews.rows] > 0)]
    is_wrong = answers[rows] != given[rows]
    recalibrated = _recalibrated(first.error_probability, rows, is_wrong)
    error = np.where(first.is_judged, recalibrated, first.error_probability)
    if_wrong = first.belief[:, 1] / np.maximum(first.error_probability, np.finfo(np.float32).tiny)
    wrong = rows[is_wrong]
    if_wrong = _recalibrated(if_wrong, wrong, answers[wrong] == first.alternative[wrong])
    other = np.where(given == UNLABELLED, first.belief[:, 1], error * if_wrong)
    return Verdicts.of_two(given, first.alternative, error, other, first.reliability)
