"""Other ways to clean labels. A cleaner returns scores (higher is more suspect) and labels."""

import contextlib
import copy
import io
import warnings

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

STRENGTHS = (1, 10, 100)
N_FOLDS = 5
WAYS_TO_PICK = ("self-confidence", "closest call", "ActiveLab")


@contextlib.contextmanager
def silence():
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        yield


def datalab(X, y, issue_type="label"):
    from cleanlab import Datalab

    with silence():
        lab = Datalab({"y": y}, label_name="y", verbosity=0)
        lab.find_issues(features=X, issue_types={issue_type: {}})
    return lab


def cleanlab_datalab(X, y):
    issues = datalab(X, y).get_issues("label")
    cleaned = np.where(issues["is_label_issue"], issues["predicted_label"], y)
    return [1 - issues["label_score"].to_numpy()], cleaned


class FoldedLogistic:
    """Out-of-fold ``proba`` of logistic regression, which refits from its last weights."""

    def __init__(self, X, y, strength):
        self.X = X
        self.folds = list(StratifiedKFold(N_FOLDS, shuffle=True, random_state=0).split(X, y))
        self.models = [LogisticRegression(C=strength, warm_start=True) for _ in self.folds]
        self.fit(y)

    def fit(self, y):
        self.proba = np.empty((len(y), y.max() + 1))
        # NumPy's and SciPy's threads would take turns on every small step.
        with silence(), threadpool_limits(1):
            for model, (train, test) in zip(self.models, self.folds, strict=True):
                self.proba[test] = model.fit(self.X[train], y[train]).predict_proba(self.X[test])
        self.proba /= self.proba.sum(axis=1, keepdims=True)


def best_logistic(X, y):
    is_table = X.shape[1] < 50
    X = (
        (X - X.mean(axis=0)) / (X.std(axis=0) * X.shape[1] ** 0.5 + 1e-12)
        if is_table
        else normalize(X - X.mean(axis=0))
    )
    fits = (FoldedLogistic(X, y, strength) for strength in STRENGTHS)
    return min(fits, key=lambda fit: log_loss(y, fit.proba))


def relabelled_by_cleanlab(y, proba):
    from cleanlab.filter import find_label_issues

    with silence():
        return np.where(find_label_issues(y, proba, n_jobs=1), proba.argmax(axis=1), y)


def cleanlab_logistic(X, y):
    """Five-fold logistic regression at the best of three strengths, with both its rankings."""
    from cleanlab.rank import get_label_quality_scores

    proba = best_logistic(X, y).proba
    rankings = ("self_confidence", "normalized_margin")
    scores = [1 - get_label_quality_scores(y, proba, method=method) for method in rankings]
    return scores, relabelled_by_cleanlab(y, proba)


def review_scores(way, given, labels, is_reviewed, proba):
    """cleanlab's rows to review have the lowest scores."""
    from cleanlab.multiannotator import get_active_learning_scores
    from cleanlab.rank import get_label_quality_scores

    if way == "self-confidence":
        return get_label_quality_scores(labels, proba)
    if way == "closest call":  # A tie between the label and the best other class scores a half.
        return abs(get_label_quality_scores(labels, proba, method="normalized_margin") - 0.5)
    annotators = [given, np.where(is_reviewed, labels, np.nan)] if is_reviewed.any() else [given]
    with silence():
        return get_active_learning_scores(np.column_stack(annotators).astype(float), proba)[0]


def cleanlab_with_reviews(X, y, answers, n_rounds, round_size):
    """The labels without reviews, and those of every way to use cleanlab after each round."""
    first, rounds = best_logistic(X, y), [[] for _ in range(n_rounds)]
    for way in WAYS_TO_PICK:
        logistic, labels, is_reviewed = copy.deepcopy(first), y, np.zeros(len(y), bool)
        for outcomes in rounds:
            scores = review_scores(way, y, labels, is_reviewed, logistic.proba)
            is_reviewed[np.argsort(np.where(is_reviewed, np.inf, scores))[:round_size]] = True
            labels = np.where(is_reviewed, answers, y)
            logistic.fit(labels)
            relabelled = relabelled_by_cleanlab(labels, logistic.proba)
            outcomes += [labels, np.where(is_reviewed, labels, relabelled)]
    return relabelled_by_cleanlab(y, first.proba), np.array(rounds)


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
