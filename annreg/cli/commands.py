"""What each command does."""

import json
import logging
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from functools import cache
from typing import Any

from annreg.api import check_accuracy, find_label_issues
from annreg.cli.exit_codes import DONE, OVER_TOLERANCE
from annreg.files import output
from annreg.files.dataset import Columns, Data, read_data
from annreg.files.source import TextOptions
from annreg.inputs.options import Options
from annreg.inputs.reading import summarize
from annreg.review.decisions import Decisions, read_decisions
from annreg.review.thumbnails import require_pillow

logger = logging.getLogger(__name__)


def _read(arguments: Namespace) -> Data:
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


def _read_decisions(arguments: Namespace, data: Data) -> list[Decisions]:
    @cache
    def fingerprint() -> str:
        with Options(n_jobs=arguments.n_jobs, progress=arguments.progress).runner() as runner:
            return summarize(data.X, runner).fingerprint

    return read_decisions(arguments.decisions, data.labels, data.values("id"), fingerprint)


def _announce(data: Data) -> None:
    for note in data.usage.notes():
        logger.info(note)


@contextmanager
def _engine_options(arguments: Namespace, data: Data) -> Iterator[dict[str, Any]]:
    names = {field.name for field in fields(Options)}
    options = {name: value for name, value in vars(arguments).items() if name in names}
    options["groups"] = data.values("group")
    if arguments.scheduler is None:
        yield options
        return
    try:
        from dask.distributed import Client
    except ImportError:
        raise ImportError('--scheduler needs Dask: pip install "dask[distributed]"') from None
    with Client(arguments.scheduler, timeout=10) as client:
        yield options | {"client": client}


def clean(arguments: Namespace) -> int:
    inputs = [arguments.features, arguments.labels, *arguments.decisions]
    output.check_targets(arguments.output, [arguments.report, arguments.save], inputs)
    data = _read(arguments)
    if arguments.report and "image" in data.carried:
        require_pillow()
    rounds = _read_decisions(arguments, data)
    _announce(data)
    with _engine_options(arguments, data) as options:
        found = find_label_issues(data.X, data.labels, threshold=arguments.threshold, **options)
        # One at a time, since a round's random rows are recognised from the state before it.
        for decisions in rounds:
            found = found.with_reviews(decisions.rows, decisions.labels)
    n_decisions = int(found.is_reviewed.sum())
    if arguments.decisions:
        logger.info(f"applied decisions on {n_decisions:,} rows")

    table = output.findings_table(found, data, with_decisions=bool(arguments.decisions))
    output.write_table(table, arguments.output)
    if arguments.save:
        found.save(arguments.save)
    if arguments.report:
        texts, ids = data.values("text"), data.values("id")
        found.report(arguments.report, texts=texts, images=data.image_paths(), ids=ids)
    written = [str(path) for path in (arguments.output, arguments.report, arguments.save) if path]
    summary = found.summary() | {
        "input": asdict(data.usage),
        "n_decisions": n_decisions,
        "written": written,
    }
    print(
        json.dumps(summary, default=str)
        if arguments.json
        else f"{found}\nWrote {', '.join(written)}"
    )
    return DONE


def check(arguments: Namespace) -> int:
    data = _read(arguments)
    _announce(data)
    with _engine_options(arguments, data) as options:
        accuracy = check_accuracy(
            data.X, data.labels, arguments.n_rows, for_cleaning=True, **options
        )
    summary = asdict(accuracy) | {"input": asdict(data.usage)}
    print(json.dumps(summary) if arguments.json else accuracy)
    return OVER_TOLERANCE if accuracy.mean_error > arguments.tolerance else DONE
