"""The public sets with noisy labels, and what the quality benchmarks share.

A case "set/noise" is ``X``, ``y_noisy_<noise>`` and ``y_true`` in ``<set>.npz``.
"""

import argparse
from pathlib import Path

import numpy as np
from joblib import Memory

CLEAN = "clean"  # in place of a noise: y_true itself
INJECTED_NOISE = (
    "banking77/uniform10",
    "banking77/pair20",
    "clinc150/uniform10",
    "clinc150/pair20",
)
REAL_NOISE = ("cifar10n/aggre", "cifar10n/random1", "cifar10n/worst", "noisyag/mid", "trec/rules")
SMALL_REAL_NOISE = ("hausa/distant", "sms/rules", "noisyag_votes/single")


def stored_cases(folder, names, max_rows=None):
    """The name, features, given labels and true labels of each case."""
    for name in names:
        dataset, noise = name.split("/")
        with np.load(folder / f"{dataset}.npz") as stored:
            keys = "X", "y_true" if noise == CLEAN else f"y_noisy_{noise}", "y_true"
            X, y, truth = (stored[key][:max_rows] for key in keys)
        yield name, X.astype(np.float32), y.astype(int), truth.astype(int)


def percent_wrong(labels, truth):
    return 100 * np.mean(labels != truth, axis=-1)


def argument_parser(description, plot):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--plot", default=plot, help="the picture to write")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the rivals' results")
    return parser


def cached(rival, folder):
    """The rivals are deterministic and slow. Without a folder, nothing is kept."""
    return Memory(folder, verbose=0).cache(rival)
