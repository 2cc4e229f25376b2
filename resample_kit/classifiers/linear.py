"""Logistic regression on the sparse view."""

from typing import Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression

from resample_kit.classifiers.base import Learner, undersample_majority


class SparseLinear(Learner):
    """Logistic regression that retains only its coefficients and intercept."""

    def __init__(
        self, C: float = 0.1, majority: float | None = 10, random_state: int | None = None
    ) -> None:
        self.C = C
        self.majority = majority
        self.random_state = random_state

    def fit(
        self, X: np.ndarray | csr_matrix, y: np.ndarray, sample_weight: np.ndarray | None = None
    ) -> Self:
        indices, score_offset = undersample_majority(y, self.majority, self.random_state)
        if not isinstance(indices, slice):  # even a full slice would copy a sparse matrix
            X = X[indices]
        regression = LogisticRegression(C=self.C, solver="newton-cg", tol=3e-4, max_iter=20)
        regression.fit(X, y[indices], None if sample_weight is None else sample_weight[indices])
        self.classes_ = regression.classes_
        self.coefficients_ = regression.coef_.T.astype(np.float32)
        self.intercept_ = regression.intercept_ + score_offset
        return self

    def _compute_scores(self, X: np.ndarray | csr_matrix) -> np.ndarray:
        return X @ self.coefficients_ + self.intercept_
