"""How y lies in a table: a value or a list in one column, several columns, or a line an answer."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annreg import defaults
from annreg.files import label_choice
from annreg.files.arrow_types import Kind, as_text, comparable, is_text, without_text
from annreg.files.label_cells import CellStyle
from annreg.files.source import Source
from annreg.files.text_numbers import kind_of_cells, parse_numbers, typed
from annreg.inputs.annotations import LONG_COLUMNS
from annreg.inputs.arrow_vectors import is_list_type
from annreg.inputs.labels import Labels
from annreg.inputs.messages import listing
from annreg.inputs.tasks import recognise_task

ROW_NAMES, ANNOTATOR_NAMES, _ = LONG_COLUMNS
TRUTH_VALUES = {"true": 1, "yes": 1, "false": 0, "no": 0}


@dataclass(frozen=True)
class LabelLayout:
    task: str
    y: Any  # as find_label_issues takes it
    columns: list[str]  # that hold it; none for a line an answer
    is_plain: bool = False  # one class a row, in one column
    style: CellStyle | None = None  # of lists in text
    decimal_mark: str | None = None  # of numbers in text

    def distinct_texts(self) -> list[str]:
        """The classes or labels that are named by a text."""
        if isinstance(self.y, list):
            values = chain.from_iterable(filter(None, self.y))
        elif isinstance(self.y, pa.Table):
            columns = self.y.columns if self.columns else [self.y["label"]]
            values = chain.from_iterable(pc.unique(each).to_pylist() for each in columns)
        else:
            values = chain(pc.unique(self.y).to_pylist() if self.is_plain else ())
        return list(dict.fromkeys(each for each in values if isinstance(each, str)))

    def cell(self, label: Any, labels: Labels) -> Any:
        """As the one column holds it."""
        if self.decimal_mark:
            return labels.text_of(label).replace(".", self.decimal_mark)
        if labels.form is None:
            return label
        own = [label] if labels.are_classes else list(label)
        if labels.form.is_matrix:
            own = [int(each in own) for each in labels.form.columns.tolist()]
        return self.style.write(own) if self.style else own


def _as_typed(column: Any, name: str) -> Any:
    return typed(column, Kind.NUMBERS, name) if _spells_numbers(column) else column


def _spells_numbers(column: Any) -> bool:
    return (
        is_text(column)
        and column.null_count < len(column)
        and kind_of_cells(column) is Kind.NUMBERS
    )


def _of_lists(column: Any) -> Any:
    if not pa.types.is_fixed_size_list(column.type) or column.null_count:
        return column.to_pylist()
    return pc.list_flatten(column).to_numpy(zero_copy_only=False).reshape(len(column), -1)


def _of_text_lists(column: Any, name: str, task: str) -> LabelLayout | None:
    """None if the cells are better taken whole, as with the classes [0, 10] and [10, 20]."""
    style = CellStyle.of(column)
    if task == "classes" or not (style.has_brackets or task == "multilabel"):
        return None
    y = list(map(style.read, column.to_pylist()))
    if task == "auto":
        filled = [each for each in y if each is not None]
        if len(set(map(len, filled))) == 1 and not set(chain(*filled)) <= {0, 1}:
            return None
        task = recognise_task(y)
    return None if task == "classes" else LabelLayout(task, y, [name], style=style)


def _of_text_numbers(column: Any, name: str) -> LabelLayout:
    numbers = _as_typed(column, name)
    y = (
        parse_numbers(column, name, "Correct it, or name it with --unlabelled.")
        if is_text(numbers)
        else numbers
    )
    has_comma = pc.any(pc.match_substring(column, ",")).as_py()
    return LabelLayout("regression", y, [name], decimal_mark="," if has_comma else ".")


def of_one_column(column: Any, name: str, task: str, unlabelled: str | None) -> LabelLayout:
    if is_list_type(column.type):
        y = _of_lists(column)
        return LabelLayout(recognise_task(y) if task == "auto" else task, y, [name])
    if is_text(column) and (of_lists := _of_text_lists(column, name, task)):
        return of_lists
    filled = column
    if is_text(column) and unlabelled and unlabelled != defaults.UNLABELLED:
        filled = without_text(column, unlabelled)
    if task == "auto":
        is_numeric = not is_text(filled) or _spells_numbers(filled)
        task = recognise_task(_as_typed(filled, name)) if is_numeric else "classes"
    if task == "annotators":
        raise ValueError(
            "For --task annotators, name their columns with --label-columns, or give a table with "
            "a line for each answer and the columns id, annotator and label."
        )
    if task == "regression" and is_text(column):
        return _of_text_numbers(filled, name)
    return LabelLayout(task, column, [name], is_plain=task == "classes")


def _as_marks(column: Any, name: str) -> Any:
    """In a spreadsheet, a label is marked by 1, yes or true. An empty cell is a gap."""
    if not is_text(column):
        return column
    words = pc.index_in(
        pc.utf8_lower(pc.utf8_trim_whitespace(column)), pa.array(list(TRUTH_VALUES))
    )
    if words.null_count == column.null_count:
        return pa.array(list(TRUTH_VALUES.values())).take(words)
    return _as_typed(column, name)


def of_columns(columns: dict[str, Any], task: str) -> LabelLayout:
    if task == "regression":
        raise ValueError("--task regression takes one column. Name it with --label-column.")
    if task == "annotators":
        # pandas writes 3.0 for 3 only in those columns that have a gap.
        numbers = {name: _as_typed(column, name) for name, column in columns.items()}
        is_numeric = not any(
            is_text(each) and each.null_count < len(each) for each in numbers.values()
        )
        return LabelLayout(task, pa.table(numbers if is_numeric else columns), list(columns))
    y = pa.table({name: _as_marks(column, name) for name, column in columns.items()})
    return LabelLayout(recognise_task(y) if task == "auto" else task, y, list(columns))


def annotator_column(source: Source, task: str, label_columns: list[str] | None) -> str | None:
    """If the table has a line for each answer."""
    if task != "annotators" or label_columns:
        return None
    return next(filter(None, map(source.find, ANNOTATOR_NAMES)), None)


def key_column(home: Source, id_name: str | None) -> str:
    """That says which row an answer is about."""
    wanted = [id_name, *ROW_NAMES] if id_name else ROW_NAMES
    if (key := next(filter(None, map(home.find, wanted)), None)) is None:
        raise ValueError(
            f"{home.path} has a line for each answer, so it needs a column id or row. It has "
            f"{listing(list(home.kinds))}; name one with --id-column."
        )
    return key


def first_lines(keys: Any) -> np.ndarray:
    """Of each row, in a table that repeats the row for each answer."""
    keys = comparable(keys)
    return pc.index_in(pc.unique(keys.drop_null()), keys).to_numpy()


def of_answers(home: Source, names: tuple[str, str, str], ids: Any, n_rows: int) -> LabelLayout:
    """``names`` are those of the key, the annotator and the label.

    Without ``ids``, the keys are positions.
    """
    keys, annotators, labels = map(home.column, names)
    keys = _as_typed(keys, names[0]) if ids is None else as_text(keys)
    if ids is not None:
        if pc.count_distinct(ids := as_text(ids)).as_py() < n_rows:
            raise ValueError(f"The data repeats or lacks some {names[0]!r}. Give each row its own.")
        rows = pc.index_in(keys, ids)
        if rows.null_count:
            absent = pc.unique(keys.filter(rows.is_null())).to_pylist()
            raise ValueError(
                f"{home.path} has answers for {names[0]} {listing(absent)}, which the data lacks."
            )
        keys = rows
    y = {"row": keys, "annotator": comparable(annotators), "label": label_choice.as_labels(labels)}
    return LabelLayout("annotators", pa.table(y), [])
