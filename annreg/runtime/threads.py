"""Threads: cancelling them, and holding those of BLAS and FAISS in check."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

_thread = threading.local()


def obey(cancelled: threading.Event) -> None:
    """Make ``stop_if_cancelled`` in this thread follow the event."""
    _thread.cancelled = cancelled


def stop_if_cancelled() -> None:
    """Called inside long blocks, so that Ctrl-C need not wait for their end."""
    if hasattr(_thread, "cancelled") and _thread.cancelled.is_set():
        raise CancelledError


@lru_cache(1)
def _libraries(n_modules: int) -> ThreadpoolController:
    """Finding them takes longer than a small job, and only an import can add one."""
    return ThreadpoolController()


def one_blas_thread() -> Any:
    return _libraries(len(sys.modules)).limit(limits=1, user_api="blas")


@contextmanager
def faiss_threads(n_threads: int) -> Iterator[None]:
    """FAISS's limit belongs to the calling thread, so each thread that uses it sets its own."""
    import faiss

    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(n_threads)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)


def in_order(submit: Callable[[Any], Any], blocks: Iterable[Any], ahead: int) -> Iterator[Any]:
    """Results of the futures that ``submit`` makes, with few enough pending to bound memory."""
    pending: deque[Any] = deque()
    try:
        for block in blocks:
            pending.append(submit(block))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
