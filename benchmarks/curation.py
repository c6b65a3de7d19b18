"""Checking new rows, and a curator's questions beside cleanlab's Datalab.

python -m benchmarks.curation quality FOLDER      # the sets that benchmarks/cases.py describes
python -m benchmarks.curation speed FOLDER        # cifar10n's 50,000 rows, job included
python -m benchmarks.curation check X.npy y.npy   # 10,000 new rows against all the others
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

import annreg
from benchmarks import cases
from benchmarks.measuring import print_header, print_row, timed, warm_up
from benchmarks.rivals import datalab
from benchmarks.synthetic import spoil

BATCH_ROWS, LARGE_BATCH_ROWS, N_COPIES, JITTER = 2000, 10_000, 200, 0.02
DRIFT_ROWS, N_ORDERS, SIGNIFICANCE = 3000, 20, 0.05
VALUED_ROWS, PAIR_BYTES = 30_000, 16  # Datalab values rows in two float64 tables of rows × rows.
QUESTIONS = {"outlier": "is_outlier", "data_valuation": "data_value", "non_iid": "order_p_value"}


def shuffled_case(folder, name):
    _, X, y, truth = next(cases.stored_cases(folder, [name]))
    order = np.random.default_rng(0).permutation(len(y))
    return X[order], y[order], truth[order]


def ranking(is_wanted, scores):
    return (
        f"{roc_auc_score(is_wanted, scores):.4f} / {average_precision_score(is_wanted, scores):.3f}"
    )


def new_rows(folder):
    print_header(
        "new rows", "AP: full run", "check", "% wrong: given", "full run", "check", "copies found"
    )
    for name in "banking77/uniform10", "banking77/pair20", "cifar10n/aggre", "noisyag/mid":
        X, y, truth = shuffled_case(folder, name)
        new, old = slice(BATCH_ROWS), slice(BATCH_ROWS, None)
        full, fitted = annreg.find_label_issues(X, y), annreg.find_label_issues(X[old], y[old])
        batch, is_wrong = fitted.check(X[new], y[new]), (y != truth)[new]
        noise = JITTER * X.std() * np.random.default_rng(0).normal(size=X[:N_COPIES].shape)
        n_found = np.sum(fitted.check(X[old][:N_COPIES] + noise).duplicate_of >= 0)
        print_row(
            name,
            *(
                f"{average_precision_score(is_wrong, each.error_probability[new]):.3f}"
                for each in (full, batch)
            ),
            *(
                f"{cases.percent_wrong(each[new], truth[new]):.1f}"
                for each in (y, full.labels, batch.labels)
            ),
            f"{n_found} of {N_COPIES}",
        )


def outliers_and_value(folder):
    print_header("AUROC / AP", "Datalab", "annreg")
    with np.load(folder / "clinc150.npz") as stored:
        inside, truth, outside = stored["X"], stored["y_true"], stored["X_oos"]
    for n_outside in len(outside), 200:
        X = np.vstack([inside, outside[:n_outside]]).astype(np.float32)
        y = np.append(truth, np.random.default_rng(0).choice(truth, n_outside))
        is_outside = np.arange(len(y)) >= len(truth)
        found = annreg.find_label_issues(X, y)
        theirs = datalab(X, y, "outlier").get_issues("outlier")
        title = f"{n_outside:,} out-of-scope rows in clinc150"
        print_row(
            title,
            *(ranking(is_outside, each) for each in (-theirs.outlier_score, found.outlier_score)),
        )
        flags = theirs.is_outlier_issue, found.is_outlier
        print_row("F1 of their flags", *(f"{f1_score(is_outside, each):.2f}" for each in flags))
    for name in "banking77/uniform10", "clinc150/pair20", "noisyag/mid":
        X, y, truth = shuffled_case(folder, name)
        theirs = datalab(X, y, "data_valuation").get_issues("data_valuation").data_valuation_score
        values = theirs, annreg.find_label_issues(X, y).data_value
        print_row(
            f"wrong labels of {name}, by low value",
            *(ranking(y != truth, -each) for each in values),
        )


def drift(folder):
    print_header(f"orders of {N_ORDERS} with p < {SIGNIFICANCE}", "Datalab", "annreg")
    X, _, y = (each[:DRIFT_ROWS] for each in shuffled_case(folder, "banking77/clean"))
    trend = X @ np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[2][0]
    orders = {
        "shuffled": lambda rng: rng.random(len(y)),
        "slight drift": lambda rng: trend / trend.std() + 6 * rng.normal(size=len(y)),
        "drift": lambda rng: trend / trend.std() + 3 * rng.normal(size=len(y)),
        "a twentieth in runs of one class": lambda rng: np.where(
            rng.random(len(y)) < 0.05, rng.random(y.max() + 1)[y], rng.random(len(y))
        ),
    }
    for name, sort_key in orders.items():
        p_values = []
        for seed in range(N_ORDERS):
            rows = np.argsort(sort_key(np.random.default_rng(seed)))
            theirs = datalab(X[rows], y[rows], "non_iid").get_info("non_iid")["p-value"]
            p_values.append((theirs, annreg.find_label_issues(X[rows], y[rows]).order_p_value))
        print_row(name, *np.sum(np.array(p_values) < SIGNIFICANCE, axis=0))


def quality(folder):
    for table in new_rows, outliers_and_value, drift:
        table(Path(folder))


def speed(folder):
    X, y, _ = shuffled_case(Path(folder), "cifar10n/aggre")
    datalab(X[:500], y[:500], "outlier")  # Its imports are not timed.
    print_header("question", "rows", "Datalab, s", "annreg, s", "speed-up")

    def ask(name, n_rows):
        return getattr(annreg.find_label_issues(X[:n_rows], y[:n_rows]), name)

    for issue_type, name in QUESTIONS.items():
        sizes = [len(y)] if name != "data_value" else [VALUED_ROWS, len(y)]
        for n_rows in sizes:
            own = timed(ask, name, n_rows)[0]
            if name == "data_value" and n_rows > VALUED_ROWS:
                theirs, ratio = f"needs {PAIR_BYTES * n_rows**2 / 1e9:.0f} GB", ""
            else:
                seconds = timed(datalab, X[:n_rows], y[:n_rows], issue_type)[0]
                theirs, ratio = f"{seconds:.1f}", f"{seconds / own:.1f}×"
            print_row(f"`{name}`", f"{n_rows:,}", theirs, f"{own:.1f}", ratio)


def check(features, labels):
    X, y = np.load(features), spoil(np.load(labels).astype(int), 0.1)
    is_new = np.random.default_rng(0).permutation(len(y)) < LARGE_BATCH_ROWS
    new, X, y = (X[is_new], y[is_new]), X[~is_new], y[~is_new]
    job, found = timed(annreg.find_label_issues, X, y)
    with tempfile.TemporaryDirectory() as folder:
        found.save(path := Path(folder) / "saved")
        loading, found = timed(annreg.load, path, X=X)
    steps = loading, timed(found.check, *new)[0], timed(found.check, *new)[0]
    print_header("reference", "its job, s", "`load`", "first `check`", "each later one")
    print_row(
        Path(features).stem, f"{job:.1f}", *(f"{each:.2f} ({each / job:.1%})" for each in steps)
    )


if __name__ == "__main__":
    warm_up()
    {"quality": quality, "speed": speed, "check": check}[sys.argv[1]](*sys.argv[2:])
