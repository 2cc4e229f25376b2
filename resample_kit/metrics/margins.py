"""A classifier's scores for each class, on the log-odds scale.

Margins have one row per class and one column per data row. With two classes, they have only the
row of the second class.
"""

from typing import Any

import numpy as np

# Added to both terms of the odds, because a unanimous vote of neighbors or trees is not certain.
VOTE_SMOOTHING = 0.02
# The same for a classifier with a `decision_function`, whose probabilities are not votes.
PROBABILITY_SMOOTHING = 1e-6


def compute_margins(
    classifier: Any,
    X: object,
    n_classes: int,
    *,
    vote_smoothing: float = VOTE_SMOOTHING,
    probability_smoothing: float = PROBABILITY_SMOOTHING,
) -> np.ndarray:
    """Return the margins of `X`, from `decision_function`, `predict_proba` or `predict`."""
    has_decision_function = hasattr(classifier, "decision_function")
    if has_decision_function and (n_classes == 2 or not hasattr(classifier, "predict_proba")):
        return np.atleast_2d(np.asarray(classifier.decision_function(X)).T).astype(np.float32)
    if hasattr(classifier, "predict_proba"):
        probabilities = np.asarray(classifier.predict_proba(X)).T
    else:
        classes = np.asarray(getattr(classifier, "classes_", range(n_classes)))
        probabilities = classes[:, None] == np.asarray(classifier.predict(X))
    smoothing = probability_smoothing if has_decision_function else vote_smoothing
    odds = (probabilities + smoothing) / (1 - probabilities + smoothing)
    return np.log(odds[1:] if n_classes == 2 else odds).astype(np.float32)


def expand_margins(margins: np.ndarray) -> np.ndarray:
    """Return scores with a row for every class, also for two classes. The argmax is the class."""
    return np.concatenate([-margins, margins]) / 2 if len(margins) == 1 else margins


def softmax(scores: np.ndarray) -> np.ndarray:
    """Return float64 probabilities from `scores` of shape (classes, rows)."""
    odds = np.exp(scores - scores.max(axis=0), dtype=float)
    return odds / odds.sum(axis=0)


def compute_margin_std(scores: np.ndarray, y: np.ndarray) -> float:
    """Return the within-class standard deviation of the true class's score minus the best other."""
    row_indices = np.arange(len(y))
    other_scores = scores.copy()
    other_scores[y, row_indices] = -np.inf
    margins = scores[y, row_indices] - other_scores.max(axis=0)
    counts = np.bincount(y)
    means = np.bincount(y, margins) / np.maximum(counts, 1)
    variances = np.bincount(y, (margins - means[y]) ** 2)[counts > 0] / counts[counts > 0]
    return float(np.sqrt(variances.mean())) + 1e-9
