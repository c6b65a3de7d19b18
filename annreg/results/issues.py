"""The result of ``find_label_issues``."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy.sparse

from annreg import defaults
from annreg.arrays import dense_probabilities, largest_of_rows, rows_to_csr
from annreg.cleaning.model import CleaningModel
from annreg.cleaning.score import Verdicts
from annreg.display import Table, TitledRows
from annreg.inputs.labels import UNLABELLED
from annreg.inputs.options import check_count, check_threshold
from annreg.results import schema
from annreg.results.archive import Archive, write_archive
from annreg.results.posterior import Posterior
from annreg.results.summary import ConfusedPair, Summary
from annreg.runtime.blocks import batches

if TYPE_CHECKING:
    import pandas as pd

DENSE_NOISE_CLASSES = 2048  # 32 MB
MIN_COUNTED_BELIEF = 1e-4  # Keeps the noise matrix of many classes sparse.
UNSEEN_CLASS_COUNT = 1e-9  # A class that no row seems to have keeps its own label.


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

    def table(self) -> TitledRows:
        rows = [("label", str(self.label)), ("suggested", str(self.suggested))]
        for row, label, distance in zip(self.neighbors, self.labels, self.distances, strict=True):
            rows.append((f"neighbour {row}", f"{label} (distance {distance:.3g})"))
        return f"Row {self.row}: error probability {self.error_probability:.3f}", rows


@dataclass(frozen=True, repr=False, eq=False)
class LabelIssues(Table):
    """Which labels are wrong, and what they should be. Arrays are in input order."""

    posterior: Posterior
    verdicts: Verdicts
    is_issue: np.ndarray
    outlier_score: np.ndarray
    """From 0 to 1: how far the row lies from its neighbours. A typical row has 0.5."""
    duplicate_group: np.ndarray
    """A number that near copies share; -1 for a row without any."""
    duplicate_conflict: np.ndarray
    """Whether the row's duplicate group holds more than one label."""
    trusted: np.ndarray
    blank_rows: np.ndarray
    """The positions of rows that are all zero. They are not judged."""
    index: Any  # the pandas index, if any
    fingerprint: str | None  # of X; None in a result of format 1
    model: CleaningModel | None = None

    def __len__(self) -> int:
        return len(self.posterior)

    @property
    def error_probability(self) -> np.ndarray:
        """That the given label is wrong. 0 for a trusted or unlabelled row."""
        return self.verdicts.error_probability

    @property
    def classes(self) -> np.ndarray:
        return self.posterior.classes

    @property
    def _codes(self) -> np.ndarray:
        return self.posterior.given.codes

    @cached_property
    def labels(self) -> np.ndarray:
        """y, with the flagged rows replaced by ``suggested``."""
        return self.posterior.given.replaced(self.is_issue, self.verdicts.alternative)

    @cached_property
    def suggested(self) -> np.ndarray:
        """The most probable other label for a flagged or unlabelled row; else the given one."""
        changed = self.is_issue | (self._codes == UNLABELLED)
        return self.posterior.given.replaced(changed, self.verdicts.alternative)

    @cached_property
    def soft_labels(self) -> np.ndarray:
        """Probabilities of the true class given everything, the row's own label included."""
        instead = "sparse_soft_labels() or top_classes(m)"
        return dense_probabilities(
            self.verdicts.belief,
            self.verdicts.candidates,
            len(self.classes),
            "A dense soft_labels",
            instead,
        )

    def sparse_soft_labels(self) -> scipy.sparse.csr_array:
        """Each row's candidate classes only."""
        return rows_to_csr(
            self.verdicts.belief,
            self.verdicts.candidates,
            self.verdicts.belief > 0,
            len(self.classes),
        )

    def top_classes(self, m: int = 5) -> tuple[np.ndarray, np.ndarray]:
        """Each row's ``m`` most probable true labels, best first, and their probabilities."""
        check_count("m", m)
        belief, columns = largest_of_rows(self.verdicts.belief, self.verdicts.candidates, m)
        return self.classes[columns], belief

    @cached_property
    def sample_weight(self) -> np.ndarray:
        """The probability that the given label is right, for training on y. 0 without a label."""
        return (1 - self.error_probability) * (self._codes != UNLABELLED)

    @cached_property
    def noise_rate(self) -> float:
        """The estimated share of the given labels that are wrong. It is a floor."""
        judged_wrong = self.error_probability * self.verdicts.is_judged
        return float(np.mean(judged_wrong, where=self._codes != UNLABELLED))

    @cached_property
    def noise_matrix(self) -> np.ndarray | scipy.sparse.csr_array:
        """P(given label = column | true class = row). Sparse beyond 2,048 classes."""
        size = len(self.classes)
        counts = UNSEEN_CLASS_COUNT * scipy.sparse.eye_array(size, format="csr")
        for rows in batches(len(self)):
            belief, given = self.verdicts.belief[rows], self._codes[rows]
            row, place = np.nonzero((belief > MIN_COUNTED_BELIEF) & (given != UNLABELLED)[:, None])
            pairs = self.verdicts.candidates[rows][row, place], given[row]
            counts += scipy.sparse.csr_array(
                (belief[row, place].astype(float), pairs), (size, size)
            )
        matrix = (scipy.sparse.diags_array(1 / counts.sum(axis=1)) @ counts).tocsr()
        return matrix.toarray() if size <= DENSE_NOISE_CLASSES else matrix

    def confused_pairs(self, n: int = 10) -> list[ConfusedPair]:
        """The commonest changes among the flagged rows."""
        size = len(self.classes)
        keys = (
            self._codes[self.is_issue].astype(np.int64) * size
            + self.verdicts.alternative[self.is_issue]
        )
        pairs, counts = np.unique(keys, return_counts=True)
        top = np.argsort(-counts, kind="stable")[:n]
        given, suggested = (self.classes[codes].tolist() for codes in np.divmod(pairs[top], size))
        return list(map(ConfusedPair, given, suggested, counts[top].tolist()))

    def ranking(self) -> np.ndarray:
        """The rows that could be flagged, most suspect first."""
        order = np.argsort(-self.error_probability, kind="stable")
        return order[self.error_probability[order] > 0]

    def with_threshold(self, threshold: float) -> Self:
        """The same findings, flagging where ``error_probability`` exceeds ``threshold``."""
        check_threshold(threshold)
        return replace(self, is_issue=self.error_probability > threshold)

    def with_top(self, n: int) -> Self:
        """The same findings, flagging the ``n`` most suspect rows."""
        check_count("n", n, least=0)
        is_issue = np.zeros(len(self), bool)
        is_issue[self.ranking()[:n]] = True
        return replace(self, is_issue=is_issue)

    def explain(self, i: int, n_neighbors: int = 10) -> Explanation:
        """The neighbours behind the verdict on the row at position ``i``."""
        if not -len(self) <= i < len(self):
            raise IndexError(f"There is no row {i}: positions run from 0 to {len(self) - 1}.")
        near = self.posterior.neighbors[i, :n_neighbors]
        near, given = near[near >= 0], self.posterior.given.given
        verdict = given[i], self.suggested[i], float(self.error_probability[i])
        return Explanation(
            i % len(self), *verdict, near, given[near], self.posterior.distances[i, : len(near)]
        )

    def rows_labelled_as(self, changed: np.ndarray) -> np.ndarray:
        """Positions in y that give each ``changed`` row its best other label, in y's own type."""
        return self.posterior.given.rows_labelled_as(changed, self.verdicts.alternative)

    def columns(self) -> dict[str, np.ndarray]:
        """The columns of ``to_frame``."""
        return {
            "row": np.arange(len(self)),
            "label": self.posterior.given.given,
            "is_issue": self.is_issue,
            "error_probability": self.error_probability,
            "suggested": self.suggested,
            "cleaned": self.labels,
            "outlier_score": self.outlier_score,
            "duplicate_group": self.duplicate_group,
            "duplicate_conflict": self.duplicate_conflict,
        }

    def to_frame(self) -> "pd.DataFrame":
        """A row for each row of X, under its pandas index if it had one."""
        import pandas as pd

        return pd.DataFrame(self.columns(), index=self.index)

    def report(
        self,
        path: str | os.PathLike[str] = "report.html",
        *,
        texts: Any = None,
        images: Any = None,
        ids: Any = None,
        n_suspects: int = defaults.REPORT_ROWS,
    ) -> Path:
        """Write one self-contained HTML page on which to review the suspects.

        ``texts``, ``images`` (paths of files) and ``ids`` have an entry for each row.
        """
        from annreg.review.page import Report, write_report

        check_count("n_suspects", n_suspects)
        has_named_index = getattr(self.index, "nlevels", 0) == 1 and self.index.name
        report = Report(
            summary=self.table(),
            accuracy=self.posterior.accuracy.table(),
            given=self.posterior.given,
            verdicts=self.verdicts,
            is_issue=self.is_issue,
            neighbors=self.posterior.neighbors,
            confused_pairs=self.confused_pairs(),
            ranking=self.ranking()[:n_suspects],
            fingerprint=self.fingerprint,
            texts=texts,
            images=images,
            ids=self.index if ids is None and has_named_index else ids,
        )
        return write_report(report, Path(path))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that :func:`annreg.load` opens."""
        header, entries = self.posterior.to_archive()
        header |= {"kind": "LabelIssues", "index_levels": getattr(self.index, "nlevels", 0)}
        header["fingerprint"] = self.fingerprint
        entries |= schema.entries_of(self.verdicts, schema.VERDICTS)
        entries |= schema.entries_of(self, schema.ISSUES) | schema.index_entries(self.index)
        write_archive(path, header, entries)

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        entries = schema.issue_entries(archive)
        return cls(
            posterior=Posterior.from_archive(archive),
            verdicts=Verdicts(**schema.fields_from(entries, schema.VERDICTS)),
            index=schema.read_index(archive),
            fingerprint=archive.header.get("fingerprint"),
            **schema.fields_from(entries, schema.ISSUES),
        )

    def summary(self) -> dict[str, Any]:
        """What ``print`` shows, as plain values."""
        return self._summary().to_dict()

    def table(self) -> TitledRows:
        return self._summary().table()

    def _summary(self) -> Summary:
        return Summary(
            self.posterior,
            self.verdicts,
            self.is_issue,
            self.trusted,
            self.blank_rows,
            self.duplicate_group,
            self.duplicate_conflict,
            self.noise_rate,
            self.confused_pairs(),
        )
