"""The paper's leave-one-out posterior, and the check of its approximation."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse

from annreg.display import Table
from annreg.inputs.labels import UNLABELLED, Labels
from annreg.inputs.options import Effort, Options, check_choice, check_count
from annreg.job import Inputs, plan_job, read_inputs, sigma_in_metric_units
from annreg.runtime.runner import spans
from annreg.sums.accuracy import Accuracy
from annreg.sums.plan import Plan
from annreg.sums.tally import Sums, rows_to_csr, spread_out, top_of


@dataclass(frozen=True, repr=False, eq=False)
class Posterior(Table):
    """Each row's class probabilities as the other rows see them. Arrays are in input order."""

    sigma: float
    """The kernel's bandwidth, in the metric's squared units."""
    metric: str
    effort: Effort | None
    """What ``"approx"`` settled on. Pass it back as ``effort=`` to fix it."""
    accuracy: Accuracy
    _labels: Labels
    _sums: Sums

    @classmethod
    def _of(cls, inputs: Inputs, plan: Plan, sums: Sums, options: Options) -> Self:
        """Takes ``sums`` over, and brings its distances to the metric's units."""
        unit, distances = plan.data.points.unit_length, sums.distances
        if not 1e-20 < unit < 1e20:
            distances = distances.astype(np.float64)
        distances *= unit
        sigma = sigma_in_metric_units(plan, options)
        sums = sums._replace(distances=distances)
        return cls(sigma, plan.data.points.metric, plan.effort, plan.accuracy, inputs.labels, sums)

    def __len__(self) -> int:
        return len(self._labels.codes)

    @property
    def method(self) -> str:
        """The method that ran: ``"exact"``, ``"approx"`` or ``"knn"``."""
        return self.accuracy.method

    @property
    def classes(self) -> np.ndarray:
        return self._labels.classes

    @cached_property
    def proba(self) -> np.ndarray:
        """The posterior (Eq. 12), of shape (rows, classes)."""
        if self._sums.is_dense:
            return self._sums.share
        instead = "sparse_proba() or top_classes(m)"
        return spread_out(
            self._sums.share, self._sums.columns, len(self.classes), "A dense proba", instead
        )

    def sparse_proba(self) -> scipy.sparse.csr_array:
        """The posterior as a sparse array. With very many classes, each row's heaviest 64."""
        return self._sums.to_sparse(len(self.classes))

    def top_classes(self, m: int = 5) -> tuple[np.ndarray, np.ndarray]:
        """Each row's ``m`` most probable labels, best first, and their probabilities."""
        check_count("m", m)
        share, columns = top_of(self._sums.share, self._sums.kept_classes, m)
        return self.classes[columns], share

    @property
    def consistency(self) -> np.ndarray:
        """The probability of the row's own label (Eq. 10); NaN for an unlabelled row."""
        return self._sums.own_share

    @cached_property
    def relabeled(self) -> np.ndarray:
        """The most probable label (Eq. 17). A tie keeps the given one."""
        changed = self.inconsistent() | (self._labels.codes == UNLABELLED)
        return self._labels.replaced(changed, self._sums.top_class())

    def inconsistent(self, ratio: float = 1.0) -> np.ndarray:
        """Mask of the rows where another class is over ``ratio`` times as likely as their own."""
        if not ratio >= 0:
            raise ValueError(f"ratio must be a number of at least 0, not {ratio!r}.")
        rival = np.empty(len(self), self._sums.share.dtype)
        for rows in spans(len(self), 16384):
            other = self._sums.kept_classes[rows] != self._labels.codes[rows, None]
            rival[rows] = np.max(self._sums.share[rows], axis=1, where=other, initial=0)
        # Sums that are equal on paper differ in their last bits.
        return rival > ratio * self.consistency * (1 + 1e-12)

    @property
    def neighbors(self) -> np.ndarray:
        """Row numbers, nearest first, never the row itself; -1 where there are too few."""
        return self._sums.neighbors

    @property
    def distances(self) -> np.ndarray:
        """To ``neighbors``, in the metric's units and not squared; infinite beside a -1."""
        return self._sums.distances

    def neighbor_graph(self, mode: str = "distance") -> scipy.sparse.csr_matrix:
        """The neighbours as scikit-learn's ``metric="precomputed"`` and cleanlab take them."""
        check_choice("mode", mode, ("distance", "connectivity"))
        values = self.distances if mode == "distance" else np.ones_like(self.distances)
        graph = rows_to_csr(values, self.neighbors, self.neighbors >= 0, len(self))
        return scipy.sparse.csr_matrix(graph)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that :func:`annreg.load` opens."""
        from annreg.storage import save

        save(self, path)

    def table(self) -> tuple[str, list[tuple[str, str]]]:
        rows = [
            ("kernel", self._describe()),
            ("mean consistency", f"{np.nanmean(self.consistency):.3f}"),
            ("inconsistent rows", f"{np.count_nonzero(self.inconsistent()):,}"),
        ]
        if not self._sums.is_dense:
            rest = max(1 - self._sums.share.sum(axis=1).mean(), 0)
            rows.append(("beyond the kept classes", f"{rest:.1%} of the mean row, as one lump"))
        shape = f"{len(self):,} rows in {len(self.classes):,} classes"
        return f"Leave-one-out posterior of {shape}", rows

    def _describe(self) -> str:
        error = "" if self.method == "exact" else f", mean error {self.accuracy.mean_error:.3f}"
        return f"{self.metric}, sigma {self.sigma:.3g}, {self.method} sums{error}"


def loo_posterior(
    X: Any,
    y: Any,
    *,
    sigma: float | str = "auto",
    metric: str = "euclidean",
    method: str = "auto",
    tolerance: float = 0.02,
    n_neighbors: int = 32,
    index: Any = None,
    effort: Effort | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
    memory_limit: float | str | None = None,
    scratch_dir: str | os.PathLike[str] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    client: Any = None,
) -> Posterior:
    """Jankowski's leave-one-out class posterior, with the kernel ``exp(-|a - b|² / sigma)``.

    Parameters
    ----------
    X : array-like of shape (rows, features)
        Any real dtype: an array or memmap, a data frame, a CPU tensor or a Dask array.
    y : array-like of shape (rows,)
        Labels of any kind. None or NaN is unlabelled: the row gets a posterior but casts no vote.
    sigma : "auto", "paper" or float
        "auto" has the best leave-one-out likelihood, allowing for wrong labels. "paper" is D²/N.
    metric : "euclidean", "cosine", "standardized" or "auto"
        "cosine" is Euclidean on unit rows, and "standardized" on columns of unit variance.
        "auto" picks by likelihood, unless sigma is a number.
    method : "auto", "exact", "approx" or "knn"
        "approx" meets ``tolerance``, going exact if it has to. "knn" sums over the neighbours
        alone. "auto" is the faster of "exact" and "approx", or "knn" if ``index`` is given.
    tolerance : float
        The mean total-variation error that "approx" aims under.
    n_neighbors : int
        How many neighbours are kept for each row.
    index : str or faiss.Index, optional
        For "knn", a factory string or an index that holds X in order. For "approx", an
        inverted-file index or string whose number of cells is to be used.
    effort : Effort, optional
        A fixed effort for "approx", in place of one that meets ``tolerance``.
    groups : array-like of shape (rows,), optional
        Rows of one group do not vouch for each other.
    sample_weight : array-like of shape (rows,), optional
        The weight of each row's vote.
    random_state : int, NumPy generator or None
    n_jobs : int, optional
        Threads; all the cores by default.
    progress : bool, optional
        By default, bars appear for long work in a terminal or notebook.
    memory_limit : bytes or a size such as "4GB", optional
        Large arrays go to scratch files beyond it. By default, 60% of the available memory.
    scratch_dir : path, optional
        The folder for those files. With ``client``, all workers must share it.
    checkpoint : path, optional
        A folder for finished blocks, from which an interrupted run continues.
    client : dask.distributed.Client, optional
        Spreads the blocks over a cluster.
    """
    options = Options.among(locals())
    with options.runner() as runner:
        inputs = read_inputs(X, y, groups, sample_weight, runner)
        plan = plan_job(inputs, options, runner)
        return Posterior._of(inputs, plan, plan.sums(runner), options)


def check_accuracy(
    X: Any,
    y: Any,
    n_rows: int = 1000,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    **options: Any,
) -> Accuracy:
    """Measure the approximation against exact sums, on ``n_rows`` rows that did not tune it.

    Takes the options of :func:`loo_posterior`, but computes only the sampled rows. The method
    ``"auto"`` means ``"approx"`` here, since exact sums leave nothing to check.
    """
    check_count("n_rows", n_rows)
    chosen = Options(**options)
    if chosen.method == "auto" and chosen.index is None:
        chosen = replace(chosen, method="approx")
    with chosen.runner() as runner:
        inputs = read_inputs(X, y, groups, sample_weight, runner)
        return plan_job(inputs, chosen, runner, n_checked=n_rows).accuracy
