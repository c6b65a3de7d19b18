"""Decisions from any source: annreg's own files, Label Studio, or a table of ids and labels."""

import json
import logging
from collections import Counter
from collections.abc import Callable, Container, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from annreg.files import hugging_face, label_choice, label_layout, label_studio
from annreg.files.dataset import Data
from annreg.files.label_studio import DROP, DROP_CHOICE, FINGERPRINT, GIVEN, ID, ROW
from annreg.files.names import CONSENSUS, LABEL, plain
from annreg.files.source import Source
from annreg.files.writers import FILE_SUFFIXES
from annreg.inputs.columns import as_column
from annreg.inputs.labels import label_text
from annreg.inputs.messages import listing, naming_damage
from annreg.review.decisions import Decisions, decisions_of, header, parse_decisions
from annreg.review.spelling import Spelling, spelled

logger = logging.getLogger(__name__)

PEEKED_BYTES = 4096


class _Table:
    """Columns as text, by names in any letter case."""

    def __init__(self, path: Path, names: list[str], column: Callable[[str], Any]) -> None:
        self.path, self.names, self._column = path, names, column

    @classmethod
    def of(cls, source: Source) -> "_Table":
        def column(name: str) -> Any:
            values, names = source.column(name), hugging_face.class_names(source.metadata, name)
            return label_choice.named_classes(values, names) if names else values

        return cls(source.path, list(source.kinds), column)

    def find(self, *wanted: str | None) -> str | None:
        by_plain_name = {plain(name): name for name in self.names}
        matches = (by_plain_name.get(plain(name)) for name in wanted if name)
        return next(filter(None, matches), None)

    def label_sets(self, name: str) -> list[str | None]:
        """As decisions files spell them."""
        values = self._column(name)
        with naming_damage(self.path, "a table whose labels are all lists, or all texts"):
            cells = pa.array(values) if isinstance(values, np.ndarray) else values
        sets = label_layout.of_one_column(cells, name, "multilabel", None).y
        is_given = cells.is_valid().to_pylist()
        return [
            json.dumps(list(map(label_text, each))) if is_given[at] else None
            for at, each in enumerate(sets)
        ]

    def texts(self, name: str) -> list[str | None]:
        values = self._column(name)
        texts = spelled(as_column(values, f"{name!r} in {self.path}", len(values)), slice(None))
        return [text or None for text in texts]


def _as_spelled_in(known: Container[str | None], text: str | None) -> str | None:
    """A gap in a column of whole numbers makes pandas write 3 as 3.0."""
    whole = text and text.removesuffix(".0")
    return whole if text not in known and whole in known else text


def _rows(table: _Table, data: Data, spelling: Spelling) -> tuple[str, list[int | None]]:
    """The column that says which row each line is about, and those rows."""
    id_name = table.find(data.names.get("id"), "id") if spelling.ids is not None else None
    if (name := table.find(ROW) or id_name or table.find("row")) is None:
        wanted = repr(data.names["id"]) if "id" in data.names else "'row', as the data has no ids"
        present = listing(table.names) if len(table.names) > 1 else "only one column"
        raise ValueError(f"{table.path} needs a column {wanted}. It has {present}.")
    everything = np.arange(spelling.n_rows)
    keys = spelled(spelling.ids if name == id_name else everything, everything)
    counts, row_of = Counter(keys), dict(zip(keys, everything.tolist(), strict=True))
    texts = [_as_spelled_in(counts, text) for text in table.texts(name)]
    if odd := [text for text in texts if text is not None and counts[text] != 1]:
        cause = "several rows" if counts[odd[0]] else "no row"
        raise ValueError(
            f"{table.path} does not fit this data, which has {cause} with {name} {odd[0]!r}."
        )
    return name, [None if text is None else row_of[text] for text in texts]


def _labels(table: _Table, key: str, data: Data, spelling: Spelling) -> list[str | None]:
    others = [name for name in table.names if name != key]
    own_name = data.layout.columns[0] if len(data.layout.columns) == 1 else None
    name = table.find(own_name, LABEL, CONSENSUS) or (others[0] if len(others) == 1 else None)
    if name is None:
        raise ValueError(f"{table.path} needs a column 'label'. It has {listing(table.names)}.")
    if data.layout.task == "multilabel":
        return table.label_sets(name)
    known: dict[str | None, str | None] = {spelling.labels.marker: None, None: None}
    known.update([*spelling.names_by_number.items(), *((text, text) for text in spelling.classes)])
    return [known.get(_as_spelled_in(known, text), text) for text in table.texts(name)]


def _from_table(table: _Table, data: Data, spelling: Spelling) -> Decisions:
    """A line without a label decides nothing."""
    key, rows = _rows(table, data, spelling)
    drops, ids, givens, fingerprints = (
        table.texts(name) if name in table.names else [None] * len(rows)
        for name in (DROP, ID, GIVEN, FINGERPRINT)
    )
    entries = []
    for row, label, drop, id_, given in zip(
        rows, _labels(table, key, data, spelling), drops, ids, givens, strict=True
    ):
        if label is not None and row is None:
            raise ValueError(f"{table.path} has the label {label!r} on a line without {key}.")
        if row is not None and (drop == DROP_CHOICE or label is not None):
            entry = {"row": row, "id": id_, "given": given or spelling.given([row])[0]}
            entries.append(entry | ({"dropped": True} if drop == DROP_CHOICE else {"label": label}))
    # Only annreg's own tasks have fingerprints. Other lines are matched by their ids.
    document = header(spelling) | {"decisions": entries}
    if foreign := set(fingerprints) - {None, spelling.fingerprint}:
        document["fingerprint"] = foreign.pop()
    n_classes = len(spelling.classes)
    decisions = decisions_of(table.path, iter([document]), spelling, {})
    if (new := spelling.classes[n_classes:]) and spelling.labels.are_classes:
        logger.warning(
            f"warning: {table.path} adds the classes {listing(new)}; check their spelling"
        )
    return decisions


def read_answers(
    paths: Sequence[Path], data: Data, spelling: Spelling, open_table: Callable[[Path], Source]
) -> list[Decisions]:
    if missing := [path for path in paths if not path.exists()]:
        raise FileNotFoundError(f"There is no decisions file {missing[0]}.")
    files, decided = [], dict[int, Any]()
    for path in paths:
        start = b""
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(PEEKED_BYTES)
        is_table = path.is_dir() or path.suffix.lower() in set(FILE_SUFFIXES) - {".npy"}
        if is_table and b'"annreg_decisions"' not in start:
            files.append(_from_table(_Table.of(open_table(path)), data, spelling))
        elif start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"["):
            columns = label_studio.read_export(path)
            table = _Table(path, list(columns), columns.__getitem__)
            files.append(_from_table(table, data, spelling) if columns else Decisions([], 0, ()))
        else:
            files.append(parse_decisions(path, path.read_bytes(), spelling, decided))
    return files
