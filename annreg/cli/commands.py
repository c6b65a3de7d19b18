"""`annreg clean` and `annreg check`."""

import json
import logging
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from annreg.api import check_accuracy
from annreg.cli import job, reading
from annreg.cli.exit_codes import DONE, OVER_LIMIT
from annreg.files import label_studio
from annreg.files.corrected import check_corrected_path, write_corrected
from annreg.files.dataset import Data
from annreg.files.findings import findings_table
from annreg.files.output_paths import check_output_paths
from annreg.files.writers import write_pieces
from annreg.inputs.options import check_count
from annreg.learning.breakdown import describe_noisiest
from annreg.results.issues import LabelIssues
from annreg.review.report import write_report

logger = logging.getLogger(__name__)


def _check_arguments(arguments: Namespace) -> list[Path]:
    """Gives the paths that will be written."""
    check_count("--report-rows", arguments.report_rows)
    if arguments.reference and arguments.reference.suffix == ".annreg":
        raise ValueError(
            "A saved result holds no features. Name its data with --reference, and the result "
            "with --reference-result."
        )
    references = [arguments.reference_labels, arguments.reference_result]
    if any(references) and not arguments.reference:
        raise ValueError("Name the reference's own data too, with --reference.")
    if arguments.reviewed_only and not arguments.corrected:
        raise ValueError("--reviewed-only is about the corrected data. Name it with --corrected.")
    inputs = [arguments.features, arguments.labels, arguments.reference, *references]
    tasks = arguments.label_studio
    others = [arguments.report, arguments.save, tasks, tasks and label_studio.config_path(tasks)]
    check_output_paths(
        arguments.output, others, [*inputs, *arguments.decisions], arguments.corrected
    )
    return [path for path in (arguments.output, arguments.corrected, *others) if path]


def _result(arguments: Namespace, data: Data, reference: Data | None) -> LabelIssues:
    spelling = reading.spelling_of(arguments, data) if arguments.decisions else None
    files = reading.read_decisions(arguments, data, spelling) if spelling else []
    reading.announce(data)
    if reference:
        logger.info(f"reference: {len(reference.X):,} rows of {arguments.reference}")
        found = job.check_against(arguments, data, reference)
    else:
        found = job.find(arguments, data)
    if spelling and (reference or not data.layout.is_plain):
        # The job has numbered the classes anew.
        spelling = spelling.with_labels(found.state.labels)
        files = reading.read_decisions(arguments, data, spelling)
    return job.apply(found, files, spelling) if spelling else found


def _failure(summary: dict[str, Any], limit: float | None) -> str | None:
    if limit is None:
        return None
    if not summary["can_tell"]:  # Labels that are all shuffled must not pass.
        return "the features cannot tell which labels are wrong"
    if summary["noise_rate"] > limit:
        return (
            f"the noise rate is {summary['noise_rate_in_words']}, which is above {100 * limit:g}%"
        )
    return None


def _print_summary(
    found: LabelIssues, arguments: Namespace, data: Data, written: list[str]
) -> dict[str, Any]:
    """Also returns it, as --json has it."""
    lines = [str(found)]
    summary = found.summary() | {
        "input": asdict(data.usage),
        "n_decisions": int(found.is_reviewed.sum()),
        "written": written,
    }
    if arguments.by:
        breakdown = found.by(data.values("by"))
        lines.append(describe_noisiest(data.names["by"], breakdown))
        table = breakdown.rename_axis("value").reset_index()
        records = table.to_json(orient="records", date_format="iso", default_handler=str)
        summary["by"] = json.loads(records)
    lines += [f"Wrote {', '.join(written)}"] if written else []
    print(json.dumps(summary, default=str) if arguments.json else "\n".join(lines))
    return summary


def clean(arguments: Namespace) -> int:
    written = list(map(str, _check_arguments(arguments)))
    data = reading.read(arguments)
    if arguments.reference and not data.layout.is_plain:
        raise ValueError("--reference takes one class a row. Clean the two tables as one instead.")
    if arguments.label_studio and data.layout.task in ("multilabel", "regression"):
        raise ValueError("--label-studio takes classes. Review these labels with --report instead.")
    if reference := reading.read_reference(arguments) if arguments.reference else None:
        data = reading.in_columns_of(reference, data)
    if arguments.corrected:
        check_corrected_path(data, arguments.corrected)
    contents = reading.contents_of(data) if arguments.report or arguments.label_studio else None
    found = _result(arguments, data, reference)

    if arguments.output:
        write_pieces([findings_table(found, data, bool(arguments.decisions))], arguments.output)
    if arguments.corrected:
        write_corrected(found, data, arguments.corrected, arguments.reviewed_only)
    if arguments.save:
        found.save(arguments.save)
    if contents and arguments.report:
        write_report(found, contents, arguments.report_rows, arguments.report)
    if contents and arguments.label_studio:
        label_studio.write_tasks(found, contents, arguments.report_rows, arguments.label_studio)

    summary = _print_summary(found, arguments, data, written)
    if failure := _failure(summary, arguments.fail_above):
        logger.error(f"failed: {failure}")
    return OVER_LIMIT if failure else DONE


def check(arguments: Namespace) -> int:
    data = reading.read(arguments)
    reading.announce(data)
    with job.engine_options(arguments, data) as options:
        accuracy = check_accuracy(
            data.X, data.layout.y, arguments.n_rows, for_cleaning=True, **options
        )
    summary = asdict(accuracy) | {"input": asdict(data.usage)}
    print(json.dumps(summary) if arguments.json else accuracy)
    return OVER_LIMIT if accuracy.mean_error > arguments.tolerance else DONE
