"""Reading the decisions that a reviewer downloaded from a report."""

import json
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annreg.inputs.labels import label_text
from annreg.inputs.messages import naming_damage

logger = logging.getLogger(__name__)

FORMAT = 2


class Decisions(NamedTuple):
    """Those of one file, in its order."""

    rows: np.ndarray
    labels: pa.Array  # in the type of the label column; null for a dropped row


class _Entry(NamedTuple):
    row: int
    id: str | None
    given: str | None
    label: str | None  # None for a dropped row


class _File(NamedTuple):
    n_rows: int
    fingerprint: str | None
    entries: list[_Entry]


def _text_at(column: Any, row: int) -> str | None:
    value = column[row].as_py()
    return None if value is None or value != value else label_text(value)


def _entry(stored: dict[str, Any], version: int, n_rows: int) -> _Entry:
    row, is_dropped = stored["row"], stored.get("dropped") is True
    if version == 1:
        label = {"accept": stored["suggested"], "reject": stored["given"]}[stored["decision"]]
    else:
        label = stored.get("label")
    has_one_outcome = label is None if is_dropped else isinstance(label, str) and label != ""
    if type(row) is not int or not 0 <= row < n_rows or not has_one_outcome:
        raise ValueError(f"the entry for row {row!r} is invalid")
    return _Entry(row, stored.get("id"), stored["given"], label)


def _read(path: Path) -> _File:
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}. Download the decisions from the report.")
    with naming_damage(path, "a decisions file"):
        stored = json.loads(path.read_bytes())
        if (version := stored["annreg_decisions"]) <= FORMAT:
            entries = [_entry(entry, version, stored["n_rows"]) for entry in stored["decisions"]]
            return _File(stored["n_rows"], stored["fingerprint"] if version > 1 else None, entries)
    raise ValueError(f"{path} has format {version}, from a newer annreg. Upgrade to use it.")


def _misfit(path: Path, cause: str) -> ValueError:
    return ValueError(
        f"{path} does not fit this data: {cause}. Use the input that the report was made from."
    )


def _typed(texts: list[str | None], labels: Any) -> pa.Array:
    """The labels that the texts spell. A class that no row has yet is parsed from its text."""
    known = {label_text(label.as_py()): label for label in pc.unique(labels.drop_null())}
    for text in dict.fromkeys(texts):
        if text is not None and text not in known:
            try:
                known[text] = pa.scalar(text).cast(labels.type)
            except pa.ArrowException:
                raise ValueError(
                    f"The decisions name the new class {text!r}, which a label column of "
                    f"{labels.type} cannot hold. Save the labels as text."
                ) from None
    return pa.array([None if text is None else known[text].as_py() for text in texts], labels.type)


def read_decisions(
    paths: Sequence[Path], labels: Any, ids: Any, fingerprint: Callable[[], str]
) -> list[Decisions]:
    """The decisions of each file that has any, checked against the data.

    ``labels`` and ``ids`` (or None) are Arrow columns. ``fingerprint`` gives that of the features.
    """
    rounds = []
    decided: dict[int, str | None] = {}
    for path in paths:
        file = _read(path)
        if file.n_rows != len(labels):
            raise _misfit(path, f"it was made for {file.n_rows} rows, not these {len(labels)}")
        if file.fingerprint is not None and file.fingerprint != fingerprint():
            raise _misfit(path, "its fingerprint is that of other features, or of another order")
        for row, id_, given, label in file.entries:
            if id_ is not None and ids is not None and id_ != _text_at(ids, row):
                raise _misfit(path, f"it expects the id {id_!r} in row {row}")
            # The report of a later round shows the labels that earlier rounds left.
            if given != (original := _text_at(labels, row)) and given != decided.get(row, original):
                raise _misfit(path, f"it expects the label {given!r} in row {row}")
            decided[row] = label
        if file.fingerprint is None:
            logger.warning(
                f"warning: {path} has no fingerprint, so only its labels and ids were checked "
                "against this data"
            )
        if file.entries:
            rows = np.array([entry.row for entry in file.entries], np.intp)
            rounds.append(Decisions(rows, _typed([entry.label for entry in file.entries], labels)))
    return rounds
