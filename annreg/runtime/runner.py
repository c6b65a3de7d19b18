"""Maps a function over blocks of rows, on threads or a cluster. This layer owns the threads."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
from tqdm import tqdm

from annreg.runtime.blas import one_blas_thread, set_limits
from annreg.runtime.checkpoint import Arrays, Checkpoint
from annreg.runtime.cluster import Cluster, store_dask_array
from annreg.runtime.threads import in_order, obey
from annreg.runtime.workspace import Workspace

Block = TypeVar("Block")
Result = TypeVar("Result")
# Blocks that are queued for each thread: enough to keep it busy, few enough to bound memory.
QUEUED_BLOCKS = 2


class Runner:
    """A job's threads, memory, progress bars and checkpoint. Use it in a ``with`` block."""

    def __init__(
        self, n_threads: int, workspace: Workspace, progress: bool | None, client: Any = None
    ) -> None:
        self.n_threads = n_threads
        self.workspace = workspace
        self.checkpoint: Checkpoint | None = None
        self.cluster = None if client is None else Cluster(client, workspace)
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._bar = partial(
            tqdm,
            disable=not (watched if progress is None else progress),
            delay=0 if progress else 1,
            leave=False,
            smoothing=0,  # The threads finish their blocks in bursts.
            unit="block",
        )
        self._n_stages = 0

    def __enter__(self) -> Self:
        self._cancelled = threading.Event()
        self._exit = ExitStack()
        self._exit.callback(self.workspace.close)
        if self.cluster:
            self._exit.callback(self.cluster.release)
        self._blas_limits = self._exit.enter_context(one_blas_thread())
        self._start_pool()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cancelled.set()
        self._exit.close()

    def _start_pool(self) -> None:
        self._pool = ThreadPoolExecutor(self.n_threads, initializer=self._prepare_thread)
        self._exit.callback(self._pool.shutdown, cancel_futures=True)

    def _prepare_thread(self) -> None:
        obey(self._cancelled)
        set_limits(self._blas_limits)  # Some libraries have a limit for each thread.

    def limit_threads(self, n_threads: int) -> None:
        """Use no more than so many threads from here on."""
        if n_threads < self.n_threads:
            self._pool.shutdown()
            self.n_threads = n_threads
            self._start_pool()

    @property
    def n_workers(self) -> int:
        return self.cluster.n_threads if self.cluster else self.n_threads

    def watch(self, steps: Iterable[Result], title: str, total: int | None) -> Iterable[Result]:
        return self._bar(steps, desc=title, total=total)

    def map(
        self, function: Callable[[Block], Result], blocks: Sequence[Block], title: str = ""
    ) -> Iterable[Result]:
        """``function`` of each block, in order, on this machine's threads."""
        results = in_order(
            lambda block: self._pool.submit(function, block), blocks, QUEUED_BLOCKS * self.n_threads
        )
        return self.watch(results, title, len(blocks)) if title else results

    def run(
        self, function: Callable[[Block], None], blocks: Sequence[Block], title: str = ""
    ) -> None:
        """``map`` for functions that write their results in place."""
        deque(self.map(function, blocks, title), maxlen=0)

    def scratch_copy(self, dask_array: Any) -> np.ndarray:
        return store_dask_array(dask_array, self.workspace, self.cluster and self.cluster.client)

    def stage(
        self, function: Callable[[Block], Arrays], blocks: Sequence[Block], title: str
    ) -> Iterable[Arrays]:
        """``map`` for the heavy work, which a cluster shares and a checkpoint keeps."""
        self._n_stages += 1
        compute = self.cluster.map if self.cluster else self.map
        if self.checkpoint is None:
            return self.watch(compute(function, blocks), title, len(blocks))
        resumed = self._resume(self.checkpoint, self._n_stages, partial(compute, function), blocks)
        return self.watch(resumed, title, len(blocks))

    def once(self, function: Callable[[], Arrays]) -> Arrays:
        """A result that later blocks build on, so that a resumed run must not compute it anew."""
        self._n_stages += 1
        result = self.checkpoint and self.checkpoint.load(self._n_stages, None)
        if not result:
            result = function()
            if self.checkpoint:
                self.checkpoint.save(self._n_stages, None, result)
        return result

    @staticmethod
    def _resume(
        checkpoint: Checkpoint, stage: int, compute: Callable[..., Any], blocks: Sequence[Block]
    ) -> Iterator[Arrays]:
        done = 0
        while done < len(blocks) and (stored := checkpoint.load(stage, blocks[done])):
            yield stored
            done += 1
        with closing(compute(blocks[done:])) as results:
            for block, result in zip(blocks[done:], results, strict=True):
                checkpoint.save(stage, block, result)
                yield result
