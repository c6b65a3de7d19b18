"""A NumPy ``.npz`` archive with a JSON header, which holds labels of any type without pickling."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from annreg.inputs.messages import listing, naming_damage
from annreg.runtime.atomic import replacing

OBJECTS_SUFFIX = ".arrow"


def write_archive(
    path: str | os.PathLike[str], header: Mapping[str, Any], entries: Mapping[str, np.ndarray]
) -> None:
    arrays = {"header": np.array(json.dumps(header))}
    for name, values in entries.items():
        if values.dtype.hasobject:
            from annreg.results.objects import objects_to_bytes

            arrays[name + OBJECTS_SUFFIX] = objects_to_bytes(name, values)
        else:
            arrays[name] = values
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


class Archive:
    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._arrays = arrays
        self._lengths: dict[str, tuple[int, ...]] = {}  # of the entries read so far
        self.header: dict[str, Any] = json.loads(arrays["header"].item())

    def __contains__(self, name: str) -> bool:
        return name in self._arrays or name + OBJECTS_SUFFIX in self._arrays

    def get(self, name: str) -> np.ndarray | None:
        return self[name] if name in self else None

    def __getitem__(self, name: str) -> np.ndarray:
        if name + OBJECTS_SUFFIX in self._arrays:
            from annreg.results.objects import objects_from_bytes

            values = objects_from_bytes(self._arrays[name + OBJECTS_SUFFIX])
        else:
            values = self._arrays[name]
        self._lengths[name] = values.shape[:1]
        return values

    def require_one_length(self, names: Iterable[str]) -> None:
        """Among those of these entries that have been read."""
        lengths = {self._lengths[name]: name for name in names if name in self._lengths}
        if len(lengths) > 1:
            raise ValueError(f"the entries {listing(list(lengths.values()))} differ in length")


@contextmanager
def open_archive(path: str | os.PathLike[str]) -> Iterator[Archive]:
    """Whatever is missing or unreadable inside the ``with`` block is reported as damage."""
    with (
        naming_damage(path, "a saved annreg result"),
        open(path, "rb") as file,
        np.lib.npyio.NpzFile(file) as arrays,
    ):
        yield Archive(arrays)
