"""A k-nearest-neighbors classifier that shares distance computations between trials."""

from typing import NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from resample_kit.neighbors.exact import find_nearest_neighbors
from resample_kit.stored import Stored
from resample_kit.utils.fold_cache import shared_in_fold

DISTANCE_OFFSET = 1e-12  # keeps the weight of a neighbor at distance 0 finite

_find_cached_neighbors = shared_in_fold(find_nearest_neighbors)


class _Neighbors(NamedTuple):
    """Arrays of shape (queries, neighbors)."""

    squared_distances: np.ndarray
    tie_breakers: np.ndarray
    class_codes: np.ndarray
    weights: np.ndarray


class NeighborsClassifier(Stored, ClassifierMixin, BaseEstimator):
    """The vote of `KNeighborsClassifier`, with the majority class searched separately.

    Most samplers do not change the majority class, so the trials of a search share its distances
    and compute only those to the other classes. Ties in distance are broken by a fixed random
    permutation, which favors neither a class nor the row order.
    """

    def __init__(self, n_neighbors: int = 5, weights: str = "uniform") -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        if self.weights not in ("uniform", "distance"):
            raise ValueError(f"weights must be 'uniform' or 'distance'; got {self.weights!r}.")
        self.classes_ = np.unique(y)
        class_indices = [
            np.random.default_rng(0).permutation(np.flatnonzero(y == label))
            for label in self.classes_
        ]
        self.class_rows_ = [X.take(indices, axis=0) for indices in class_indices]
        self.class_row_weights_ = (
            None if sample_weight is None else [sample_weight[indices] for indices in class_indices]
        )
        self.distance_offset_ = DISTANCE_OFFSET
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        n_classes = len(self.class_rows_)
        majority_code = max(range(n_classes), key=lambda code: len(self.class_rows_[code]))
        minority_codes = [code for code in range(n_classes) if code != majority_code]
        results = [
            self._find_neighbors(X, codes) for codes in ([majority_code], minority_codes) if codes
        ]
        squared_distances, tie_breakers, class_codes, weights = map(
            np.hstack, zip(*results, strict=True)
        )
        nearest = np.lexsort((class_codes, tie_breakers, squared_distances))[:, : self.n_neighbors]
        if self.weights == "distance":
            weights = weights / (np.sqrt(squared_distances) + self.distance_offset_)
        rows = np.arange(len(X))[:, None]
        bins = rows * n_classes + class_codes[rows, nearest]
        votes = np.bincount(bins.ravel(), weights[rows, nearest].ravel(), len(X) * n_classes)
        class_votes = votes.reshape(-1, n_classes)
        return class_votes / class_votes.sum(axis=1, keepdims=True)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def _find_neighbors(self, X: np.ndarray, class_codes: list[int]) -> _Neighbors:
        """Return the nearest neighbors of `X` among the rows of `class_codes`."""
        sizes = [len(self.class_rows_[code]) for code in class_codes]
        # A tie goes to the row with the lower relative index in its shuffled class.
        tie_breakers = np.concatenate([(np.arange(size) + 0.5) / size for size in sizes])
        order, rows = np.argsort(tie_breakers, kind="stable"), self.class_rows_[class_codes[0]]
        if len(class_codes) > 1:
            rows = np.vstack([self.class_rows_[code] for code in class_codes])[order]
        neighbor_count = min(self.n_neighbors, len(rows))
        squared_distances, sorted_indices = _find_cached_neighbors(rows, X, neighbor_count)
        weights = np.ones(len(rows))
        if self.class_row_weights_:
            weights = np.concatenate([self.class_row_weights_[code] for code in class_codes])
        indices = order[sorted_indices]
        row_codes = np.repeat(class_codes, sizes)
        return _Neighbors(
            squared_distances, tie_breakers[indices], row_codes[indices], weights[indices]
        )
