"""The classifiers' features of a set of rows, which fitting and scoring ask for several times."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from annreg.inputs.points import Points
from annreg.runtime.blocks import split_rows
from annreg.runtime.runner import Runner

KEPT_ROWS = 16_000  # Their features take about 100 MB.
BLOCK_ROWS = 512


class FeatureMap(Protocol):
    def features(self, points: Points, rows: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class RowFeatures:
    points: Points
    _kept: dict[type, np.ndarray] = field(default_factory=dict)

    def keep_if_few(self, classifier: FeatureMap, runner: Runner) -> None:
        """They then serve for any classifier of that type."""
        if len(self.points) <= KEPT_ROWS:
            blocks = split_rows(np.arange(len(self.points)), BLOCK_ROWS)
            parts = runner.map(lambda rows: classifier.features(self.points, rows), blocks)
            self._kept[type(classifier)] = np.concatenate(list(parts))

    def of(self, classifier: FeatureMap, rows: np.ndarray) -> np.ndarray:
        kept = self._kept.get(type(classifier))
        return classifier.features(self.points, rows) if kept is None else kept[rows]
