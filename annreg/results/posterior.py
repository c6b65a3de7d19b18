"""The result of ``loo_posterior``."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse

from annreg.accuracy import Accuracy
from annreg.arrays import dense_probabilities, largest_of_rows, rows_to_csr
from annreg.audit.answers import Audit
from annreg.display import Table, TitledRows
from annreg.engines.sums import KernelSums
from annreg.inputs.containers import unboxed
from annreg.inputs.labels import UNLABELLED, Labels
from annreg.inputs.options import Effort, check_choice, check_count
from annreg.results import schema
from annreg.results.archive import Archive, write_archive
from annreg.runtime.blocks import batches

TIE = 1e-12  # Sums that are equal on paper differ in their last bits.


@dataclass(frozen=True, repr=False, eq=False)
class Posterior(Table):
    """Each row's class probabilities as the other rows see them. Arrays are in input order."""

    sigma: float
    """The kernel's bandwidth, in the metric's squared units."""
    metric: str
    effort: Effort | None
    """What ``"approx"`` settled on. Pass it back as ``effort=`` to fix it."""
    accuracy: Accuracy
    given: Labels
    sums: KernelSums  # with distances in the metric's units
    n_reference_rows: int | None = None
    """In a result of ``check``, the neighbours are among these rows and not its own."""

    def __len__(self) -> int:
        return len(self.given.codes)

    @property
    def method(self) -> str:
        """The method that ran: ``"exact"``, ``"approx"`` or ``"knn"``."""
        return self.accuracy.method

    @cached_property
    def classes(self) -> np.ndarray:
        return unboxed(self.given.classes)

    @cached_property
    def proba(self) -> np.ndarray:
        """The posterior (Eq. 12), of shape (rows, classes)."""
        if self.sums.is_dense:
            return self.sums.proba
        instead = "sparse_proba() or top_classes(m)"
        return dense_probabilities(
            self.sums.proba, self.sums.columns, len(self.classes), "A dense proba", instead
        )

    def sparse_proba(self) -> scipy.sparse.csr_array:
        """The posterior as a sparse array. With very many classes, each row's heaviest 64."""
        return self.sums.to_sparse(len(self.classes))

    def top_classes(self, m: int = 5) -> tuple[np.ndarray, np.ndarray]:
        """Each row's ``m`` most probable labels, best first, and their probabilities."""
        check_count("m", m)
        proba, columns = largest_of_rows(self.sums.proba, self.sums.kept_classes, m)
        return self.classes[columns], proba

    @property
    def consistency(self) -> np.ndarray:
        """The probability of the row's own label (Eq. 10); NaN for an unlabelled row."""
        return self.sums.own_proba

    @cached_property
    def relabeled(self) -> np.ndarray:
        """The most probable label (Eq. 17). A tie keeps the given one."""
        changed = self.inconsistent() | (self.given.codes == UNLABELLED)
        return self.classes[np.where(changed, self.sums.top_class(), self.given.codes)]

    def inconsistent(self, ratio: float = 1.0) -> np.ndarray:
        """Mask of the rows where another class is over ``ratio`` times as likely as their own."""
        if not ratio >= 0:
            raise ValueError(f"ratio must be a number of at least 0, not {ratio!r}.")
        rival = np.empty(len(self), self.sums.proba.dtype)
        for rows in batches(len(self)):
            other = self.sums.kept_classes[rows] != self.given.codes[rows, None]
            rival[rows] = np.max(self.sums.proba[rows], axis=1, where=other, initial=0)
        return rival > ratio * self.consistency * (1 + TIE)

    @property
    def neighbors(self) -> np.ndarray:
        """Row numbers, nearest first, never the row itself; -1 where there are too few."""
        return self.sums.neighbors

    @property
    def distances(self) -> np.ndarray:
        """To ``neighbors``, in the metric's units and not squared; infinite beside a -1."""
        return self.sums.distances

    def neighbor_graph(
        self, mode: str = "distance", include_self: bool = False
    ) -> scipy.sparse.csr_matrix:
        """The neighbours as a sparse matrix of distances, or of ones for ``"connectivity"``.

        cleanlab takes it as it is. scikit-learn's ``metric="precomputed"`` needs ``include_self``,
        which lists each row as its own nearest neighbour, at a stored distance of 0.
        """
        check_choice("mode", mode, ("distance", "connectivity"))
        neighbors, distances = self.neighbors, self.distances
        if include_self:
            self.require_own_neighbors("include_self")
            neighbors = np.insert(neighbors, 0, np.arange(len(self)), axis=1)
            distances = np.insert(distances, 0, 0, axis=1)
        values = distances if mode == "distance" else np.ones_like(distances)
        graph = rows_to_csr(values, neighbors, neighbors >= 0, self.n_reference_rows or len(self))
        return scipy.sparse.csr_matrix(graph)

    def require_own_neighbors(self, what: str) -> None:
        if self.n_reference_rows is not None:
            raise ValueError(
                f"{what} needs neighbours among the rows themselves, and those of a checked batch "
                "are in the reference. Run find_label_issues on the batch."
            )

    @property
    def own_neighbors(self) -> np.ndarray:
        """``neighbors``; or none at all, if those are a reference's rows."""
        is_batch = self.n_reference_rows is not None
        return np.full((len(self), 1), -1, np.int32) if is_batch else self.neighbors

    @cached_property
    def audit(self) -> Audit:
        return Audit(self.sums, self.given)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that :func:`annreg.load` opens."""
        write_archive(path, *self.to_archive())

    def to_archive(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        header = {
            "format": schema.FORMAT,
            "kind": "Posterior",
            "sigma": self.sigma,
            "metric": self.metric,
            "effort": self.effort and [float(value) for value in self.effort],
            "accuracy": schema.entries_of(self.accuracy, schema.ACCURACY),
            "index_levels": 0,
            "marker": self.given.marker,
            "class_names": self.given.names,
            "n_reference_rows": self.n_reference_rows,
        }
        labels = schema.entries_of(self.given, schema.LABELS) | schema.form_entries(
            self.given.form, "form"
        )
        return header, labels | schema.entries_of(self.sums, schema.SUMS)

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        header = archive.header
        return cls(
            sigma=header["sigma"],
            metric=header["metric"],
            effort=header["effort"] and Effort(*header["effort"]),
            accuracy=schema.read_accuracy(header),
            given=schema.read_labels(archive),
            sums=KernelSums(**schema.fields_from(archive, schema.SUMS)),
            n_reference_rows=header.get("n_reference_rows"),
        )

    def table(self) -> TitledRows:
        rows = [
            ("kernel", self.describe_kernel()),
            ("mean consistency", f"{np.nanmean(self.consistency):.3f}"),
            ("inconsistent rows", f"{np.count_nonzero(self.inconsistent()):,}"),
        ]
        if not self.sums.is_dense:
            rest = max(1 - self.sums.proba.sum(axis=1).mean(), 0)
            rows.append(("beyond the kept classes", f"{rest:.1%} of the mean row, as one lump"))
        shape = f"{len(self):,} rows in {len(self.classes):,} classes"
        return f"Leave-one-out posterior of {shape}", rows

    def describe_kernel(self) -> str:
        error = f", mean error {self.accuracy.mean_error:.3f}" if self.accuracy.n_rows else ""
        return f"{self.metric}, sigma {self.sigma:.3g}, {self.method} sums{error}"
