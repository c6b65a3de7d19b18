"""`annreg review`."""

import json
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from annreg.cli import job, reading
from annreg.cli.exit_codes import DONE
from annreg.cli.saved_search import find_or_load
from annreg.files.corrected import check_corrected_path, write_corrected
from annreg.files.dataset import Data
from annreg.files.findings import findings_table
from annreg.files.hugging_face import is_saved_dataset
from annreg.files.output_paths import check_output_paths
from annreg.files.writers import FILE_SUFFIXES, write_pieces
from annreg.inputs.options import check_threshold
from annreg.results.issues import LabelIssues
from annreg.review.journal import Journal
from annreg.review.server import listen, serve
from annreg.review.session import Session


def _beside(stem: Path, data: Data) -> Path:
    """In the data's own format, where it has one that annreg writes."""
    path, suffix = data.table.path, data.table.path.suffix.lower()
    if path.is_dir() or suffix not in FILE_SUFFIXES:
        suffix = (
            ".csv" if data.table.is_image_folder else "" if is_saved_dataset(path) else ".parquet"
        )
    return stem.with_name(f"{stem.name}-corrected{suffix}")


def review(arguments: Namespace) -> int:
    check_threshold(arguments.threshold)
    inputs = [arguments.features, arguments.labels, *arguments.decisions]
    folder = arguments.folder or (arguments.labels or arguments.features).resolve().parent
    with listen(arguments.port) as listener:
        data = reading.read(arguments)
        contents, spelling = reading.contents_of(data), reading.spelling_of(arguments, data)
        with Journal(folder, contents.name, spelling) as journal:
            stem = journal.path.with_name(journal.stem)
            corrected = arguments.corrected or (None if arguments.output else _beside(stem, data))
            check_output_paths(arguments.output, [], [*inputs, journal.path], corrected)
            if corrected:
                check_corrected_path(data, corrected)
            files = reading.read_decisions(arguments, data, spelling)
            reading.announce(data)
            found = find_or_load(arguments, data, spelling, stem)
            if not data.layout.is_plain:  # The job has added a consensus, or its suggestions.
                journal.read_again(spelling := spelling.with_labels(found.state.labels))
                files = reading.read_decisions(arguments, data, spelling)
            found = job.apply(found, files, spelling)

            def write(result: LabelIssues) -> str:
                if arguments.output:
                    write_pieces(
                        [findings_table(result, data, with_decisions=True)], arguments.output
                    )
                if corrected:
                    write_corrected(result, data, corrected, arguments.reviewed_only)
                return " and ".join(
                    str(path.absolute()) for path in (corrected, arguments.output) if path
                )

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
