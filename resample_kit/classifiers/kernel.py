"""A Gaussian kernel classifier by the Nyström method (Williams and Seeger, 2001)."""

from typing import Self

import numpy as np
from scipy.linalg import eigh
from sklearn.linear_model import LogisticRegression, RidgeClassifier

from resample_kit.classifiers.base import Learner, balance_weights, undersample_majority

MAX_COVARIANCE_ROWS = 500


class KernelMachine(Learner):
    """A linear classifier with balanced class weights, on a low-rank kernel approximation.

    The centers are sampled from a normal distribution fitted to each class, so none is a training
    row. `gamma` is relative to the total variance of the columns.
    """

    def __init__(
        self,
        C: float = 10.0,
        gamma: float = 0.3,
        n_centres: int = 120,
        majority: float | None = 3,
        random_state: int | None = None,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.n_centres = n_centres
        self.majority = majority
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        self.classes_ = np.unique(y)
        indices, _ = undersample_majority(y, self.majority, self.random_state)
        X, y = X[indices], y[indices]
        sample_weight = None if sample_weight is None else sample_weight[indices]

        rng = np.random.default_rng(self.random_state)
        centers_per_class = self.n_centres // len(self.classes_) + 1
        centers = np.vstack(
            [_sample_gaussian(X[y == code], centers_per_class, rng) for code in self.classes_]
        )
        centers += rng.normal(0, 0.05, centers.shape)  # a class may consist of duplicates
        self.centers_, self.gamma_ = centers, self.gamma / (X.var(axis=0).sum() or 1.0)

        eigenvalues, eigenvectors = eigh(self._compute_kernel(centers))
        is_nonzero = eigenvalues > 1e-8 * eigenvalues[-1]
        whitening = eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero])
        if len(self.classes_) == 2:
            output_layer = LogisticRegression(C=self.C, solver="newton-cholesky", tol=1e-3)
        else:  # one linear solve; the cost of Newton's method is cubic in the class count
            output_layer = RidgeClassifier(alpha=4 / self.C)
        weights = balance_weights(y, sample_weight, balance=1.0)
        output_layer.fit(self._compute_kernel(X) @ whitening, y, sample_weight=weights)
        self.coefficients_ = whitening @ output_layer.coef_.T
        self.intercept_ = output_layer.intercept_
        return self

    def _compute_kernel(self, X: np.ndarray) -> np.ndarray:
        exponent = X @ (2 * self.gamma_ * self.centers_.T)
        exponent -= self.gamma_ * np.einsum("ij,ij->i", X, X)[:, None]
        exponent -= self.gamma_ * np.einsum("ij,ij->i", self.centers_, self.centers_)
        return np.exp(exponent, out=exponent)

    def _compute_scores(self, X: np.ndarray) -> np.ndarray:
        return self._compute_kernel(X) @ self.coefficients_ + self.intercept_


def _sample_gaussian(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `count` normal samples with the mean and covariance of `rows`.

    Random linear combinations of the centered rows have that covariance, with no factorization.
    """
    mean, sample = rows.mean(axis=0), rows[rng.permutation(len(rows))[:MAX_COVARIANCE_ROWS]]
    return mean + rng.normal(size=(count, len(sample))) @ (sample - mean) / np.sqrt(len(sample))
