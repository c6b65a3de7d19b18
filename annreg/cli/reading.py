"""From a command's arguments to its data and decisions."""

import logging
import os
from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from annreg.embedding.cache import cache_folder
from annreg.embedding.vectors import Embedded, embed_items
from annreg.files.dataset import Data, read_data
from annreg.files.decision_files import read_answers
from annreg.files.roles import Columns
from annreg.files.source import TextOptions
from annreg.files.sources import open_source
from annreg.inputs.arguments import read_given
from annreg.inputs.columns import as_column
from annreg.inputs.messages import listing
from annreg.inputs.options import Options
from annreg.inputs.reading import summarize
from annreg.review.contents import Contents
from annreg.review.decisions import Decisions
from annreg.review.spelling import Spelling
from annreg.runtime.workspace import Workspace, parse_memory

logger = logging.getLogger(__name__)

READING_SHARE = 0.5  # of the memory limit. Features beyond it go to a scratch file.


def _workspace(arguments: Namespace) -> Workspace:
    budget = int(READING_SHARE * parse_memory(arguments.memory_limit))
    return Workspace(budget, arguments.scratch_dir)


def _text_options(arguments: Namespace) -> TextOptions:
    return TextOptions(arguments.encoding, arguments.quotes)


def _embed(arguments: Namespace, items: list[Any], is_image: bool) -> Embedded:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")  # It warns of weights that go unused.
    folder = cache_folder() if arguments.cache else None
    runner = Options(progress=arguments.progress).runner()
    runner.workspace = _workspace(arguments)
    with runner:
        return embed_items(items, is_image, arguments.model, folder, runner)


def _read(arguments: Namespace, path: Path, labels: Path | None, columns: Columns) -> Data:
    pa.set_cpu_count(Options(n_jobs=arguments.n_jobs).count_threads())
    options, embed = _text_options(arguments), partial(_embed, arguments)
    data = read_data(path, labels, columns, options, _workspace(arguments), embed)
    if arguments.model and not data.usage.model:
        raise ValueError("--model is for embedding. Name the column to embed with --embed.")
    return data


def read(arguments: Namespace) -> Data:
    columns = Columns(
        features=arguments.feature_columns,
        label=arguments.label_column,
        id=arguments.id_column,
        text=arguments.text_column,
        image=arguments.image_column,
        group=arguments.group_column,
        by=getattr(arguments, "by", None),
        embed=arguments.embed,
        labels=arguments.label_columns,
        task=arguments.task,
        unlabelled=arguments.unlabelled,
    )
    return _read(arguments, arguments.features, arguments.labels, columns)


def read_reference(arguments: Namespace) -> Data:
    columns = Columns(
        features=arguments.feature_columns,
        label=arguments.label_column,
        group=arguments.group_column,
        embed=arguments.embed,
        task="classes",
    )
    return _read(arguments, arguments.reference, arguments.reference_labels, columns)


def in_columns_of(reference: Data, batch: Data) -> Data:
    """The batch, with its numeric columns in the reference's order."""
    wanted, names = reference.usage.feature_columns, batch.usage.feature_columns
    if wanted == names or min(len(wanted), len(names)) <= 1:
        return batch
    if differing := sorted(set(wanted) ^ set(names)):
        raise ValueError(
            f"The data and its reference differ in the features {listing(differing)}. Choose them "
            "with --feature-columns."
        )
    return replace(batch, X=batch.X[:, list(map(names.index, wanted))])


def announce(data: Data) -> None:
    for note in data.usage.notes():
        logger.info(note)


def fingerprint_of(arguments: Namespace, data: Data) -> str:
    with Options(n_jobs=arguments.n_jobs, progress=arguments.progress).runner() as runner:
        return summarize(data.X, runner).fingerprint


def spelling_of(arguments: Namespace, data: Data) -> Spelling:
    """Before the job, so that decisions for other data are refused at once."""
    n_rows, ids = len(data.X), data.values("id")
    return Spelling(
        read_given(data.layout.y, data.layout.task, n_rows, None, arguments.unlabelled).labels,
        None if ids is None else as_column(ids, "ids", n_rows),
        data.fingerprint or fingerprint_of(arguments, data),
        data.layout.y.type if data.layout.is_plain else None,
        data.class_names,
    )


def read_decisions(arguments: Namespace, data: Data, spelling: Spelling) -> list[Decisions]:
    options = replace(_text_options(arguments), expected_names=Columns().expected_names())
    open_table = partial(open_source, text_options=options, workspace=_workspace(arguments))
    return read_answers(arguments.decisions, data, spelling, open_table)


def contents_of(data: Data) -> Contents:
    path, column = Path(data.usage.labels_file).resolve(), data.usage.label_column
    # Two label columns of one table must not share a decisions file.
    name = path.stem if column in (None, "label") else f"{path.stem}-{column}"
    name += "" if data.layout.is_plain else f"-{data.layout.task}"
    shown = data.values("text"), data.images(), data.values("id")
    contents = Contents.read(name, path.name, len(data.X), *shown)
    by = (data.names["by"], data.values("by")) if "by" in data.names else None
    contents = replace(contents, fingerprint=data.fingerprint, by=by)
    if contents.warning:
        logger.warning(f"warning: {contents.warning}")
    return contents
