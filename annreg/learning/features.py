"""A result's reference to X, which is read again only when reviews need it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from annreg.inputs.options import Options
from annreg.inputs.points import Points, points_for
from annreg.inputs.reading import FeatureSummary, summarize
from annreg.learning.embedding import Embedding
from annreg.runtime.blocks import strided_sample

# A result without a fingerprint is recognised by these rows' distances to their nearest rows.
CHECKED_ROWS, DISTANCE_TOLERANCE = 200, 0.02  # of the typical distance
OTHER_X = (
    "X is not the one that this result was made from: its values or their order differ. Pass the "
    "same X to annreg.load, and do not change it in place while you review."
)


@dataclass(frozen=True)
class Features:
    raw: np.ndarray
    metric: str
    fingerprint: str | None
    neighbors: np.ndarray
    distances: np.ndarray
    resources: Options  # threads, memory and scratch files

    @cached_property
    def verified(self) -> tuple[Points, FeatureSummary]:
        """Raises unless X is the one that the result was made from."""
        if len(self.raw) != len(self.neighbors):
            raise ValueError(
                f"X has {len(self.raw):,} rows, not {len(self.neighbors):,}. {OTHER_X}"
            )
        with self.resources.runner() as runner:
            summary = summarize(self.raw, runner)
            points = points_for(self.raw, self.metric, summary, runner)
        is_same = (
            summary.fingerprint == self.fingerprint if self.fingerprint else self._fits(points)
        )
        if not is_same:
            raise ValueError(OTHER_X)
        return points, summary

    @cached_property
    def embedding(self) -> Embedding:
        points = self.verified[0]
        with self.resources.runner() as runner:
            return Embedding.build(points, self.neighbors, runner)

    def _fits(self, points: Points) -> bool:
        rows = np.flatnonzero(self.neighbors[:, 0] >= 0)
        rows = rows[strided_sample(len(rows), CHECKED_ROWS)]
        offsets = points.take(rows, np.float64) - points.take(self.neighbors[rows, 0], np.float64)
        distances = np.linalg.norm(offsets, axis=1) * points.unit_length
        stored = self.distances[rows, 0]
        return (
            not len(rows) or np.mean(abs(distances - stored)) <= DISTANCE_TOLERANCE * stored.mean()
        )
