"""Random sampling of row indices."""

import numpy as np


def sample_by_class(y: np.ndarray, sizes: np.ndarray, seed: int | list[int] | None) -> np.ndarray:
    """Return the sorted indices of up to `sizes[code]` random rows of each class code in `y`."""
    rng = np.random.default_rng(seed)
    class_samples = [
        rng.permutation(np.flatnonzero(y == code))[:size] for code, size in enumerate(sizes)
    ]
    return np.sort(np.concatenate(class_samples))


def repeat_rows_by_weight(y: np.ndarray, sample_weight: np.ndarray, seed: int) -> np.ndarray:
    """Return row indices in which each row's expected count is its weight."""
    repeat_counts = (sample_weight + np.random.default_rng(seed).random(len(y))).astype(int)
    _, first_rows = np.unique(y, return_index=True)
    repeat_counts[first_rows] |= 1  # keeps at least one row of each class
    return np.repeat(np.arange(len(y)), repeat_counts)
