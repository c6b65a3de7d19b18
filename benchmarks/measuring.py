"""Clocks, memory gauges, a reference posterior and tables, for all the benchmarks."""

import math
import multiprocessing
import os
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import numpy as np
import psutil

REFERENCE_PAIRS = 30_000_000  # at a time
MIN_EXPONENT = -60  # Stays clear of the slow denormal numbers.


def timed(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def best_of(function, *arguments, **options):
    """Short runs are repeated, since one of them is mostly noise."""
    runs = [timed(function, *arguments, **options)]
    while sum(seconds for seconds, _ in runs) < 1 and len(runs) < 5:
        runs.append(timed(function, *arguments, **options))
    return min(runs, key=lambda run: run[0])


def isolated(function, *arguments, faiss_peer=False):
    """Run in a fresh process, with the BLAS kernels that suit the contender best."""
    from numpy._core._multiarray_umath import __cpu_features__ as features

    environment = {key: value for key, value in os.environ.items() if "OPENBLAS" not in key}
    if faiss_peer and features.get("AVX512F"):  # FAISS's own OpenBLAS misses newer processors.
        environment["OPENBLAS_CORETYPE"] = "SkylakeX"
    with (
        mock.patch.dict(os.environ, environment, clear=True),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        return pool.submit(function, *arguments).result()


class PeakMemory:
    """Peak memory that no file backs, in GB: ``peak`` in all, and ``extra`` since entering."""

    def __enter__(self):
        self.peak = self._start = self._now()
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch)
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._done.set()
        self._thread.join()
        self.extra = self.peak - self._start

    def _watch(self):
        while not self._done.wait(0.05):
            self.peak = max(self.peak, self._now())

    @staticmethod
    def _now():
        used = psutil.Process().memory_info()
        return (used.rss - getattr(used, "shared", 0)) / 1e9


def warm_up():
    """Fill the compile cache, which a user does once."""
    import annreg

    X = np.random.default_rng(0).normal(size=(1200, 16))
    for method in ("exact", "approx"):
        for dtype in (np.float16, np.float64):
            annreg.loo_posterior(X.astype(dtype), X[:, 0] > 0, method=method)


def reference_posterior(X, y, rows, sigma):
    """Exact leave-one-out posteriors of some rows, as a careful user writes them in NumPy."""
    order, blocks = np.argsort(y, kind="stable"), []
    class_starts, position = np.unique(y[order], return_index=True)[1], np.argsort(order)
    by_class = X[order].astype(np.float32, copy=False)
    norms = np.vecdot(by_class, by_class) / np.float32(sigma)
    for batch in np.array_split(rows, math.ceil(len(rows) * len(X) / REFERENCE_PAIRS)):
        exponent = (by_class[position[batch]] * np.float32(2 / sigma)) @ by_class.T
        exponent -= norms
        exponent[np.arange(len(batch)), position[batch]] = -np.inf
        exponent -= exponent.max(axis=1, keepdims=True)
        kernel = np.exp(exponent.clip(MIN_EXPONENT, None, out=exponent), out=exponent)
        sums = np.add.reduceat(kernel, class_starts, axis=1)
        blocks.append(sums / sums.sum(axis=1, keepdims=True))
    return np.vstack(blocks)


def truncated_posterior(codes, neighbors, squares, own_rows, sigma):
    """The kernel sum that a user writes over a peer's neighbours."""
    squares = np.where((neighbors < 0) | (neighbors == own_rows[:, None]), np.inf, squares)
    weights = np.exp((squares.min(axis=1, keepdims=True) - squares) / sigma)
    n_classes = codes.max() + 1
    cells = np.arange(len(neighbors))[:, None] * n_classes + codes[neighbors]
    sums = np.bincount(cells.ravel(), weights.ravel(), len(neighbors) * n_classes)
    sums = sums.reshape(len(neighbors), n_classes)
    return sums / sums.sum(axis=1, keepdims=True)


def errors(proba, reference):
    distance = np.abs(proba - reference).sum(axis=1) / 2
    return float(distance.mean()), float(np.quantile(distance, 0.99))


def rounded(value, digits):
    """To so many significant digits, without an exponent."""
    return f"{float(f'{value:.{digits}g}'):,g}"


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))
