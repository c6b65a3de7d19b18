"""Living in a process: overlapping calls, forks, other libraries' OpenMP, and upgrades."""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import faiss
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import ThreadpoolController

import annreg
from annreg.engines.faiss_threads import faiss_threads
from annreg.inputs.options import Options
from tests.samples import blobs, spoil

HUNG_SECONDS = 120


def blas_threads():
    libraries = ThreadpoolController().select(user_api="blas").info()
    return {library["filepath"]: library["num_threads"] for library in libraries}


@pytest.mark.parametrize("leaving", [(0, 1), (1, 0)])
def test_blas_gets_its_threads_back_when_the_last_call_ends(leaving):
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        threads, runners = (first, second), (Options().runner(), Options().runner())
        before = [thread.submit(blas_threads).result() for thread in threads]
        if max(before[0].values(), default=1) == 1:
            pytest.skip("BLAS has one thread to begin with")
        for thread, runner in zip(threads, runners, strict=True):
            thread.submit(runner.__enter__).result()
        early, late = leaving
        threads[early].submit(runners[early].__exit__).result()
        [meanwhile] = runners[late].map(lambda _: blas_threads(), [0])
        threads[late].submit(runners[late].__exit__).result()
        assert set(meanwhile.values()) == {1}
        assert [thread.submit(blas_threads).result() for thread in threads] == before


def test_concurrent_calls_give_what_each_gives_alone():
    X, y = blobs(1500, separation=0.7)
    methods, before = ("exact", "approx", "knn"), blas_threads()
    start = threading.Barrier(len(methods))

    def clean(method):
        return annreg.find_label_issues(X, spoil(y, 0.1), method=method).error_probability

    def clean_together(method):
        start.wait()
        return clean(method)

    with ThreadPoolExecutor(len(methods)) as pool:
        together = list(pool.map(clean_together, methods))
    assert blas_threads().items() >= before.items()
    assert_array_equal(together, [clean(method) for method in methods])


@pytest.mark.skipif(sys.platform != "linux", reason="Forking is safe only on Linux")
def test_a_forked_child_finishes():
    script = f"""
import os, signal, annreg, faiss, numpy
X = numpy.random.default_rng(0).normal(size=(1500, 16)).astype("f4")
own = faiss.IndexHNSWFlat(16, 16)
faiss.omp_set_num_threads(2)
own.add(X)  # The parent's main thread now has an OpenMP team.

def errors():
    choices = [dict(method="approx"), *(dict(index=i) for i in ("IVF8,Flat", "RR16,SQ8", own))]
    posteriors = [annreg.loo_posterior(X, X[:, 0] > 0, sigma=2, n_jobs=2, **c) for c in choices]
    return [post.accuracy.mean_error for post in posteriors]

expected = errors()
if not os.fork():
    signal.alarm({HUNG_SECONDS})
    os._exit(not numpy.allclose(errors(), expected))
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_faiss_keeps_to_one_thread_beside_torch_on_macos(monkeypatch):
    with faiss_threads(3):
        assert faiss.omp_get_max_threads() == 3
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setitem(sys.modules, "torch", object())
    with mock.patch.dict(os.environ, clear=True), faiss_threads(3):
        assert faiss.omp_get_max_threads() == 1
        assert os.environ["KMP_DUPLICATE_LIB_OK"] == "True"


def test_a_kernel_is_recompiled_when_only_what_it_imports_has_changed(tmp_path):
    (runtime := tmp_path / "annreg" / "runtime").mkdir(parents=True)
    shutil.copy(Path(annreg.__file__).parent / "runtime" / "jit.py", runtime)
    sources = {
        "__init__": "",
        "constant": "STEP = 1",
        "helper": "from annreg.constant import STEP\nfrom annreg.runtime.jit import inlined\n"
        "@inlined\ndef step(x): return x + STEP",
        "main": "from annreg.helper import step\nfrom annreg.runtime.jit import kernel\n"
        "@kernel\ndef run(x): return step(x)",
    }
    for name, source in sources.items():
        (tmp_path / "annreg" / f"{name}.py").write_text(source)

    def result_and_cache_hits():
        script = "from annreg.main import run; print(run(0), len(run.stats.cache_hits))"
        return subprocess.check_output([sys.executable, "-Bc", script], cwd=tmp_path).split()

    assert result_and_cache_hits() == [b"1", b"0"]
    assert result_and_cache_hits() == [b"1", b"1"]
    (tmp_path / "annreg" / "constant.py").write_text("STEP = 2")
    assert result_and_cache_hits() == [b"2", b"0"]
