"""Which files of a folder make up a Parquet table, and what their paths say about their rows."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")
PARQUET_MAGIC = b"PAR1"
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# Spelled as a number would be printed, so that 007 and 7 stay apart, and short enough for int64.
PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def _is_hidden(name: str, skips_private: bool) -> bool:
    """As Spark has it: these are logs, backups and unfinished writes."""
    is_private = skips_private and name.startswith("_") and "=" not in name
    return is_private or name.startswith(".") or name.endswith("._COPYING_")


def _natural_order(path: Path) -> list[int | str]:
    """part-2 comes before part-10."""
    parts = re.split(r"(\d+)", path.name)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def visible_files(folder: Path, skips_private: bool = True) -> Iterator[Path]:
    if (folder / "_delta_log").is_dir():
        raise ValueError(
            f"{folder} is a Delta table, whose files may hold deleted rows. Export it as Parquet."
        )
    names = sorted(name for name in os.listdir(folder) if not _is_hidden(name, skips_private))
    for entry in sorted((folder / name for name in names), key=_natural_order):
        yield from visible_files(entry, skips_private) if entry.is_dir() else [entry]


def is_parquet(path: Path) -> bool:
    """Hive and others write parts without a suffix."""
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return True
    with path.open("rb") as file:
        return file.read(len(PARQUET_MAGIC)) == PARQUET_MAGIC


def partition_of(file: Path, folder: Path) -> dict[str, str | None]:
    """The values that folders called ``key=value`` give to all of a file's rows."""
    pairs = (name.partition("=") for name in file.relative_to(folder).parts[:-1])
    return {
        unquote(key): None if value == HIVE_NULL else unquote(value)
        for key, equals, value in pairs
        if equals
    }


def partition_values(texts: list[str | None]) -> pa.Array:
    values = pa.array(texts, pa.string())
    are_integers = all(text is None or PLAIN_INTEGER.fullmatch(text) for text in texts)
    return values.cast(pa.int64()) if are_integers else values
