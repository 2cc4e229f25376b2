"""Tests for oversampling that use only distances, and so survive rounding, noise and categories."""

from functools import cached_property

import numpy as np
from scipy.stats import mannwhitneyu

from resample_kit.data_checks.continuous_columns import make_sample_slice
from resample_kit.neighbors.exact import find_nearest_neighbors
from resample_kit.preprocessing.matrix_encoder import MatrixEncoder
from resample_kit.schema.schema import Schema

QUERY_COUNT = 300
MAX_SEARCH_CELLS = 4_000_000
MIN_PARENT_ROWS = 5
REFERENCE_RANK = 8  # the neighbor whose distance measures the local density
PROXIMITY_SIGNIFICANCE, COVERAGE_SIGNIFICANCE = 1e-5, 0.01

# The intrinsic dimension is measured between consecutive neighbor ranks, at increasing scales.
SCALE_RANKS = np.array([2, 8, 30, 120, 480])
# Thresholds on the ratio of a coarser dimension to a finer one, relative to that of the control.
# An excess of duplicates is evidence too, and lowers the threshold linearly.
MIN_DIMENSION_RATIO, DUPLICATE_EXCESS_WEIGHT, MAX_DUPLICATE_EXCESS = 1.8, 1.5, 0.35
CLUSTER_QUERY_COUNT = 150
MIN_DISTANCE_GROWTH = 0.02
MAX_CONTROL_RATIO = 1.3  # above this, the control is clustered as well


class NeighborTests:
    """Compares sets of rows in the matrix that a sampler would receive."""

    def __init__(self, schema: Schema, values: np.ndarray) -> None:
        self.schema, self.values = schema, values

    @cached_property
    def _encoder(self) -> MatrixEncoder:
        return MatrixEncoder(self.schema).fit(self.values[make_sample_slice(len(self.values))])

    def are_derived(self, child_indices: np.ndarray, parent_indices: np.ndarray) -> bool:
        """Return whether the children were generated from the parents, which have the same class.

        Real rows are as far from the parents as those are from each other. Derived rows are each
        much nearer to one parent, and they also cover the parents, which a real cluster does not.
        """
        if min(len(child_indices), len(parent_indices)) < MIN_PARENT_ROWS:
            return False
        children, parents = self._encode_sample(child_indices), self._encode_sample(parent_indices)
        rank = min(REFERENCE_RANK, len(parents) - 1)
        child_distances = _find_distances(parents, children[:QUERY_COUNT], rank)
        parent_distances = _find_distances(parents, parents[:QUERY_COUNT], rank + 1)[:, 1:]
        child_ratios, parent_ratios = (
            distances[:, 0] / distances[:, -1] for distances in (child_distances, parent_distances)
        )
        if not _is_smaller(child_ratios, parent_ratios, PROXIMITY_SIGNIFICANCE):
            return False
        # Each query is compared with equally many children and other parents.
        count = min(len(children), len(parents) - 1)
        queries = parents[::-1][:QUERY_COUNT]
        to_parents = _find_distances(parents[: count + 1], queries, 2)
        is_reference = np.arange(len(parents))[::-1][:QUERY_COUNT] <= count
        return _is_smaller(
            _find_distances(children[:count], queries, 1)[:, 0],
            np.where(is_reference, to_parents[:, 1], to_parents[:, 0]),
            COVERAGE_SIGNIFICANCE,
        )

    def is_clustered(self, indices: np.ndarray, control_indices: np.ndarray) -> bool:
        """Return whether the rows at `indices` form small clusters, and the control rows do not.

        Noise makes the intrinsic dimension of real rows highest at a fine scale. Rows generated
        around or between a few parents have their lowest dimension there.
        """
        (growth, duplicate_fraction), (control_growth, control_fraction) = (
            self._measure_distance_growth(rows) for rows in (indices, control_indices)
        )
        scale_count = min(len(growth), len(control_growth))
        fine, coarse = np.triu_indices(scale_count, 1)
        control_ratios = control_growth[fine] / control_growth[coarse]
        ratios = growth[fine] / growth[coarse] / control_ratios.clip(1)
        duplicate_excess = np.clip(duplicate_fraction - control_fraction, 0, MAX_DUPLICATE_EXCESS)
        min_ratio = MIN_DIMENSION_RATIO - DUPLICATE_EXCESS_WEIGHT * duplicate_excess
        return bool(((ratios > min_ratio) & (control_ratios < MAX_CONTROL_RATIO)).any())

    def _measure_distance_growth(self, indices: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the growth of the log distance at each scale, and the fraction of duplicates.

        That growth is inversely proportional to the intrinsic dimension of the distinct rows.
        """
        points = self._encode_sample(indices)
        _, distinct_indices = np.unique(points, axis=0, return_index=True)
        duplicate_fraction = 1 - len(distinct_indices) / len(points)
        points = points[np.sort(distinct_indices)]
        if not len(ranks := SCALE_RANKS[len(points) >= 2 * SCALE_RANKS]):
            return np.zeros(0), duplicate_fraction
        distances = _find_distances(points, points[:CLUSTER_QUERY_COUNT], int(ranks[-1]) + 1)
        # On a grid, the distances at two ranks may be equal.
        growth = np.diff(np.log(distances[:, ranks]).mean(axis=0)).clip(MIN_DISTANCE_GROWTH)
        return growth, duplicate_fraction

    def _encode_sample(self, indices: np.ndarray) -> np.ndarray:
        """Return the encoded rows at `indices` in random order, or a sample if they are many."""
        max_rows = max(MAX_SEARCH_CELLS // self._encoder.column_count, QUERY_COUNT)
        indices = np.random.default_rng(0).permutation(indices)[:max_rows]
        return self._encoder.transform(self.values[indices])


def _find_distances(points: np.ndarray, queries: np.ndarray, count: int) -> np.ndarray:
    squared_distances, _ = find_nearest_neighbors(points, queries, count)
    return np.sqrt(squared_distances + 1e-18)


def _is_smaller(values: np.ndarray, reference: np.ndarray, significance: float) -> bool:
    return bool(mannwhitneyu(values, reference, alternative="less").pvalue < significance)
