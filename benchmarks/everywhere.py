"""Every feature beside its fastest peer or a stated baseline: python -m benchmarks.everywhere

The data is synthetic, and annreg was not tuned on it. Name tables to run only those.
"""

import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import faiss
import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier

import annreg
from annreg.files.dataset import read_data
from annreg.files.roles import Columns
from annreg.files.source import TextOptions
from benchmarks import rivals
from benchmarks.measuring import (
    errors,
    print_header,
    print_row,
    reference_posterior,
    timed,
    truncated_posterior,
    warm_up,
)
from benchmarks.synthetic import clusters, manifold, spoil

SAMPLE = 1000


def best_of(function, *arguments, **options):
    """Short runs are repeated, since one of them is mostly noise."""
    runs = [timed(function, *arguments, **options)]
    while sum(seconds for seconds, _ in runs) < 1 and len(runs) < 5:
        runs.append(timed(function, *arguments, **options))
    return min(runs, key=lambda run: run[0])


def shape(X, y):
    return f"{len(X):,} × {X.shape[1]:,}, {len(np.unique(y)):,} classes"


def compare(feature, data, ours, peer, theirs):
    print_row(feature, data, f"{ours:.3g}", peer, f"{theirs:.3g}", f"{theirs / ours:.2g}×")


def searches(X):
    """Build time, name and search function of the neighbour libraries that suit X."""
    if X.shape[1] <= 8:
        seconds, tree = timed(KDTree, X)

        def search(queries, k):
            distances, found = tree.query(queries, k, workers=-1)
            return distances**2, found

        yield seconds, "k-d tree", search
        return
    d = X.shape[1]
    index = faiss.index_factory(d, f"IVF{int(len(X) ** 0.5)},PQ{d // 2}x4fs,RFlat")
    seconds = timed(index.train, X[:: max(1, len(X) // 20_000)].copy())[0] + timed(index.add, X)[0]
    for nprobe in (8, 32, 128):
        faiss.extract_index_ivf(index).nprobe = nprobe
        yield seconds, f"FAISS fast-scan, nprobe {nprobe}", index.search


def fastest_peer(X, y, sigma, rows):
    """The quickest pipeline with a mean error of 0.02, timed on ``rows`` and scaled to all."""
    seconds, exact = timed(reference_posterior, X, y, rows, sigma)
    best = seconds * len(X) / len(rows), "NumPy, exact"
    for build, name, search in searches(X) if len(X) > 5000 else ():
        for k in (32, 128, 512, 2048):
            seconds, (squares, found) = timed(search, X[rows], k + 1)
            summing, proba = timed(truncated_posterior, y, found, squares, rows, sigma)
            if (total := build + (seconds + summing) * len(X) / len(rows)) > best[0]:
                break
            if errors(proba, exact)[0] <= 0.02:
                best = total, f"{name}, k {k}"
    return best, exact


def shapes():
    yield "", *manifold(500, 64, 2)
    yield "", *manifold(5000, 1536, 10)
    yield "", *manifold(20_000, 128, 20)
    X, y = manifold(50_000, 384, 50)
    yield ", sorted by class", X[np.argsort(y)], np.sort(y)
    yield "", *manifold(30_000, 1536, 10)
    yield "", *clusters(40_000, 64, 20_000)
    yield ", no structure", *clusters(50_000, 64, 10, separation=0)
    X, y = manifold(1000, 64, 10)
    yield ", 100 copies of each", np.tile(X, (100, 1)), np.tile(y, 100)
    X, y = manifold(100_000, 64, 10)
    yield (
        ", one giant cluster",
        X * np.where(np.arange(len(X)) % 10, 0.05, 1)[:, None].astype("f"),
        y,
    )
    yield "", *clusters(30_000, 2, 5, separation=2)
    yield "", *clusters(1_000_000, 2, 5, separation=2)
    yield "", *clusters(200_000, 8, 20)


def sums():
    print_header(
        "data",
        "auto: seconds, mean error",
        "exact",
        "approx",
        "auto ÷ better",
        "fastest peer within 0.02",
        "seconds",
        "speed-up",
    )
    for note, X, truth in shapes():
        y = spoil(truth, 0.05) if "copies" not in note else truth
        y = np.unique(y, return_inverse=True)[1]
        sigma = annreg.KernelClassifier(method="exact").fit(X, y).sigma_
        rows = np.random.default_rng(0).choice(len(X), min(len(X), SAMPLE), replace=False)
        (peer_seconds, peer), exact = fastest_peer(X, y, sigma, rows)
        auto, post = best_of(annreg.loo_posterior, X, y, sigma=sigma)
        error = np.abs(post.sparse_proba()[rows].toarray() - exact).sum(axis=1).mean() / 2
        # The other method is timed too, unless exact sums would obviously take far longer.
        forced = {"exact": np.inf, "approx": np.inf, post.method: auto}
        for method in ("exact", "approx") if len(X) <= 50_000 else ():
            if method == "exact" or post.method == "exact":
                forced[method] = best_of(annreg.loo_posterior, X, y, sigma=sigma, method=method)[0]
        print_row(
            shape(X, y) + note, f"{auto:.3g}, {error:.3f}",
            *(f"{seconds:.3g}".replace("inf", "") for seconds in forced.values()),
            f"{auto / min(forced.values()):.2f}",
            peer, f"{peer_seconds:.3g}", f"{peer_seconds / auto:.2g}×",
        )  # fmt: skip


def bare_products(X):
    out = np.empty((2000, 2000), np.float32)
    for a in range(0, len(X), 2000):
        for b in range(a, len(X), 2000):
            np.matmul(X[a : a + 2000], X[b : b + 2000].T, out=out)


def faiss_knn(X, y, sigma, description):
    index = faiss.index_factory(X.shape[1], description)
    index.train(X)
    index.add(X)
    if description != "Flat":
        index.nprobe = 16
    squares, found = index.search(X, 33)
    return truncated_posterior(y, found, squares, np.arange(len(X)), sigma)


def engine_features():
    X, y = manifold(40_000, 384, 45)
    ours = min(timed(annreg.loo_posterior, X, y, method="exact")[0] for _ in range(2))
    bare = min(timed(bare_products, X)[0] for _ in range(2))
    compare("exact, sigma included", shape(X, y), ours, "floor: bare upper-triangle products", bare)
    for n_rows, index in ((5000, "Flat"), (50_000, "IVF256,Flat")):
        X, y = manifold(n_rows, 128, 10)
        ours = best_of(annreg.loo_posterior, X, y, sigma=5, index=index)[0]
        compare(
            "knn, check included",
            shape(X, y),
            ours,
            f"FAISS {index}, unchecked",
            best_of(faiss_knn, X, y, 5, index)[0],
        )
    X, y = manifold(20_000, 128, 10)
    ours = best_of(annreg.KernelClassifier(metric="auto", method="exact").fit, X, y)[0]
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [5, 20, 80]}, cv=3)
    compare(
        "choosing sigma and metric",
        shape(X, y),
        ours,
        "scikit-learn grid search over 3 k",
        best_of(search.fit, X, y)[0],
    )
    ours = best_of(annreg.loo_posterior, X, y, sigma=5, groups=np.arange(len(y)) // 4)[0]
    plain = best_of(reference_posterior, X, y, np.arange(len(y)), 5)[0]
    compare("groups", shape(X, y), ours, "NumPy exact, without groups", plain)


def estimator_features():
    for n_rows, n_features in ((500, 64), (20_000, 384), (80_000, 128), (100_000, 2)):
        X, y = manifold(n_rows + n_rows // 4, n_features, 10)
        train, new = (X[:n_rows], y[:n_rows]), X[n_rows:]
        ours, theirs = (
            best_of(lambda model=model, train=train, new=new: model.fit(*train).predict_proba(new))[
                0
            ]
            for model in (annreg.KernelClassifier(), KNeighborsClassifier(32, n_jobs=-1))
        )
        compare(
            "fit, predict a quarter as many",
            shape(*train),
            ours,
            "scikit-learn, 32 neighbours",
            theirs,
        )
    for n_rows, n_features, n_classes in (
        (500, 64, 2),
        (5000, 1536, 10),
        (30_000, 384, 50),
        (50_000, 2, 5),
    ):
        X, truth = manifold(n_rows, n_features, n_classes)
        y = spoil(truth, 0.1)
        ours = best_of(annreg.find_label_issues, X, y)[0]
        compare(
            "cleaning",
            shape(X, y),
            ours,
            "cleanlab Datalab",
            best_of(rivals.cleanlab_datalab, X, y)[0],
        )
        if n_features in (64, 384):
            ours = best_of(annreg.LabelCleaner().fit_resample, X, y)[0]
            compare(
                "resampling",
                shape(X, y),
                ours,
                "edited NN, 3 neighbours",
                best_of(rivals.edited_neighbours, X, y)[0],
            )


def file_features(folder):
    X, truth = manifold(100_000, 64, 10)
    y, data = spoil(truth, 0.1), shape(X, truth)
    pd.DataFrame({"embedding": list(X), "label": y}).to_parquet(folder / "data.parquet")
    pd.DataFrame(X).assign(label=y).to_csv(folder / "data.csv", index=False)
    readers = {
        "data.parquet": lambda path: np.stack(pd.read_parquet(path)["embedding"]),
        "data.csv": lambda path: pd.read_csv(path).to_numpy(),
    }
    for name, reader in readers.items():
        compare(
            f"reading {name}",
            data,
            best_of(read_data, folder / name, None, Columns(), TextOptions())[0],
            "pandas",
            best_of(reader, folder / name)[0],
        )
    call, found = timed(annreg.find_label_issues, X, y)
    command = [
        sys.executable,
        "-m",
        "annreg",
        "clean",
        folder / "data.parquet",
        "-o",
        folder / "out.csv",
    ]
    compare(
        "`annreg clean`",
        data,
        timed(subprocess.check_output, command)[0],
        "floor: the Python call",
        call,
    )
    top = found.to_frame().nlargest(3000, "error_probability")
    compare(
        "report",
        data,
        best_of(found.report, folder / "report.html")[0],
        "pandas `to_html` of as many rows",
        best_of(top.to_html)[0],
    )
    pickled = best_of(lambda: (folder / "pickled").write_bytes(pickle.dumps(found)))[0]
    compare("saving", data, best_of(found.save, folder / "saved")[0], "pickle", pickled)


def features():
    print_header("feature", "data", "seconds", "beside", "seconds", "speed-up")
    engine_features()
    estimator_features()
    with tempfile.TemporaryDirectory() as folder:
        file_features(Path(folder))


if __name__ == "__main__":
    warm_up()
    for table in (sums, features):
        if table.__name__ in sys.argv or len(sys.argv) == 1:
            table()
