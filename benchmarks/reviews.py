"""Wrong labels left after a few reviews, beside cleanlab: python -m benchmarks.reviews FOLDER

FOLDER holds the sets that benchmarks/cases.py names. Reviews are answered from the true labels.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.stats import binomtest, gmean

import annreg
from benchmarks import cases, rivals
from benchmarks.cases import percent_wrong
from benchmarks.measuring import print_header, print_row
from benchmarks.synthetic import spoil

MAX_ROWS = 12_000
N_ROUNDS, MIN_BUDGET, ROWS_PER_REVIEW = 4, 100, 50
MISTAKE_RATE = 0.1  # of a careless reviewer
SUSPECT_SHARE = 0.03


def round_size(n_rows):
    return max(MIN_BUDGET, n_rows // ROWS_PER_REVIEW) // N_ROUNDS


def careless_answers(truth, seed):
    return spoil(truth, MISTAKE_RATE, seed)


def annreg_rounds(found, answers, truth):
    """The % wrong before the first round and after each, and the last result."""
    left = [percent_wrong(found.labels, truth)]
    for _ in range(N_ROUNDS):
        rows = found.to_review(round_size(len(truth)))
        found = found.with_reviews(rows, answers[rows])
        left.append(percent_wrong(found.labels, truth))
    return left, found


def cleanlab_rounds(X, y, answers, truth, cache):
    """The same curve. At each round, the truth chooses the best way to use cleanlab."""
    rival = cases.cached(rivals.cleanlab_with_reviews, cache)
    alone, rounds = rival(X, y, answers, N_ROUNDS, round_size(len(y)))
    return np.append(percent_wrong(alone, truth), percent_wrong(rounds, truth).min(axis=1))


def suspects_ratio(found, truth):
    """Wrong labels after learning from the most suspect rows, over those after correcting them."""
    rows = found.ranking()[: round(SUSPECT_SHARE * len(truth))]
    corrected = found.labels.copy()
    corrected[rows] = truth[rows]
    learnt = found.with_reviews(rows, truth[rows]).labels
    return percent_wrong(learnt, truth) / percent_wrong(corrected, truth)


def interval_quality(reviewed, true_rate):
    """Coverage, width over that of a random sample of the whole budget, and relative error."""
    budget = np.count_nonzero(reviewed.is_reviewed)
    plain = binomtest(round(true_rate * budget), budget).proportion_ci(method="wilson")
    low, high = reviewed.noise_rate_interval or (np.nan, np.nan)
    error = abs(reviewed.noise_rate / true_rate - 1)
    return low <= true_rate <= high, (high - low) / (plain.high - plain.low), error


@dataclass
class Outcome:
    """One case. The curves are % wrong by round; annreg's arrays have a row for each seed."""

    given: float
    reviews_spent: np.ndarray
    cleanlab: np.ndarray
    careless_cleanlab: np.ndarray
    annreg: np.ndarray
    careless_annreg: np.ndarray
    intervals: np.ndarray
    suspects: np.ndarray


def run_case(X, y, truth, seeds, cache):
    runs = []
    for seed in seeds:
        found = annreg.find_label_issues(X, y, random_state=seed)
        curve, reviewed = annreg_rounds(found, truth, truth)
        careless_curve, _ = annreg_rounds(found, careless_answers(truth, seed), truth)
        interval = interval_quality(reviewed, np.mean(y != truth))
        runs.append((curve, careless_curve, interval, suspects_ratio(found, truth)))
    return Outcome(
        percent_wrong(y, truth),
        round_size(len(y)) * np.arange(N_ROUNDS + 1),
        cleanlab_rounds(X, y, truth, truth, cache),
        cleanlab_rounds(X, y, careless_answers(truth, seeds[0]), truth, cache),
        *map(np.array, zip(*runs, strict=True)),
    )


def print_labels_left(outcomes):
    stages = "alone", "with reviews", f"{MISTAKE_RATE:.0%} answered wrongly"
    print_header("case", "reviews", "% wrong", *(f"{stage}: cleanlab / annreg" for stage in stages))
    table = []
    for name, case in outcomes.items():
        ours, careless = case.annreg.mean(axis=0), case.careless_annreg.mean(axis=0)
        pairs = [
            (case.cleanlab[0], ours[0]),
            (case.cleanlab[-1], ours[-1]),
            (case.careless_cleanlab[-1], careless[-1]),
        ]
        cells = (f"{theirs:.2f} / {own:.2f}" for theirs, own in pairs)
        print_row(name, case.reviews_spent[-1], f"{case.given:.1f}", *cells)
        table.append(pairs)
    theirs, own = gmean(table).T
    for title, ratios in ("cleanlab", own / theirs), ("annreg alone", own / own[0]):
        print_row(f"annreg ÷ {title}, geometric mean", "", "", *(f"{r:.2f}" for r in ratios))


def print_intervals(outcomes):
    print_header(
        "case", "interval covers", "median width ÷ a random sample's", "mean error of `noise_rate`"
    )
    intervals = {name: case.intervals for name, case in outcomes.items()}
    for name, runs in (intervals | {"all": np.vstack(list(intervals.values()))}).items():
        covers, width, error = runs.T
        coverage = f"{covers.sum():.0f} of {len(covers)}"
        print_row(name, coverage, f"{np.median(width):.2f}", f"{error.mean():.0%}")


def print_suspects(ratios):
    print_header(f"most suspect {SUSPECT_SHARE:.0%} reviewed", "learnt ÷ corrected", "worst seed")
    for name, by_seed in ratios.items():
        print_row(name, f"{gmean(by_seed):.2f}", f"{max(by_seed):.2f}")


def plot(outcomes, path):
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(2, len(outcomes) // 2, figsize=(9, 4.4), layout="constrained")
    for axes, (name, case) in zip(panels.flat, outcomes.items(), strict=True):
        spent = case.reviews_spent
        axes.plot(spent, case.annreg.mean(axis=0), "o-", markersize=4, label="annreg")
        axes.fill_between(spent, case.annreg.min(axis=0), case.annreg.max(axis=0), alpha=0.2)
        axes.plot(spent, case.cleanlab, "s--", markersize=4, label="cleanlab")
        axes.set(xticks=spent[::2], ylim=(0, 1.1 * axes.get_ylim()[1]))
        axes.set_title(name, fontsize="medium")
    panels.flat[0].legend(frameon=False, loc="lower left")
    figure.supxlabel("reviews spent", fontsize="medium")
    figure.supylabel("% of labels left wrong", fontsize="medium")
    figure.savefig(path, dpi=90)


def main():
    parser = cases.argument_parser(__doc__, plot="reviews.png")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    folder, seeds = arguments.folder, arguments.seeds
    real_noise = cases.stored_cases(folder, cases.REAL_NOISE + cases.SMALL_REAL_NOISE, MAX_ROWS)
    outcomes = {name: run_case(*data, seeds, arguments.cache) for name, *data in real_noise}
    print_labels_left(outcomes)
    print_intervals(outcomes)
    plot(outcomes, arguments.plot)

    ratios = {name: case.suspects for name, case in outcomes.items()}
    for name, X, y, truth in cases.stored_cases(folder, cases.INJECTED_NOISE):
        results = (annreg.find_label_issues(X, y, random_state=seed) for seed in seeds)
        ratios[name] = [suspects_ratio(found, truth) for found in results]
    print_suspects(ratios)


if __name__ == "__main__":
    main()
