"""Time against error on a million real embeddings: annreg and its peers in one run.

    python -m benchmarks.headline FOLDER

FOLDER is made by ``benchmarks.build_sets``. annreg is timed whole, with all defaults. A FAISS
peer's time is its build plus its search, timed on a sample and scaled to all rows; its kernel sums
are left out. Exact sums are scaled from a sample too.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import measuring
from benchmarks.measuring import errors, isolated, print_header, print_row, timed

MEAN_BAR, P99_BAR = 0.02, 0.25
SAMPLED_ROWS, EXACT_ROWS = 5000, 8448


def ivf_grid(nprobes, depths):
    return [{"k": k, "nprobe": nprobe, "k_factor": 1} for nprobe in nprobes for k in depths]


FAST_SCAN = "IVF2048,PQ96x4fs,RFlat"
SETS = {  # and the settings of each peer
    "tokens1m": {
        FAST_SCAN: ivf_grid((32, 48, 64), (32, 128, 192, 256, 400)),
        "PiPNN": [{"k": k, "search_L": k + 1} for k in (32, 128, 256)],
        "HNSW32": [{"k": k, "efSearch": k + 1} for k in (32, 256, 384)],
        "pynndescent": [],
    },
    "sentences1m": {FAST_SCAN: ivf_grid((64, 256), (32, 512, 4096)), "pynndescent": []},
}


class Case(NamedTuple):
    folder: Path
    name: str
    sigma: float | None = None  # annreg's choice, which the peers are then given
    reference: np.ndarray | None = None

    def load(self):
        return [np.load(self.folder / f"{self.name}.{part}.npy") for part in "Xy"]

    @property
    def rows(self):
        return np.sort(np.random.default_rng(12345).choice(10**6, SAMPLED_ROWS, replace=False))


class Run(NamedTuple):
    name: str
    settings: str
    seconds: float
    mean: float
    p99: float


def run_annreg(case, tolerance):
    import annreg

    X, y = case.load()
    measuring.warm_up()
    with measuring.PeakMemory() as memory:
        seconds, post = timed(annreg.loo_posterior, X, y, tolerance=tolerance)
    low, high = post.accuracy.mean_error_interval
    settings = (
        f"tolerance {tolerance}; reports {low:.4f} to {high:.4f}; "
        f"recall {post.accuracy.neighbor_recall:.2f}; {memory.extra:.2f} GB"
    )
    return seconds, settings, post.sigma, post.proba[case.rows]


def run_exact(case):
    import annreg

    X, y = case.load()
    model = annreg.KernelClassifier(sigma=case.sigma, method="exact").fit(X, y)
    seconds = timed(model.predict_proba, X[:EXACT_ROWS])[0] * len(X) / EXACT_ROWS
    # Halved, since the sums of all rows can use each product twice if they fit in memory.
    return [Run("annreg, exact", "", seconds / 2, 0, 0)]


def run_cleaning(case):
    import annreg

    return timed(annreg.find_label_issues, *case.load())[0]


def run_faiss(case, name):
    import faiss

    (X, y), rows = case.load(), case.rows
    X, codes = X.astype(np.float32), np.unique(y, return_inverse=True)[1]
    d = X.shape[1]
    index = faiss.IndexPiPNNFlat(d, 64) if name == "PiPNN" else faiss.index_factory(d, name)
    # Training on a sample, as FAISS's guidelines advise, is the quicker build.
    build = timed(index.train, X[::12].copy())[0] + timed(index.add, X)[0]
    runs = []
    for settings in SETS[case.name][name]:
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
        proba = measuring.truncated_posterior(codes, found, squares, rows, case.sigma)
        described = ", ".join(f"{key} {value}" for key, value in settings.items())
        seconds = build + search * len(X) / len(rows)
        runs.append(Run(name, described, seconds, *errors(proba, case.reference)))
    return runs


def run_pynndescent(case):
    from pynndescent import NNDescent

    (X, y), rows = case.load(), case.rows
    X, codes = X.astype(np.float32), np.unique(y, return_inverse=True)[1]
    NNDescent(X[:5000], n_neighbors=32)  # compiles
    seconds, index = timed(NNDescent, X, n_neighbors=32, n_jobs=-1)
    found, distances = index.neighbor_graph
    squares = distances[rows] ** 2
    proba = measuring.truncated_posterior(codes, found[rows], squares, rows, case.sigma)
    return [Run("pynndescent", "k 32", seconds, *errors(proba, case.reference))]


def frontier(runs):
    """The runs that no faster run beats in mean error."""
    return [
        run
        for run in sorted(runs, key=lambda run: run.seconds)
        if not any(other.seconds < run.seconds and other.mean <= run.mean for other in runs)
    ]


def draw(results, path):
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(
        1, len(results), figsize=(9, 4), layout="constrained", sharey=True, squeeze=False
    )
    for axes, (title, runs) in zip(panels[0], results.items(), strict=True):
        for name in dict.fromkeys(run.name for run in runs if run.mean):
            best = frontier([run for run in runs if run.name == name])
            axes.loglog([run.seconds for run in best], [run.mean for run in best], "o-", label=name)
        axes.axhline(MEAN_BAR, color="gray", linestyle=":")
        axes.set(xlabel="seconds", ylabel="mean error", title=title)
        axes.tick_params("x", which="minor", labelbottom=False)
        axes.set_xlim(10, 1500)
        axes.legend(fontsize="small")
    figure.savefig(path, dpi=110)


def compare(case, peers, tolerances):
    runs = []

    def record(new_runs):
        runs.extend(new_runs)
        for run in new_runs:
            print_row(*run[:2], f"{run.seconds:.1f}", f"{run.mean:.4f}", f"{run.p99:.2f}")

    print_header(case.name, "settings", "seconds", "mean error", "p99 error")
    for tolerance in tolerances:
        seconds, settings, sigma, proba = isolated(run_annreg, case, tolerance)
        if case.reference is None:
            reference = measuring.reference_posterior(*case.load(), case.rows, sigma)
            case = case._replace(sigma=sigma, reference=reference)
        record([Run("annreg", settings, seconds, *errors(proba, case.reference))])
    record(isolated(run_exact, case))
    for name in (name for name in peers if name in SETS[case.name]):
        is_faiss = name != "pynndescent"
        record(
            isolated(run_faiss, case, name, faiss_peer=True)
            if is_faiss
            else isolated(run_pynndescent, case)
        )

    passing = [
        run for run in runs[len(tolerances) :] if run.mean <= MEAN_BAR and run.p99 <= P99_BAR
    ]
    best = min(passing, key=lambda run: run.seconds)
    print(f"\nsigma {case.sigma:.3g}; {best.seconds / runs[0].seconds:.1f}× as fast as {best[:2]}")
    print(f"find_label_issues: {isolated(run_cleaning, case):.1f} s")
    return runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="*", choices=SETS, default=SETS)
    parser.add_argument("--peers", nargs="*", choices=SETS["tokens1m"], default=SETS["tokens1m"])
    parser.add_argument("--tolerances", nargs="+", type=float, default=[MEAN_BAR, 0.06])
    parser.add_argument("--plot", default="docs/images/time-error.png")
    arguments = parser.parse_args()
    results = {
        name: compare(Case(arguments.folder, name), arguments.peers, arguments.tolerances)
        for name in arguments.sets
    }
    draw(results, arguments.plot)


if __name__ == "__main__":
    main()
