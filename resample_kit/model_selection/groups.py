"""Operations on group codes: one integer per row, equal for the rows of a group."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from resample_kit.diagnostics import Diagnostic

# A value is a placeholder if it has this many times the rows of the group at this size quantile.
PLACEHOLDER_SIZE_FACTOR, REFERENCE_SIZE_QUANTILE = 4, 0.9
MIN_PLACEHOLDER_FRACTION = 0.01  # of the rows


def find_placeholder_rows(column: np.ndarray) -> np.ndarray:
    """Return the mask of the rows whose value is far more frequent than a group's, such as "guest".

    New rows will have such a value too, so it does not need to be held out.
    """
    codes, _ = pd.factorize(column)
    sizes = np.bincount(codes + 1)[1:]
    if not len(sizes):
        return np.zeros(len(column), dtype=bool)
    reference_size = max(np.quantile(sizes, REFERENCE_SIZE_QUANTILE, method="lower"), 2)
    max_size = max(PLACEHOLDER_SIZE_FACTOR * reference_size, MIN_PLACEHOLDER_FRACTION * len(column))
    return (codes >= 0) & (sizes[codes] > max_size)


def merge_duplicate_groups(duplicate_codes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return `groups`, merging two groups if most rows of one duplicate rows of the other.

    That is the case when a group is appended again under a new identifier. Merging on any shared
    row would connect all groups through a few frequent rows.
    """
    group_sizes = np.bincount(groups)
    _, first_indices, inverse = np.unique(duplicate_codes, return_index=True, return_inverse=True)
    first_groups = groups[first_indices][inverse]
    overlap = coo_matrix(
        (1 / group_sizes[groups], (groups, first_groups)), shape=(len(group_sizes),) * 2
    )
    _, component_labels = connected_components(overlap.tocsr() > 0.5, directed=False)
    return component_labels[groups]


def join_groups(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the finest group codes that keep the groups of both arguments intact."""
    offset, node_count = first.max() + 1, first.max() + second.max() + 2
    edges = np.ones(len(first), dtype=bool), (first, offset + second)
    _, components = connected_components(coo_matrix(edges, (node_count,) * 2), directed=False)
    _, codes = np.unique(components[first], return_inverse=True)
    return codes


def count_groups(groups: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(groups)))


def diagnose_missing_groups(column: str, missing_count: int) -> list[Diagnostic]:
    """Return a diagnostic if the group column has missing values, and otherwise none."""
    if not missing_count:
        return []
    message = (
        f"{missing_count:,} row(s) have a missing value in {column!r}, and each is treated as a "
        "separate group. If they belong with other rows, fill in those values, or the estimate "
        "will be too high."
    )
    return [Diagnostic("missing-groups", message, column, {"row_count": missing_count})]
