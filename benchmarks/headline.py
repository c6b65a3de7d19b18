"""Time against error on a million real embeddings: annreg and its peers in one run.

    python -m benchmarks.headline FOLDER

FOLDER is made by ``benchmarks.build_tokens``. annreg is timed whole. A FAISS peer's time is its
build plus its search, timed on a sample and scaled to all rows; its kernel sums are left out.
"""

import argparse
import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import measuring
from benchmarks.measuring import errors, isolated, print_header, print_row, timed

SIGMA, MEAN_BAR, P99_BAR = 0.07, 0.02, 0.25
SAMPLED_ROWS = 5000
IVF_GRID = [
    {"k": k, "nprobe": nprobe, "k_factor": factor}
    for nprobe, (k, factor) in itertools.product(
        (40, 64), ((32, 2), (320, 1), (384, 1), (448, 1), (288, 1.5))
    )
]
PEERS = {
    "IVF2048,PQ96x4fs,RFlat": IVF_GRID,
    "IVF2048,PQ192x4fs,RFlat": IVF_GRID,
    "PiPNN": [{"k": k, "search_L": k + 1} for k in (32, 256, 320, 384)],
    "HNSW32": [{"k": k, "efSearch": k + 1} for k in (32, 384, 512)],
    "pynndescent": [],
}


class Run(NamedTuple):
    name: str
    settings: str
    seconds: float
    mean: float
    p99: float


def load(folder):
    return np.load(folder / "tokens1m.X.npy"), np.load(folder / "tokens1m.y.npy")


def run_annreg(folder, rows, reference, tolerance):
    import annreg

    X, y = load(folder)
    measuring.warm_up()
    with measuring.PeakMemory() as memory:
        seconds, post = timed(annreg.loo_posterior, X, y, sigma=SIGMA, tolerance=tolerance)
    low, high = post.accuracy.mean_error_interval
    settings = f"tolerance {tolerance}; reports {low:.4f} to {high:.4f}; {memory.extra:.2f} GB"
    return [Run("annreg", settings, seconds, *errors(post.proba[rows], reference))]


def run_cleaning(folder):
    import annreg

    X, y = load(folder)
    return timed(annreg.find_label_issues, X, y)[0]


def run_faiss(folder, rows, reference, name):
    import faiss

    X, y = load(folder)
    X, codes = X.astype(np.float32), np.unique(y, return_inverse=True)[1]
    d = X.shape[1]
    index = faiss.IndexPiPNNFlat(d, 64) if name == "PiPNN" else faiss.index_factory(d, name)
    # Training on a sample, as FAISS's guidelines advise, is the quicker build.
    build = timed(index.train, X[::12].copy())[0] + timed(index.add, X)[0]
    runs = []
    for settings in PEERS[name]:
        for key, value in settings.items():
            if key == "efSearch":
                index.hnsw.efSearch = value
            elif key == "search_L":
                index.pipnn.search_L = value
            elif key == "nprobe":
                faiss.extract_index_ivf(index).nprobe = value
            elif key == "k_factor":
                index.k_factor = value
        search, (squares, found) = timed(index.search, X[rows], settings["k"] + 1)
        proba = measuring.truncated_posterior(codes, found, squares, rows, SIGMA)
        described = ", ".join(f"{key} {value}" for key, value in settings.items())
        seconds = build + search * len(X) / len(rows)
        runs.append(Run(name, described, seconds, *errors(proba, reference)))
    return runs


def run_pynndescent(folder, rows, reference):
    from pynndescent import NNDescent

    X, y = load(folder)
    X, codes = X.astype(np.float32), np.unique(y, return_inverse=True)[1]
    NNDescent(X[:5000], n_neighbors=32)  # compiles
    seconds, index = timed(NNDescent, X, n_neighbors=32, n_jobs=-1)
    found, distances = index.neighbor_graph
    proba = measuring.truncated_posterior(codes, found[rows], distances[rows] ** 2, rows, SIGMA)
    return [Run("pynndescent", "k 32", seconds, *errors(proba, reference))]


def frontier(runs):
    """The runs that no faster run beats in mean error."""
    return [
        run
        for run in sorted(runs, key=lambda run: run.seconds)
        if not any(other.seconds < run.seconds and other.mean <= run.mean for other in runs)
    ]


def draw(results, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
    for name, runs in results.items():
        best = frontier(runs)
        axes.loglog([run.seconds for run in best], [run.mean for run in best], "o-", label=name)
    axes.axhline(MEAN_BAR, color="gray", linestyle=":")
    axes.set(xlabel="seconds", ylabel="mean error", title="1,000,000 × 384, sigma 0.07")
    axes.legend(fontsize="small")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--tolerances", nargs="*", type=float, default=[0.02, 0.06])
    parser.add_argument("--plot", default="docs/images/time-error.png")
    arguments = parser.parse_args()

    X, y = load(arguments.folder)
    rows = np.sort(np.random.default_rng(12345).choice(len(X), SAMPLED_ROWS, replace=False))
    shared = arguments.folder, rows, measuring.reference_posterior(X, y, rows, SIGMA)
    jobs = [("annreg", run_annreg, [tolerance]) for tolerance in arguments.tolerances]
    jobs += [
        (name, run_faiss, [name]) if PEERS[name] else (name, run_pynndescent, [])
        for name in arguments.peers
    ]
    results = {}
    print_header("pipeline", "settings", "seconds", "mean error", "p99 error")
    for name, function, extra in jobs:
        runs = isolated(function, *shared, *extra, faiss_peer=function is run_faiss)
        results.setdefault(name, []).extend(runs)
        for run in runs:
            print_row(*run[:2], f"{run.seconds:.0f}", f"{run.mean:.4f}", f"{run.p99:.2f}")
    draw(results, arguments.plot)

    peers = [run for name in arguments.peers for run in results[name]]
    passing = [run for run in peers if run.mean <= MEAN_BAR and run.p99 <= P99_BAR]
    if passing and arguments.tolerances:
        best = min(passing, key=lambda run: run.seconds)
        ratio = best.seconds / results["annreg"][0].seconds
        print(f"\nannreg is {ratio:.1f}× as fast as the best peer within the bars: {best[:2]}")
    if "pynndescent" in results:
        seconds = isolated(run_cleaning, arguments.folder)
        ratio = seconds / results["pynndescent"][0].seconds
        print(f"find_label_issues: {seconds:.0f} s, {ratio:.2f}× pynndescent's graph")


if __name__ == "__main__":
    main()
