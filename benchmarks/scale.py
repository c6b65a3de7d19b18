"""Many classes, ten million rows, Dask, resuming and reviews.

    python -m benchmarks.scale FOLDER [PART ...]

FOLDER is made by ``benchmarks.build_sets``; the ten-million-row set (2.6 GB) is added to it.
"""

import argparse
import hashlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import annreg
from benchmarks.measuring import PeakMemory, isolated, timed, warm_up
from benchmarks.synthetic import clusters, spoil


def classes(_):
    X, truth = clusters(400_000, 64, 20_000)
    y = spoil(truth, 0.05)
    with PeakMemory() as memory:
        seconds, found = timed(annreg.find_label_issues, X, y)
    print(
        f"400,000 × 64, 20,000 classes: {seconds:.0f} s, peak {memory.peak:.2f} GB, "
        f"{np.mean(y != truth):.2%} wrong before and {np.mean(found.labels != truth):.3%} after"
    )


def derived_rows(folder):
    """Ten draws of: each token vector plus 0.7 of a random other, in 128 principal components.

    Mixing spreads each row's sum over many others, as in sentence embeddings.
    """
    path = folder / "mixed10m.X.npy"
    if not path.exists():
        tokens, rng = np.load(folder / "tokens1m.X.npy"), np.random.default_rng(0)
        mean = tokens[:100_000].mean(axis=0, dtype=np.float32)
        axes = np.linalg.eigh(np.cov(tokens[:100_000].T))[1][:, -128:].astype(np.float32)
        base = np.vstack([(part - mean) @ axes for part in np.array_split(tokens, 50)])
        X = np.lib.format.open_memmap(path, "w+", np.float16, (10 * len(base), 128))
        for draw in np.split(X, 10):
            mixed = base + np.float32(0.7) * rng.permutation(base)
            draw[:] = mixed / np.linalg.norm(mixed, axis=1, keepdims=True)
    return np.load(path, mmap_mode="r"), np.tile(np.load(folder / "tokens1m.y.npy"), 10)


def _sum_rows(folder, n_rows):
    X, y = derived_rows(folder)
    with PeakMemory() as memory:
        seconds, post = timed(annreg.loo_posterior, X[:n_rows], y[:n_rows], scratch_dir=folder)
    print(
        f"{n_rows:,} × 128: {seconds:.0f} s, peak {memory.peak:.2f} GB, {post.effort}, "
        f"mean error {post.accuracy.mean_error:.4f}, p99 {post.accuracy.p99_error:.2f}"
    )
    return seconds


def rows(folder):
    derived_rows(folder)
    small, large = (isolated(_sum_rows, folder, n_rows) for n_rows in (10**6, 10**7))
    print(f"ten times the rows take {large / small:.1f}× the time")


def _tokens(folder):
    return [np.load(folder / f"tokens1m.{name}.npy", mmap_mode="r") for name in "Xy"]


def dask(folder):
    from dask.distributed import Client

    X, y = _tokens(folder)
    local_seconds, local = timed(annreg.loo_posterior, X, y, n_jobs=2)
    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as client:
        seconds, spread = timed(annreg.loo_posterior, X, y, client=client)
    print(
        f"1,000,000 × 384: two threads {local_seconds:.0f} s, two workers {seconds:.0f} s "
        f"({seconds / local_seconds:.2f}×), "
        f"largest difference {abs(spread.proba - local.proba).max():.1e}"
    )


def kills(_):
    X, truth = clusters(40_000, 32, 50, separation=0.8)
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        data, out = Path(scratch, "data.npz"), Path(scratch, "out.csv")
        np.savez(data, X=X, y=spoil(truth, 0.1))
        command = [sys.executable, "-m", "annreg", "clean", data, "-o", out, "--method", "approx"]

        def finish(*more):
            subprocess.run([*command, *more], check=True, capture_output=True)
            return hashlib.sha256(out.read_bytes()).hexdigest()

        (seconds, expected), same = timed(finish), 0
        for attempt in range(10):
            resume = "--checkpoint", Path(scratch, str(attempt))
            with subprocess.Popen([*command, *resume], stdout=subprocess.DEVNULL) as process:
                time.sleep(rng.uniform(0.2, 0.9) * seconds)
                process.kill()
            same += finish(*resume) == expected
    print(f"{same} of 10 killed and resumed runs equal the uninterrupted one, byte for byte")


def command_line(folder):
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        paths = [folder / "tokens1m.X.npy", folder / "tokens1m.y.npy", Path(scratch, "out.parquet")]
        call = timed(annreg.find_label_issues, *_tokens(folder))[0]
        command = [sys.executable, "-m", "annreg", "clean", *paths[:2], "-o", paths[2]]
        whole = timed(subprocess.check_output, command)[0]
    print(f"1,000,000 × 384: Python {call:.0f} s, command line {whole:.0f} s ({whole / call:.2f}×)")


def _review_rounds(X, y, truth):
    first, found = timed(annreg.find_label_issues, X, y)
    size = max(100, len(y) // 50) // 4
    preparing, picks = timed(found.to_review, size)
    rounds = []
    with PeakMemory() as memory:
        for _ in range(4):
            learning, found = timed(found.with_reviews, picks, truth[picks])
            picking, picks = timed(found.to_review, size)
            rounds.append(learning + picking)
    print(
        f"{len(X):,} × {X.shape[1]}, {len(found.classes):,} classes: first run {first:.1f} s, "
        f"first picks {preparing:.2f} s, slowest round of {size:,} {max(rounds):.2f} s "
        f"({max(rounds) / first:.1%} of the first run), {memory.extra:.2f} GB more"
    )


def reviews(folder):
    X, truth = np.load(folder / "tokens1m.X.npy"), np.load(folder / "tokens1m.y.npy")
    for n_rows in (20_000, len(X)):
        _review_rounds(X[:n_rows], spoil(truth[:n_rows], 0.1), truth[:n_rows])
    for n_rows, n_features, n_classes in ((20_000, 1536, 150), (20_000, 64, 2000)):
        X, truth = clusters(n_rows, n_features, n_classes, separation=8 / n_features**0.5)
        _review_rounds(X, spoil(truth, 0.1), truth)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (classes, rows, dask, kills, command_line, reviews)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    arguments = parser.parse_args()
    warm_up()
    for name in arguments.parts or parts:
        isolated(parts[name], arguments.folder)
