"""Noticing probabilities from a model that was trained on the very labels that it predicts."""

import numpy as np

from annreg.cleaning.hypotheses import Fit

SURELY_WRONG, MIN_ROWS = 0.9, 5
MAX_BACKED = 0.5  # An honest model backs few of the labels that the features show to be wrong.
# No honest model is this close to perfect on labels of which our classifiers miss this many.
PERFECT_AGREEMENT, MISSED = 0.995, 0.1
SAW_OWN_LABELS = (
    "pred_probs were not used: they back even the labels that look plainly wrong, so their model "
    "seems to have been trained on these rows. Use out-of-fold ones, as cross_val_predict gives."
)


def saw_own_labels(pred_probs: np.ndarray, rows: np.ndarray, fit: Fit) -> bool:
    """``fit`` was made on these rows, without ``pred_probs``."""
    given = fit.evidence.given
    backs_label = pred_probs.argmax(axis=1)[rows] == given
    is_wrong = fit.error_probability > SURELY_WRONG
    if np.count_nonzero(is_wrong) >= MIN_ROWS and backs_label[is_wrong].mean() > MAX_BACKED:
        return True
    is_hard = np.mean(fit.prior.predicted != given) > MISSED
    return bool(is_hard and backs_label.mean() > PERFECT_AGREEMENT)
