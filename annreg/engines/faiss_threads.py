"""Holding FAISS's OpenMP threads in check."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def faiss_threads(n_threads: int) -> Iterator[None]:
    """The limit belongs to the calling thread, so each thread that uses FAISS sets its own.

    Ask for more than one only in a runner's thread. OpenMP keeps a team for each thread that
    starts one, and in a forked child the main thread would wait for its lost team for ever.
    """
    if sys.platform == "darwin" and "torch" in sys.modules:
        # Each wheel has its own OpenMP. The second aborts unless allowed, and crashes in a team.
        os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "True")
        n_threads = 1
    import faiss

    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(n_threads)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)
