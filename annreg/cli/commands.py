"""What each command does."""

import json
import logging
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from functools import cache
from typing import Any

import numpy as np

from annreg.api import check_accuracy, find_label_issues
from annreg.cli.exit_codes import DONE, OVER_TOLERANCE
from annreg.files import output
from annreg.files.dataset import Columns, Data, read_data
from annreg.files.source import TextOptions
from annreg.inputs.options import Options
from annreg.inputs.reading import summarize
from annreg.review.decisions import Reviews, read_reviews
from annreg.review.thumbnails import require_pillow

logger = logging.getLogger(__name__)

DEMO_NOISE_RATE, DEMO_NEIGHBORS = 0.1, 3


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


def _read_reviews(arguments: Namespace, data: Data) -> Reviews:
    @cache
    def fingerprint() -> str:
        with Options(n_jobs=arguments.n_jobs, progress=arguments.progress).runner() as runner:
            return summarize(data.X, runner).fingerprint

    return read_reviews(arguments.decisions, data.labels, data.values("id"), fingerprint)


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
    reviews = _read_reviews(arguments, data)
    _announce(data)
    labels, decisions = data.labels, None
    if arguments.decisions:
        labels, decisions = reviews.applied_to(data.labels), reviews.decision_names(data.labels)
        logger.info(f"applied decisions on {len(reviews.rows):,} rows")
    with _engine_options(arguments, data) as options:
        trusted = None if decisions is None else decisions != ""
        found = find_label_issues(
            data.X, labels, trusted=trusted, threshold=arguments.threshold, **options
        )

    output.write_table(output.findings_table(found, data, labels, decisions), arguments.output)
    if arguments.save:
        found.save(arguments.save)
    if arguments.report:
        texts, ids = data.values("text"), data.values("id")
        found.report(arguments.report, texts=texts, images=data.image_paths(), ids=ids)
    written = [str(path) for path in (arguments.output, arguments.report, arguments.save) if path]
    summary = found.summary() | {
        "input": asdict(data.usage),
        "n_decisions": len(reviews.rows),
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


def demo(arguments: Namespace) -> int:
    from sklearn.datasets import load_digits

    output.check_targets(None, [arguments.report], [])
    X, truth = load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    spoiled = rng.random(len(truth)) < DEMO_NOISE_RATE
    y = np.where(spoiled, (truth + rng.integers(1, 10, len(truth))) % 10, truth)
    print(
        f"{len(y):,} handwritten digits, {spoiled.sum()} of them with a label spoiled on purpose.\n"
    )
    found = find_label_issues(X, y)
    print(found, found.explain(int(found.ranking()[0]), DEMO_NEIGHBORS), sep="\n\n")
    print(
        f"\nWrong labels: {spoiled.sum()} before cleaning, {np.sum(found.labels != truth)} after."
    )
    if arguments.report:
        print("Wrote", found.report(arguments.report))
    return DONE
