import itertools
import os
import signal
from functools import cache

import dask.array as da
import numpy as np
import pytest
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_allclose

from annreg import find_label_issues, loo_posterior
from annreg.cli.main import main
from tests.samples import blobs, spoil

X, y = blobs(6000, 48, 20, separation=0.6)
y = spoil(y, 0.1)


@pytest.fixture(scope="module")
def client():
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        yield client


@cache
def on_one_machine(method):
    return loo_posterior(X, y, method=method).proba


@pytest.mark.parametrize("method", ["exact", "approx", "knn"])
@pytest.mark.parametrize("source", ["array", "memmap", "dask"])
def test_equals_one_machine(client, tmp_path, method, source):
    np.save(tmp_path / "X.npy", np.vstack([X[:5], X]))
    (scratch := tmp_path / "scratch").mkdir()
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")[5:]
    data = {"array": X, "memmap": mapped, "dask": da.from_array(X, (1000, 20))}[source]
    spread = loo_posterior(data, y, method=method, client=client, scratch_dir=scratch)
    assert_allclose(spread.proba, on_one_machine(method), atol=1e-4)
    assert not list(scratch.iterdir())


def test_files_are_never_synced_through_a_read_only_descriptor(client, tmp_path, monkeypatch):
    def as_on_windows(descriptor):
        os.write(descriptor, b"")  # Raises if it is not open for writing.

    monkeypatch.setattr(os, "fsync", as_on_windows)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    spread = loo_posterior(mapped, y, sigma=9, method="exact", client=client)
    assert_allclose(spread.proba, loo_posterior(mapped, y, sigma=9, method="exact").proba)


def test_the_command_line_reaches_a_scheduler(client, tmp_path):
    np.savez(tmp_path / "data.npz", X=X, y=y)
    before = len(client.get_task_stream())
    assert main(["check", str(tmp_path / "data.npz"), "--scheduler", client.scheduler.address]) == 0
    assert len(client.get_task_stream()) > before


def test_survives_a_killed_worker(client, monkeypatch):
    victim = next(iter(client.run(os.getpid).values()))
    submit = client.submit
    count = itertools.count()

    def submit_and_kill(*arguments, **options):
        if next(count) == 8:  # In the middle of the main pass.
            os.kill(victim, signal.SIGKILL)
        return submit(*arguments, **options)

    monkeypatch.setattr(client, "submit", submit_and_kill)
    found = find_label_issues(X, y, method="approx", client=client)
    assert victim not in client.run(os.getpid).values()
    assert_allclose(
        found.error_probability,
        find_label_issues(X, y, method="approx").error_probability,
        atol=1e-4,
    )
