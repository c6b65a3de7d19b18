"""Storing what ``check`` needs. It can all be computed again, so a release may leave it unread."""

from typing import Any

import numpy as np
import scipy.sparse

from annreg.checking.fitted import Fitted
from annreg.cleaning.cross_fitting import LinearFit
from annreg.cleaning.discriminant import Discriminant
from annreg.cleaning.evidence import Classifiers
from annreg.cleaning.flips import FlipCounts
from annreg.cleaning.model import CleaningModel, Hypothesis
from annreg.cleaning.noise import Level, NoiseModel
from annreg.cleaning.prior import Weights
from annreg.cleaning.ridge import KernelRidge
from annreg.engines.base import Partition
from annreg.results.archive import Archive
from annreg.results.schema import entries_of, fields_from

PARTITION = {
    "cell_axes": "axes",
    "cell_centroids": "centroids",
    "cell_spread": "spread",
    "first_cells": "first_cells",
}
WEIGHTS = {"model_weights": "of_features", "model_intercepts": "intercepts"}
FLIPS = {
    "flips_from": "flips_from",
    "flips_to": "flips_to",
    "flips_right": "right",
    "flips_frequency": "frequency",
    "flips_pair_strength": "pair_strength",
    "flips_label_strength": "label_strength",
}
LINEAR_FIT = {"linear_weights": "weights", "linear_offsets": "offsets"}
RIDGE_FIT = {"ridge_weights": "weights", "ridge_offsets": "offsets"}


def _hypothesis_entries(hypothesis: Hypothesis) -> dict[str, Any]:
    noise = hypothesis.noise
    entries = entries_of(hypothesis.weights, WEIGHTS) | {
        "model_sort_keys": hypothesis.sort_keys,
        "noise_level": noise.level,
        "noise_label_factors": noise.label_factors,
    }
    if noise.flips:
        pairs = noise.flips.flips.tocoo()
        entries |= entries_of(noise.flips, FLIPS) | {
            "flip_pairs": pairs.coords,
            "flips": pairs.data,
        }
    return entries


def _read_hypothesis(archive: Archive) -> Hypothesis:
    weights, flips = Weights(**fields_from(archive, WEIGHTS)), None
    n_classes = len(weights.intercepts)
    if "flips" in archive:
        pairs = scipy.sparse.csr_array(
            (archive["flips"], tuple(archive["flip_pairs"])), (n_classes, n_classes)
        )
        flips = FlipCounts(pairs, **fields_from(archive, FLIPS))
    noise = NoiseModel(
        n_classes, Level(*archive["noise_level"]), flips, archive.get("noise_label_factors")
    )
    return Hypothesis(weights, archive["model_sort_keys"], noise)


def fitted_entries(fitted: Fitted) -> dict[str, np.ndarray]:
    entries: dict[str, Any] = {"vote": fitted.vote, "copy_distance": fitted.copy_distance}
    if fitted.partition:
        entries |= entries_of(fitted.partition, PARTITION)
    if model := fitted.model:
        linear, ridge = model.classifiers.discriminant, model.classifiers.ridge
        entries |= _hypothesis_entries(model.believed) | entries_of(linear.fits[0], LINEAR_FIT)
        entries |= {
            "model_noise_rate": model.noise_rate,
            "class_reliability": model.class_reliability,
            "log_frequency": model.classifiers.log_frequency,
            "linear_centre": linear.centre,
            "linear_scale": linear.scale,
            "linear_projection": linear.projection,
        }
        if ridge:
            entries |= entries_of(ridge.fits[0], RIDGE_FIT)
            entries["ridge_landmarks"] = ridge.lifted_landmarks
    return {name: np.asarray(values) for name, values in entries.items() if values is not None}


def _read_model(archive: Archive) -> CleaningModel:
    linear = Discriminant(
        archive["linear_centre"],
        np.float32(archive["linear_scale"]),
        archive.get("linear_projection"),
        [LinearFit(**fields_from(archive, LINEAR_FIT))],
    )
    ridge = None
    if "ridge_landmarks" in archive:
        fit = LinearFit(**fields_from(archive, RIDGE_FIT))
        ridge = KernelRidge(archive["ridge_landmarks"], [fit])
    return CleaningModel(
        Classifiers(linear, ridge, archive["log_frequency"]),
        believed=_read_hypothesis(archive),
        doubted=None,
        noise_rate=float(archive["model_noise_rate"]),
        class_reliability=archive["class_reliability"],
    )


def read_fitted(archive: Archive) -> Fitted | None:
    if "vote" not in archive:
        return None
    return Fitted(
        archive["vote"],
        _read_model(archive) if "model_weights" in archive else None,
        Partition(**fields_from(archive, PARTITION)) if "first_cells" in archive else None,
        float(archive["copy_distance"]) if "copy_distance" in archive else None,
    )
