"""A NumPy ``.npz`` archive with a JSON header, which holds labels of any type without pickling."""

import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from annreg.runtime.atomic import replacing

OBJECTS_SUFFIX = ".arrow"


def _objects_to_bytes(name: str, values: np.ndarray) -> np.ndarray:
    """An Arrow union, so that 7, "7" and a date each keep their type."""
    import pyarrow as pa

    by_type: dict[type, list[int]] = {}
    for position, value in enumerate(values):
        by_type.setdefault(type(value), []).append(position)
    kinds, offsets = np.empty(len(values), np.int8), np.empty(len(values), np.int32)
    for kind, positions in enumerate(by_type.values()):
        kinds[positions], offsets[positions] = kind, np.arange(len(positions))
    try:
        children = [pa.array(values[at].tolist(), from_pandas=True) for at in by_type.values()]
    except (pa.ArrowException, OverflowError) as error:
        raise TypeError(f"Cannot save the {name} ({error}). Use strings or numbers.") from None
    table = pa.table({name: pa.UnionArray.from_dense(pa.array(kinds), pa.array(offsets), children)})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


def _objects_from_bytes(stored: np.ndarray) -> np.ndarray:
    import pyarrow as pa

    table = pa.ipc.open_stream(stored.tobytes()).read_all()
    table.validate(full=True)
    return np.fromiter(table[0].to_pylist(), object, len(table))


def write_archive(
    path: str | os.PathLike[str], header: Mapping[str, Any], entries: Mapping[str, np.ndarray]
) -> None:
    arrays = {"header": np.array(json.dumps(header))}
    for name, values in entries.items():
        if values.dtype.hasobject:
            arrays[name + OBJECTS_SUFFIX] = _objects_to_bytes(name, values)
        else:
            arrays[name] = values
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


class Archive:
    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._arrays = arrays
        self.header: dict[str, Any] = json.loads(arrays["header"].item())

    def __getitem__(self, name: str) -> np.ndarray:
        if name + OBJECTS_SUFFIX in self._arrays:
            return _objects_from_bytes(self._arrays[name + OBJECTS_SUFFIX])
        return self._arrays[name]


@contextmanager
def open_archive(path: str | os.PathLike[str]) -> Iterator[Archive]:
    """Whatever is missing or unreadable inside the ``with`` block is reported as damage."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            yield Archive(arrays)
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError) as error:
        raise ValueError(f"{path} is not a saved annreg result, or is damaged ({error}).") from None
