"""Several annotators, several labels a row, and numeric targets, beside cleanlab.

python -m benchmarks.tasks quality FOLDER [CACHE]   # the sets that benchmarks/task_cases.py reads
python -m benchmarks.tasks speed X.npy y.npy        # each task beside one class a row
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import scipy.sparse
from scipy.stats import gmean
from sklearn.metrics import average_precision_score

import annreg
from benchmarks import task_cases, task_rivals
from benchmarks.cases import cached, percent_wrong
from benchmarks.measuring import print_header, print_row, timed, warm_up
from benchmarks.synthetic import spoil

SEEDS = range(3)
N_ANNOTATORS, ANSWERS_PER_ROW, SECOND_LABELS = 1000, 3, 0.3


def _means(measure, cases, folder):
    """For each case, over the seeds."""
    results = defaultdict(list)
    for seed in SEEDS:
        for name, *case in cases(folder, seed):
            results[name].append(measure(*case, np.random.default_rng(seed)))
    return {name: np.mean(each, axis=0) for name, each in results.items()}


def annotators(folder, cache):
    def measure(X, votes, truth, rng):
        majority, theirs, _ = cached(task_rivals.majority_and_crowdlab, cache)(X, votes)
        found = annreg.find_label_issues(X, votes, task="annotators")
        wrong = percent_wrong(np.array([majority, theirs, found.labels]), truth)
        return *wrong, 100 * found.error_probability.mean()

    print_header("% wrong", "majority", "CROWDLAB", "annreg", "its own estimate", "÷ CROWDLAB")
    for cases in task_cases.real_crowds, task_cases.other_crowds:
        results = _means(measure, cases, folder)
        for name, each in results.items():
            print_row(name, *(f"{value:.1f}" for value in each), f"{each[2] / each[1]:.2f}")
        ratio = gmean([each[2] / each[1] for each in results.values()])
        print_row("geometric mean", "", "", "", "", f"{ratio:.2f}")


def multilabel(folder, cache):
    def measure(X, truth, rng):
        marks = task_cases.spoil_sets(truth, rng)
        found, clean = (annreg.find_label_issues(X, y, task="multilabel") for y in (marks, truth))
        scores = cached(task_rivals.multilabel_suspicion, cache)(X, marks), found.error_probability
        is_wrong = [(each != truth).any(axis=1) for each in (marks, found.labels, clean.labels)]
        precisions = [average_precision_score(is_wrong[0], each) for each in scores]
        return *precisions, *(100 * np.mean(is_wrong, axis=1))

    print_header("set", "AP: cleanlab", "annreg", "% of rows wrong: given", "after", "if clean")
    for name, each in _means(measure, task_cases.label_sets, folder).items():
        print_row(name, *(f"{v:.3f}" for v in each[:2]), *(f"{v:.1f}" for v in each[2:]))


def regression(folder, cache):
    def measure(X, truth, rng):
        y = task_cases.spoil_numbers(truth, rng)
        found, clean = (annreg.find_label_issues(X, each, task="regression") for each in (y, truth))
        scores = *cached(task_rivals.regression_suspicions, cache)(X, y), found.error_probability
        *theirs, own = (average_precision_score(y != truth, each) for each in scores)
        error_left = np.std(found.labels - truth) / np.std(y - truth)
        return max(theirs), own, error_left, 100 * clean.is_issue.mean()

    print_header("set", "AP: cleanlab", "annreg", "RMS error left", "% flagged if clean")
    for name, each in _means(measure, task_cases.measurements, folder).items():
        print_row(name, *(f"{v:.3f}" for v in each[:2]), *(f"{v:.2f}" for v in each[2:]))


def quality(folder, cache=None, only=None):
    for table in annotators, multilabel, regression:
        if only in (None, table.__name__):
            table(Path(folder), cache)


def targets_of_each_task(truth):
    """They follow the classes, so that each task's sums are about as hard."""
    rng, rows, n_classes = np.random.default_rng(0), np.arange(len(truth)), truth.max() + 1
    yield "classes", spoil(truth, 0.1)
    row = np.repeat(rows, ANSWERS_PER_ROW)
    annotator = rng.integers(N_ANNOTATORS, size=len(row))
    yield "annotators", {"row": row, "annotator": annotator, "label": spoil(truth[row], 0.3)}
    has_second = rng.random(len(rows)) < SECOND_LABELS
    places = (
        np.append(rows, rows[has_second]),
        np.append(spoil(truth, 0.1), (truth[has_second] + 1) % n_classes),
    )
    yield "multilabel", scipy.sparse.csr_array((np.ones(len(places[0]), bool), places))
    values = rng.normal(size=n_classes)[truth] + 0.3 * rng.normal(size=len(rows))
    yield "regression", task_cases.spoil_numbers(values, rng)


def speed(features, labels):
    X, truth = np.load(features), np.load(labels).astype(int)
    for task, y in targets_of_each_task(truth[:20_000]):  # Compiling is not timed.
        annreg.find_label_issues(X[:20_000], y, task=task, method="approx")
    print_header("task", "seconds", "÷ classes", "mean error of the sums")
    times = {}
    for task, y in targets_of_each_task(truth):
        times[task], found = timed(annreg.find_label_issues, X, y, task=task)
        error, ratio = found.posterior.accuracy.mean_error, times[task] / times["classes"]
        print_row(task, f"{times[task]:.1f}", f"{ratio:.2f}", f"{error:.3f}")
        del found


if __name__ == "__main__":
    warm_up()
    {"quality": quality, "speed": speed}[sys.argv[1]](*sys.argv[2:])
