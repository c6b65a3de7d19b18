"""Wrong labels left, beside the other cleaners: python -m benchmarks.quality [FOLDER]

Each ``.npz`` in FOLDER holds ``X``, ``y_true``, and any number of ``y_noisy_*`` labellings. Without
a folder, it runs on small, tabular, imbalanced and overlapping sets that need no download.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.linear_model import Ridge
from sklearn.metrics import average_precision_score, roc_auc_score

import annreg
from benchmarks import rivals
from benchmarks.measuring import print_header, print_row
from benchmarks.synthetic import clusters, spoil

RIVALS = {
    "Datalab": rivals.cleanlab_datalab,
    "logistic": rivals.cleanlab_logistic,
    "edited-NN": rivals.edited_neighbours,
    "paper": rivals.papers_rule,
}


def stored_cases(folder):
    for path in sorted(folder.glob("*.npz")):
        stored = np.load(path)
        X, truth = stored["X"].astype(np.float32), stored["y_true"].astype(int)
        noisy = [name for name in stored if name.startswith("y_noisy_")]
        for name in noisy:
            yield f"{path.stem}/{name.removeprefix('y_noisy_')}", X, stored[name].astype(int), truth
        if len(noisy) > 1:
            yield f"{path.stem}/clean", X, truth, truth


def other_cases():
    table, classes = datasets.make_classification(
        5000, 20, n_informative=8, n_classes=4, weights=[0.7, 0.2, 0.07],
        class_sep=1.5, flip_y=0, random_state=1
    )  # fmt: skip
    sets = {
        "digits": datasets.load_digits(return_X_y=True),
        "wine": datasets.load_wine(return_X_y=True),
        "breast cancer": datasets.load_breast_cancer(return_X_y=True),
        "moons": datasets.make_moons(3000, noise=0.25, random_state=1),
        "imbalanced table": (table * np.geomspace(0.01, 1000, 20), classes),
        "overlapping": clusters(4000, 10, 5, separation=0.7),
    }
    for name, (X, truth) in sets.items():
        yield f"{name}/uniform15", X, spoil(truth, 0.15), truth
        yield f"{name}/clean", X, truth, truth


def cell(scores, cleaned, y, truth):
    """Average precision of the best ranking, and the percentage of labels left wrong."""
    wrong, left = y != truth, 100 * np.mean(cleaned != truth)
    if not wrong.any():
        return f"{left:.2f}", left
    return (
        f"{max(average_precision_score(wrong, score) for score in scores):.3f} / {left:.2f}",
        left,
    )


def calibration(probability, wrong):
    """Mean probability, share wrong and share of the rows, in ten equal bins."""
    bins = np.minimum(probability * 10, 9).astype(int)
    counts = np.bincount(bins)
    said, true = (
        np.bincount(bins, values)[counts > 0] / counts[counts > 0]
        for values in (probability, wrong)
    )
    return said, true, counts[counts > 0] / len(bins)


def trained_accuracy(X, y, truth):
    """A ridge classifier on a quarter of the rows (5,000 at most), tested on the rest."""
    order = np.random.default_rng(0).permutation(len(y))
    train, test = np.split(order, [min(len(y) // 4, 5000)])
    X = (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-9)
    found = annreg.find_label_issues(X[train], y[train])
    given, cleaned = (labels[:, None] == found.classes for labels in (y[train], found.labels))
    predictions = (
        Ridge(10).fit(X[train], target * 1.0).predict(X[test])
        for target in (given, cleaned, found.soft_labels)
    )
    return " / ".join(
        f"{100 * np.mean(found.classes[p.argmax(axis=1)] == truth[test]):.1f}" for p in predictions
    )


def outliers(path):
    stored, rng = np.load(path), np.random.default_rng(0)
    strangers = rng.permutation(stored["X_oos"])[: len(stored["X"]) // 49]
    X = np.vstack([stored["X"], strangers]).astype(np.float32)
    y = np.concatenate([stored["y_true"], rng.choice(stored["y_true"], len(strangers))])
    is_stranger = np.arange(len(y)) >= len(stored["X"])
    ours = roc_auc_score(is_stranger, annreg.find_label_issues(X, y).outlier_score)
    theirs = roc_auc_score(is_stranger, -rivals.datalab(X, y, "outlier")["outlier_score"])
    print(f"{path.stem} with 2% out of scope: outlier ROC AUC {ours:.4f}, cleanlab {theirs:.4f}")


def main():
    import matplotlib.pyplot as plt

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--plot", default="calibration.png")
    parser.add_argument("--rivals", nargs="*", choices=RIVALS, default=list(RIVALS))
    arguments = parser.parse_args()
    figure, axes = plt.subplots(figsize=(7, 4.2), layout="constrained")
    ratios, details = [], []
    print_header("case", "% wrong", "annreg", *arguments.rivals, "annreg ÷ best rival")
    for name, X, y, truth in stored_cases(arguments.folder) if arguments.folder else other_cases():
        found = annreg.find_label_issues(X, y)
        outcomes = [
            ([found.error_probability], found.labels),
            *(RIVALS[rival](X, y) for rival in arguments.rivals),
        ]
        cells, left = zip(*(cell(*outcome, y, truth) for outcome in outcomes), strict=True)
        wrong, best = y != truth, min(left[1:], default=0)
        print_row(
            name, f"{100 * wrong.mean():.1f}", *cells, f"{left[0] / best:.2f}" if best else ""
        )
        if wrong.any():
            ratios.append(left[0] / best if best else np.nan)
            said, true, share = calibration(found.error_probability, wrong)
            axes.plot(said, true, ".-", label=name)
            other = "approx" if found.posterior.method == "exact" else "exact"
            agree = np.mean(annreg.find_label_issues(X, y, method=other).is_issue == found.is_issue)
            rate = f"{100 * found.noise_rate:.1f} / {100 * wrong.mean():.1f}"
            details.append(
                (
                    name,
                    rate,
                    f"{share @ abs(said - true):.3f}",
                    f"{agree:.2%}",
                    trained_accuracy(X, y, truth),
                )
            )
    print(
        f"\nGeometric mean of the ratio over the noisy cases: {np.exp(np.log(ratios).mean()):.2f}"
    )

    print_header(
        "case", "noise %: estimated / true", "calibration error", "approx and exact flags agree",
        "test accuracy: given / cleaned / soft",
    )  # fmt: skip
    for row in details:
        print_row(*row)
    for path in sorted(arguments.folder.glob("*.npz")) if arguments.folder else []:
        if "X_oos" in np.load(path):
            outliers(path)
    axes.axline((0, 0), slope=1, color="gray", linestyle=":")
    axes.set(xlabel="error_probability", ylabel="share of labels that are wrong")
    figure.legend(fontsize="small", loc="outside right center")
    figure.savefig(arguments.plot, dpi=110)


if __name__ == "__main__":
    main()
