"""True against reported error of "approx" with all defaults: python -m benchmarks.accuracy FILE ...

Each FILE is an ``.npz`` with ``X`` and ``y_true``. The true error is taken on 4,000 rows.
"""

import sys
from pathlib import Path

import numpy as np

import annreg
from benchmarks.measuring import errors, print_header, print_row, reference_posterior

if __name__ == "__main__":
    print_header("set", "rows", "mean error", "p99 error", "reported mean, with its interval")
    for path in map(Path, sys.argv[1:]):
        stored, rng = np.load(path), np.random.default_rng(1)
        labels = stored["y_true"]
        for name, order in (
            ("shuffled", rng.permutation(len(labels))),
            ("by class", np.argsort(labels)),
        ):
            X, y = stored["X"][order].astype(np.float32), labels[order]
            post = annreg.loo_posterior(X, y, method="approx")
            rows = rng.choice(len(y), min(len(y), 4000), replace=False)
            mean, p99 = errors(post.proba[rows], reference_posterior(X, y, rows, post.sigma))
            low, high = post.accuracy.mean_error_interval
            reported = f"{post.accuracy.mean_error:.4f} ({low:.4f} to {high:.4f})"
            print_row(path.stem, name, f"{mean:.4f}", f"{p99:.2f}", reported)
