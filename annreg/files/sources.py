"""A data file as named columns, read only when they are asked for."""

import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from annreg.files import csv_table
from annreg.inputs.labels import as_column
from annreg.inputs.messages import listing

NUMBERS, VECTORS, OTHER = "numbers", "vectors", "other"
TEXT_SUFFIXES = (".csv", ".tsv", ".txt")


@dataclass(frozen=True)
class Source:
    path: Path
    kinds: dict[str, str]  # for each column
    column: Callable[[str], Any]  # as an Arrow array
    numbers: Callable[[list[str]], Any]  # as something that as_matrix takes

    def find(self, name: str) -> str | None:
        """The column of this name, in any letter case."""
        alike = [each for each in self.kinds if plain(each) == plain(name)]
        if name not in alike and len(alike) > 1:
            raise ValueError(f"{self.path} has the columns {listing(alike)}. Name one exactly.")
        return name if name in alike else next(iter(alike), None)


def plain(name: str) -> str:
    return "_".join(name.casefold().replace("-", " ").split())


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, EOFError, zipfile.BadZipFile, pa.ArrowException) as error:
        if str(path) in str(error) and not isinstance(error, pa.ArrowException):
            raise
        if "pickle" in str(error) or "Python objects" in str(error):
            raise ValueError(
                f"{path} holds Python objects or is not a NumPy file, and annreg never unpickles. "
                "Save plain arrays, such as y.astype(str)."
            ) from None
        raise ValueError(f"Cannot read {path}: {error}") from None


def _numpy_source(path: Path) -> Source:
    stored = np.load(path, mmap_mode="r", allow_pickle=False)
    arrays = {"": stored} if isinstance(stored, np.ndarray) else dict(stored)

    def kind(array: np.ndarray) -> str:
        numeric = array.dtype.kind in "biuf" and array.ndim > 0
        return OTHER if not numeric else VECTORS if array.ndim > 1 else NUMBERS

    def column(name: str) -> pa.Array:
        values = as_column(arrays[name], name or str(path), len(np.atleast_1d(arrays[name])))
        return pa.array(values.astype(values.dtype.newbyteorder("=")), from_pandas=True)

    def numbers(names: list[str]) -> np.ndarray:
        lone_matrix = len(names) == 1 and arrays[names[0]].ndim > 1
        return (
            arrays[names[0]] if lone_matrix else np.column_stack([arrays[name] for name in names])
        )

    return Source(path, {name: kind(array) for name, array in arrays.items()}, column, numbers)


def _parquet_source(path: Path) -> Source:
    import pyarrow.dataset

    files = sorted(path.rglob("*.parquet"), key=_natural_order) if path.is_dir() else [path]
    files = [
        file for file in files if file == path or (file.is_file() and file.name[0] not in "._")
    ]
    if not files:
        raise ValueError(f"{path} holds no .parquet files.")
    dataset = pyarrow.dataset.dataset(
        list(map(str, files)), format="parquet", partitioning="hive",
        partition_base_dir=str(path if path.is_dir() else path.parent),
    )  # fmt: skip

    def kind(field: pa.Field) -> str:
        is_list = hasattr(field.type, "value_field")
        element = field.type.value_type if is_list else field.type
        tests = pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal
        return (
            OTHER if not any(test(element) for test in tests) else VECTORS if is_list else NUMBERS
        )

    def read(names: list[str]) -> pa.Table:
        with _reading(path):
            return dataset.to_table(columns=names)

    def column(name: str) -> Any:
        values = read([name])[0]
        return (
            values.cast(values.type.value_type) if pa.types.is_dictionary(values.type) else values
        )

    return Source(path, {field.name: kind(field) for field in dataset.schema}, column, read)


def _natural_order(path: Path) -> list[Any]:
    """part-2 comes before part-10."""
    return [
        int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", str(path)))
    ]


def _csv_source(path: Path, encoding: str) -> Source:
    table = csv_table.read_csv(path, encoding)
    if repeated := [name for name, count in Counter(table.column_names).items() if count > 1]:
        raise ValueError(
            f"{path} repeats {listing(repeated)} in its header. Give each column its own name."
        )
    if not len(table):
        raise ValueError(f"{path} has a header but no rows.")

    def kind(name: str) -> str:
        if not csv_table.looks_numeric(table[name]):
            return OTHER
        return VECTORS if table[name].drop_null()[0].as_py().lstrip().startswith("[") else NUMBERS

    def numbers(names: list[str]) -> pa.Table:
        return pa.table({name: csv_table.parse_numbers(table[name], name) for name in names})

    return Source(path, {name: kind(name) for name in table.column_names}, table.column, numbers)


def open_source(path: Path, encoding: str) -> Source:
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    suffix = path.suffix.lower()
    with _reading(path):
        if path.is_dir() or suffix in (".parquet", ".pq"):
            return _parquet_source(path)
        if suffix in (".npy", ".npz"):
            return _numpy_source(path)
        if suffix in TEXT_SUFFIXES:
            return _csv_source(path, encoding)
    raise ValueError(
        f"{path} is of no type that annreg reads: .npy, .npz, .parquet, .csv, .tsv or .txt."
    )
