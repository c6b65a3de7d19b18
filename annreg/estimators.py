"""scikit-learn estimators over the same engine."""

import os
from contextlib import suppress
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import _safe_indexing  # noqa: PLC2701 (documented, despite its name)
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from annreg import defaults
from annreg.api import find_label_issues
from annreg.arrays import dense_probabilities, rows_with
from annreg.engines.sums import KernelSums
from annreg.inputs.arguments import read_given, read_inputs
from annreg.inputs.containers import is_extension_number, is_frame, is_pandas, is_tensor, unboxed
from annreg.inputs.features import as_matrix
from annreg.inputs.labels import Labels
from annreg.inputs.options import Effort, Options, check_choice
from annreg.inputs.reading import summarize
from annreg.planning.plan import make_plan
from annreg.results.single_label_issues import SingleLabelIssues

# Importing it adds fit_resample to the methods that scikit-learn routes metadata to. Only classes
# that are defined after that get set_fit_resample_request.
with suppress(ImportError):
    import imblearn  # noqa: F401


def _checked_features(estimator: BaseEstimator, X: Any, reset: bool) -> Any:
    """X, with scikit-learn's checks and its record of the features."""
    if not (is_frame(X) or is_tensor(X) or is_extension_number(getattr(X, "dtype", None))):
        return validate_data(
            estimator, X, reset=reset, ensure_all_finite=False, accept_sparse="csr"
        )
    matrix = as_matrix(X)
    plain_columns = matrix.shape == getattr(X, "shape", None)
    validate_data(estimator, X if plain_columns else matrix, reset=reset, skip_check_array=True)
    return X


def _checked_target(estimator: BaseEstimator, y: Any) -> Any:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
        return column_or_1d(y, warn=True)
    return y


def _require_classes(labels: Labels) -> None:
    classes = unboxed(labels.classes)
    if classes.dtype.kind in "fc" and type_of_target(classes, "y") == "continuous":
        raise ValueError("Unknown label type: continuous. y must hold classes, not measurements.")


class _KernelEstimator(BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        return tags


class KernelClassifier(ClassifierMixin, _KernelEstimator):
    """The kernel posterior at new points (the paper's Eq. 7).

    The parameters are those of :func:`annreg.loo_posterior`. Like a nearest-neighbour classifier,
    it keeps a reference to X.

    Attributes
    ----------
    classes_, sigma_, metric_
    accuracy_ : Accuracy
        The approximation's error, measured on training rows that were left out in turn.
    """

    def __init__(
        self,
        *,
        sigma: float | str = defaults.SIGMA,
        metric: str = defaults.METRIC,
        method: str = defaults.METHOD,
        tolerance: float = defaults.TOLERANCE,
        n_neighbors: int = defaults.N_NEIGHBORS,
        index: Any = None,
        effort: Effort | None = None,
        unlabelled: Any = defaults.UNLABELLED,
        random_state: Any = defaults.RANDOM_STATE,
        n_jobs: int | None = None,
        progress: bool | None = None,
        memory_limit: float | str | None = None,
        scratch_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        self.sigma = sigma
        self.metric = metric
        self.method = method
        self.tolerance = tolerance
        self.n_neighbors = n_neighbors
        self.index = index
        self.effort = effort
        self.unlabelled = unlabelled
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress
        self.memory_limit = memory_limit
        self.scratch_dir = scratch_dir

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        options = Options(**self.get_params())
        y, X = _checked_target(self, y), _checked_features(self, X, reset=True)
        with options.runner() as runner:
            inputs = read_inputs(X, y, groups, sample_weight, options, runner)
            _require_classes(inputs.labels)
            self._plan = make_plan(inputs, options, runner, leave_one_out=False)
        self.classes_ = unboxed(inputs.labels.classes)
        self.sigma_ = self._plan.sigma
        self.metric_ = self._plan.data.points.metric
        self.accuracy_ = self._plan.accuracy
        return self

    def _sums(self, X: Any) -> KernelSums:
        check_is_fitted(self)
        raw = as_matrix(_checked_features(self, X, reset=False))
        with Options(**self.get_params()).runner() as runner:
            summarize(raw, runner)  # Refuses NaN and infinity.
            queries = self._plan.data.new_points(raw)
            return self._plan.engine.predict(queries, runner, with_neighbors=False)

    def predict_proba(self, X: Any) -> np.ndarray:
        sums = self._sums(X)
        if sums.is_dense:
            return sums.proba
        return dense_probabilities(
            sums.proba, sums.columns, len(self.classes_), "predict_proba", "predict"
        )

    def predict(self, X: Any) -> np.ndarray:
        codes = self._sums(X).top_class()
        return self.classes_[codes]


class LabelCleaner(_KernelEstimator):
    """A resampler that removes or relabels the rows that :func:`annreg.find_label_issues` flags.

    Parameters
    ----------
    strategy : "remove" or "relabel"
    threshold : float
        Rows whose error probability exceeds it are flagged.

    The others are those of :func:`annreg.find_label_issues`.

    Attributes
    ----------
    sample_indices_ : the positions of the rows returned, in order
    issues_ : LabelIssues
    """

    # A pipeline calls fit_resample alone, but also wants to be told whether fit takes these.
    __metadata_request__fit: ClassVar = {"sample_weight": False, "groups": False, "trusted": False}

    def __init__(
        self,
        strategy: str = "remove",
        *,
        threshold: float = defaults.THRESHOLD,
        sigma: float | str = defaults.SIGMA,
        metric: str = defaults.CLEANING_METRIC,
        method: str = defaults.METHOD,
        tolerance: float = defaults.TOLERANCE,
        n_neighbors: int = defaults.N_NEIGHBORS,
        index: Any = None,
        unlabelled: Any = defaults.UNLABELLED,
        random_state: Any = defaults.RANDOM_STATE,
        n_jobs: int | None = None,
        progress: bool | None = None,
        memory_limit: float | str | None = None,
        scratch_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        self.strategy = strategy
        self.threshold = threshold
        self.sigma = sigma
        self.metric = metric
        self.method = method
        self.tolerance = tolerance
        self.n_neighbors = n_neighbors
        self.index = index
        self.unlabelled = unlabelled
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress
        self.memory_limit = memory_limit
        self.scratch_dir = scratch_dir

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, trusted: Any = None
    ) -> Self:
        options = self.get_params()
        check_choice("strategy", options.pop("strategy"), ("remove", "relabel"))
        y, X = _checked_target(self, y), _checked_features(self, X, reset=True)
        n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        _require_classes(read_given(y, None, n_rows, None, self.unlabelled).labels)
        found = find_label_issues(
            X,
            y,
            task="classes",
            sample_weight=sample_weight,
            groups=groups,
            trusted=trusted,
            **options,
        )
        self.issues_ = found
        self.sample_indices_ = np.flatnonzero(~found.is_issue | (self.strategy == "relabel"))
        return self

    def fit_resample(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, trusted: Any = None
    ) -> tuple[Any, Any]:
        """X and y, cleaned, in the containers that they came in."""
        self.fit(X, y, sample_weight, groups, trusted)
        if self.strategy == "relabel":
            return X, _relabelled(y, self.issues_)
        return _take(X, self.sample_indices_), _take(y, self.sample_indices_)


def _take(data: Any, rows: np.ndarray) -> Any:
    return _safe_indexing(data.tocsr() if hasattr(data, "tocsr") else data, rows)


def _relabelled(y: Any, found: SingleLabelIssues) -> Any:
    """Each new label is taken from a row of y itself, which keeps its type."""
    examples = rows_with(found.verdicts.alternative, found.state.labels.codes)
    cleaned = _take(y, np.where(found.is_issue, examples, np.arange(len(found))))
    return cleaned.set_axis(y.index) if is_pandas(y) else cleaned
