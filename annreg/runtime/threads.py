"""Threads: cancelling them, and taking their results in order."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from typing import Any

_thread = threading.local()


def obey(cancelled: threading.Event) -> None:
    """Make ``stop_if_cancelled`` in this thread follow the event."""
    _thread.cancelled = cancelled


def stop_if_cancelled() -> None:
    """Called inside long blocks, so that Ctrl-C need not wait for their end."""
    if hasattr(_thread, "cancelled") and _thread.cancelled.is_set():
        raise CancelledError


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
