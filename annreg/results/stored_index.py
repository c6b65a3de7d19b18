"""Storing a pandas index, with its types."""

from contextlib import suppress
from typing import Any

import numpy as np

from annreg.results.archive import Archive


def _level_entries(name: str, level: Any) -> dict[str, np.ndarray]:
    """NumPy has no nullable, categorical or zoned types, so the pandas type is stored beside."""
    import pandas as pd

    if isinstance(level.dtype, pd.CategoricalDtype):
        codes = {name: level.codes, f"{name}_ordered": np.array(level.ordered)}
        return codes | _level_entries(f"{name}_categories", level.categories)
    entries = {
        name: np.asarray(level if isinstance(level.dtype, np.dtype) else level.astype(object))
    }
    with suppress(TypeError, NotImplementedError):  # A few types cannot be made from their names.
        entries[f"{name}_dtype"] = np.array(str(pd.api.types.pandas_dtype(str(level.dtype))))
    if frequency := getattr(level, "freqstr", None):
        entries[f"{name}_freq"] = np.array(frequency)
    return entries


def _read_level(archive: Archive, name: str) -> Any:
    import pandas as pd

    if f"{name}_ordered" in archive:
        categories = _read_level(archive, f"{name}_categories")
        ordered = archive[f"{name}_ordered"].item()
        return pd.CategoricalIndex(pd.Categorical.from_codes(archive[name], categories, ordered))
    dtype = archive[f"{name}_dtype"].item() if f"{name}_dtype" in archive else None
    level = pd.Index(archive[name], dtype=dtype, tupleize_cols=False)
    if f"{name}_freq" in archive:
        with suppress(ValueError):  # The name of a custom calendar leaves out its holidays.
            level = type(level)(level, freq=archive[f"{name}_freq"].item())
    return level


def index_entries(index: Any) -> dict[str, np.ndarray]:
    """Of a pandas index, or of None."""
    if index is None:
        return {}
    entries = {"index_names": np.fromiter(index.names, object)}
    unnamed = index.set_names([None] * index.nlevels)  # Or a level's number could match a name.
    for level in range(index.nlevels):
        entries |= _level_entries(f"index_{level}", unnamed.get_level_values(level))
    return entries


def read_index(archive: Archive) -> Any:
    if not (n_levels := archive.header["index_levels"]):
        return None
    import pandas as pd

    levels = [_read_level(archive, f"index_{level}") for level in range(n_levels)]
    index = pd.MultiIndex.from_arrays(levels) if n_levels > 1 else levels[0]
    return index.set_names(list(archive["index_names"]))
