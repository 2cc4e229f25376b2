"""Exact nearest neighbours, by brute force, axis sweep or KD-tree. All give the same result."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from resample_kit.neighbors.candidates import NeighborCandidates
from resample_kit.neighbors.geometry import (
    compute_max_abs,
    estimate_principal_axis,
    hash_rows,
    project_rows,
)
from resample_kit.utils.threads import map_slices_in_threads

_SMALL_BLOCK_ROWS = 1024
_LARGE_BLOCK_ROWS = 8192
_MAX_ABS_VALUE = 1e150  # Squares must not overflow.


def find_nearest_neighbors(
    rows: ArrayLike, queries: ArrayLike, k: int, *, early_stop_distances: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return `(squared_distances, indices)` of each query's `k` nearest rows, nearest first.

    Distances are float64 sums of squared differences. Ties are broken by the lower row index.

    `early_stop_distances` holds one squared distance per query. If at least `k` rows are
    strictly closer than that, the search may stop early and return any `k` of them.
    """
    rows = np.ascontiguousarray(rows, dtype=np.float64)
    queries = np.ascontiguousarray(queries, dtype=np.float64)
    if rows.ndim != 2 or queries.ndim != 2 or rows.shape[1] != queries.shape[1]:
        raise ValueError(
            "rows and queries must be matrices with the same columns; "
            f"got shapes {rows.shape} and {queries.shape}."
        )
    if not 1 <= k <= len(rows):
        raise ValueError(f"Cannot find {k} neighbours among {len(rows)} rows.")
    if not all(compute_max_abs(matrix) < _MAX_ABS_VALUE for matrix in (rows, queries)):
        raise ValueError(
            f"rows and queries must contain finite values smaller than {_MAX_ABS_VALUE:g}, "
            "and no NaN."
        )
    if early_stop_distances is None:
        early_stop_distances = np.zeros(len(queries))

    kept_indices = _drop_excess_duplicates(rows, k)
    if len(kept_indices) < len(rows):
        rows = rows[kept_indices]
    algorithm = _choose_algorithm(rows, len(queries), k)

    def search_chunk(chunk: slice) -> np.ndarray:
        candidates = NeighborCandidates(rows, queries[chunk], k, early_stop_distances[chunk])
        algorithm(candidates)
        return candidates.neighbors

    neighbors = np.concatenate(
        map_slices_in_threads(search_chunk, len(queries), operation_count=len(rows) * len(queries))
    )
    return neighbors.real.copy(), kept_indices[neighbors.imag.astype(np.intp)]


def _drop_excess_duplicates(rows: np.ndarray, k: int) -> np.ndarray:
    """Return the indices of the first `k` occurrences of each row. Others are never neighbours."""
    hashes = hash_rows(rows)
    sorted_hashes = np.sort(hashes)
    is_kept = np.ones(len(rows), dtype=bool)
    if (sorted_hashes[k:] == sorted_hashes[:-k]).any():
        order = np.argsort(hashes, kind="stable")
        hash_matches = np.flatnonzero(sorted_hashes[1:] == sorted_hashes[:-1]) + 1
        is_equal = (rows[order[hash_matches]] == rows[order[hash_matches - 1]]).all(axis=1)
        duplicates = hash_matches[is_equal]
        # A duplicate is dropped if the `k - 1` preceding entries of `order` are duplicates too.
        run_ends, run_starts = duplicates[k - 1 :], duplicates[: max(len(duplicates) - k + 1, 0)]
        is_kept[order[run_ends[run_ends - run_starts == k - 1]]] = False
    return np.flatnonzero(is_kept)


def _choose_algorithm(
    rows: np.ndarray, n_queries: int, k: int
) -> Callable[[NeighborCandidates], None]:
    n_rows, n_columns = rows.shape
    # Approximate costs, in rows scanned. The cost of a tree query doubles with each column.
    build_cost, query_cost = 1000 * n_rows, 60 * (k + 10) * 2**n_columns
    if build_cost + n_queries * query_cost < n_queries * n_rows:
        tree = KDTree(rows, leafsize=32, balanced_tree=False, compact_nodes=False)
        return partial(_search_kd_tree, tree=tree)
    # The cost of each block that a query visits is proportional to k.
    if n_rows > 600 * max(k, 5) and n_queries > 1000:
        axis, explained_variance_ratio = estimate_principal_axis(rows)
        if explained_variance_ratio > 0.25:
            return partial(_search_along_axis, axis=axis)
    return _search_brute_force


def _search_brute_force(
    candidates: NeighborCandidates, query_mask: np.ndarray | bool = True
) -> None:
    """Add every row to the queries selected by `query_mask`, one block at a time."""
    n_rows = len(candidates.rows)
    # Small blocks cost more per row, but let queries with an early-stop distance finish sooner.
    start_small = n_rows > _LARGE_BLOCK_ROWS and candidates.early_stop_distances.any()
    start = 0
    while start < n_rows:
        size = _LARGE_BLOCK_ROWS
        if start_small:
            size = min(start + 2 * _SMALL_BLOCK_ROWS, size)
        size = max(size, 2 * candidates.k)
        stop = start + size if n_rows - start > 1.5 * size else n_rows
        candidates.add_block(np.arange(start, stop), query_mask)
        start = stop


def _search_along_axis(candidates: NeighborCandidates, axis: np.ndarray) -> None:
    """Partition the rows into blocks along `axis`.

    Each query searches the block that contains it, then the blocks within its k-th distance.
    """
    rows, queries = candidates.rows, candidates.queries
    row_projections, query_projections = project_rows(rows, axis), project_rows(queries, axis)
    size = max(min(len(rows) // 16, _LARGE_BLOCK_ROWS), _SMALL_BLOCK_ROWS, candidates.k)
    blocks = np.array_split(np.argsort(row_projections), max(len(rows) // size, 1))
    boundaries = [row_projections[block[0]] for block in blocks[1:]]
    query_blocks = np.searchsorted(boundaries, query_projections)
    for block_index, block in enumerate(blocks):
        candidates.add_block(block, query_mask=query_blocks == block_index)

    max_abs = max(compute_max_abs(rows), compute_max_abs(queries), 1e-150)
    tolerance = 1e-14 * rows.shape[1] ** 1.5 * max_abs
    for block_index, block in enumerate(blocks):
        low, high = row_projections[block[0]] - tolerance, row_projections[block[-1]] + tolerance
        axis_distances = query_projections - query_projections.clip(low, high)
        is_in_range = axis_distances**2 <= candidates.kth_distances
        candidates.add_block(block, query_mask=(query_blocks != block_index) & is_in_range)


def _search_kd_tree(candidates: NeighborCandidates, tree: KDTree) -> None:
    """Query `tree`. It breaks ties differently, so a tie at rank `k` falls back to brute force."""
    queries, k = candidates.queries, candidates.k
    # Nearby queries visit the same leaves, so this order improves cache locality.
    order = KDTree(queries, balanced_tree=False, compact_nodes=False).indices
    distances, indices = tree.query(queries[order], k + 1)
    is_untied = distances[:, k - 1] * (1 + 1e-12) < distances[:, k]
    candidates.add_pairs(
        order[is_untied], np.arange(is_untied.sum()).repeat(k), indices[is_untied, :k].ravel()
    )
    _search_brute_force(candidates, query_mask=np.isinf(candidates.kth_distances))
