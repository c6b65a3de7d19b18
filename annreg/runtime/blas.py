"""Holding BLAS to one thread while any job runs, and giving its threads back after the last."""

import os
import sys
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

Limits = dict[Any, int]  # threads, by threadpoolctl's controller of each library


@lru_cache(1)
def _libraries(n_modules: int) -> ThreadpoolController:
    """Finding them takes longer than a small job, and only an import can add one."""
    return ThreadpoolController().select(user_api="blas")


@cache
def _no_libraries() -> ThreadpoolController:
    return _libraries(len(sys.modules)).select(user_api=[])


def set_limits(limits: Limits) -> None:
    # threadpoolctl may ignore all other threads until this one leaves such a block.
    with _no_libraries().limit():
        for library, n_threads in limits.items():
            library.set_num_threads(n_threads)


def _held_for_all_threads(libraries: Iterable[Any]) -> list[Any]:
    """Those whose limit of one also binds a new thread. The others keep a limit for each thread."""
    with ThreadPoolExecutor(1) as new_thread:
        return new_thread.submit(
            lambda: [lib for lib in libraries if lib.num_threads == 1]
        ).result()


class _Jobs:
    """The jobs that hold the limit. They may end in any order."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._count, self._have_overlapped = 0, False
        self._before_any: Limits = {}

    def join(self) -> Limits:
        """Returns the limits as the calling thread had them."""
        with self._lock:
            libraries = _libraries(len(sys.modules)).lib_controllers
            before = {library: library.num_threads for library in libraries}
            known = {library.filepath for library in self._before_any}
            self._before_any |= {lib: n for lib, n in before.items() if lib.filepath not in known}
            self._count += 1
            self._have_overlapped |= self._count > 1
            set_limits(dict.fromkeys(before, 1))
            return before

    def leave(self, before: Limits) -> None:
        with self._lock:
            self._count -= 1
            if self._have_overlapped:
                shared = _held_for_all_threads(self._before_any)
                paths = {library.filepath for library in shared}
                before = {lib: n for lib, n in before.items() if lib.filepath not in paths}
                if not self._count:
                    before |= {library: self._before_any[library] for library in shared}
            set_limits(before)
            if not self._count:
                self._before_any, self._have_overlapped = {}, False


_jobs = _Jobs()
if hasattr(os, "register_at_fork"):  # A child inherits neither the jobs nor the lock's owner.
    os.register_at_fork(after_in_child=_jobs.reset)


@contextmanager
def one_blas_thread() -> Iterator[Limits]:
    """Yields the limits, for the job's other threads to set too."""
    before = _jobs.join()
    try:
        yield dict.fromkeys(before, 1)
    finally:
        _jobs.leave(before)
