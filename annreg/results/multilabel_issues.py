"""The result for several labels a row."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from annreg.inputs.containers import unboxed
from annreg.inputs.label_sets import LabelSets
from annreg.inputs.labels import UNLABELLED
from annreg.results import schema
from annreg.results.archive import Archive
from annreg.results.issues import LabelIssues
from annreg.results.summary import Summary

CHANGE_ODDS = 2  # The model is rough, so another set must be this many times as likely.
SHOWN_PROBABILITY, SUREST_SHOWN, NAMED_LABELS = 0.05, 0.99, 3


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class MultiLabelIssues(LabelIssues):
    first_missing: scipy.sparse.csr_array  # before any review
    first_extra: scipy.sparse.csr_array

    @property
    def _sets(self) -> LabelSets:
        assert isinstance(self.state.labels, LabelSets)
        return self.state.labels

    @cached_property
    def classes(self) -> np.ndarray:
        """The labels: y's columns, or all that its lists hold."""
        return unboxed(self._sets.form.columns)

    @cached_property
    def is_changed(self) -> np.ndarray:
        """The flagged rows where one other set is clearly likelier. A row can be surely wrong, and
        the right labels still unknown.
        """
        given, other = self.verdicts.belief.T
        return self.is_issue & ((other > CHANGE_ODDS * given) | self.is_reviewed)

    @cached_property
    def missing_probability(self) -> scipy.sparse.csr_array:
        """rows × ``classes``: that a label which the row lacks belongs there, if over 0.001."""
        return self._after_reviews(self.first_missing, sign=1)

    @cached_property
    def extra_probability(self) -> scipy.sparse.csr_array:
        """rows × ``classes``: that a label which the row has does not belong there."""
        return self._after_reviews(self.first_extra, sign=-1)

    @property
    def label_error_probability(self) -> scipy.sparse.csr_array:
        """rows × ``classes``: that an entry of y is wrong, either way."""
        return self.missing_probability + self.extra_probability

    def _after_reviews(self, first: scipy.sparse.csr_array, sign: int) -> scipy.sparse.csr_array:
        if not len(self.state.reviews):
            return first
        before, sets = self.state.first.error_probability, self._sets
        factor = np.divide(self.error_probability, before, out=np.ones(len(self)), where=before > 0)
        rows = np.flatnonzero(self.state.answers >= 0)
        factor[rows] = 0
        gained = sets.marks(sets.classes[self.state.answers[rows]]) - sets.marks(sets.given[rows])
        place, column = (sign * gained > 0).nonzero()
        known = scipy.sparse.csr_array(
            (np.ones(len(place), first.dtype), (rows[place], column)), first.shape
        )
        return (scipy.sparse.diags_array(factor.astype(first.dtype)) @ first + known).tocsr()

    def details(self, row: int) -> list[tuple[str, str]]:
        if self.is_reviewed[row]:
            return []
        lines, sets = [], self._sets
        doubts = {"is missing": self.first_missing, "does not belong": self.first_extra}
        for doubt, matrix in doubts.items():
            own = slice(*matrix.indptr[row : row + 2])
            doubt = "belongs" if self._codes[row] == UNLABELLED else doubt
            entries = zip(matrix.data[own], matrix.indices[own], strict=True)
            for probability, column in sorted(entries, reverse=True):
                if probability > SHOWN_PROBABILITY:
                    label = sets.text_of(sets.form.columns[column])
                    lines.append((label, f"{min(probability, SUREST_SHOWN):.0%} that it {doubt}"))
        return lines

    def _summary(self) -> Summary:
        names, is_labelled = self._sets.choices(), 1.0 * (self._codes != UNLABELLED)
        remarks = [
            ("changed", f"{self.is_changed.sum():,} rows, where one other set is clearly likelier")
        ]
        for title, matrix in (
            ("often missing", self.missing_probability),
            ("often extra", self.extra_probability),
        ):
            counts = is_labelled @ matrix
            top = [at for at in np.argsort(-counts)[:NAMED_LABELS] if counts[at] >= 1]
            if top:
                remarks.append(
                    (title, ", ".join(f"{names[at]} (about {counts[at]:,.0f})" for at in top))
                )
        return replace(super()._summary(), remarks=remarks)

    def _own_entries(self) -> dict[str, np.ndarray]:
        missing = schema.sparse_entries("missing", self.first_missing)
        return missing | schema.sparse_entries("extra", self.first_extra)

    @classmethod
    def _own_fields(cls, archive: Archive) -> dict[str, Any]:
        return {f"first_{name}": schema.read_sparse(archive, name) for name in ("missing", "extra")}
