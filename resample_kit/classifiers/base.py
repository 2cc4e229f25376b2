"""The base class and shared steps of the default portfolio's learners.

None of these learners retains a training row. Each is fitted on all minority rows and a sample of
the majority, which loses little accuracy and saves much time. Their `majority` parameter is the
maximum number of rows that a class keeps per minority row.
"""

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin

from resample_kit.stored import Stored
from resample_kit.utils.sampling import sample_by_class

MIN_SAMPLED_ROWS = 4_000  # per class; a smaller sample saves negligible time


class Learner(Stored, ClassifierMixin, BaseEstimator):
    """A classifier that takes zero-based class codes and scores rows in log-odds."""

    classes_: np.ndarray

    def decision_function(self, X: np.ndarray | csr_matrix) -> np.ndarray:
        scores = self._compute_scores(X)
        return scores.ravel() if len(self.classes_) == 2 else scores

    def predict_proba(self, X: np.ndarray | csr_matrix) -> np.ndarray:
        scores = self._compute_scores(X).reshape(X.shape[0], -1)
        if len(self.classes_) == 2:
            scores = np.column_stack([np.zeros(len(scores)), scores])
        return softmax(scores, axis=1)

    def predict(self, X: np.ndarray | csr_matrix) -> np.ndarray:
        return self.predict_proba(X).argmax(axis=1)

    def _compute_scores(self, X: np.ndarray | csr_matrix) -> np.ndarray:
        """Return one column per class, or only that of class 1 for a binary target."""
        raise NotImplementedError


def undersample_majority(
    y: np.ndarray, majority: float | None, seed: int | None
) -> tuple[np.ndarray | slice, np.ndarray]:
    """Return the sampled row indices, and the score offset that corrects for the sampling."""
    counts = np.bincount(y)
    minority_count = counts.sum() - counts.max()
    max_size = max(MIN_SAMPLED_ROWS, majority * minority_count) if majority else np.inf
    sizes = np.minimum(counts, max_size).astype(int)
    offset = np.log(counts / sizes)
    indices = sample_by_class(y, sizes, seed) if offset.any() else slice(None)
    return indices, offset[1:] - offset[0] if len(counts) == 2 else offset


def balance_weights(y: np.ndarray, sample_weight: np.ndarray | None, balance: float) -> np.ndarray:
    """Return row weights with mean 1. With `balance=1`, all classes have equal total weight."""
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    weights = weights / np.bincount(y, weights)[y] ** balance
    return weights / weights.mean()
