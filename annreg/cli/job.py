"""From a command's arguments to its data and its result."""

import logging
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from annreg.api import find_label_issues
from annreg.files.dataset import Columns, Data, read_data
from annreg.files.source import TextOptions
from annreg.inputs.columns import as_column
from annreg.inputs.labels import as_labels
from annreg.inputs.options import Options
from annreg.inputs.reading import summarize
from annreg.results.issues import LabelIssues
from annreg.review.contents import Contents
from annreg.review.decisions import Decisions, apply_decisions
from annreg.review.spelling import Spelling

logger = logging.getLogger(__name__)


def read(arguments: Namespace) -> Data:
    columns = Columns(
        features=arguments.feature_columns,
        label=arguments.label_column,
        id=arguments.id_column,
        text=arguments.text_column,
        image=arguments.image_column,
        group=arguments.group_column,
    )
    text_options = TextOptions(arguments.encoding, arguments.quotes)
    return read_data(arguments.features, arguments.labels, columns, text_options)


def announce(data: Data) -> None:
    for note in data.usage.notes():
        logger.info(note)


def options_of(arguments: Namespace) -> dict[str, Any]:
    names = {field.name for field in fields(Options)}
    return {name: value for name, value in vars(arguments).items() if name in names}


def spelling_of(arguments: Namespace, data: Data) -> Spelling:
    """Before the job, so that decisions for other data are refused at once."""
    with Options(n_jobs=arguments.n_jobs, progress=arguments.progress).runner() as runner:
        fingerprint = summarize(data.X, runner).fingerprint
    n_rows, ids = len(data.X), data.values("id")
    labels = as_labels(data.labels, n_rows, arguments.unlabelled)
    ids = None if ids is None else as_column(ids, "ids", n_rows)
    return Spelling(labels, ids, fingerprint, data.labels.type)


def contents_of(data: Data) -> Contents:
    path, column = Path(data.usage.labels_file).resolve(), data.usage.label_column
    # Two label columns of one table must not share a decisions file.
    name = path.stem if column in (None, "label") else f"{path.stem}-{column}"
    shown = data.values("text"), data.image_paths(), data.values("id")
    contents = Contents.read(name, path.name, len(data.X), *shown)
    if contents.warning:
        logger.warning(f"warning: {contents.warning}")
    return contents


@contextmanager
def engine_options(arguments: Namespace, data: Data) -> Iterator[dict[str, Any]]:
    options = options_of(arguments) | {"groups": data.values("group")}
    if arguments.scheduler is None:
        yield options
        return
    try:
        from dask.distributed import Client
    except ImportError:
        raise ImportError('--scheduler needs Dask: pip install "dask[distributed]"') from None
    with Client(arguments.scheduler, timeout=10) as client:
        yield options | {"client": client}


def find(arguments: Namespace, data: Data) -> LabelIssues:
    with engine_options(arguments, data) as options:
        return find_label_issues(data.X, data.labels, threshold=arguments.threshold, **options)


def apply(found: LabelIssues, files: Sequence[Decisions], spelling: Spelling) -> LabelIssues:
    for decisions in files:
        found = apply_decisions(found, decisions, spelling)
    if files:
        logger.info(f"applied decisions on {found.is_reviewed.sum():,} rows")
    return found
