"""The running top-k neighbours of each query, updated from blocks of candidate rows.

A float32 matrix product only excludes rows that cannot be among the nearest. The remaining
distances are computed in float64, so the result depends neither on block sizes nor on threads.
"""

from math import isqrt

import numpy as np

from resample_kit.neighbors.geometry import (
    compute_max_abs,
    compute_paired_distances,
    compute_squared_norms,
)
from resample_kit.utils.threads import iter_slices

_MAX_PAIRS_PER_BATCH = 1 << 20
_NO_NEIGHBOR = complex(np.inf, np.inf)


class NeighborCandidates:
    """Each query's `k` nearest among the rows added so far. Add each pair at most once.

    `neighbors` stores a neighbour as the complex number `squared_distance + 1j * row_index`.
    NumPy sorts by real part and then by imaginary part, which implements the tie-breaking rule.
    """

    def __init__(
        self, rows: np.ndarray, queries: np.ndarray, k: int, early_stop_distances: np.ndarray
    ) -> None:
        self.rows = rows
        self.queries = queries
        self.k = k
        self.early_stop_distances = early_stop_distances
        self.neighbors = np.full((len(queries), k), _NO_NEIGHBOR)
        self._dtype: type[np.floating] = np.float32

    @property
    def kth_distances(self) -> np.ndarray:
        """The squared distance of each query's current `k`-th neighbour."""
        return self.neighbors[:, -1].real

    def add_block(self, row_indices: np.ndarray, query_mask: np.ndarray | bool = True) -> None:
        """Add the `k` or more rows at `row_indices` to the queries selected by `query_mask`."""
        is_unfinished = self.kth_distances >= self.early_stop_distances
        active_indices = np.flatnonzero(query_mask & is_unfinished)
        if not len(active_indices):
            return
        pair_filter = self._build_filter(row_indices, active_indices)
        for batch in iter_slices(len(active_indices), _MAX_PAIRS_PER_BATCH // len(row_indices)):
            query_indices = active_indices[batch]
            query_offsets, row_offsets = pair_filter.select_pairs(
                batch, self.kth_distances[query_indices]
            )
            self.add_pairs(query_indices, query_offsets, row_indices[row_offsets])
            max_pair_count = len(query_indices) * (3 * self.k + len(row_indices) / 64)
            # float32 cannot resolve the distances within compact, widely separated clusters.
            if len(query_offsets) > max_pair_count and self._dtype is np.float32:
                self._dtype = np.float64
                pair_filter = self._build_filter(row_indices, active_indices)

    def add_pairs(
        self, query_indices: np.ndarray, query_offsets: np.ndarray, row_indices: np.ndarray
    ) -> None:
        """Add row `row_indices[i]` to query `query_indices[query_offsets[i]]`, for each `i`.

        `query_offsets` must be sorted.
        """
        pair_counts = np.bincount(query_offsets, minlength=len(query_indices))
        starts = np.cumsum(pair_counts) - pair_counts
        columns = np.arange(len(query_offsets)) - starts[query_offsets]
        distances = compute_paired_distances(
            self.rows, row_indices, self.queries, query_indices[query_offsets]
        )
        merged = np.full((len(query_indices), pair_counts.max(initial=0) + self.k), _NO_NEIGHBOR)
        merged[query_offsets, columns] = distances + 1j * row_indices
        merged[:, -self.k :] = self.neighbors[query_indices]
        merged.sort()
        self.neighbors[query_indices] = merged[:, : self.k]

    def _build_filter(self, row_indices: np.ndarray, query_indices: np.ndarray) -> _PairFilter:
        rows = self.rows.take(row_indices, axis=0)
        queries = self.queries.take(query_indices, axis=0)
        # Centring reduces the filter's error bound.
        sample = np.sort(rows[:: len(rows) // 32 + 1], axis=0)
        median = sample[len(sample) // 2]
        rows -= median
        queries -= median
        return _PairFilter(rows, queries, self.k, self._dtype)


class _PairFilter:
    """Excludes (query, row) pairs by approximate distances with a known error bound."""

    def __init__(
        self, rows: np.ndarray, queries: np.ndarray, k: int, dtype: type[np.floating]
    ) -> None:
        n_rows, n_columns = rows.shape
        self.k = k
        self.group_size = max(isqrt(n_rows // (2 * k)), 1)
        self.n_groups = -(-n_rows // self.group_size)
        # The error of a score is at most `relative_error * (|query|² + |row|²)`.
        self.relative_error = 3 * (n_columns + 8) * float(np.finfo(dtype).eps)

        # Scaling keeps the squares within the range of float32.
        self.scale = 1 / max(compute_max_abs(rows), compute_max_abs(queries), 1e-150)
        # The underflow error of the scores and of the float64 distances that they approximate.
        self.underflow_error = 100 * float(np.finfo(dtype).tiny) + 1e-318 * self.scale**2
        self.max_distance = 4 * n_columns / self.scale**2

        # A score, [-2 query, 1] @ [row, |row|²], is the squared distance minus |query|².
        self.rows = np.zeros((self.n_groups * self.group_size, n_columns + 1), dtype=dtype)
        scaled_rows = np.multiply(rows, self.scale, out=self.rows[:n_rows, :-1])
        self.rows[:n_rows, -1] = compute_squared_norms(scaled_rows)
        self.rows[n_rows:, -1] = 1e30  # Padding completes the last groups, and is never selected.
        self.queries = np.ones((len(queries), n_columns + 1), dtype=dtype)
        np.multiply(queries, -2 * self.scale, out=self.queries[:, :-1])
        self.query_norms = compute_squared_norms(queries) * self.scale**2

    def select_pairs(
        self, batch: slice, kth_distances: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `(query_offsets, row_offsets)` of the candidate pairs, sorted by query.

        They include the `k` nearest rows of each query in `batch`, except rows whose squared
        distance exceeds the query's entry in `kth_distances`.
        """
        norms = self.query_norms[batch]
        scores = (self.rows @ self.queries[batch].T).reshape(self.group_size, -1)
        # Only this line reads every score. The rows of a group are examined individually only
        # if the group's minimum is below an upper bound on the k-th distance.
        minima = scores.min(axis=0).reshape(self.n_groups, -1).T.copy()
        upper_bounds = np.minimum(kth_distances, self.max_distance) * self.scale**2
        is_below_bound = minima < (upper_bounds - norms).astype(minima.dtype)[:, None]
        if np.count_nonzero(is_below_bound) > 2 * self.k * len(norms):
            # The k-th smallest minimum is also an upper bound, but costs more to compute.
            kth_minima = np.partition(minima, self.k - 1)[:, self.k - 1]
            upper_bounds = np.minimum(upper_bounds, kth_minima + norms)
        # |row|² <= 2 |query|² + 2 distance², so distant rows do not increase the tolerance. The
        # error counts twice: once for the upper bound and once for the candidate.
        tolerances = (
            2 * self.relative_error * (3 * norms + 2 * np.abs(upper_bounds)) + self.underflow_error
        )
        max_scores = (upper_bounds + tolerances - norms).astype(scores.dtype)

        selected_groups = np.flatnonzero(minima <= max_scores[:, None])
        query_offsets, groups = np.divmod(selected_groups, self.n_groups)
        group_scores = scores.T[groups * len(norms) + query_offsets]
        selected_scores = np.flatnonzero(group_scores <= max_scores[query_offsets, None])
        pairs, members = np.divmod(selected_scores, self.group_size)
        return query_offsets[pairs], members * self.n_groups + groups[pairs]
