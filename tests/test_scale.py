"""Many classes, scratch files, checkpoints and Ctrl-C."""

import errno
import os
import signal
import subprocess
import sys
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from annreg import find_label_issues, loo_posterior
from annreg.engines import sums
from annreg.runtime import checkpoint, runner, workspace
from tests.samples import blobs, errors, oracle, spoil


@pytest.mark.parametrize("method", ["exact", "approx"])
def test_many_classes_keep_the_heaviest(monkeypatch, method):
    monkeypatch.setattr(sums, "DENSE_ENTRIES", 0)
    X, y = blobs(3000, 24, 300, separation=1)
    post, expected = loo_posterior(X, y, sigma=3, method=method), oracle(X, y, 3)
    assert post.sparse_proba().nnz <= 64 * len(y)
    assert errors(post.proba, expected).mean() < 0.02
    assert np.abs(post.consistency - expected[np.arange(3000), y]).mean() < 0.02
    labels, shares = post.top_classes(2)
    assert np.mean(labels[:, 0] == expected.argmax(axis=1)) > 0.97
    assert (shares[:, 0] >= shares[:, 1]).all()


def test_thousands_of_classes_hold_nothing_dense(monkeypatch):
    X, truth = blobs(40_000, 32, 4000)
    tracemalloc.start()
    found = find_label_issues(X, spoil(truth, 0.05), n_jobs=2)
    assert found.noise_matrix.nnz < 4000**2 / 20
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40_000 * 4000 * 4 / 2
    assert np.mean(found.labels != truth) < 0.01
    monkeypatch.setattr(workspace, "available_memory", lambda: 10**8)
    with pytest.raises(MemoryError, match="sparse_proba"):
        _ = found.posterior.proba
    with pytest.raises(MemoryError, match="sparse_soft_labels"):
        _ = found.soft_labels


@pytest.mark.parametrize("method", ["exact", "approx"])
def test_scratch_files_change_nothing_and_leave_nothing(tmp_path, method):
    X, y = blobs(6000, 32)
    options = {"method": method, "n_jobs": 1}
    spilled = find_label_issues(X, y, memory_limit="102MB", scratch_dir=tmp_path, **options)
    assert isinstance(spilled.verdicts.belief.base, np.memmap) or isinstance(
        spilled.posterior.distances.base, np.memmap
    )
    assert_array_equal(
        spilled.error_probability, find_label_issues(X, y, **options).error_probability
    )
    assert not list(tmp_path.iterdir())


def test_a_job_that_cannot_fit_is_refused_with_its_need():
    with pytest.raises(MemoryError, match=r"needs 0\.\d+ GB"):
        loo_posterior(*blobs(5000), memory_limit="1MB")


@pytest.mark.parametrize(("limit", "n_threads"), [("4.8GB", 47), ("150MB", 1), ("7GB", 64)])
def test_threads_give_way_to_the_memory_limit(monkeypatch, limit, n_threads):
    pools, real = [], runner.ThreadPoolExecutor

    def recording(size, **options):
        pools.append(size)
        return real(size, **options)

    monkeypatch.setattr(runner, "ThreadPoolExecutor", recording)
    X, y = blobs(5000)
    post = loo_posterior(X, y, sigma=4, n_jobs=64, memory_limit=limit)
    assert pools[-1] == n_threads
    assert_array_equal(post.proba, loo_posterior(X, y, sigma=4).proba)


def test_scratch_files_avoid_a_temporary_folder_in_memory(tmp_path, monkeypatch):
    in_memory, on_disk = tmp_path / "tmp", tmp_path / "var"
    for folder in (in_memory, on_disk):
        folder.mkdir()
    mounts = [
        SimpleNamespace(mountpoint=tmp_path, fstype="ext4"),
        SimpleNamespace(mountpoint=in_memory, fstype="tmpfs"),
    ]
    monkeypatch.setattr(workspace.psutil, "disk_partitions", lambda all: mounts)
    monkeypatch.setattr(workspace.tempfile, "tempdir", str(in_memory))
    monkeypatch.setattr(workspace, "DISK_TEMPORARY_FOLDER", str(on_disk))
    assert workspace.Workspace(0, None).folder == on_disk
    with pytest.warns(UserWarning, match="lives in memory"):
        workspace.Workspace(0, in_memory).empty((9,), float)


def test_a_containers_limit_counts(tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text(str(3 * 10**9))
    monkeypatch.setattr(workspace, "CGROUP_LIMITS", [tmp_path / "memory.max"])
    assert workspace.parse_memory(None) < 0.6 * 3e9


@pytest.mark.parametrize("method", ["exact", "approx", "knn"])
def test_resume_after_a_full_disk(tmp_path, monkeypatch, method):
    X, y = blobs(4000, separation=0.7)
    real, written = np.savez, []

    def filling(file, *arrays):
        written.append(1)
        if len(written) == 9:
            file.write(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")
        real(file, *arrays)

    monkeypatch.setattr(checkpoint.np, "savez", filling)
    with pytest.raises(OSError, match="intact"):
        find_label_issues(X, y, method=method, checkpoint=tmp_path)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/*")}
    resumed = find_label_issues(X, y, method=method, checkpoint=tmp_path, n_jobs=3)
    assert len(before) == 8
    assert before == {path: path.stat().st_mtime_ns for path in before}
    assert_array_equal(
        resumed.error_probability, find_label_issues(X, y, method=method).error_probability
    )


def test_a_foreign_or_damaged_checkpoint_is_not_used(tmp_path):
    X, y = blobs(1200, dtype=np.float64)
    loo_posterior(X, y, sigma=4, checkpoint=tmp_path)
    next(tmp_path.glob("*/*.npz")).write_bytes(b"PK")
    moved = X.copy()
    moved[777, 3] += 1
    for data, labels, sigma in [(X, y, 4), (moved, y, 4), (X, y[::-1], 4), (X, y, 5)]:
        post = loo_posterior(data, labels, sigma=sigma, checkpoint=tmp_path)
        assert_allclose(post.proba, oracle(data, labels, sigma), atol=1e-9)


def test_a_second_run_may_start_while_the_first_is_writing(tmp_path, monkeypatch):
    X, y = blobs(1200, dtype=np.float64)
    real, posteriors = np.savez, []

    def overtaken(file, *arrays):
        monkeypatch.setattr(checkpoint.np, "savez", real)
        posteriors.append(loo_posterior(X, y, sigma=4, checkpoint=tmp_path))
        real(file, *arrays)

    monkeypatch.setattr(checkpoint.np, "savez", overtaken)
    posteriors.append(loo_posterior(X, y, sigma=4, checkpoint=tmp_path))
    assert_allclose([post.proba for post in posteriors], 2 * [oracle(X, y, 4)], atol=1e-9)
    abandoned = next(tmp_path.iterdir()) / ".old.partial"
    abandoned.touch()
    os.utime(abandoned, (0, 0))
    loo_posterior(X, y, sigma=4, checkpoint=tmp_path)
    assert not abandoned.exists()


def test_a_run_with_no_seed_resumes(tmp_path, monkeypatch):
    X, y = blobs(2000, separation=0.7)
    options = {"method": "approx", "random_state": None, "checkpoint": tmp_path}
    first, written = loo_posterior(X, y, **options), []
    monkeypatch.setattr(checkpoint.np, "savez", lambda *arrays: written.append(arrays))
    assert_array_equal(loo_posterior(X, y, **options).proba, first.proba)
    assert not written


def test_ctrl_c_stops_a_long_run_and_its_bar_shows_time_left():
    script = (
        "import numpy, annreg; X = numpy.random.rand(1_000_000, 16);"
        "annreg.loo_posterior(X, X[:, 0] > .5, sigma=1, method='exact', progress=True)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as process:
        seen = b""
        while b"Exact sums" not in seen and process.poll() is None:
            seen += process.stderr.read1()
        process.send_signal(signal.SIGINT)
        try:
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert b"[00:00<" in seen


def test_a_checkpoint_serves_other_thresholds_and_trust(tmp_path):
    X, truth = blobs(3000, separation=0.7)
    y = spoil(truth, 0.1)
    find_label_issues(X, y, method="approx", checkpoint=tmp_path)
    options = {"method": "approx", "threshold": 0.1, "trusted": np.arange(3000) < 500}
    resumed, fresh = (find_label_issues(X, y, checkpoint=at, **options) for at in (tmp_path, None))
    assert_array_equal(resumed.error_probability, fresh.error_probability)
