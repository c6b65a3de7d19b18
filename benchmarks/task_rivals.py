"""cleanlab on the other kinds of label, with five-fold linear models."""

import warnings

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from threadpoolctl import threadpool_limits

FOLDS = KFold(5, shuffle=True, random_state=0)
STRENGTHS = 1, 10, 100  # for rows of unit length; the one that best predicts the labels is taken


def _best_probabilities(make_model, X, y, loss, strengths):
    X = X - X.mean(axis=0)
    X = X / np.sqrt(np.mean(np.sum(X**2, axis=1)))
    # NumPy's and SciPy's threads would take turns on every small step.
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        trials = [
            cross_val_predict(make_model(each), X, y, cv=FOLDS, method="predict_proba")
            for each in strengths
        ]
    return min(trials, key=loss)


def _logistic(strength):
    return LogisticRegression(C=strength, max_iter=300)


def majority_and_crowdlab(X, votes, strengths=STRENGTHS):
    from cleanlab import multiannotator

    frame = pd.DataFrame(votes)
    with warnings.catch_warnings(action="ignore"):
        majority = multiannotator.get_majority_vote_label(frame)

        def loss(proba):
            return -np.log(proba[np.arange(len(X)), majority] + 1e-9).sum()

        proba = _best_probabilities(_logistic, X, majority, loss, strengths)
        found = multiannotator.get_label_quality_multiannotator(frame, proba, verbose=False)
    quality = found["label_quality"]
    return (
        majority,
        quality.consensus_label.to_numpy(),
        1 - quality.consensus_quality_score.to_numpy(),
    )


def multilabel_suspicion(X, marks, strengths=STRENGTHS):
    from cleanlab.multilabel_classification import get_label_quality_scores

    def loss(proba):
        return -np.log(np.where(marks, proba, 1 - proba) + 1e-9).sum()

    proba = _best_probabilities(
        lambda each: OneVsRestClassifier(_logistic(each)), X, marks, loss, strengths
    )
    return 1 - get_label_quality_scores([np.flatnonzero(row).tolist() for row in marks], proba)


def regression_suspicions(X, y, methods=("outre", "residual")):
    """By each of these scores."""
    from cleanlab.regression.rank import get_label_quality_scores

    predicted = cross_val_predict(RidgeCV(np.logspace(-3, 4, 15)), X, y, cv=FOLDS)
    return [1 - get_label_quality_scores(y, predicted, method=each) for each in methods]
