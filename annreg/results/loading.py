"""Opening saved results."""

import os
from dataclasses import replace
from typing import Any

from annreg.inputs.features import as_matrix
from annreg.inputs.options import Options
from annreg.results.archive import Archive, open_archive
from annreg.results.issues import LabelIssues
from annreg.results.kinds import RESULTS
from annreg.results.posterior import Posterior
from annreg.results.schema import FORMAT, OF_ONE_LENGTH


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


def _from_archive(archive: Archive) -> Posterior | LabelIssues:
    is_posterior = archive.header["kind"] == "Posterior"
    kind = Posterior if is_posterior else RESULTS[archive.header.get("task", "classes")]
    result = kind.from_archive(archive)
    for names in OF_ONE_LENGTH:
        archive.require_one_length(names)
    return result


def _read(path: str | os.PathLike[str]) -> Posterior | LabelIssues:
    with open_archive(path) as archive:
        if (version := archive.header["format"]) <= FORMAT:
            return _from_archive(archive)
    raise ValueError(f"{path} has format {version}, from a newer annreg. Upgrade to open it.")
