"""The posterior on data of many shapes, beside the fastest pipeline with the same error."""

import faiss
import numpy as np
from scipy.spatial import KDTree

import annreg
from benchmarks.measuring import (
    best_of,
    errors,
    print_header,
    print_row,
    reference_posterior,
    rounded,
    timed,
    truncated_posterior,
)
from benchmarks.synthetic import clusters, manifold, shape, spoil

SAMPLE = 1000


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
            peer, rounded(peer_seconds, 3), f"{rounded(peer_seconds / auto, 2)}×",
        )  # fmt: skip
