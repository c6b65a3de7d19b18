"""Runs the block functions on a dask.distributed cluster whose workers share a file system.

A block function is pickled once per stage with its large arrays replaced by file references, so
a task carries only its rows, and a worker maps just the pages that it reads.
"""

import os
import pickle
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from annreg.runtime.blas import one_blas_thread
from annreg.runtime.blocks import batches
from annreg.runtime.threads import in_order
from annreg.runtime.workspace import Workspace, file_position, write_back

INLINE_BYTES = 1 << 20  # Smaller arrays are cheaper to pickle than to map.
QUEUED_TASKS = 8  # for each worker thread, to hide the round trips to the scheduler
_loaded: dict[str, Callable[[Any], Any]] = {}


def _mapped(
    path: str, offset: int, shape: tuple[int, ...], dtype: np.dtype, strides: tuple[int, ...]
) -> np.ndarray:
    # Copy-on-write: the file stays safe, and kernels see the same array type as on threads.
    return np.ndarray(shape, dtype, np.memmap(path, np.uint8, "c"), offset, strides)


def _call(pickle_path: str, block: Any) -> Any:
    function = _loaded.get(pickle_path)
    if function is None:
        _loaded.clear()
        with open(pickle_path, "rb") as file:
            function = _loaded[pickle_path] = pickle.load(file)
    with one_blas_thread():
        return function(block)


def _forget() -> None:
    _loaded.clear()


@dataclass
class _FileRows:
    """A target for ``dask.array.store`` that workers write to by path."""

    path: str
    shape: tuple[int, ...]
    dtype: np.dtype

    def __setitem__(self, where: tuple[slice, ...], chunk: np.ndarray) -> None:
        with open(self.path, "r+b") as file:
            file.seek(where[0].start * self.shape[1] * self.dtype.itemsize)
            file.write(np.ascontiguousarray(chunk, self.dtype).view(np.uint8).data)


def store_dask_array(array: Any, workspace: Workspace, client: Any) -> np.ndarray:
    """A Dask array as a mapped scratch file, each chunk written by the worker that holds it."""
    mapped = workspace.empty(array.shape, array.dtype, shared=True)
    if position := file_position(mapped):
        target = _FileRows(position[0], array.shape, array.dtype)
        array.rechunk({1: -1}).store(target, lock=False, scheduler=client)
    return mapped


class Cluster:
    def __init__(self, client: Any, workspace: Workspace) -> None:
        if not hasattr(client, "submit"):
            raise TypeError(f"client must be a dask.distributed.Client, not {client!r}.")
        self.client = client
        self.workspace = workspace
        self.n_threads = max(1, sum(client.nthreads().values()))
        self._copies: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        probe = file_position(workspace.empty((1,), np.uint8, shared=True))
        assert probe is not None
        self.folder = os.path.dirname(probe[0])
        if not self._all_can_read(probe[0]):
            raise OSError(
                f"Some workers cannot read {workspace.folder}. Pass a scratch_dir that the client "
                "and all workers share."
            )

    def map(self, function: Callable[[Any], Any], blocks: Sequence[Any]) -> Iterator[Any]:
        pickle_path = os.path.join(self.folder, uuid.uuid4().hex)
        with open(pickle_path, "wb") as file:
            _ByReference(file, self).dump(function)
        yield from in_order(
            lambda block: self.client.submit(_call, pickle_path, block, pure=False),
            blocks,
            QUEUED_TASKS * self.n_threads,
        )

    def release(self) -> None:
        """A deleted scratch file takes up room for as long as a worker maps it."""
        self.client.run(_forget, on_error="ignore")

    def reference(self, array: np.ndarray) -> tuple[Any, ...]:
        """Arguments of ``_mapped`` for ``array``, which is copied to scratch if in no file yet."""
        position = file_position(array)
        if position is None or not self._all_can_read(position[0]):
            if id(array) not in self._copies:
                copy = self.workspace.empty(array.shape, array.dtype, shared=True)
                for rows in batches(len(array)):
                    copy[rows] = array[rows]
                self._copies[id(array)] = array, copy  # Holding the array keeps its id unique.
            array = self._copies[id(array)][1]
            position = file_position(array)
        assert position is not None
        write_back(array)  # Other machines see only what has reached the file.
        return *position, array.shape, array.dtype, array.strides

    def _all_can_read(self, path: str) -> bool:
        if os.path.dirname(path) == self.folder and self._copies:
            return True
        answers = self.client.run(os.path.exists, path, on_error="ignore")
        return all(answers.values())


class _ByReference(pickle.Pickler):
    def __init__(self, file: IO[bytes], cluster: Cluster) -> None:
        super().__init__(file)
        self.cluster = cluster

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.nbytes > INLINE_BYTES:
            return _mapped, self.cluster.reference(value)
        return NotImplemented
