"""Saving and loading results. docs/file-format.md defines the format; nothing in it is pickled."""

import json
import os
import zipfile
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa

from annreg.cleaning.issues import LabelIssues
from annreg.inputs.labels import UNLABELLED, Labels
from annreg.inputs.options import Effort
from annreg.posterior import Posterior
from annreg.runtime.atomic import replacing
from annreg.sums.accuracy import Accuracy
from annreg.sums.tally import Sums

FORMAT = 1
ISSUE_ARRAYS = (
    "error_probability", "is_issue", "outlier_score", "duplicate_group", "duplicate_conflict",
    "trusted", "_belief", "_candidates", "_alternative",
)  # fmt: skip


def _put_values(arrays: dict[str, np.ndarray], name: str, values: np.ndarray) -> None:
    """Python objects go into an Arrow union, so that 7, "7" and a date each keep their type."""
    if not values.dtype.hasobject:
        arrays[name] = values
        return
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
    arrays[f"{name}.arrow"] = np.frombuffer(sink.getvalue(), np.uint8)


def _get_values(stored: Any, name: str) -> np.ndarray:
    if name in stored:
        return stored[name]
    table = pa.ipc.open_stream(stored[f"{name}.arrow"].tobytes()).read_all()
    table.validate(full=True)
    return np.fromiter(table[0].to_pylist(), object, len(table))


def save(result: Posterior | LabelIssues, path: str | os.PathLike[str]) -> None:
    post = result if isinstance(result, Posterior) else result.posterior
    header: dict[str, Any] = {
        "format": FORMAT,
        "kind": type(result).__name__,
        "sigma": post.sigma,
        "metric": post.metric,
        "effort": post.effort and [float(value) for value in post.effort],
        "accuracy": asdict(post.accuracy),
        "index_levels": 0,
    }
    arrays = {"codes": post._labels.codes, **post._sums._asdict()}
    _put_values(arrays, "classes", post.classes)
    if isinstance(result, LabelIssues):
        arrays |= {name.lstrip("_"): getattr(result, name) for name in ISSUE_ARRAYS}
        if (index := result._index) is not None:
            header["index_levels"] = index.nlevels
            _put_values(arrays, "index_names", np.fromiter(index.names, object))
            for level in range(index.nlevels):
                _put_values(arrays, f"index_{level}", np.asarray(index.get_level_values(level)))
    arrays["header"] = np.array(json.dumps(header))
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def _read_index(stored: Any, n_levels: int) -> Any:
    if not n_levels:
        return None
    import pandas as pd

    levels = [_get_values(stored, f"index_{level}") for level in range(n_levels)]
    index = pd.MultiIndex.from_arrays(levels, names=list(_get_values(stored, "index_names")))
    return index if n_levels > 1 else index.get_level_values(0)


def _read(stored: Any, header: dict[str, Any]) -> Posterior | LabelIssues:
    classes, codes = _get_values(stored, "classes"), stored["codes"]
    given = classes[codes]
    if (unlabelled := codes == UNLABELLED).any():
        given[unlabelled] = None  # NumPy stores this as NaN or NaT where the type has one.
    interval = tuple(header["accuracy"].pop("mean_error_interval"))
    post = Posterior(
        header["sigma"],
        header["metric"],
        header["effort"] and Effort(*header["effort"]),
        Accuracy(mean_error_interval=interval, **header["accuracy"]),
        Labels(given, classes, codes),
        Sums(*(stored[name] for name in Sums._fields)),
    )
    if header["kind"] == "Posterior":
        return post
    arrays = {name: stored[name.lstrip("_")] for name in ISSUE_ARRAYS}
    return LabelIssues(post, _index=_read_index(stored, header["index_levels"]), **arrays)


def load(path: str | os.PathLike[str]) -> Posterior | LabelIssues:
    """Open a result that ``save`` wrote, in this release or any earlier one."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as stored:
            header = json.loads(stored["header"].item())
            if header["format"] <= FORMAT:
                return _read(stored, header)
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError) as error:
        raise ValueError(f"{path} is not a saved annreg result, or is damaged ({error}).") from None
    raise ValueError(
        f"{path} has format {header['format']}, from a newer annreg. Upgrade to open it."
    )
