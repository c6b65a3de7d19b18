"""The results whose labels are classes: one a row, or the consensus of annotators."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse

from annreg.arrays import dense_probabilities, largest_of_rows, rows_to_csr
from annreg.audit.value import knn_shapley
from annreg.inputs.containers import unboxed
from annreg.inputs.labels import UNLABELLED
from annreg.inputs.options import check_count
from annreg.results.issues import LabelIssues
from annreg.runtime.blocks import batches

if TYPE_CHECKING:
    import pandas as pd

DENSE_NOISE_CLASSES = 2048  # 32 MB
MIN_COUNTED_BELIEF = 1e-4  # Keeps the noise matrix of many classes sparse.
UNSEEN_CLASS_COUNT = 1e-9  # A class that no row seems to have keeps its own label.


@dataclass(frozen=True, repr=False, eq=False)
class ClassIssues(LabelIssues):
    @property
    def classes(self) -> np.ndarray:
        """Those of y in order, and then any that reviews added."""
        return unboxed(self.state.labels.classes)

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
    def noise_matrix(self) -> np.ndarray | scipy.sparse.csr_array:
        """P(given label = column | true class = row). Sparse beyond 2,048 classes."""
        size = len(self.classes)
        counts = UNSEEN_CLASS_COUNT * scipy.sparse.eye_array(size, format="csr")
        counted = self.state.counted & ~self.is_dropped
        for rows in batches(len(self)):
            belief, given = self.verdicts.belief[rows], self._codes[rows]
            row, place = np.nonzero((belief > MIN_COUNTED_BELIEF) & counted[rows, None])
            pairs = self.verdicts.candidates[rows][row, place], given[row]
            counts += scipy.sparse.csr_array(
                (belief[row, place].astype(float), pairs), (size, size)
            )
        matrix = (scipy.sparse.diags_array(1 / counts.sum(axis=1)) @ counts).tocsr()
        return matrix.toarray() if size <= DENSE_NOISE_CLASSES else matrix

    def overlapping_classes(self, n: int | None = None) -> "pd.DataFrame":
        """Pairs of classes, most alike first. An ``overlap`` near 1 means that the features cannot
        tell them apart, as with two names for one class.
        """
        import pandas as pd

        first, second, overlap = (values[:n] for values in self.posterior.audit.overlaps)
        classes = self.posterior.classes
        return pd.DataFrame(
            {"class_a": classes[first], "class_b": classes[second], "overlap": overlap}
        )

    @cached_property
    def data_value(self) -> np.ndarray:
        """Each row's share, with its given label, in the accuracy of a nearest-neighbour classifier
        on ``labels`` (KNN-Shapley). A row below 0 does harm.
        """
        self.posterior.require_own_neighbors("data_value")
        is_changed = self.is_changed | (self.is_reviewed & (self._codes == UNLABELLED))
        true = np.where(is_changed, self.verdicts.alternative, self._codes)
        true[self.is_dropped] = true[self.blank_rows] = UNLABELLED
        return knn_shapley(self.posterior.neighbors, self._codes, true)
