"""``.npy`` and ``.npz`` files."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from annreg.files.source import UNNAMED, Kind, Source
from annreg.inputs.columns import as_column
from annreg.inputs.messages import naming_damage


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
        title = f"{name!r} in {path}" if name else str(path)
        values = as_column(arrays[name], title, len(np.atleast_1d(arrays[name])))
        with naming_damage(path, "an array of numbers or strings"):
            return pa.array(values.astype(values.dtype.newbyteorder("=")), from_pandas=True)

    def numbers(names: list[str]) -> np.ndarray:
        chosen = [arrays[name] for name in names]
        return chosen[0] if len(chosen) == 1 and chosen[0].ndim > 1 else np.column_stack(chosen)

    return Source(path, {name: _kind(array) for name, array in arrays.items()}, column, numbers)
