"""`annreg clean` and `annreg check`."""

import json
from argparse import Namespace
from dataclasses import asdict

from annreg.api import check_accuracy
from annreg.cli import job
from annreg.cli.exit_codes import DONE, OVER_TOLERANCE
from annreg.files import output
from annreg.inputs.options import check_count
from annreg.review.decisions import read_decisions
from annreg.review.report import write_report


def clean(arguments: Namespace) -> int:
    inputs = [arguments.features, arguments.labels, *arguments.decisions]
    output.check_targets(arguments.output, [arguments.report, arguments.save], inputs)
    check_count("--report-rows", arguments.report_rows)
    data = job.read(arguments)
    contents = job.contents_of(data) if arguments.report else None
    spelling = job.spelling_of(arguments, data) if arguments.decisions else None
    files = read_decisions(arguments.decisions, spelling) if spelling else []
    job.announce(data)
    found = job.find(arguments, data)
    if spelling:
        found = job.apply(found, files, spelling)

    table = output.findings_table(found, data, with_decisions=bool(files))
    output.write_table(table, arguments.output)
    if arguments.save:
        found.save(arguments.save)
    if contents:
        write_report(found, contents, arguments.report_rows, arguments.report)
    written = [str(path) for path in (arguments.output, arguments.report, arguments.save) if path]
    summary = found.summary() | {
        "input": asdict(data.usage),
        "n_decisions": int(found.is_reviewed.sum()),
        "written": written,
    }
    print(
        json.dumps(summary, default=str)
        if arguments.json
        else f"{found}\nWrote {', '.join(written)}"
    )
    return DONE


def check(arguments: Namespace) -> int:
    data = job.read(arguments)
    job.announce(data)
    with job.engine_options(arguments, data) as options:
        accuracy = check_accuracy(
            data.X, data.labels, arguments.n_rows, for_cleaning=True, **options
        )
    summary = asdict(accuracy) | {"input": asdict(data.usage)}
    print(json.dumps(summary) if arguments.json else accuracy)
    return OVER_TOLERANCE if accuracy.mean_error > arguments.tolerance else DONE
