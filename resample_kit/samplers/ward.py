"""Clustering in near-linear time, for a number of clusters proportional to the row count.

k-means takes quadratic time in that case. Ward's criterion, which merges the two clusters whose
union adds the least inertia, only needs to compare neighbours. It is also deterministic, and one
dendrogram serves every number of clusters.
"""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from resample_kit.neighbors.exact import find_nearest_neighbors
from resample_kit.neighbors.geometry import (
    compute_paired_distances,
    estimate_principal_axis,
    project_rows,
)
from resample_kit.utils.fold_cache import shared_in_fold
from resample_kit.utils.threads import iter_slices, map_slices_in_threads

_MAX_BLOCK_ROWS = 5000
_GRAPH_NEIGHBORS = 6
_LLOYD_ITERATIONS = 4
_MAX_LLOYD_CLUSTERS = 1024


class Dendrogram(NamedTuple):
    """An ordering of the rows in which every cluster, at every height, is a contiguous range."""

    leaf_order: np.ndarray
    """The row indices, in dendrogram order."""
    split_offsets: np.ndarray
    """The offset in `leaf_order` at which each distinct row starts, by decreasing merge height."""

    @property
    def distinct_row_count(self) -> int:
        return len(self.split_offsets)

    def get_cluster_bounds(self, n_clusters: int) -> np.ndarray:
        """Return `bounds` such that cluster `i` is `leaf_order[bounds[i] : bounds[i + 1]]`."""
        return np.append(np.sort(self.split_offsets[:n_clusters]), len(self.leaf_order))

    def compute_centroids(self, rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        membership = csr_array((np.ones(len(rows)), self.leaf_order, bounds))
        return membership @ rows / np.diff(bounds)[:, None]

    def compute_refined_centroids(self, rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """Return the centroids after Lloyd iterations within chunks of adjacent clusters."""
        centroids = self.compute_centroids(rows, bounds)
        for chunk in iter_slices(len(centroids), _MAX_LLOYD_CLUSTERS):
            row_indices = self.leaf_order[bounds[chunk.start] : bounds[chunk.stop]]
            centroids[chunk] = _run_lloyd_iterations(rows[row_indices], centroids[chunk])
        return centroids


class _Clusters(NamedTuple):
    """Parallel arrays with one entry per cluster."""

    ids: np.ndarray
    """The index of the cluster's representative among the distinct rows."""
    centers: np.ndarray
    sizes: np.ndarray
    heights: np.ndarray
    """The maximum cost of a merge within the cluster."""

    def take(self, indices: np.ndarray) -> _Clusters:
        return _Clusters(*(field.take(indices, axis=0) for field in self))


class _Merges(NamedTuple):
    """One round of merges, each of a source cluster into a target cluster."""

    target_ids: np.ndarray
    source_ids: np.ndarray
    target_sizes: np.ndarray
    """The size of the target before the merge."""
    heights: np.ndarray


@shared_in_fold
def build_ward_dendrogram(rows: np.ndarray) -> Dendrogram:
    rows = np.add(rows, 0.0, dtype=np.float64, order="C")  # -0.0 becomes 0.0
    row_bytes = rows.view(f"V{rows[0].nbytes}").ravel()
    _, first_indices, row_ids, counts = np.unique(
        row_bytes, return_index=True, return_inverse=True, return_counts=True
    )
    ids = np.arange(len(first_indices))
    rounds = list(_merge_all(_Clusters(ids, rows[first_indices], counts, np.zeros(len(ids)))))

    # Replay the merges in reverse: a source starts directly after its target's earlier members.
    starts = np.zeros_like(ids)
    offsets, heights = [np.zeros(1, dtype=np.intp)], [np.full(1, np.inf)]
    for merges in reversed(rounds):
        starts[merges.source_ids] = starts[merges.target_ids] + merges.target_sizes
        offsets.append(starts[merges.source_ids])
        heights.append(merges.heights)
    height_order = np.argsort(-np.concatenate(heights), kind="stable")
    return Dendrogram(
        leaf_order=np.argsort(starts[row_ids], kind="stable"),
        split_offsets=np.concatenate(offsets)[height_order],
    )


def _merge_all(clusters: _Clusters) -> Iterator[_Merges]:
    """Merge down to one cluster, in stages that each rebuild the blocks and their graphs."""
    while len(clusters.ids) > 1:
        blocks = [clusters.take(indices) for indices in _partition_rows(clusters.centers)]
        yield from _merge_blocks(blocks)
        clusters = _Clusters(*map(np.concatenate, zip(*blocks, strict=True)))
        clusters = clusters.take(np.flatnonzero(clusters.sizes))


def _merge_blocks(blocks: list[_Clusters]) -> Iterator[_Merges]:
    def merge_chunk(chunk: slice) -> list[_Merges]:
        return [merges for block in blocks[chunk] for merges in _merge_neighbors(block)]

    operation_count = sum(len(block.ids) ** 2 for block in blocks)
    return chain.from_iterable(
        map_slices_in_threads(merge_chunk, len(blocks), operation_count=operation_count)
    )


def _merge_neighbors(clusters: _Clusters) -> Iterator[_Merges]:
    """Merge neighbouring `clusters` in place until a quarter remain. Sources get size 0.

    Ward's criterion is reducible: reciprocal nearest neighbours remain so after any other merge.
    All such pairs can therefore merge in one round, and be sorted by height later.
    """
    ids, centers, sizes, heights = clusters
    cluster_count = len(ids)
    left, right = _build_neighbor_edges(centers)
    costs, stale_edges = np.empty(len(left)), np.arange(len(left))
    merged_into = np.arange(cluster_count)
    while len(left) and np.count_nonzero(sizes) > cluster_count / 4:
        costs[stale_edges] = _compute_merge_costs(clusters, left[stale_edges], right[stale_edges])
        edges = _find_reciprocal_edges(left, right, costs, cluster_count)
        targets, sources = left[edges], right[edges]
        # The height of a merge must be at least that of the merges within its two clusters.
        heights[targets] = np.max([costs[edges], heights[targets], heights[sources]], axis=0)
        yield _Merges(ids[targets], ids[sources], sizes[targets], heights[targets])

        sizes[targets] += sizes[sources]
        source_weights = sizes[sources] / sizes[targets]
        centers[targets] += source_weights[:, None] * (centers[sources] - centers[targets])
        sizes[sources] = 0

        merged_into[sources] = targets
        left, right = merged_into[left], merged_into[right]
        remaining_edges = np.flatnonzero(left != right)
        left, right, costs = left[remaining_edges], right[remaining_edges], costs[remaining_edges]
        is_updated = np.bincount(targets, minlength=cluster_count) > 0
        stale_edges = np.flatnonzero(is_updated[left] | is_updated[right])


def _compute_merge_costs(clusters: _Clusters, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the increase in inertia from merging each pair of clusters."""
    distances = compute_paired_distances(clusters.centers, left, clusters.centers, right)
    return distances / (1 / clusters.sizes[left] + 1 / clusters.sizes[right])


def _find_reciprocal_edges(
    left: np.ndarray, right: np.ndarray, costs: np.ndarray, cluster_count: int
) -> np.ndarray:
    """Return the edges that have the minimum cost at both endpoints. Ties go to the first."""
    min_costs = np.full(cluster_count, np.inf)
    for endpoints in (left, right):
        np.minimum.at(min_costs, endpoints, costs)
    best_edges = np.full(cluster_count, len(costs))
    for endpoints in (left, right):
        edges = np.flatnonzero(costs == min_costs[endpoints])
        np.minimum.at(best_edges, endpoints[edges], edges)
    is_reciprocal = (best_edges[left[edges]] == edges) & (best_edges[right[edges]] == edges)
    return edges[is_reciprocal]


def _build_neighbor_edges(centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the endpoints of the undirected edges of the nearest-neighbour graph."""
    count = len(centers)
    left = np.arange(count)[:, None]
    _, right = find_nearest_neighbors(centers, centers, min(_GRAPH_NEIGHBORS + 1, count))
    edge_codes = np.minimum(left, right) * count + np.maximum(left, right)
    edge_codes = np.sort(edge_codes[left != right])
    edge_codes = edge_codes[np.diff(edge_codes, prepend=-1) > 0]
    # Without this fixed permutation, a path of equal costs would merge only one pair per round.
    return np.divmod(np.random.default_rng(0).permutation(edge_codes), count)


def _partition_rows(rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the row indices of even blocks, from recursive splits along the principal axis."""
    stack = [(np.arange(len(rows)), -(-len(rows) // _MAX_BLOCK_ROWS))]
    while stack:
        indices, block_count = stack.pop()
        if block_count == 1:
            yield indices
            continue
        block_rows = rows.take(indices, axis=0)
        axis, _ = estimate_principal_axis(block_rows)
        indices = indices[np.argsort(project_rows(block_rows, axis), kind="stable")]
        left_count = block_count // 2
        split = len(indices) * left_count // block_count
        stack += [(indices[split:], block_count - left_count), (indices[:split], left_count)]


@shared_in_fold
def _run_lloyd_iterations(rows: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    centroids, row_indices = centroids.copy(), np.arange(len(rows))
    for _ in range(_LLOYD_ITERATIONS):
        _, assignments = find_nearest_neighbors(centroids, rows, 1)
        membership = csr_array(
            (np.ones(len(rows)), (assignments.ravel(), row_indices)), (len(centroids), len(rows))
        )
        sizes = membership.sum(axis=1)[:, None]
        np.divide(membership @ rows, sizes, out=centroids, where=sizes > 0)
    return centroids
