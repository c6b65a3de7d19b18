"""Labels as class numbers, and the weight of each row's vote."""

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse

from annreg.inputs.columns import MISSING, as_column, encode
from annreg.inputs.containers import class_names_of
from annreg.inputs.forms import Form, as_grid, one_hot_column, read_marks
from annreg.inputs.messages import listing, name_rows

UNLABELLED = MISSING
# With fewer, -1 is likely a class, as in {-1, 1} and {-1, 0, 1}.
MIN_CLASSES_BESIDE_MINUS_ONE = 3
# Fractions are measurements if they take more values than this, with fewer rows than this each.
MAX_FRACTIONAL_CLASSES, MIN_ROWS_PER_FRACTION = 10, 10


@dataclass(frozen=True)
class Labels:
    """Each distinct answer is a class. The subclasses' answers are numbers, or sets of labels."""

    task: ClassVar[str] = "classes"
    are_classes: ClassVar[bool] = True  # as users see them

    given: np.ndarray
    classes: np.ndarray
    codes: np.ndarray  # positions in classes, or UNLABELLED
    marker: str | None = None  # the value in y, other than None and NaN, that meant no label
    names: tuple[str, ...] = ()  # of the classes 0, 1, 2, ..., if y came with them
    form: Form | None = None  # of y, if that was no column

    def text_of(self, label: Any) -> str:
        """As people are shown it."""
        is_named = isinstance(label, Integral) and 0 <= int(label) < len(self.names)
        return self.names[label] if is_named else label_text(label)

    def choices(self) -> list[str]:
        """What reviewers choose from."""
        return [self.text_of(label) for label in self.classes.tolist()]

    def as_given(self, labels: np.ndarray, index: Any) -> Any:
        """These labels, one for each row, in the form of y."""
        if self.form is None:
            return labels
        column_of = {each: at for at, each in enumerate(self.form.columns.tolist())}
        columns = np.array([column_of.get(each, UNLABELLED) for each in labels.tolist()])
        rows, shape = np.flatnonzero(columns >= 0), (len(labels), len(column_of))
        marks = scipy.sparse.csr_array((np.ones(len(rows), np.int8), (rows, columns[rows])), shape)
        return self.form.matrix(marks, columns < 0, index)

    def parse(self, text: str) -> Any:
        """The reverse of ``text_of``. A class is parsed by the type of its column instead."""
        raise NotImplementedError

    def read(self, labels: Any, n_rows: int) -> tuple[np.ndarray, Self]:
        """Reviewers' labels as codes, and these labels with any classes that they add."""
        if self.form and (grid := as_grid(labels)) and len(grid.columns) > 1:
            marks = read_marks(labels, "labels", len(self.form.columns))
            labels = one_hot_column(marks, self.form.columns, "labels")
        return self.codes_of(as_column(labels, "labels", n_rows))

    def codes_of(self, labels: np.ndarray) -> tuple[np.ndarray, Self]:
        distinct, codes = encode(labels)
        # By text too, so that "3" from a form is the class 3 and not a new one.
        code_of: dict[Any, int] = {label_text(each): at for at, each in enumerate(self.classes)}
        code_of |= {each: code for code, each in enumerate(self.classes)}
        code_of |= {self.marker: UNLABELLED} if self.marker else {}
        new_classes: list[Any] = []
        translated = []
        for label in distinct:
            if label not in code_of and label_text(label) not in code_of:
                code_of[label_text(label)] = len(self.classes) + len(new_classes)
                new_classes.append(label)
            translated.append(code_of[label] if label in code_of else code_of[label_text(label)])
        codes = np.array([*translated, UNLABELLED], np.int32)[codes]  # A missing one is the last.
        return codes, self.with_classes(new_classes)

    def with_codes(self, codes: np.ndarray) -> Self:
        """The same classes, on other rows."""
        given, gaps = self.classes[codes], np.flatnonzero(codes == UNLABELLED)
        if len(gaps):
            is_numeric = given.dtype.kind in "iuf"
            if is_numeric and self.marker == "-1":
                given[gaps] = UNLABELLED
            else:
                given = given.astype(float if is_numeric else object)
                given[gaps] = None
        return replace(self, given=given, codes=codes)

    def replaced(self, where: np.ndarray, codes: np.ndarray) -> np.ndarray:
        labels = self.given.copy()
        labels[where] = self.classes[codes[where]]
        return labels

    def with_classes(self, new: list[Any]) -> Self:
        """With more classes after the known ones, in a type that holds them all."""
        if not new:
            return self
        if self.form and (unknown := set(new) - set(self.form.columns.tolist())):
            raise ValueError(
                f"y is one-hot, and has no column for {listing(list(map(label_text, unknown)))}."
            )
        added = np.asarray(new) if len(set(map(type, new))) == 1 else np.empty(0, object)
        kinds = {added.dtype.kind, self.classes.dtype.kind}
        is_alike = added.ndim == 1 and (len(kinds) == 1 or kinds <= set("iuf"))
        dtype = np.result_type(added, self.classes) if is_alike else np.dtype(object)
        classes = np.append(self.classes.astype(dtype), np.fromiter(new, object).astype(dtype))
        has_gaps = self.given.dtype.kind in "fO" and dtype.kind in "iuUb"
        return replace(
            self, given=self.given if has_gaps else self.given.astype(dtype), classes=classes
        )

    def without_labels(self, labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """``labels``, with these rows unlabelled in y's own way if it has one, or else as None."""
        if not len(rows):
            return labels
        unlabelled = self.given[self.codes == UNLABELLED]
        has_own_way = len(unlabelled) or labels.dtype.kind in "fOMm"
        labels = labels.copy() if has_own_way else labels.astype(object)
        labels[rows] = unlabelled[0] if len(unlabelled) else None
        return labels


def label_text(label: Any) -> str:
    """A label as files and pages spell it. 3.0 is 3, since a gap turns integers to floats."""
    label = label.item() if isinstance(label, np.number) else label
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def as_numbers(classes: np.ndarray) -> np.ndarray | None:
    """The classes' values if all are numbers, or numbers as a text file spells them."""
    if classes.dtype.kind in "iufU" or all(isinstance(each, Real | str) for each in classes):
        try:
            return classes.astype(np.float64)
        except (ValueError, OverflowError):
            pass
    return None


def _marker_among(classes: np.ndarray, unlabelled: Any) -> np.ndarray:
    """Which classes stand for no label."""
    if unlabelled is not None and str(unlabelled) != "auto":
        return np.array([label_text(each) == label_text(unlabelled) for each in classes], bool)
    numbers = None if unlabelled is None else as_numbers(classes)
    if numbers is not None:
        others = numbers[numbers != -1]
        are_codes = np.all((others >= 0) & (others == np.round(others)))
        if are_codes and len(others) >= MIN_CLASSES_BESIDE_MINUS_ONE:
            return numbers == -1
    return np.zeros(len(classes), bool)


def looks_measured(classes: np.ndarray, n_labelled: int) -> bool:
    if len(classes) <= max(MAX_FRACTIONAL_CLASSES, n_labelled / MIN_ROWS_PER_FRACTION):
        return False
    numbers = as_numbers(classes)
    return numbers is not None and bool(np.any(numbers != np.round(numbers)))


def as_labels(y: Any, n_rows: int, unlabelled: Any) -> Labels:
    given, names = as_column(y, "y", n_rows).copy(), class_names_of(y)
    if names and str(unlabelled) == "auto":
        unlabelled = UNLABELLED
    classes, codes = encode(given)
    marker = None
    if (is_marker := _marker_among(classes, unlabelled)).any():
        marker = label_text(classes[is_marker][0])
        new_codes = np.where(is_marker, UNLABELLED, np.cumsum(~is_marker) - 1)
        classes = classes[~is_marker]
        codes = np.append(new_codes, UNLABELLED).astype(np.int32)[codes]
    if not len(classes):
        raise ValueError("Every label in y is missing (None or NaN). Label at least one row.")
    return Labels(given, classes, codes, marker, names)


def as_votes(sample_weight: Any, labels: Labels) -> np.ndarray:
    """Each row's weight as a voter, at most 1, and 0 for an unlabelled row."""
    votes = (labels.codes != UNLABELLED).astype(np.float64)
    if sample_weight is None:
        return votes
    if np.isscalar(sample_weight):
        sample_weight = np.full(len(votes), sample_weight)
    weights = as_column(sample_weight, "sample_weight", len(votes)).astype(np.float64)
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        raise ValueError(f"sample_weight must be finite and not negative; see {name_rows(bad)}.")
    votes *= weights
    if not votes.any():
        raise ValueError("sample_weight is zero for every labelled row. Give some a weight.")
    return votes / votes.max()
