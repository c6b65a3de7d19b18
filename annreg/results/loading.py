"""Opening saved results."""

import os
from dataclasses import replace
from typing import Any

from annreg.inputs.features import as_matrix
from annreg.inputs.options import Options
from annreg.results.archive import open_archive
from annreg.results.issues import LabelIssues
from annreg.results.kinds import RESULTS
from annreg.results.posterior import Posterior
from annreg.results.schema import FORMAT


def load(path: str | os.PathLike[str], X: Any = None) -> Posterior | LabelIssues:
    """Open a result that ``save`` wrote, in this release or any earlier one.

    With the ``X`` that it was made from, a ``LabelIssues`` can go on learning from reviews.
    """
    result = _read(path)
    if X is None:
        return result
    if isinstance(result, Posterior):
        raise ValueError(f"{path} holds a Posterior, which has no use for X. Leave X out.")
    features = result.features_for(as_matrix(X), Options())
    _ = features.verified  # Another X is refused now, and not at the first review.
    return replace(result, features=features)


def _read(path: str | os.PathLike[str]) -> Posterior | LabelIssues:
    with open_archive(path) as archive:
        version = archive.header["format"]
        if version <= FORMAT:
            if archive.header["kind"] == "Posterior":
                return Posterior.from_archive(archive)
            return RESULTS[archive.header.get("task", "classes")].from_archive(archive)
    raise ValueError(f"{path} has format {version}, from a newer annreg. Upgrade to open it.")
