"""The command line's arguments. Nothing heavy is imported here, so that --help is instant."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from annreg import defaults
from annreg.cli.exit_codes import BAD_INPUT
from annreg.version import __version__

SHOW_DEFAULT = "default: %(default)s"
EPILOG = """examples:
  annreg review data.parquet
  annreg clean data.parquet -o findings.csv --report report.html
  annreg clean tickets.csv --label-column intent --embed text --corrected fixed.csv
  annreg clean test.parquet --reference train.parquet --fail-above 5%
  annreg check vectors.npy labels.csv --label-column intent

exit codes:
  0 done; 1 over --fail-above, or check's tolerance; 2 bad arguments or input;
  3 out of memory or disk, or another system error; 130 interrupted"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(
            **settings, epilog=EPILOG, formatter_class=argparse.RawDescriptionHelpFormatter
        )

    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"annreg: error: {message} (see {self.prog} --help)\n")


def sigma(text: str) -> float | str:
    return text if text in defaults.SIGMA_RULES else float(text)


def rate(text: str) -> float:
    value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 <= value < 1:
        raise argparse.ArgumentTypeError(f"{text} is no rate; write 5% or 0.05")
    return value


def _add_data_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "features",
        metavar="FEATURES",
        type=Path,
        help=".npy, .npz, CSV, JSONL, Parquet, Arrow; a Hugging Face dataset; or class folders",
    )
    add(
        "labels",
        metavar="LABELS",
        type=Path,
        nargs="?",
        help="a second file, if FEATURES has no labels",
    )
    add(
        "--task",
        choices=defaults.TASKS,
        default=defaults.TASK,
        help="the kind of label (default: %(default)s)",
    )
    add("--json", action="store_true", help="print the summary as JSON")
    add(
        "--progress",
        action=argparse.BooleanOptionalAction,
        help="bars on stderr (default: in a terminal)",
    )

    add = parser.add_argument_group("columns, or arrays of an .npz").add_argument
    add("--label-column", metavar="NAME", help="default: label, class, target, category or y")
    add(
        "--label-columns",
        metavar="NAME",
        nargs="+",
        help="one for each annotator, or of 0 and 1 for each label; names or patterns",
    )
    add(
        "--feature-columns",
        metavar="NAME",
        nargs="+",
        help="names or patterns such as 'dim_*' (default: the list column, or the numeric ones)",
    )
    add("--id-column", metavar="NAME", help="matches two files, and is carried (default: id)")
    add("--text-column", metavar="NAME", help="carried, and shown in the report (default: text)")
    add(
        "--image-column",
        metavar="NAME",
        help="image paths, relative to the table (default: image_path)",
    )
    add("--group-column", metavar="NAME", help="rows of one group do not vouch for each other")
    add(
        "--unlabelled",
        type=lambda text: None if text.lower() == "none" else text,
        default=defaults.UNLABELLED,
        metavar="LABEL",
        help="a value that means no label, or none (default: -1 if beside classes 0, 1, 2, ...)",
    )
    add("--encoding", default="utf-8-sig", help="of CSV files (default: UTF-8)")
    add(
        "--no-quotes",
        action="store_false",
        dest="quotes",
        help='in CSV files, read " as an ordinary character',
    )

    add = parser.add_argument_group("texts and images").add_argument
    add("--embed", metavar="COLUMN", help="make the features from these texts or image paths")
    add("--model", metavar="NAME", help="for that: a name on the Hugging Face Hub, or a folder")
    add(
        "--no-cache", action="store_false", dest="cache", help="neither reuse vectors nor keep them"
    )

    add = parser.add_argument_group("kernel sums").add_argument
    add("--sigma", type=sigma, default=defaults.SIGMA, help="auto (default), paper, or a number")
    add(
        "--metric",
        choices=("auto", *defaults.METRICS),
        default=defaults.CLEANING_METRIC,
        help=SHOW_DEFAULT,
    )
    add("--method", choices=defaults.METHODS, default=defaults.METHOD, help=SHOW_DEFAULT)
    add(
        "--tolerance",
        type=float,
        default=defaults.TOLERANCE,
        help="mean error that approx aims under (default: %(default)s)",
    )
    add("--n-neighbors", type=int, default=defaults.N_NEIGHBORS, metavar="K", help=SHOW_DEFAULT)
    add("--copy-distance", type=float, metavar="D", help="rows this close are near copies")
    add("--index", metavar="FACTORY", help="a FAISS factory string, for knn")
    add(
        "--seed",
        type=int,
        default=defaults.RANDOM_STATE,
        dest="random_state",
        metavar="N",
        help=SHOW_DEFAULT,
    )

    add = parser.add_argument_group("resources").add_argument
    add("--n-jobs", type=int, metavar="N", help="threads (default: all cores)")
    add("--memory-limit", metavar="SIZE", help="such as 4GB (default: 60%% of what is available)")
    add("--scratch-dir", type=Path, metavar="DIR", help="for arrays beyond the memory limit")
    add(
        "--checkpoint",
        type=Path,
        metavar="DIR",
        help="keep finished blocks here, and resume from them",
    )
    add("--scheduler", metavar="ADDRESS", help="spread the work over this Dask cluster")


def _add_verdict_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="OUT",
        help="write a verdict on each row, as .parquet or .csv",
    )
    parser.add_argument(
        "--corrected",
        type=Path,
        metavar="PATH",
        help="write your own table, corrected, in the format that PATH names",
    )
    parser.add_argument(
        "--reviewed-only", action="store_true", help="there, apply decisions but no suggestions"
    )
    parser.add_argument(
        "--by", metavar="COLUMN", help="name the noisiest source, batch or annotator"
    )
    parser.add_argument(
        "--decisions",
        type=Path,
        metavar="FILE",
        action="append",
        default=[],
        help="annreg's, Label Studio's or a table of id and label; repeat for more, in order",
    )
    parser.add_argument(
        "--threshold",
        type=float,
        default=defaults.THRESHOLD,
        metavar="P",
        help="flag above this error probability (default: %(default)s)",
    )


def _add_review_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--folder",
        type=Path,
        metavar="DIR",
        help="for the decisions and the saved search (default: that of the data)",
    )
    add("--port", type=int, default=0, metavar="N", help="on 127.0.0.1 (default: any free one)")
    add("--no-browser", action="store_false", dest="open_browser", help="only print the link")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="annreg", description="Find and fix wrong labels in embedding datasets.")
    parser.add_argument("--version", action="version", version=f"annreg {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose)

    demo = command("demo", "spoil some labels of scikit-learn's digits, then clean and review")
    demo.add_argument("--report", type=Path, metavar="FILE", help="also write an HTML report")

    clean = command("clean", "find wrong labels, and write the findings or the corrected data")
    add = clean.add_argument
    add("--report", type=Path, metavar="FILE", help="write the review page as one offline file")
    add(
        "--report-rows",
        type=int,
        default=defaults.REPORT_ROWS,
        metavar="N",
        help="the length of its main list, or the number of tasks (default: %(default)s)",
    )
    add("--label-studio", type=Path, metavar="FILE", help="write the rows to review as JSON tasks")
    add("--fail-above", type=rate, metavar="RATE", help="exit 1 above this noise rate, such as 5%%")
    add("--reference", type=Path, metavar="DATA", help="judge FEATURES by this other data")
    add("--reference-labels", type=Path, metavar="FILE", help="if DATA has no labels")
    add("--reference-result", type=Path, metavar="FILE", help="what --save stored for DATA")
    add("--save", type=Path, metavar="FILE", help="store the whole result for annreg.load")
    _add_verdict_arguments(clean)
    _add_data_arguments(clean)

    review = command("review", "review labels in a browser, while the model learns from you")
    _add_review_arguments(review)
    _add_verdict_arguments(review)
    _add_data_arguments(review)

    check = command("check", "measure the sums that clean would use against exact ones")
    check.add_argument(
        "--n-rows",
        type=int,
        default=defaults.CHECKED_ROWS,
        metavar="N",
        help="rows to check (default: %(default)s)",
    )
    _add_data_arguments(check)
    return parser
