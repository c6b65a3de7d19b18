"""Other ways to clean labels. Each returns a score (higher is more suspect) and cleaned labels."""

import contextlib
import io
import warnings

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

STRENGTHS = (1, 10, 100)


def datalab(X, y, issue_type="label"):
    from cleanlab import Datalab

    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        lab = Datalab({"y": y}, label_name="y", verbosity=0)
        lab.find_issues(features=X, issue_types={issue_type: {}})
        return lab.get_issues(issue_type)


def cleanlab_datalab(X, y):
    issues = datalab(X, y)
    cleaned = np.where(issues["is_label_issue"], issues["predicted_label"], y)
    return [1 - issues["label_score"].to_numpy()], cleaned


def cleanlab_logistic(X, y):
    """Five-fold logistic regression at the best of three strengths, with both its rankings."""
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    is_table = X.shape[1] < 50
    X = (
        (X - X.mean(axis=0)) / (X.std(axis=0) * X.shape[1] ** 0.5 + 1e-12)
        if is_table
        else normalize(X - X.mean(axis=0))
    )
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        fits = [
            cross_val_predict(
                LogisticRegression(C=strength), X, y, cv=folds, method="predict_proba"
            )
            for strength in STRENGTHS
        ]
        proba = min(fits, key=lambda fit: log_loss(y, fit))
        flagged = find_label_issues(y, proba, n_jobs=1)
    rankings = ("self_confidence", "normalized_margin")
    scores = [1 - get_label_quality_scores(y, proba, method=method) for method in rankings]
    return scores, np.where(flagged, proba.argmax(axis=1), y)


def edited_neighbours(X, y):
    """imbalanced-learn drops rows; here each dropped row takes its neighbours' majority label."""
    from imblearn.under_sampling import EditedNearestNeighbours

    search = NearestNeighbors(n_neighbors=4)
    editor = EditedNearestNeighbours(sampling_strategy="all", n_neighbors=search, kind_sel="mode")
    editor.fit_resample(X, y)
    dropped = ~np.isin(np.arange(len(y)), editor.sample_indices_)
    near = y[editor.nn_.kneighbors(X[dropped], return_distance=False)[:, 1:]]
    cleaned = y.copy()
    cleaned[dropped] = np.where(near[:, 1] == near[:, 2], near[:, 1], near[:, 0])
    return [dropped.astype(float)], cleaned


def papers_rule(X, y):
    import annreg

    post = annreg.loo_posterior(X, y, sigma="paper")
    return [1 - post.consistency], post.relabeled
