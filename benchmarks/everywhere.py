"""Every feature beside its fastest peer or a stated baseline: python -m benchmarks.everywhere

The data is synthetic, and annreg was not tuned on it. Name tables to run only those.
A feature yields its name, the data, annreg's function, and the peer's name and function.
"""

import pickle
import sys
import tempfile
from functools import partial
from pathlib import Path

import faiss
import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier

import annreg
from annreg.files.corrected import write_corrected
from annreg.files.dataset import read_data
from annreg.files.roles import Columns
from annreg.files.source import TextOptions
from annreg.runtime.workspace import Workspace, parse_memory
from benchmarks import rivals, task_rivals
from benchmarks.interfaces import interfaces
from benchmarks.measuring import (
    best_of,
    print_header,
    print_row,
    reference_posterior,
    rounded,
    truncated_posterior,
    warm_up,
)
from benchmarks.shapes import sums
from benchmarks.synthetic import labels_of_each_task, manifold, shape, spoil

SMALL_AND_LARGE = (2000, 64, 10), (50_000, 128, 10)
SIGMA, ROUND_ROWS, N_TEXTS = 5, 50, 2000
ONE_STRENGTH = (10,)  # The peers' quickest form, without choosing among several.


def bare_products(X):
    out = np.empty((2000, 2000), np.float32)
    for a in range(0, len(X), 2000):
        for b in range(a, len(X), 2000):
            np.matmul(X[a : a + 2000], X[b : b + 2000].T, out=out)


def faiss_knn(X, y, description):
    index = faiss.index_factory(X.shape[1], description)
    index.train(X)
    index.add(X)
    if description != "Flat":
        index.nprobe = 16
    squares, found = index.search(X, 33)
    return truncated_posterior(y, found, squares, np.arange(len(X)), SIGMA)


def engines():
    X, y = manifold(40_000, 384, 45)
    ours = partial(annreg.loo_posterior, X, y, method="exact")
    peer = "floor: bare upper-triangle products", partial(bare_products, X)
    yield "exact, sigma included", shape(X, y), ours, *peer
    for n_rows, index in (5000, "Flat"), (50_000, "IVF256,Flat"):
        X, y = manifold(n_rows, 128, 10)
        ours = partial(annreg.loo_posterior, X, y, sigma=SIGMA, index=index)
        peer = f"FAISS {index}, unchecked", partial(faiss_knn, X, y, index)
        yield "knn, check included", shape(X, y), ours, *peer
    X, y = manifold(20_000, 128, 10)
    ours = partial(annreg.KernelClassifier(metric="auto", method="exact").fit, X, y)
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [5, 20, 80]}, cv=3)
    peer = "scikit-learn grid search over 3 k", partial(search.fit, X, y)
    yield "choosing sigma and metric", shape(X, y), ours, *peer
    rows = np.arange(len(y))
    ours = partial(annreg.loo_posterior, X, y, sigma=SIGMA, groups=rows // 4)
    peer = "NumPy exact, without groups", partial(reference_posterior, X, y, rows, SIGMA)
    yield "groups", shape(X, y), ours, *peer


def fit_and_predict(model, X, y, new):
    return model.fit(X, y).predict_proba(new)


def neighbour_vote():
    return KNeighborsClassifier(32, n_jobs=-1)


def classifying():
    for n_rows, n_features in (500, 64), (20_000, 384), (80_000, 128), (100_000, 2):
        X, y = manifold(n_rows + n_rows // 4, n_features, 10)
        data = X[:n_rows], y[:n_rows], X[n_rows:]
        ours = partial(fit_and_predict, annreg.KernelClassifier(), *data)
        peer = "scikit-learn, 32 neighbours", partial(fit_and_predict, neighbour_vote(), *data)
        yield "fit, predict a quarter as many", shape(*data[:2]), ours, *peer


def cleaning():
    for size in (500, 64, 2), (5000, 1536, 10), (30_000, 384, 50), (50_000, 2, 5):
        X, truth = manifold(*size)
        y = spoil(truth, 0.1)
        peer = "cleanlab Datalab", partial(rivals.cleanlab_datalab, X, y)
        yield "cleaning", shape(X, y), partial(annreg.find_label_issues, X, y), *peer
        if X.shape[1] in (64, 384):
            peer = "edited NN, 3 neighbours", partial(rivals.edited_neighbours, X, y)
            ours = partial(annreg.LabelCleaner().fit_resample, X, y)
            yield "resampling", shape(X, y), ours, *peer


def other_tasks():
    peers = {
        "annotators": partial(task_rivals.majority_and_crowdlab, strengths=ONE_STRENGTH),
        "multilabel": partial(task_rivals.multilabel_suspicion, strengths=ONE_STRENGTH),
        "regression": partial(task_rivals.regression_suspicions, methods=["residual"]),
    }
    for size in SMALL_AND_LARGE:
        X, truth = manifold(*size)
        labels = labels_of_each_task(X, truth)
        for task, peer in peers.items():
            ours = partial(annreg.find_label_issues, X, labels[task], task=task)
            theirs = partial(peer, X, labels[task])
            yield task, shape(X, truth), ours, "cleanlab on a five-fold linear model", theirs


def follow_ups(X, y, truth, n_new):
    """What is asked of a result, which both sides already have."""
    from cleanlab.dataset import find_overlapping_classes

    (X, new), (y, new_y) = np.split(X, [-n_new]), np.split(y, [-n_new])
    found, logistic = annreg.find_label_issues(X, y), rivals.FoldedLogistic(X, y, *ONE_STRENGTH)
    rows, data = found.to_review(ROUND_ROWS), shape(X, y)
    reviewed, source = y.copy(), np.arange(len(y)) % 100
    reviewed[rows] = truth[rows]

    def our_round():
        found.with_reviews(rows, truth[rows]).to_review(ROUND_ROWS)

    def their_round():
        logistic.fit(reviewed)
        rivals.relabelled_by_cleanlab(reviewed, logistic.proba)

    def their_check():
        rivals.relabelled_by_cleanlab(new_y, fit_and_predict(neighbour_vote(), X, y, new))

    def our_overlaps():
        vars(found.posterior).pop("audit", None)  # It keeps its answers.
        found.overlapping_classes()

    yield (
        "a round of reviews",
        data,
        our_round,
        "cleanlab, refitting from its last weights",
        their_round,
    )
    peer = "cleanlab on a vote of 32 neighbours", their_check
    yield "`check` of a tenth as many", data, partial(found.check, new, new_y), *peer
    peer = "cleanlab", partial(find_overlapping_classes, labels=y, pred_probs=logistic.proba)
    yield "`overlapping_classes`", data, our_overlaps, *peer
    peer = "pandas `groupby`", lambda: pd.Series(found.error_probability).groupby(source).mean()
    yield "`by`", data, partial(found.by, source), *peer


def results():
    for n_rows, *rest in SMALL_AND_LARGE:
        X, truth = manifold(n_rows + n_rows // 10, *rest)
        yield from follow_ups(X, spoil(truth, 0.1), truth, n_rows // 10)


def embedding():
    from sentence_transformers import SentenceTransformer

    rng, words = np.random.default_rng(0), np.array(__doc__.split())
    texts = [" ".join(rng.choice(words, rng.integers(3, 15))) for _ in range(N_TEXTS)]

    def encode():
        SentenceTransformer(annreg.defaults.TEXT_MODEL).encode(texts)

    data, peer = f"{N_TEXTS:,} texts", ("sentence-transformers", encode)
    with tempfile.TemporaryDirectory() as cache:
        annreg.embed(texts, cache=cache)
        yield "`embed`", data, partial(annreg.embed, texts, cache=False), *peer
        yield "`embed`, again", data, partial(annreg.embed, texts, cache=cache), *peer


def read(path):
    workspace = Workspace(parse_memory(None), None)
    return read_data(path, None, Columns(), TextOptions(), workspace, embed=None)


def tables(folder, X, y):
    import datasets

    found, data = annreg.find_label_issues(X, y), shape(X, y)
    wide = pd.DataFrame(X).assign(label=y)
    table = pd.DataFrame({"embedding": list(X), "label": y})
    as_lines = {"orient": "records", "lines": True}
    formats = {  # What pandas reads each with, and writes it with.
        "csv": (pd.read_csv, partial(wide.to_csv, index=False)),
        "jsonl": (partial(pd.read_json, **as_lines), partial(table.to_json, **as_lines)),
        "parquet": (pd.read_parquet, table.to_parquet),
        "feather": (pd.read_feather, table.to_feather),
    }

    def matrix(reader, path):
        frame = reader(path)
        return np.stack(frame.embedding) if "embedding" in frame else frame.to_numpy()

    for suffix, (reader, writer) in formats.items():
        writer(path := folder / f"data.{suffix}")
        yield (
            f"reading {suffix}",
            data,
            partial(read, path),
            "pandas",
            partial(matrix, reader, path),
        )
        out = folder / f"out.{suffix}"
        ours = partial(write_corrected, found, read(path), out, reviewed_only=False)
        yield f"writing corrected {suffix}", data, ours, "pandas", partial(writer, out)

    def their_matrix():
        return datasets.load_from_disk(saved).with_format("numpy")[:]["embedding"]

    datasets.disable_progress_bars()
    datasets.Dataset.from_pandas(table).save_to_disk(saved := folder / "saved")
    yield "reading a Hugging Face folder", data, partial(read, saved), "datasets", their_matrix

    top = found.to_frame().nlargest(3000, "error_probability")
    peer = "pandas `to_html` of as many rows", top.to_html
    yield "report", data, partial(found.report, folder / "report.html"), *peer
    peer = "pickle", lambda: (folder / "pickled").write_bytes(pickle.dumps(found))
    yield "saving", data, partial(found.save, folder / "found"), *peer


def files():
    X, truth = manifold(100_000, 64, 10)
    with tempfile.TemporaryDirectory() as folder:
        yield from tables(Path(folder), X, spoil(truth, 0.1))


def print_comparisons(feature):
    print_header(feature.__name__, "data", "seconds", "beside", "seconds", "speed-up")
    for name, data, ours, peer, theirs in feature():
        own, other = best_of(ours)[0], best_of(theirs)[0]
        print_row(name, data, f"{own:.3g}", peer, f"{other:.3g}", f"{rounded(other / own, 2)}×")


if __name__ == "__main__":
    features = engines, classifying, cleaning, other_tasks, results, embedding, files
    parts = {each.__name__: partial(print_comparisons, each) for each in features}
    parts = {"sums": sums, **parts, "interfaces": interfaces}
    warm_up()
    for name in sys.argv[1:] or parts:
        parts[name]()
