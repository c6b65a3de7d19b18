"""`annreg demo`: spoil known labels, clean them, and review a few."""

from argparse import Namespace

import numpy as np

from annreg.api import find_label_issues
from annreg.cli.exit_codes import DONE
from annreg.files.output_paths import check_output_paths

SLIP_RATE = 0.05  # Random slips, which the neighbours reveal.
# A rule calls the inkiest digits 8. Its errors vouch for each other, so they need reviews.
RULE_FRACTION, RULE_LABEL = 0.2, 8
N_ROUNDS, ROUND_ROWS = 3, 40  # A few minutes of a person's time.


def _spoiled(X: np.ndarray, truth: np.ndarray) -> np.ndarray:
    rng, n_classes = np.random.default_rng(0), truth.max() + 1
    other = (truth + rng.integers(1, n_classes, len(truth))) % n_classes
    slipped = np.where(rng.random(len(truth)) < SLIP_RATE, other, truth)
    ink = X.sum(axis=1)
    return np.where(ink > np.quantile(ink, 1 - RULE_FRACTION), RULE_LABEL, slipped)


def demo(arguments: Namespace) -> int:
    from sklearn.datasets import load_digits

    check_output_paths(None, [arguments.report], [])
    X, truth = load_digits(return_X_y=True)
    y = _spoiled(X, truth)
    print(
        f"{len(y):,} handwritten digits, with labels spoiled on purpose: {SLIP_RATE:.0%} at "
        f"random, and a rule\ncalls the {RULE_FRACTION:.0%} with the most ink {RULE_LABEL}. "
        f"In all, {np.mean(y != truth):.1%} are wrong.\n"
    )
    found = find_label_issues(X, y)
    print(f"Cleaning alone: {found}\n")
    stages = {"before cleaning": y, "after cleaning alone": found.labels}
    for _ in range(N_ROUNDS):
        rows = found.to_review(ROUND_ROWS)
        found = found.with_reviews(rows, truth[rows])
        stages[f"after {found.is_reviewed.sum()} reviews"] = found.labels
    print(f"With reviews, answered from the true labels: {found}\n\nWrong labels")
    width = max(map(len, stages))
    for stage, labels in stages.items():
        print(f"  {stage:{width}}  {np.sum(labels != truth):3}")
    if arguments.report:
        print("Wrote", found.report(arguments.report))
    return DONE
