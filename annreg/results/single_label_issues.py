"""The result for one class a row, which can also judge new rows."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from annreg import defaults
from annreg.checking.fitted import Fitted
from annreg.checking.reference import Reference
from annreg.inputs.options import check_copy_distance
from annreg.results import schema
from annreg.results.archive import Archive
from annreg.results.batches import AgainstReference, as_reference, check_batch
from annreg.results.class_issues import ClassIssues
from annreg.results.stored_fit import fitted_entries, read_fitted
from annreg.results.summary import Summary


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class SingleLabelIssues(ClassIssues):
    fitted: Fitted | None = None
    against: AgainstReference | None = None  # in a result of check

    @property
    def is_outlier(self) -> np.ndarray:
        return self.against.is_outlier if self.against else super().is_outlier

    @property
    def duplicate_of(self) -> np.ndarray:
        """After ``check``: the position of the reference's row that this one copies, or -1."""
        return self.against.duplicate_of if self.against else np.full(len(self), -1)

    def check(
        self,
        X: Any,
        y: Any = None,
        *,
        copy_distance: float | None = None,
        unlabelled: Any = defaults.UNLABELLED,
    ) -> Self:
        """Judge new rows, such as a later batch or a test split, by these.

        The probabilities follow the new rows' own noise. The result's neighbours and
        ``duplicate_of`` are positions in this data. Without ``y``, each row gets a suggestion.
        The first call prepares this data; after that, the time follows the number of new rows.
        """
        check_copy_distance(copy_distance)
        self.posterior.require_own_neighbors("check")
        reference = self._reference.with_copy_distance(copy_distance)
        resources = self._require_features().resources
        with resources.runner() as runner:
            batch, raw = check_batch(
                reference, self.posterior, self.state.seed, X, y, unlabelled, runner
            )
        for warning in batch.warnings:
            warnings.warn(warning, stacklevel=2)
        is_issue = batch.state.verdicts.error_probability > self.threshold
        found = type(self)(**batch._asdict(), is_issue=is_issue, threshold=self.threshold)
        return replace(found, features=found.features_for(raw, resources))

    @cached_property
    def _reference(self) -> Reference:
        return as_reference(self.posterior, self.state, self._require_features(), self.fitted)

    def columns(self) -> dict[str, np.ndarray]:
        return super().columns() | ({"duplicate_of": self.duplicate_of} if self.against else {})

    def _labels_of_neighbors(self, i: int, near: np.ndarray) -> np.ndarray:
        if not self.against:
            return super()._labels_of_neighbors(i, near)
        codes = self.against.neighbor_codes[i, : len(near)]
        return np.append(self.posterior.classes.astype(object), np.array(None))[codes]

    def _summary(self) -> Summary:
        return replace(super()._summary(), duplicate_of=self.duplicate_of if self.against else None)

    def _own_entries(self) -> dict[str, np.ndarray]:
        entries = fitted_entries(self.fitted) if self.fitted else {}
        return entries | (schema.entries_of(self.against, schema.AGAINST) if self.against else {})

    @classmethod
    def _own_fields(cls, archive: Archive) -> dict[str, Any]:
        is_batch = "duplicate_of" in archive
        against = (
            AgainstReference(**schema.fields_from(archive, schema.AGAINST)) if is_batch else None
        )
        return {"fitted": read_fitted(archive), "against": against}
