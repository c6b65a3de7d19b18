"""Figures 1 and 2 of the paper: two Gaussian classes before and after regularization.

The paper gives no parameters for its panels, so these are chosen to show the same range of overlap.
"""

import matplotlib.pyplot as plt
import numpy as np

import annreg

ROWS_PER_CLASS = 60
FIGURES = {1: [(4, 1, 1), (2, 1, 1)], 2: [(3, 0.6, 2), (0.5, 0.5, 2.5)]}  # gap and two spreads

rng = np.random.default_rng(0)
y = np.repeat([0, 1], ROWS_PER_CLASS)
for number, panels in FIGURES.items():
    figure, all_axes = plt.subplots(len(panels), figsize=(7, 6), layout="constrained")
    for axes, (gap, *spreads) in zip(all_axes, panels, strict=True):
        X = rng.normal(gap * y, np.take(spreads, y))[:, None]
        post = annreg.loo_posterior(X, y, sigma="paper")
        grid = np.linspace(X.min(), X.max(), 300)[:, None]
        axes.plot(grid, annreg.KernelClassifier(sigma=post.sigma).fit(X, y).predict_proba(grid))
        for label, (before, after, name) in enumerate([("v", "o", "I"), ("^", "x", "II")]):
            own, style = y == label, {"color": f"C{label}", "fillstyle": "none"}
            axes.plot(X[own], 1.2 * y[own] - 0.1, before, label=f"class {name}, given", **style)
            axes.plot(
                X[own], post.proba[own, 1], after, label=f"class {name}, regularized", **style
            )
        axes.set(xlabel="x", ylabel="probability")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    figure.savefig(f"figure-{number}.png")
