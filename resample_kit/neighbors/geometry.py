"""Distances, hashes and projections of rows.

They use einsum, because BLAS results depend on the thread count through rounding.
"""

import numpy as np
from pandas.util import hash_array

from resample_kit.utils.threads import CPU_CACHE_VALUES, iter_slices


def compute_paired_distances(
    left: np.ndarray, left_indices: np.ndarray, right: np.ndarray, right_indices: np.ndarray
) -> np.ndarray:
    """Return the row-wise squared distances of `left[left_indices]` and `right[right_indices]`."""
    distances = np.empty(len(left_indices))
    for chunk in iter_slices(len(left_indices), CPU_CACHE_VALUES // left.shape[1]):
        differences = left.take(left_indices[chunk], axis=0)
        differences -= right.take(right_indices[chunk], axis=0)
        distances[chunk] = compute_squared_norms(differences)
    return distances


def compute_squared_norms(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def hash_rows(rows: np.ndarray) -> np.ndarray:
    """Return a 64-bit hash of each row. Equal rows have equal hashes."""
    column_count = rows.shape[1]
    multipliers = hash_array(np.arange(1, column_count + 1)) | np.uint64(1)
    hashes = np.empty(len(rows), dtype=np.uint64)
    for chunk in iter_slices(len(rows), CPU_CACHE_VALUES // max(1, column_count)):
        values = np.add(rows[chunk], 0.0, dtype=np.float64, order="C")  # -0.0 becomes 0.0
        hashes[chunk] = hash_array(values.reshape(-1)).reshape(values.shape) @ multipliers
    return hashes


def compute_max_abs(values: np.ndarray) -> float:
    """Return the maximum absolute value, without allocating a temporary array."""
    return float(max(values.max(initial=0), -values.min(initial=0)))


def project_rows(rows: np.ndarray, axis: np.ndarray) -> np.ndarray:
    return np.einsum("ij,j->i", rows, axis)


def estimate_principal_axis(rows: np.ndarray) -> tuple[np.ndarray, float]:
    """Return `(axis, explained_variance_ratio)`, by power iteration on a sample of `rows`.

    The norm of `axis` is at most 1.
    """
    sample = rows[:: len(rows) // 512 + 1]
    sample = sample - sample.mean(axis=0)
    sample /= compute_max_abs(sample) or 1
    norms = compute_squared_norms(sample)
    axis = sample[norms.argmax()]
    for _ in range(5):
        axis = project_rows(sample.T, project_rows(sample, axis))
        axis /= np.sqrt(np.square(axis).sum()) or 1
    return axis, float(np.square(project_rows(sample, axis)).sum() / (norms.sum() or 1))
