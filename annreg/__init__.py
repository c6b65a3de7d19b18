"""Find and fix wrong labels in embedding datasets of millions of rows."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from annreg.version import __version__ as __version__

# Loaded on first use, so that `annreg --help` and small scripts import only what they need.
_HOMES = {
    "Accuracy": "accuracy",
    "AnnotatorIssues": "results.annotator_issues",
    "Effort": "inputs.options",
    "KernelClassifier": "estimators",
    "LabelCleaner": "estimators",
    "LabelIssues": "results.issues",
    "MultiLabelIssues": "results.multilabel_issues",
    "Posterior": "results.posterior",
    "RegressionIssues": "results.regression_issues",
    "SingleLabelIssues": "results.single_label_issues",
    "check_accuracy": "api",
    "embed": "embedding.vectors",
    "find_label_issues": "api",
    "load": "results.loading",
    "loo_posterior": "api",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from annreg.accuracy import Accuracy as Accuracy
    from annreg.api import check_accuracy as check_accuracy
    from annreg.api import find_label_issues as find_label_issues
    from annreg.api import loo_posterior as loo_posterior
    from annreg.embedding.vectors import embed as embed
    from annreg.estimators import KernelClassifier as KernelClassifier
    from annreg.estimators import LabelCleaner as LabelCleaner
    from annreg.inputs.options import Effort as Effort
    from annreg.results.annotator_issues import AnnotatorIssues as AnnotatorIssues
    from annreg.results.issues import LabelIssues as LabelIssues
    from annreg.results.loading import load as load
    from annreg.results.multilabel_issues import MultiLabelIssues as MultiLabelIssues
    from annreg.results.posterior import Posterior as Posterior
    from annreg.results.regression_issues import RegressionIssues as RegressionIssues
    from annreg.results.single_label_issues import SingleLabelIssues as SingleLabelIssues


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'annreg' has no attribute {name!r}")
    return getattr(import_module(f"annreg.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
