"""Neighbour lists that are cached per fold and shared by trials with different `k`."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator

from resample_kit.neighbors.exact import find_nearest_neighbors
from resample_kit.stored import Stored
from resample_kit.utils.fold_cache import is_fold_cache_active, shared_in_fold

_CACHED_DEPTHS = (21, 41)  # Searches try up to 20 or 40 neighbours, plus the query row itself.

_find_neighbors_once = shared_in_fold(find_nearest_neighbors)


def get_search_depth(k: int) -> int:
    """Return how many neighbours to compute: `k`, or more if later trials can reuse them."""
    depths = _CACHED_DEPTHS if is_fold_cache_active() else ()
    return next((depth for depth in depths if depth >= k), k)


def find_cached_neighbors(
    rows: np.ndarray, queries: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the result of `find_nearest_neighbors`, computed once per fold."""
    depth = max(k, min(get_search_depth(k), len(rows)))
    distances, indices = _find_neighbors_once(rows, queries, depth)
    return distances[:, :k], indices[:, :k]


def find_neighbors_excluding_self(
    rows: np.ndarray, query_indices: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return `(squared_distances, indices)` of the `k` nearest other rows of each query row."""
    distances, indices = find_cached_neighbors(rows, rows[query_indices], k + 1)
    # Duplicates with a lower index sort first, so a row is not always its own first neighbour.
    is_after_self = np.logical_or.accumulate(indices[:, :-1] == query_indices[:, None], axis=1)
    return distances[:, 1:], np.where(is_after_self, indices[:, 1:], indices[:, :-1])


class SharedNeighbors(Stored, BaseEstimator):
    """A nearest-neighbours estimator for imbalanced-learn's samplers, for dense input.

    As for any such estimator, `n_neighbors` includes the query row itself:
    `SMOTE(k_neighbors=SharedNeighbors(6))` is equivalent to `SMOTE(k_neighbors=5)`.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours to return.
    shared : bool, default=True
        Whether to cache results across the trials of a search. Set it to False for rows that
        are specific to one trial, such as resampled rows.
    n_jobs : None
        Ignored. imbalanced-learn's cleaning samplers require this parameter.

    Attributes
    ----------
    rows_ : ndarray of shape (n_rows, n_features)
        The rows passed to `fit`.
    """

    def __init__(self, n_neighbors: int = 5, shared: bool = True, n_jobs: int | None = None):
        self.n_neighbors = n_neighbors
        self.shared = shared
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Store the rows to search.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Dense numeric rows.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        self.rows_ = _as_dense_array(X)
        return self

    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Find the nearest fitted rows of each query.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), optional
            The queries. By default the fitted rows, each excluded from its own neighbours.
        n_neighbors : int, optional
            Overrides the constructor parameter.
        return_distance : bool, default=True
            Whether to return the distances.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Euclidean distances in ascending order. Only if `return_distance` is True.
        indices : ndarray of shape (n_queries, n_neighbors)
            Indices into the fitted rows.
        """
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        if X is None:
            query_indices = np.arange(len(self.rows_))
            squared_distances, indices = find_neighbors_excluding_self(self.rows_, query_indices, k)
        else:
            find_neighbors = find_cached_neighbors if self.shared else find_nearest_neighbors
            squared_distances, indices = find_neighbors(self.rows_, _as_dense_array(X), k)
        indices = indices.copy()  # Cached arrays are read-only, and callers may modify this one.
        return (np.sqrt(squared_distances), indices) if return_distance else indices

    def kneighbors_graph(
        self, X: ArrayLike | None = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> csr_matrix:
        """Return the result of `kneighbors` as a sparse matrix.

        Parameters
        ----------
        X, n_neighbors
            As in `kneighbors`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether the stored entries are ones or Euclidean distances.

        Returns
        -------
        csr_matrix of shape (n_queries, n_rows)
        """
        distances, indices = self.kneighbors(X, n_neighbors)
        weights = {"connectivity": np.ones_like(distances), "distance": distances}[mode]
        row_starts = np.arange(0, indices.size + 1, indices.shape[1])
        shape = len(indices), len(self.rows_)
        return csr_matrix((weights.ravel(), indices.ravel(), row_starts), shape=shape)


def _as_dense_array(X: ArrayLike) -> np.ndarray:
    if hasattr(X, "toarray"):
        raise TypeError("SharedNeighbors requires dense rows. Convert X with X.toarray().")
    return np.asarray(X)
