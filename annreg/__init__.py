"""Find and fix wrong labels in embedding datasets of millions of rows."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Loaded on first use, so that `annreg --help` and small scripts import only what they need.
_HOMES = {
    "Accuracy": "sums.accuracy",
    "Effort": "inputs.options",
    "KernelClassifier": "estimators",
    "LabelCleaner": "estimators",
    "LabelIssues": "cleaning.issues",
    "Posterior": "posterior",
    "check_accuracy": "posterior",
    "find_label_issues": "cleaning.find",
    "load": "storage",
    "loo_posterior": "posterior",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from annreg.cleaning.find import find_label_issues as find_label_issues
    from annreg.cleaning.issues import LabelIssues as LabelIssues
    from annreg.estimators import KernelClassifier as KernelClassifier
    from annreg.estimators import LabelCleaner as LabelCleaner
    from annreg.inputs.options import Effort as Effort
    from annreg.posterior import Posterior as Posterior
    from annreg.posterior import check_accuracy as check_accuracy
    from annreg.posterior import loo_posterior as loo_posterior
    from annreg.storage import load as load
    from annreg.sums.accuracy import Accuracy as Accuracy


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'annreg' has no attribute {name!r}")
    return getattr(import_module(f"annreg.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
