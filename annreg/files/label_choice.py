"""Which column of a table holds the labels."""

import unicodedata
from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annreg.files import names
from annreg.files.arrow_types import Kind, as_text, comparable, is_text, without_text
from annreg.files.source import Source
from annreg.inputs.arrow_vectors import is_list_type
from annreg.inputs.messages import listing

OTHER_COORDINATES = ("x", "z")
FRACTION = r"[.,]\d*[1-9]"
LOOKALIKES_NAMED = 5


def has_fractions(column: Any) -> bool:
    return bool(pc.any(pc.match_substring_regex(as_text(column), FRACTION)).as_py())


def _has_classes(column: Any) -> bool:
    """Texts that occur twice or more on average, and are not all the same."""
    return is_text(column) and 1 < pc.count_distinct(column).as_py() <= len(column) / 2


def _doubt_about_y(source: Source, y: str, free: list[str], task: str) -> str | None:
    if source.kinds[y] is not Kind.NUMBERS:
        return None
    for name in free:
        if names.plain(name) in OTHER_COORDINATES and source.kinds[name] is Kind.NUMBERS:
            return f"it stands beside {name!r}"
    if task == "regression":
        return None
    if has_fractions(source.column(y)):
        return "it holds fractions"
    for name in free:
        is_candidate = source.kinds[name] is Kind.OTHER and not names.is_bookkeeping(name)
        if is_candidate and _has_classes(source.column(name)):
            return f"{name!r} looks like labels too"
    return None


def missing_column(source: Source, wanted: str, role: str) -> ValueError:
    option = "--by" if role == "by" else f"--{role}-column"
    if not (present := [name for name in source.kinds if name]):
        return ValueError(
            f"{source.path} has no column {wanted!r}. Give a LABELS file that has it."
        )
    return ValueError(
        f"{source.path} has no column {wanted!r}, only {listing(present)}. Name one with {option}."
    )


def choose_label(
    source: Source, asked: str | None, free: list[str], is_labels_file: bool, task: str
) -> str:
    """``free`` are the columns that have no other role."""
    if (name := source.find(asked or names.LABEL)) is not None:
        return name
    if asked:
        raise missing_column(source, asked, "label")
    besides_ids = [name for name in free if not names.is_id(name)] or free
    if is_labels_file and len(besides_ids) == 1:
        return besides_ids[0]
    usual = [name for name in free if names.plain(name) in names.OTHER_LABEL_NAMES]
    if len(usual) > 1:
        raise ValueError(
            f"In {source.path}, each of {listing(usual)} could be the label. "
            "Name one with --label-column."
        )
    if usual:
        return usual[0]
    if (y := source.find(names.Y)) is None:
        raise missing_column(source, names.LABEL, "label")
    if doubt := _doubt_about_y(source, y, free, task):
        raise ValueError(
            f"In {source.path}, {y!r} may be a coordinate and not the label, since {doubt}. "
            f"Name the label with --label-column: the columns are {listing(free)}."
        )
    return y


def named_classes(numbers: Any, names: list[str]) -> Any:
    """A ClassLabel column by its names. Its -1 is no label."""
    if is_list_type(numbers.type):
        rows = (row and [names[at] for at in row if at >= 0] for row in numbers.to_pylist())
        return pa.array(rows, pa.list_(pa.string()))
    return pa.array(names).take(pc.if_else(pc.less(numbers, 0), None, numbers))


def as_labels(column: Any) -> Any:
    """An empty string is no label."""
    if pa.types.is_struct(column.type) or pa.types.is_map(column.type):
        raise ValueError(
            "The label column holds records. Give each row a label, or a list of them."
        )
    column = comparable(column)
    if column.type == pa.float16():  # Arrow cannot compare these.
        column = pa.array(np.asarray(column).astype(np.float32), from_pandas=True)
    return without_text(column, "") if is_text(column) else column


def lookalike_warnings(labels: list[str]) -> list[str]:
    spellings = defaultdict(list)
    for label in labels:
        folded = unicodedata.normalize("NFKC", label).casefold()
        spellings["".join(folded.split()).rstrip(".")].append(label)
    alike = [" / ".join(map(repr, group)) for group in spellings.values() if len(group) > 1]
    if not alike:
        return []
    n_more = len(alike) - LOOKALIKES_NAMED
    return [
        "labels that differ only in case or spaces, a final period or Unicode form count as "
        f"different classes: {', '.join(alike[:LOOKALIKES_NAMED])}"
        + (f" and {n_more} more" if n_more > 0 else "")
    ]
