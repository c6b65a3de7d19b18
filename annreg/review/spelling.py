"""Rows and classes as text, which is how the page and the decisions files have them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from annreg.inputs.columns import is_missing
from annreg.inputs.labels import Labels, label_text


def spelled(
    values: np.ndarray | None, rows: Any, text_of: Callable[[Any], str] = label_text
) -> list[str | None]:
    if values is None:
        return [None] * len(rows)
    return [None if is_missing(value) else text_of(value) for value in values[rows].tolist()]


def _type_of(classes: np.ndarray) -> pa.DataType:
    try:
        return pa.array(classes).type
    except (pa.ArrowException, OverflowError):  # Labels of mixed types.
        return pa.string()


class Spelling:
    """Of one data set. Its ``labels`` gain a class whenever a decision names a new one."""

    def __init__(
        self,
        labels: Labels,
        ids: np.ndarray | None,
        fingerprint: str | None,
        label_type: pa.DataType | None = None,
        class_names: Sequence[str] = (),
    ) -> None:
        """``class_names`` are those of a ClassLabel column, whose numbers files may also hold."""
        self.names_by_number = {
            str(code): name for code, name in enumerate(class_names or labels.names)
        }
        self.labels, self.ids, self.fingerprint = labels, ids, fingerprint
        self.n_rows = len(labels.codes)
        self.classes = [labels.text_of(label) for label in labels.classes.tolist()]
        self.codes = {text: code for code, text in enumerate(self.classes)}
        label_type = label_type or (_type_of(labels.classes) if labels.are_classes else pa.string())
        # Bytes are spelled as b'...', which would not read back as the same class.
        self._label_type = pa.string() if "binary" in str(label_type) else label_type

    def with_labels(self, labels: Labels) -> "Spelling":
        names = list(self.names_by_number.values())
        return Spelling(labels, self.ids, self.fingerprint, self._label_type, names)

    def given(self, rows: Any) -> list[str | None]:
        """As the data spells them, which for an unlabelled row may be -1. A consensus is not in the
        data, and may differ from one job to the next.
        """
        given = None if self.labels.task == "annotators" else self.labels.given
        return spelled(given, rows, self.labels.text_of)

    def name_of(self, code: int) -> str | None:
        return self.classes[code] if code >= 0 else None

    def code_of(self, text: str) -> int:
        if text in self.codes:
            return self.codes[text]
        label = self._parse(text) if self.labels.are_classes else self.labels.parse(text)
        if (text := self.labels.text_of(label)) not in self.codes:
            self.labels = self.labels.with_classes([label])
            self.classes.append(text)
            self.codes[text] = len(self.classes) - 1
        return self.codes[text]

    def _parse(self, text: str) -> Any:
        try:
            label = pa.scalar(text).cast(self._label_type).as_py()
        except (pa.ArrowException, UnicodeError):
            raise ValueError(
                f"The new class {text!r} does not fit labels such as {self.classes[0]!r}. Name it "
                "like them, or start from labels that are text."
            ) from None
        if not text or is_missing(label) or label_text(label) == self.labels.marker:
            raise ValueError(f"{text!r} means no label in this data. Drop the row instead.")
        return label
