"""Donor selection.

A synthetic row's donor is the input row from which it copies its missing-value pattern, its text
and its high-cardinality categories.
"""

from dataclasses import dataclass

import numpy as np

from resample_kit.neighbors.exact import find_nearest_neighbors
from resample_kit.neighbors.geometry import compute_paired_distances, hash_rows

# More candidates are split into shards of this size, and each synthetic row searches one shard.
MAX_SHARD_SIZE = 1024
MISSING_FRACTION_TOLERANCE = 0.01  # per column, within a class
MAX_REBALANCE_ITERATIONS = 4
MIN_PATTERN_ROWS = 5  # less frequent missing-value patterns are grouped by missing-value count


@dataclass(frozen=True)
class DonorSelector:
    """Selects a donor, an index into `X`, for each row of a sampler's output."""

    X: np.ndarray
    y: np.ndarray
    X_resampled: np.ndarray
    y_resampled: np.ndarray
    source_indices: np.ndarray  # -1 for a synthetic row

    def select_donors(self, parent_indices: np.ndarray, *, use_nearest: bool) -> np.ndarray:
        """Return each kept row's source, and each synthetic row's nearer same-class parent.

        A synthetic row without such a parent gets a nearby row of its class if `use_nearest`
        is true, and otherwise an arbitrary row of its class.
        """
        donors = self.source_indices.copy()
        synthetic_indices = np.flatnonzero(self.source_indices < 0)
        parents = parent_indices[synthetic_indices].T
        is_same_class = self.y[parents] == self.y_resampled[synthetic_indices]
        first, second = np.where(is_same_class, parents, -1)
        donors[synthetic_indices] = np.maximum(first, second)
        has_both = (first >= 0) & (second >= 0)
        rows, first, second = synthetic_indices[has_both], first[has_both], second[has_both]
        is_second_nearer = self._get_distances(second, rows) < self._get_distances(first, rows)
        donors[rows] = np.where(is_second_nearer, second, first)

        for label in np.flatnonzero(np.bincount(self.y_resampled[donors < 0])):
            unassigned = np.flatnonzero((donors < 0) & (self.y_resampled == label))
            class_indices = np.flatnonzero(self.y == label)
            if use_nearest:
                donors[unassigned] = self._find_nearest_donors(class_indices, unassigned)
            else:
                donors[unassigned] = class_indices[np.arange(len(unassigned)) % len(class_indices)]
        return donors

    def rebalance_missing_values(self, donors: np.ndarray, is_missing: np.ndarray) -> None:
        """Reassign `donors` in place so that each class keeps its missing fraction per column.

        `is_missing` holds the missing-value indicators of `X`. Rows with the most frequent
        pattern are disproportionately often nearest neighbours. With donors chosen by distance
        alone, a column that is 10% non-missing becomes 4% non-missing in the over-sampled
        class, which leaks the label.
        """
        for label in np.flatnonzero(np.bincount(self.y_resampled[self.source_indices < 0])):
            self._rebalance_class(label, donors, is_missing)

    def _rebalance_class(
        self, label: np.integer, donors: np.ndarray, is_missing: np.ndarray
    ) -> None:
        input_indices = np.flatnonzero(self.y == label)
        output_indices = np.flatnonzero(self.y_resampled == label)
        synthetic_indices = output_indices[self.source_indices[output_indices] < 0]
        indicators = is_missing[input_indices].astype(np.float32)
        patterns = np.zeros(len(is_missing), dtype=np.intp)
        patterns[input_indices] = _encode_missing_patterns(indicators)
        input_patterns = patterns[input_indices]
        expected_counts = np.bincount(input_patterns) * len(output_indices) / len(input_indices)
        for _ in range(MAX_REBALANCE_ITERATIONS):
            class_donors = donors[output_indices]
            donor_counts = np.bincount(class_donors, minlength=len(is_missing))[input_indices]
            weight_errors = donor_counts / len(output_indices) - 1 / len(input_indices)
            if np.abs(weight_errors @ indicators).max() < MISSING_FRACTION_TOLERANCE:
                break
            counts = np.bincount(patterns[class_donors], minlength=len(expected_counts))
            excess_counts = counts - expected_counts
            reassigned = self._select_excess_rows(
                synthetic_indices, donors, patterns, excess_counts
            )
            if not len(reassigned):
                break
            underrepresented = input_indices[excess_counts[input_patterns] < 0]
            donors[reassigned] = self._find_nearest_donors(underrepresented, reassigned)

    def _select_excess_rows(
        self,
        output_indices: np.ndarray,
        donors: np.ndarray,
        patterns: np.ndarray,
        excess_counts: np.ndarray,
    ) -> np.ndarray:
        """Return the `excess_counts[pattern]` rows of each pattern farthest from their donors."""
        current_donors = donors[output_indices]
        distances = self._get_distances(current_donors, output_indices)
        sorted_indices = output_indices[np.lexsort((-distances, patterns[current_donors]))]
        sorted_patterns = patterns[donors[sorted_indices]]
        pattern_starts = np.searchsorted(sorted_patterns, sorted_patterns)
        ranks = 1 + np.arange(len(sorted_indices)) - pattern_starts
        return sorted_indices[ranks <= excess_counts[sorted_patterns]]

    def _get_distances(self, input_indices: np.ndarray, output_indices: np.ndarray) -> np.ndarray:
        return compute_paired_distances(self.X, input_indices, self.X_resampled, output_indices)

    def _find_nearest_donors(
        self, candidate_indices: np.ndarray, output_indices: np.ndarray
    ) -> np.ndarray:
        donors = np.empty_like(output_indices)
        shard_count = min(-(-len(candidate_indices) // MAX_SHARD_SIZE), len(output_indices))
        for shard in (slice(start, None, shard_count) for start in range(shard_count)):
            candidates = candidate_indices[shard]
            queries = self.X_resampled[output_indices[shard]]
            donors[shard] = candidates[_find_nearest_rows(self.X[candidates], queries)]
        return donors


def _encode_missing_patterns(indicators: np.ndarray) -> np.ndarray:
    """Return a zero-based code for each row's missing-value pattern."""
    _, codes, counts = np.unique(hash_rows(indicators), return_inverse=True, return_counts=True)
    keys = np.where(counts[codes] >= MIN_PATTERN_ROWS, codes, -1 - indicators.sum(axis=1))
    _, pattern_codes = np.unique(keys, return_inverse=True)
    return pattern_codes


def _find_nearest_rows(rows: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Return the index of each query's nearest row.

    One of several equal rows is drawn at random, because they may differ in unencoded columns.
    """
    hashes = hash_rows(rows)
    order = np.argsort(hashes, kind="stable")
    _, starts, counts = np.unique(hashes[order], return_index=True, return_counts=True)
    _, neighbors = find_nearest_neighbors(rows[order[starts]], queries, 1)
    nearest = neighbors[:, 0]
    return order[starts[nearest] + np.random.default_rng(0).integers(counts[nearest])]
