"""Clocks, memory gauges, a reference posterior and tables, for all the benchmarks."""

import multiprocessing
import os
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import numpy as np
import psutil


def timed(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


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
    """Exact leave-one-out posteriors of some unit-scale rows, by plain NumPy."""
    codes = np.unique(y, return_inverse=True)[1]
    one_hot = np.eye(codes.max() + 1, dtype=np.float32)
    queries = X[rows].astype(np.float32)
    sums = np.zeros((len(rows), len(one_hot)))
    for start in range(0, len(X), 2048):
        block = X[start : start + 2048].astype(np.float32)
        exponent = queries @ (block.T * np.float32(2 / sigma))
        exponent -= (block**2).sum(axis=1) / np.float32(sigma)
        inside = np.flatnonzero((rows >= start) & (rows < start + len(block)))
        exponent[inside, rows[inside] - start] = -np.inf
        sums += np.exp(exponent, out=exponent) @ one_hot[codes[start : start + 2048]]
    return sums / sums.sum(axis=1, keepdims=True)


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


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))
