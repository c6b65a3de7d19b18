"""Wrong labels left, beside the other cleaners: python -m benchmarks.quality [FOLDER]

FOLDER holds the sets that benchmarks/cases.py names. Without a folder, it runs on small, tabular,
imbalanced and overlapping sets that need no download.
"""

from pathlib import Path

import numpy as np
from scipy.stats import gmean
from sklearn import datasets
from sklearn.linear_model import Ridge
from sklearn.metrics import average_precision_score

import annreg
from benchmarks import cases, rivals
from benchmarks.measuring import print_header, print_row
from benchmarks.synthetic import clean_but_hard, clusters, spoil

RIVALS = {
    "Datalab": rivals.cleanlab_datalab,
    "logistic": rivals.cleanlab_logistic,
    "edited-NN": rivals.edited_neighbours,
    "paper": rivals.papers_rule,
}
CLEAN_CASES = tuple(f"{name}/{cases.CLEAN}" for name in ("banking77", "clinc150", "cifar10n"))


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
    wrong, left = y != truth, cases.percent_wrong(cleaned, truth)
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


def details(found, X, y, truth):
    wrong = y != truth
    said, true, share = calibration(found.error_probability, wrong)
    other = "approx" if found.posterior.method == "exact" else "exact"
    agree = np.mean(annreg.find_label_issues(X, y, method=other).is_issue == found.is_issue)
    rate = f"{100 * found.noise_rate:.1f} / {100 * wrong.mean():.1f}"
    return rate, f"{share @ abs(said - true):.3f}", f"{agree:.2%}", trained_accuracy(X, y, truth)


def print_means(ratios, title):
    groups = {
        "all noisy cases": ratios,
        "injected noise": cases.INJECTED_NOISE,
        "real noise": cases.REAL_NOISE,
    }
    print_header("geometric mean", title)
    for group, names in groups.items():
        if set(names) <= set(ratios):
            print_row(group, f"{gmean([ratios[name] for name in names]):.2f}")


def print_clean_but_hard():
    print_header("clean set", "% of rows changed", "largest loss of a class, %")
    for name, (X, y) in clean_but_hard().items():
        changed = annreg.find_label_issues(X, y).labels != y
        loss = max(changed[y == label].mean() for label in np.unique(y))
        print_row(name, f"{100 * changed.mean():.2f}", f"{100 * loss:.1f}")


def plot(curves, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(7, 4.2), layout="constrained")
    for name, (said, true, _) in curves.items():
        axes.plot(said, true, ".-", label=name)
    axes.axline((0, 0), slope=1, color="gray", linestyle=":")
    axes.set(xlabel="error_probability", ylabel="share of labels that are wrong")
    figure.legend(fontsize="small", loc="outside right center")
    figure.savefig(path, dpi=110)


def main():
    parser = cases.argument_parser(__doc__, plot="calibration.png")
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--rivals", nargs="*", choices=RIVALS, default=list(RIVALS))
    arguments = parser.parse_args()
    folder, stored = arguments.folder, cases.INJECTED_NOISE + cases.REAL_NOISE + CLEAN_CASES
    cleaners = [cases.cached(RIVALS[rival], arguments.cache) for rival in arguments.rivals]
    ratio_title = "annreg ÷ best rival" if cleaners else "annreg ÷ given"
    ratios, curves, detail_rows = {}, {}, []
    print_header("case", "% wrong", "annreg", *arguments.rivals, ratio_title)
    for name, X, y, truth in cases.stored_cases(folder, stored) if folder else other_cases():
        found = annreg.find_label_issues(X, y)
        outcomes = [([found.error_probability], found.labels), *(clean(X, y) for clean in cleaners)]
        cells, left = zip(*(cell(*outcome, y, truth) for outcome in outcomes), strict=True)
        given = cases.percent_wrong(y, truth)
        best = min(left[1:], default=given)
        print_row(name, f"{given:.1f}", *cells, f"{left[0] / best:.2f}" if best else "")
        if given:
            if best:
                ratios[name] = left[0] / best
            curves[name] = calibration(found.error_probability, y != truth)
            detail_rows.append((name, *details(found, X, y, truth)))
    print_means(ratios, ratio_title)

    print_header(
        "case", "noise %: estimated / true", "calibration error", "approx and exact flags agree",
        "test accuracy: given / cleaned / soft",
    )  # fmt: skip
    for row in detail_rows:
        print_row(*row)
    plot(curves, arguments.plot)
    print_clean_but_hard()


if __name__ == "__main__":
    main()
