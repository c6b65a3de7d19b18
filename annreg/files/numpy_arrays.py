"""``.npy`` and ``.npz`` files."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from annreg.files.arrow_types import Kind
from annreg.files.source import UNNAMED, Source
from annreg.inputs.columns import as_column
from annreg.inputs.messages import naming_damage

NUMPY_SUFFIXES = (".npy", ".npz")


def _load(path: Path) -> dict[str, np.ndarray]:
    with naming_damage(path, "a NumPy file"):
        try:
            stored = np.load(path, mmap_mode="r", allow_pickle=False)
            if not isinstance(stored, np.memmap):
                with stored:
                    return {name: np.asarray(array) for name, array in stored.items()}
        except ValueError as error:
            if "pickle" not in str(error) and "Python objects" not in str(error):
                raise
        else:
            if surplus := path.stat().st_size - stored.offset - stored.nbytes:
                raise ValueError(f"{surplus:,} bytes follow the array of shape {stored.shape}")
            return {UNNAMED: stored}
    raise ValueError(
        f"{path} holds Python objects, is damaged or is not a NumPy file, and annreg never "
        "unpickles. Save plain arrays, such as y.astype(str)."
    )


def _kind(array: np.ndarray) -> Kind:
    if array.dtype.kind not in "biuf" or not array.ndim:
        return Kind.OTHER
    return Kind.VECTORS if array.ndim > 1 else Kind.NUMBERS


def numpy_source(path: Path) -> Source:
    arrays = _load(path)

    def column(name: str) -> pa.Array:
        if (array := arrays[name]).ndim == 2 and array.shape[1] > 1:
            with naming_damage(path, "an array of numbers or strings"):
                return pa.FixedSizeListArray.from_arrays(array.ravel(), array.shape[1])
        title = f"{name!r} in {path}" if name else str(path)
        values = as_column(arrays[name], title, len(np.atleast_1d(arrays[name])))
        with naming_damage(path, "an array of numbers or strings"):
            return pa.array(values.astype(values.dtype.newbyteorder("=")), from_pandas=True)

    def numbers(names: list[str]) -> np.ndarray:
        chosen = [arrays[name] for name in names]
        return chosen[0] if len(chosen) == 1 and chosen[0].ndim > 1 else np.column_stack(chosen)

    def pieces() -> list[pa.Table]:
        columns = {name: column(name) for name in arrays}
        if len(set(map(len, columns.values()))) > 1:
            raise ValueError(
                f"The arrays of {path} differ in length, so they make no table. Use -o."
            )
        return [pa.table(columns)]

    kinds = {name: _kind(array) for name, array in arrays.items()}
    return Source(path, kinds, column, numbers, stored=column, pieces=pieces)
