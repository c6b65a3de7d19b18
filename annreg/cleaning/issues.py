"""The result of ``find_label_issues``."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import scipy.sparse

from annreg.display import Table
from annreg.inputs.labels import UNLABELLED
from annreg.inputs.options import check_count
from annreg.posterior import Posterior
from annreg.runtime.runner import spans
from annreg.sums.tally import rows_to_csr, spread_out, top_of

if TYPE_CHECKING:
    import pandas as pd

DENSE_NOISE_CLASSES = 2048


def check_threshold(threshold: float) -> None:
    if not 0 <= threshold <= 1:
        raise ValueError(f"threshold must lie between 0 and 1, not {threshold!r}.")


class ConfusedPair(NamedTuple):
    given: Any
    suggested: Any
    n_rows: int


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

    def table(self) -> tuple[str, list[tuple[str, str]]]:
        rows = [("label", str(self.label)), ("suggested", str(self.suggested))]
        for row, label, distance in zip(self.neighbors, self.labels, self.distances, strict=True):
            rows.append((f"neighbour {row}", f"{label} (distance {distance:.3g})"))
        return f"Row {self.row}: error probability {self.error_probability:.3f}", rows


@dataclass(frozen=True, repr=False, eq=False)
class LabelIssues(Table):
    """Which labels are wrong, and what they should be. Arrays are in input order."""

    posterior: Posterior
    error_probability: np.ndarray
    """That the given label is wrong. 0 for a trusted or unlabelled row."""
    is_issue: np.ndarray
    outlier_score: np.ndarray
    """From 0 to 1: how far the row lies from its neighbours. A typical row has 0.5."""
    duplicate_group: np.ndarray
    """A number that near copies share; -1 for a row without any."""
    duplicate_conflict: np.ndarray
    """Whether the row's duplicate group holds more than one label."""
    trusted: np.ndarray
    _belief: np.ndarray  # that each candidate class is the true one
    _candidates: np.ndarray
    _alternative: np.ndarray  # the most probable class other than the given one
    _index: Any

    def __len__(self) -> int:
        return len(self.posterior)

    @property
    def classes(self) -> np.ndarray:
        return self.posterior.classes

    @property
    def _codes(self) -> np.ndarray:
        return self.posterior._labels.codes

    @cached_property
    def labels(self) -> np.ndarray:
        """y, with the flagged rows replaced by ``suggested``."""
        return self.posterior._labels.replaced(self.is_issue, self._alternative)

    @cached_property
    def suggested(self) -> np.ndarray:
        """The most probable other label for a flagged or unlabelled row; else the given one."""
        changed = self.is_issue | (self._codes == UNLABELLED)
        return self.posterior._labels.replaced(changed, self._alternative)

    @cached_property
    def soft_labels(self) -> np.ndarray:
        """Probabilities of the true class given everything, the row's own label included."""
        instead = "sparse_soft_labels() or top_classes(m)"
        return spread_out(
            self._belief, self._candidates, len(self.classes), "A dense soft_labels", instead
        )

    def sparse_soft_labels(self) -> scipy.sparse.csr_array:
        """Each row's candidate classes only."""
        return rows_to_csr(self._belief, self._candidates, self._belief > 0, len(self.classes))

    def top_classes(self, m: int = 5) -> tuple[np.ndarray, np.ndarray]:
        """Each row's ``m`` most probable true labels, best first, and their probabilities."""
        check_count("m", m)
        belief, columns = top_of(self._belief, self._candidates, m)
        return self.classes[columns], belief

    @cached_property
    def sample_weight(self) -> np.ndarray:
        """The probability that the given label is right, for training on y. 0 without a label."""
        return (1 - self.error_probability) * (self._codes != UNLABELLED)

    @cached_property
    def noise_rate(self) -> float:
        """The estimated share of the given labels that are wrong."""
        return float(np.mean(self.error_probability, where=self._codes != UNLABELLED))

    @cached_property
    def noise_matrix(self) -> np.ndarray | scipy.sparse.csr_array:
        """P(given label = column | true class = row). Sparse beyond 2,048 classes."""
        size = len(self.classes)
        counts = 1e-9 * scipy.sparse.eye_array(size, format="csr")
        for rows in spans(len(self), 1 << 18):
            belief, given = self._belief[rows], self._codes[rows]
            row, place = np.nonzero((belief > 1e-4) & (given != UNLABELLED)[:, None])
            pairs = self._candidates[rows][row, place], given[row]
            counts += scipy.sparse.csr_array(
                (belief[row, place].astype(float), pairs), (size, size)
            )
        matrix = (scipy.sparse.diags_array(1 / counts.sum(axis=1)) @ counts).tocsr()
        return matrix.toarray() if size <= DENSE_NOISE_CLASSES else matrix

    def confused_pairs(self, n: int = 10) -> list[ConfusedPair]:
        """The commonest changes among the flagged rows."""
        size = len(self.classes)
        keys = self._codes[self.is_issue].astype(np.int64) * size + self._alternative[self.is_issue]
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
        near, given = near[near >= 0], self.posterior._labels.given
        verdict = given[i], self.suggested[i], float(self.error_probability[i])
        return Explanation(
            i % len(self), *verdict, near, given[near], self.posterior.distances[i, : len(near)]
        )

    def _rows_labelled_as(self, changed: np.ndarray) -> np.ndarray:
        """For each row itself or, if changed, a row that has its new label.

        Taking these rows from the caller's own y relabels it and keeps its type.
        """
        rows, example = np.arange(len(self)), np.empty(len(self.classes) + 1, np.intp)
        example[self._codes] = rows
        return np.where(changed, example[self._alternative], rows)

    def _columns(self) -> dict[str, np.ndarray]:
        return {
            "row": np.arange(len(self)),
            "label": self.posterior._labels.given,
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

        return pd.DataFrame(self._columns(), index=self._index)

    def report(
        self, path: str | os.PathLike[str] = "report.html", *,
        texts: Any = None, images: Any = None, ids: Any = None, n_suspects: int = 500,
    ) -> Path:  # fmt: skip
        """Write one self-contained HTML page on which to review the suspects.

        ``texts``, ``images`` (paths of files) and ``ids`` have an entry for each row.
        """
        from annreg.report.page import write_report

        return write_report(self, Path(path), texts, images, ids, n_suspects)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that :func:`annreg.load` opens."""
        from annreg.storage import save

        save(self, path)

    def table(self) -> tuple[str, list[tuple[str, str]]]:
        flagged, in_groups = np.count_nonzero(self.is_issue), self.duplicate_group >= 0
        rows = [("estimated noise rate", f"{self.noise_rate:.1%}")]
        if not flagged:
            rows.append(("why none", self._why_none()))
        for place, pair in enumerate(self.confused_pairs(3)):
            rows.append(("" if place else "most confused", "{} -> {} ({:,})".format(*pair)))
        if unlabelled := np.count_nonzero(self._codes == UNLABELLED):
            rows.append(("unlabelled", f"{unlabelled:,} rows, each with a suggestion"))
        if in_groups.any():
            conflicts = len(np.unique(self.duplicate_group[self.duplicate_conflict]))
            groups = f"{in_groups.sum():,} rows in {self.duplicate_group.max() + 1:,} groups"
            rows.append(("near duplicates", f"{groups}, {conflicts:,} with conflicting labels"))
        rows.append(("kernel", self.posterior._describe()))
        return f"{flagged:,} of {len(self):,} labels look wrong ({flagged / len(self):.1%})", rows

    def _why_none(self) -> str:
        labelled = self._codes != UNLABELLED
        if len(self.classes) == 1:
            return "there is only one class"
        if self.trusted[labelled].all():
            return "every label is trusted"
        agreement = np.mean(self.posterior._sums.top_class()[labelled] == self._codes[labelled])
        if agreement < np.bincount(self._codes[labelled]).max() / labelled.sum() + 0.02 < 0.95:
            return "neighbours predict the labels no better than chance; are X and y in one order?"
        return (
            f"the highest error probability is {self.error_probability.max():.2f}; "
            "with_top(n) flags the most doubtful rows anyway"
        )
