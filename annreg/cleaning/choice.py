"""Which hypothesis to flag by. Noise is believed only as far as it explains the labels better than
overlapping classes do. docs/cleaning-model.md gives the reasoning.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from annreg.cleaning.hypotheses import Fit, Fits
from annreg.cleaning.noise import adjusted
from annreg.cleaning.prior import Weights
from annreg.cleaning.reliability import ramp

# Uniform noise must gain this much log-likelihood, less this much times its separation: between
# two classes, even plain noise gains little.
UNIFORM_GAIN, GAIN_PER_SEPARATION = 5.0, 8.0
PAIRWISE_GAIN = 5.0  # Chance hardly gives so much on held-out counts.
CLEAR_SEPARATION = 0.6  # Overlap that only looks like noise seldom exceeds 0.5.

# People err mostly on hard rows, where no likelihood can tell a mistake from overlap. On labels by
# crowd workers the fitted odds are about this many times too low there. It holds from 0 to 1 as the
# fraction of the noise that goes beyond the uniform, and the separation, run between these values.
HUMAN_BOOST, HUMAN_PAIRWISE, HUMAN_SEPARATION = 8.0, (0.0, 0.4), (CLEAR_SEPARATION, 0.48)
# That is a guess, so it may at most double the flags, or else reach this fraction of the rows.
BOOSTED_FLAGS, BOOSTED_FRACTION = 2, 0.025
# Noise under these fractions of the rows and of the overlap may well be none.
SLIGHT_OF_ROWS, SLIGHT_OF_OVERLAP = 0.03, 0.25
MAX_LABEL_LOSS = 0.1  # of its rows, to slight noise or to the boost
BOOST_STEPS, DAMPINGS = 6, (0.5, 0.2, 0.05, 0.01, 1e-4)  # the factors that are tried


def choose(fits: Fits, classes_are_clusters: Callable[[Weights], bool]) -> tuple[Fit, Fit | None]:
    """The hypothesis to flag by, and the pairwise one if it is doubted."""
    clean, uniform, pairwise = fits.clean, fits.uniform, fits.pairwise
    shortfall = UNIFORM_GAIN - (uniform.log_likelihood - clean.log_likelihood)
    is_noisy = shortfall < 0 or shortfall < GAIN_PER_SEPARATION * _separation(uniform, clean)
    simple = uniform if is_noisy else clean

    gain = pairwise.log_likelihood - max(uniform.log_likelihood, clean.log_likelihood)
    if gain > PAIRWISE_GAIN:
        if (separation := _separation(pairwise, simple)) >= CLEAR_SEPARATION:
            return pairwise, None
        # With two classes, a pair is all that there is to say.
        if pairwise.noise.n_classes > 2 and classes_are_clusters(pairwise.weights):
            beyond_uniform = 1 - simple.wrong_labels.sum() / pairwise.wrong_labels.sum()
            like_people = ramp(beyond_uniform, HUMAN_PAIRWISE) * ramp(separation, HUMAN_SEPARATION)
            return _within_limits(pairwise, float(HUMAN_BOOST**like_people)), None
    return _within_limits(simple, 1.0), pairwise


def _separation(fit: Fit, simpler: Fit) -> float:
    """From 0 to 1: how far noise outweighs overlap, between the classes where ``fit`` sees more
    wrong labels than ``simpler`` does.
    """
    added = (fit.wrong_labels - simpler.wrong_labels).maximum(0).tocoo()
    added.eliminate_zeros()
    if not added.nnz:
        return 0.0
    noise = fit.wrong_labels[added.row, added.col]
    overlap = (fit.overlap + fit.overlap.T)[added.row, added.col]
    return float(np.average(noise / (noise + overlap), weights=added.data))


def _within_limits(fit: Fit, boost: float) -> Fit:
    """With the largest factor on each label's odds, up to ``boost``, that the limits allow."""
    given, is_given, n_classes = fit.evidence.given, fit.evidence.is_given, fit.noise.n_classes
    slight = min(SLIGHT_OF_ROWS * len(given), SLIGHT_OF_OVERLAP * fit.overlap.sum())
    is_slight = fit.wrong_labels.sum() < slight
    if boost == 1 and not is_slight:
        return fit

    def flags_by_label(factor: float) -> np.ndarray:
        is_flagged = np.vecdot(fit.belief_under(adjusted(fit.odds, factor)), is_given) < 0.5
        return np.bincount(given[is_flagged], minlength=n_classes)

    factors = np.unique([*np.geomspace(1, boost, BOOST_STEPS), *DAMPINGS])
    flags, fitted_flags = np.array([flags_by_label(each) for each in factors]), flags_by_label(1)
    allowed = fitted_flags if is_slight else BOOSTED_FLAGS * fitted_flags
    limit = max(allowed.sum(), BOOSTED_FRACTION * len(given))
    label_limits = MAX_LABEL_LOSS * np.bincount(given, minlength=n_classes)
    if not is_slight:
        label_limits = np.maximum(label_limits, allowed)
    is_allowed = (flags.sum(axis=1, keepdims=True) <= limit) & (flags <= label_limits)
    # Flags only grow with the factor, so the allowed factors come first.
    label_factors = factors[np.maximum(is_allowed.sum(axis=0) - 1, 0)]
    return replace(fit, noise=replace(fit.noise, label_factors=label_factors))
