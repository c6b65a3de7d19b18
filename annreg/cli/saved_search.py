"""A job's result, kept beside its data so that the next command need not search again."""

import glob
import hashlib
import logging
import os
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from annreg.cli import job, reading
from annreg.files.dataset import Data
from annreg.inputs.annotations import Consensus
from annreg.inputs.columns import as_groups
from annreg.results.issues import LabelIssues
from annreg.review.spelling import Spelling
from annreg.version import __version__

logger = logging.getLogger(__name__)

KEY_BYTES = 4
# These change how a job runs, and not what it finds.
RESOURCES = "n_jobs", "progress", "memory_limit", "scratch_dir", "checkpoint", "client"


def _key(arguments: Namespace, data: Data, spelling: Spelling) -> str:
    settings = {
        name: value for name, value in job.options_of(arguments).items() if name not in RESOURCES
    }
    labels = spelling.labels
    classes = spelling.classes[: labels.codes.max() + 1]  # Decisions may have added more.
    of_features = (
        reading.fingerprint_of(arguments, data) if data.fingerprint else spelling.fingerprint
    )
    facts = (
        __version__,
        of_features,
        settings,
        classes,
        labels.task,
        str(getattr(data.layout.y, "type", "")),
    )
    digest = hashlib.blake2b(repr(facts).encode(), digest_size=KEY_BYTES)
    arrays = [labels.codes, as_groups(data.values("group"), len(data.X))]
    if isinstance(labels, Consensus):
        answers = labels.annotations
        arrays += [
            answers.starts,
            answers.annotator,
            answers.label,
            answers.annotators.astype(str),
            labels.classes[: answers.label.max() + 1].astype(str),
        ]
    for values in arrays:
        digest.update(values.tobytes())
    return digest.hexdigest()


def find_or_load(arguments: Namespace, data: Data, spelling: Spelling, stem: Path) -> LabelIssues:
    path = stem.with_name(f"{stem.name}.search-{_key(arguments, data, spelling)}.annreg")
    with suppress(FileNotFoundError, ValueError):  # A damaged one is made anew.
        found = job.reopen(arguments, path, data)
        logger.info(f"took the search from {path}")
        return found
    found = job.find(arguments, data)
    try:
        for outdated in stem.parent.glob(
            f"{glob.escape(stem.name)}.search-{'??' * KEY_BYTES}.annreg"
        ):
            outdated.unlink()
        found.save(path)
        with path.open("r+b") as file:
            os.fsync(file.fileno())  # Or the first decision, which is synced, may wait for it.
    except OSError as error:
        logger.warning(f"warning: cannot keep the search in {path}: {error.strerror}")
    return found
