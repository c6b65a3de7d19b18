"""Decisions from any source: annreg's own files, Label Studio, or a table of ids and labels."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from annreg.files import hugging_face, label_choice, label_studio
from annreg.files.dataset import Data
from annreg.files.label_studio import DROP, FINGERPRINT, GIVEN, ID, ROW
from annreg.files.names import LABEL, plain
from annreg.files.source import Source
from annreg.files.writers import FILE_SUFFIXES
from annreg.inputs.columns import as_column
from annreg.inputs.messages import listing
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
        return next(
            (
                by_plain_name[key]
                for name in wanted
                if name and (key := plain(name)) in by_plain_name
            ),
            None,
        )

    def texts(self, name: str) -> list[str | None]:
        values = self._column(name)
        texts = spelled(as_column(values, f"{name!r} in {self.path}", len(values)), slice(None))
        return [text or None for text in texts]


def _rows(table: _Table, data: Data, spelling: Spelling) -> tuple[str, list[int | None]]:
    """The column that says which row each line is about, and those rows."""
    id_name = table.find(data.names.get("id"), "id") if spelling.ids is not None else None
    if (name := table.find(ROW) or id_name or table.find("row")) is None:
        wanted = repr(data.names["id"]) if "id" in data.names else "'row', as the data has no ids"
        raise ValueError(f"{table.path} needs a column {wanted}. It has {listing(table.names)}.")
    keys = (
        spelled(spelling.ids, slice(None)) if name == id_name else map(str, range(spelling.n_rows))
    )
    texts, row_of, counts = table.texts(name), {}, Counter[str | None]()
    wanted_keys = set(texts) - {None}
    for row, key in enumerate(keys):
        if key in wanted_keys:
            row_of[key], counts[key] = row, counts[key] + 1
    if odd := [text for text in texts if text is not None and counts[text] != 1]:
        cause = "several rows" if counts[odd[0]] else "no row"
        raise ValueError(
            f"{table.path} does not fit this data, which has {cause} with {name} {odd[0]!r}."
        )
    return name, [row_of.get(text) for text in texts]


def _from_table(table: _Table, data: Data, spelling: Spelling) -> Decisions:
    """A line without a label decides nothing."""
    key, rows = _rows(table, data, spelling)
    others = [name for name in table.names if name != key]
    if (
        name := table.find(data.label_name, LABEL) or (others[0] if len(others) == 1 else None)
    ) is None:
        raise ValueError(f"{table.path} needs a column 'label'. It has {listing(table.names)}.")

    def optional(wanted: str) -> list[str | None]:
        found = (
            table.find(wanted)
            if table.find(ROW) or (wanted == DROP and table.path.suffix == ".json")
            else None
        )
        return table.texts(found) if found else [None] * len(rows)

    entries, fingerprints = [], set(optional(FINGERPRINT)) - {None}
    lines = zip(rows, table.texts(name), optional(DROP), optional(ID), optional(GIVEN), strict=True)
    for row, label, is_dropped, id_, given in lines:
        if label is not None and row is None:
            raise ValueError(f"{table.path} has the label {label!r} on a line without {key}.")
        if label not in spelling.codes:
            label = (
                None
                if label == spelling.labels.marker
                else spelling.names_by_number.get(label or "", label)
            )
        if row is not None and (is_dropped or label is not None):
            entry = {"row": row, "id": id_, "given": given or spelling.given([row])[0]}
            entries.append(entry | ({"dropped": True} if is_dropped else {"label": label}))
    n_classes = len(spelling.classes)
    # Rows that were matched by their ids need no fingerprint.
    fingerprint = min(fingerprints - {spelling.fingerprint}, default=spelling.fingerprint, key=str)
    document = header(spelling) | {"fingerprint": fingerprint, "decisions": entries}
    decisions = decisions_of(table.path, iter([document]), spelling, {})
    if new := spelling.classes[n_classes:]:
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
