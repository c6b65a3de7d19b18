"""JSON Lines: an object on each line."""

import json
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.json

from annreg.files.relabelling import Relabelling, new_cells
from annreg.files.source import Source, TextOptions
from annreg.files.tables import held, table_source
from annreg.files.text_files import open_text, text_writer
from annreg.runtime.workspace import Workspace

JSONL_SUFFIXES = (".jsonl", ".ndjson")
PIECE_CHARACTERS = 1 << 22
JSON_SPACES = " \t\r\n"


def _without_timestamps(arrow_type: pa.DataType) -> pa.DataType:
    """Arrow takes texts that look like dates for timestamps, and they would come back changed."""
    if pa.types.is_struct(arrow_type):
        return pa.struct([(field.name, _without_timestamps(field.type)) for field in arrow_type])
    if pa.types.is_list(arrow_type):
        return pa.list_(_without_timestamps(arrow_type.value_type))
    return pa.string() if pa.types.is_timestamp(arrow_type) else arrow_type


def _parse(lines: list[str]) -> pa.Table:
    content = "".join(lines).encode()
    options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1)
    table = pyarrow.json.read_json(pa.BufferReader(content), options)
    schema = pa.schema(_without_timestamps(pa.struct(table.schema)))
    if schema != table.schema:
        typed = pyarrow.json.ParseOptions(explicit_schema=schema)
        table = pyarrow.json.read_json(pa.BufferReader(content), options, typed)
    if len(table) != len(lines):
        raise pa.ArrowInvalid("a line does not hold exactly one object")
    return table


def _first_bad_line(numbered: list[tuple[int, str]]) -> int:
    """The one with which the lines so far can no longer be parsed."""

    def is_spoilt(n_lines: int) -> bool:
        try:
            return not _parse([line for _, line in numbered[: n_lines + 1]])
        except pa.ArrowException:
            return True

    return numbered[bisect_left(range(len(numbered) - 1), True, key=is_spoilt)][0]


def _as_strict_json(path: Path, number: int, line: str) -> str:
    """Python writes a missing number as NaN, which Arrow refuses."""
    try:
        return json.dumps(json.loads(line, parse_constant=lambda _: None)) + "\n"
    except (ValueError, RecursionError) as error:
        raise _unreadable(path, number, getattr(error, "msg", str(error))) from None


def _unreadable(path: Path, number: int, cause: str) -> ValueError:
    return ValueError(
        f"Cannot read line {number} of {path}: {cause.rstrip('.')}. Each line must hold one JSON "
        "object, and each key one type of value."
    )


def _piece(path: Path, numbered: list[tuple[int, str]]) -> pa.Table:
    with suppress(pa.ArrowException):
        return _parse([line for _, line in numbered])
    numbered = [(number, _as_strict_json(path, number, line)) for number, line in numbered]
    try:
        return _parse([line for _, line in numbered])
    except pa.ArrowException as error:
        cause = str(error).removeprefix("JSON parse error: ").partition(" in row ")[0]
        raise _unreadable(path, _first_bad_line(numbered), cause) from None


def _pieces(path: Path, options: TextOptions) -> Iterator[pa.Table]:
    n_lines = 0
    with open_text(path, options) as file:
        while lines := file.readlines(PIECE_CHARACTERS):
            if numbered := [
                each for each in enumerate(lines, n_lines + 1) if each[1].strip(JSON_SPACES)
            ]:
                yield _piece(path, numbered)
            n_lines += len(lines)


def _rewrite(
    source: Source, options: TextOptions, changes: list[Relabelling], out: BinaryIO
) -> None:
    """Line by line, so that all else stays as it was typed."""
    cells, is_kept, row = new_cells(changes, source.stored), changes[0].is_kept, 0
    with open_text(source.path, options) as file, text_writer(out, source.path, options) as writer:
        for line in file:
            if line.strip(JSON_SPACES):
                if row in cells:
                    record = json.loads(line) | cells[row]
                    ending = line[len(line.rstrip("\r\n")) :]
                    line = json.dumps(record, ensure_ascii=line.isascii()) + ending
                line, row = line if is_kept[row] else "", row + 1
            writer.write(line)


def jsonl_source(path: Path, options: TextOptions, workspace: Workspace) -> Source:
    if not (pieces := held(_pieces(path, options), workspace)):
        raise ValueError(f"{path} is empty.")
    try:
        table = pa.concat_tables(pieces, promote_options="permissive")
    except pa.ArrowException as error:
        raise ValueError(f"In {path}, each key must hold one type of value: {error}") from None
    source = table_source(path, table, workspace)
    return replace(source, rewrite=partial(_rewrite, source, options))
