"""From a command's data to its result."""

import logging
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from annreg.api import find_label_issues
from annreg.files.dataset import Data
from annreg.inputs.options import Options
from annreg.results.issues import LabelIssues
from annreg.results.loading import load
from annreg.results.single_label_issues import SingleLabelIssues
from annreg.review.decisions import Decisions, apply_decisions
from annreg.review.spelling import Spelling

logger = logging.getLogger(__name__)


def options_of(arguments: Namespace) -> dict[str, Any]:
    names = {field.name for field in fields(Options)}
    return {name: value for name, value in vars(arguments).items() if name in names}


@contextmanager
def engine_options(arguments: Namespace, data: Data) -> Iterator[dict[str, Any]]:
    options = options_of(arguments) | {"groups": data.values("group"), "task": data.layout.task}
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
        return find_label_issues(data.X, data.layout.y, threshold=arguments.threshold, **options)


def reopen(arguments: Namespace, path: Path, data: Data) -> LabelIssues:
    """A saved result of this data, under the command's threshold and resources."""
    if not isinstance(saved := load(path), LabelIssues):
        raise ValueError(f"{path} holds a posterior. Save a result with annreg clean --save.")
    features = saved.features_for(data.X, Options(**options_of(arguments)).resources())
    return replace(saved, features=features).with_threshold(arguments.threshold)


def check_against(arguments: Namespace, data: Data, reference: Data) -> LabelIssues:
    if arguments.reference_result:
        fitted = reopen(arguments, arguments.reference_result, reference)
    else:
        fitted = find(arguments, reference)
    if not isinstance(fitted, SingleLabelIssues):
        raise ValueError(f"{arguments.reference_result} is not of one class a row, as it must be.")
    return fitted.check(
        data.X,
        data.layout.y,
        copy_distance=arguments.copy_distance,
        unlabelled=arguments.unlabelled,
    )


def apply(found: LabelIssues, files: Sequence[Decisions], spelling: Spelling) -> LabelIssues:
    for decisions in files:
        found = apply_decisions(found, decisions, spelling)
    if files:
        logger.info(f"applied decisions on {found.is_reviewed.sum():,} rows")
    return found
