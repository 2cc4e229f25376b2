"""A radial basis function network."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.cluster import KMeans
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics.pairwise import rbf_kernel

from resample_kit.stored import Stored


class RBFNetwork(Stored, ClassifierMixin, BaseEstimator):
    """Gaussian units on k-means centers, with a ridge-regularized linear output layer.

    The standard deviation of the units is `width` times the mean distance between centers.
    """

    def __init__(
        self,
        n_centres: int = 50,
        width: float = 0.5,
        alpha: float = 0.01,
        class_weight: Mapping[int, float] | str | None = None,
        random_state: int | None = None,
    ) -> None:
        self.n_centres = n_centres
        self.width = width
        self.alpha = alpha
        self.class_weight = class_weight
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        # The centers only have to cover the data, so k-means need not converge.
        clustering = KMeans(min(self.n_centres, len(X)), init="random", n_init=1, max_iter=10)
        clustering.set_params(random_state=self.random_state)
        self.centers_ = clustering.fit(X).cluster_centers_
        std = self.width * (pdist(self.centers_).mean() or 1.0)
        self.gamma_ = 0.5 / std**2
        output_layer = RidgeClassifier(alpha=self.alpha, class_weight=self.class_weight)
        output_layer.fit(self._compute_activations(X), y, sample_weight)
        self.classes_ = output_layer.classes_
        self.coefficients_ = np.atleast_2d(output_layer.coef_).T
        self.intercept_ = np.atleast_1d(output_layer.intercept_)
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        scores = self._compute_activations(X) @ self.coefficients_ + self.intercept_
        return scores.ravel() if len(self.classes_) == 2 else scores

    def predict(self, X: np.ndarray) -> np.ndarray:
        scores = self.decision_function(X)
        codes = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        return self.classes_[codes]

    def _compute_activations(self, X: np.ndarray) -> np.ndarray:
        return rbf_kernel(X, self.centers_, gamma=self.gamma_)
