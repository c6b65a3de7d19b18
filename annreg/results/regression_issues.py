"""The result for numeric targets."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from annreg.results import schema
from annreg.results.archive import Archive
from annreg.results.issues import LabelIssues
from annreg.results.summary import ConfusedPair, Summary


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class RegressionIssues(LabelIssues):
    """An issue is a gross error: one far beyond the usual scatter of the targets."""

    kernel_estimate: np.ndarray
    """Nadaraya and Watson's: the kernel-weighted mean of the other rows' targets."""
    estimate: np.ndarray
    """The smoother view, which gross errors do not pull. Suggestions are this, rounded."""
    spread: np.ndarray
    """The standard deviation of an ordinary target around ``estimate``."""

    def confused_pairs(self, n: int = 10) -> list[ConfusedPair]:
        return []

    def details(self, row: int) -> list[tuple[str, str]]:
        labels = self.state.labels
        expected = labels.text_of(labels.classes[self.state.first.alternative[row]])
        return [("similar rows", f"have about {expected}, give or take {self.spread[row]:,.3g}")]

    def columns(self) -> dict[str, np.ndarray]:
        return super().columns() | schema.entries_of(self, schema.ESTIMATES)

    def _summary(self) -> Summary:
        low, usual, high = np.quantile(self.spread, [0.05, 0.5, 0.95])
        remark = (
            "usual scatter",
            f"{usual:,.3g}; from {low:,.3g} to {high:,.3g} in nine rows of ten",
        )
        return replace(super()._summary(), remarks=[remark])

    def _own_entries(self) -> dict[str, np.ndarray]:
        return schema.entries_of(self, schema.ESTIMATES)

    @classmethod
    def _own_fields(cls, archive: Archive) -> dict[str, Any]:
        return schema.fields_from(archive, schema.ESTIMATES)
