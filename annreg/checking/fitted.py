"""What a job keeps so that new rows can be judged without running it again. It holds none of X."""

from dataclasses import dataclass, replace

import numpy as np

from annreg.cleaning.model import CleaningModel
from annreg.engines.base import Partition


def for_new_rows(model: CleaningModel) -> CleaningModel:
    """With the first fold's fits and counts alone, since no fold has seen a new row."""
    classifiers, noise = model.classifiers, model.believed.noise
    linear, curved = classifiers.discriminant, classifiers.ridge
    classifiers = replace(
        classifiers,
        discriminant=replace(linear, fits=linear.fits[:1]),
        ridge=curved and replace(curved, fits=curved.fits[:1]),
    )
    noise = replace(noise, flips=noise.flips and noise.flips.of_first_fold())
    believed = replace(model.believed, noise=noise)
    return replace(model, classifiers=classifiers, believed=believed, doubted=None)


@dataclass(frozen=True)
class Fitted:
    vote: np.ndarray
    model: CleaningModel | None  # None for a single class
    partition: Partition | None  # None unless the sums were approximate
    copy_distance: float | None  # as the user set it
