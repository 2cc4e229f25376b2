"""Round numbers that stand in for a column's values, so that a model stores no row's value."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from resample_kit.schema.limits import MAX_ONE_HOT_CATEGORIES

MIN_ANONYMOUS_ROWS = 5  # a value that occurs in fewer rows may identify them
MIN_GROUP_ROWS = 10  # no label count is stored for a smaller subgroup
MAX_GRID_SIZE = 1024  # four times LightGBM's bin count
SPACING_WINDOW = 9
# A discrete column is rounded finely, because rows to predict are not snapped, and a random split
# between a value and its grid point would misplace all of them.
DISCRETE_STEP_FRACTION = 1 / 20
RANGE_STEP_FRACTION = 1 / 32  # of the width of a range


def snap_to_grid(column: np.ndarray) -> np.ndarray:
    """Return `column` with each value replaced by the nearest point of its `compute_grid`.

    A split midway between two grid points divides the original values in the same way, so a model
    that is fitted on the result takes unrounded values.
    """
    grid = compute_grid(column)
    snapped = grid[((grid[:-1] + grid[1:]) / 2).searchsorted(column)]
    return np.where(np.isnan(column), np.nan, snapped)


def compute_grid(column: np.ndarray) -> np.ndarray:
    """Return sorted round numbers, about `MIN_ANONYMOUS_ROWS` rows of `column` apart or more.

    They exclude the most extreme rows, and none equals a value that fewer rows share. They are
    rounded relative to their spacing, which hides an identifier however often it repeats.
    """
    values = _sort_present_values(column)
    if not len(values):
        return np.zeros(1)
    step_size = _get_tail_size(len(values))
    last_index = len(values) - step_size
    indices = np.append(np.arange(step_size - 1, last_index - 1, step_size), last_index)
    points, counts = np.unique(values[indices], return_counts=True)
    if len(points) > MAX_GRID_SIZE:
        is_kept = counts * MAX_GRID_SIZE > len(indices)
        is_kept[np.linspace(0, len(points) - 1, MAX_GRID_SIZE).astype(int)] = True
        points = points[is_kept]

    spacings = np.diff(points) if len(points) > 1 else np.array([abs(points[0]) or 1.0])
    padded = np.pad(spacings, 1, mode="edge")
    scales = np.minimum(padded[:-1], padded[1:])[: len(points)]
    if len(points) > MAX_ONE_HOT_CATEGORIES:
        mirrored = np.pad(padded[1:], SPACING_WINDOW // 2, mode="reflect")
        scales = np.sort(sliding_window_view(mirrored, SPACING_WINDOW))[:, SPACING_WINDOW // 2] / 2
    else:
        is_shared = _count_occurrences(values, points) >= MIN_ANONYMOUS_ROWS
        scales = scales * np.where(is_shared, DISCRETE_STEP_FRACTION, 1 / 2)
    steps = _compute_round_steps(scales)
    multiples = np.rint(points / steps)
    points = _multiply_steps(multiples, steps)
    return np.unique(_avoid_rare_values(points, steps, values.astype(column.dtype, copy=False)))


def compute_covering_range(column: np.ndarray) -> tuple[float, float]:
    """Return round bounds of `column`, or NaN if it has no values.

    The further an extreme value is from the others, the more coarsely it is rounded outward.
    """
    values = column[~np.isnan(column)]
    if not len(values):
        return np.nan, np.nan
    tail_size = min(MIN_ANONYMOUS_ROWS, (len(values) + 1) // 2)
    indices = [0, tail_size - 1, len(values) - tail_size, len(values) - 1]
    minimum, inner_low, inner_high, maximum = np.partition(values, indices)[indices].astype(float)
    if minimum == maximum and len(values) > 1:
        return float(minimum), float(maximum)
    tail_widths = np.array([inner_low - minimum, maximum - inner_high])
    width = maximum - minimum if inner_low == inner_high else inner_high - inner_low
    scales = np.maximum(tail_widths, RANGE_STEP_FRACTION * (width or abs(maximum) or 1.0))
    steps, extremes = _compute_round_steps(scales), np.array([-minimum, maximum])
    multiples = np.rint(extremes / steps)
    nearest = _multiply_steps(multiples, steps)
    is_rare = (tail_widths > 0) | (tail_size < MIN_ANONYMOUS_ROWS)
    multiples += (nearest < extremes) | (is_rare & (nearest == extremes))
    negated_low, high = _multiply_steps(multiples, steps)
    return float(0.0 - negated_low), float(high)


def _sort_present_values(column: np.ndarray) -> np.ndarray:
    values = np.sort(column)
    return values[: values.searchsorted(np.nan)].astype(float)


def _get_tail_size(row_count: int) -> int:
    """Return `MIN_ANONYMOUS_ROWS`, or less if that would leave a short column constant."""
    return max(1, min(MIN_ANONYMOUS_ROWS, row_count // 4))


def _count_occurrences(sorted_values: np.ndarray, points: np.ndarray) -> np.ndarray:
    return sorted_values.searchsorted(points, "right") - sorted_values.searchsorted(points)


def _avoid_rare_values(points: np.ndarray, steps: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Shift each of `points` that equals a rare value toward the median, short of the next value.

    `values` must be sorted. The comparison is made in their precision.
    """
    points = points.copy()
    counts = _count_occurrences(values, points.astype(values.dtype))
    rare = np.flatnonzero((counts > 0) & (counts < MIN_ANONYMOUS_ROWS))
    first_indices = values.searchsorted(points[rare].astype(values.dtype))
    is_upper = 2 * first_indices >= len(values)
    neighbors = values.take(first_indices + np.where(is_upper, -1, counts[rare]), mode="clip")
    distances = np.abs(neighbors - values[first_indices]).astype(float)
    rare_steps = steps[rare]
    bounded_steps = np.minimum(rare_steps, distances)
    limits = np.where(distances > 0, bounded_steps, rare_steps)
    points[rare] += np.where(is_upper, -1, 1) * _compute_round_steps(0.51 * limits)
    return points


def _compute_round_steps(scales: np.ndarray) -> np.ndarray:
    """Return the largest of 1, 2 and 5 times a power of ten that is at most each of `scales`."""
    scales = np.maximum(scales, 1e-300)
    powers = 10.0 ** np.floor(np.log10(scales))
    return powers * np.where(scales >= 5 * powers, 5, np.where(scales >= 2 * powers, 2, 1))


def _multiply_steps(multiples: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return `multiples * steps` as the nearest floats to the decimals: 3 * 0.1 is 0.3."""
    return np.where(steps < 1, multiples / np.rint(1 / steps).clip(1), multiples * steps)
