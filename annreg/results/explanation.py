"""The result of ``LabelIssues.explain``."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from annreg.display import Table, TitledRows


@dataclass(frozen=True, repr=False, eq=False)
class Explanation(Table):
    """The verdict on one row, and the neighbours behind it, nearest first."""

    row: int
    label: Any
    suggested: Any
    error_probability: float
    neighbors: np.ndarray
    labels: np.ndarray
    distances: np.ndarray
    details: Sequence[tuple[str, str]] = ()

    def table(self) -> TitledRows:
        rows = [("label", str(self.label)), ("suggested", str(self.suggested)), *self.details]
        for row, label, distance in zip(self.neighbors, self.labels, self.distances, strict=True):
            rows.append((f"neighbour {row}", f"{label} (distance {distance:.3g})"))
        return f"Row {self.row}: error probability {self.error_probability:.3f}", rows
