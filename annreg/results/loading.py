"""Opening saved results."""

import os

from annreg.results.archive import open_archive
from annreg.results.issues import LabelIssues
from annreg.results.posterior import Posterior
from annreg.results.schema import FORMAT


def load(path: str | os.PathLike[str]) -> Posterior | LabelIssues:
    """Open a result that ``save`` wrote, in this release or any earlier one."""
    with open_archive(path) as archive:
        version = archive.header["format"]
        if version <= FORMAT:
            is_posterior = archive.header["kind"] == "Posterior"
            return (Posterior if is_posterior else LabelIssues).from_archive(archive)
    raise ValueError(f"{path} has format {version}, from a newer annreg. Upgrade to open it.")
