"""`annreg review`."""

import json
import logging
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from annreg.cli import job
from annreg.cli.exit_codes import DONE
from annreg.cli.saved_search import find_or_load
from annreg.files import output
from annreg.inputs.options import check_threshold
from annreg.results.issues import LabelIssues
from annreg.review.decisions import read_decisions
from annreg.review.journal import Journal
from annreg.review.server import listen, serve
from annreg.review.session import Session

logger = logging.getLogger(__name__)


def review(arguments: Namespace) -> int:
    check_threshold(arguments.threshold)
    inputs = [arguments.features, arguments.labels, *arguments.decisions]
    folder = arguments.folder or (arguments.labels or arguments.features).resolve().parent
    with listen(arguments.port) as listener:
        data = job.read(arguments)
        contents, spelling = job.contents_of(data), job.spelling_of(arguments, data)
        with Journal(folder, contents.name, spelling) as journal:
            stem = journal.path.with_name(journal.stem)
            target: Path = arguments.output or stem.with_name(f"{stem.name}.cleaned.csv")
            output.check_targets(target, [], [*inputs, journal.path])
            files = read_decisions(arguments.decisions, spelling)
            job.announce(data)
            found = job.apply(find_or_load(arguments, data, spelling, stem), files, spelling)

            def write(result: LabelIssues) -> str:
                output.write_table(output.findings_table(result, data, with_decisions=True), target)
                logger.info(f"wrote {target}")
                return str(target.absolute())

            with Session(found, contents, journal, write) as session:
                serve(session, listener, arguments.open_browser)
                found = session.result()
    summary = found.summary() | {"input": asdict(data.usage), "decisions": str(journal.path)}
    print(
        json.dumps(summary, default=str)
        if arguments.json
        else f"{found}\nYour decisions are in {journal.path}\n"
        "Run the same command to go on, or give that file to annreg clean --decisions."
    )
    return DONE
