import numpy as np
import pytest

from resample_kit.schema.anonymity import (
    MAX_GRID_SIZE,
    MIN_ANONYMOUS_ROWS,
    compute_covering_range,
    compute_grid,
    snap_to_grid,
)

DISTRIBUTIONS = {
    "normal": lambda rng, size: rng.normal(size=size).round(2),
    "long tail": lambda rng, size: rng.lognormal(10, 2, size).round(2),
    "ages": lambda rng, size: rng.normal(45, 15, size).round(),
    "mostly zero": lambda rng, size: rng.exponential(500, size).round() * (rng.random(size) < 0.1),
    "tiny": lambda rng, size: rng.normal(size=size) * 1e-12,
    "timestamps": lambda rng, size: 1.7e9 + rng.integers(10**7, size=size),
}


@pytest.mark.parametrize("size", [1, 2, 7, 40, 600, 30_000])
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_no_grid_point_or_bound_is_a_rare_value(distribution, size):
    for seed in range(5):
        column = DISTRIBUTIONS[distribution](np.random.default_rng(seed), size)
        values, counts = np.unique(column, return_counts=True)
        grid, (low, high) = compute_grid(column), compute_covering_range(column)
        assert low <= column.min() <= column.max() <= high
        assert len(grid) <= 2 * MAX_GRID_SIZE
        assert not np.isin(grid, values[counts < MIN_ANONYMOUS_ROWS]).any()
        if np.ptp(column) or size == 1:
            assert not np.isin([low, high], values[counts < MIN_ANONYMOUS_ROWS]).any()


@pytest.mark.parametrize("identifier_count", [3, 20, 300])
def test_repeated_identifiers_are_not_grid_points_or_bounds(identifier_count):
    identifiers = np.random.default_rng(0).integers(10**9, 10**10, identifier_count).astype(float)
    column = np.repeat(identifiers, 30)
    assert not np.isin([*compute_grid(column), *compute_covering_range(column)], identifiers).any()


def test_discrete_values_and_missing_values_are_unchanged():
    column = np.repeat([0, 1, 2, 200, 201, 400, np.nan], [90_000, 500, 9, 6, 5, 40, 3])
    np.testing.assert_array_equal(snap_to_grid(column), column)


def test_snapping_keeps_the_order_and_merges_the_tails():
    column = np.sort(np.random.default_rng(0).lognormal(0, 2, 5_000))
    snapped = snap_to_grid(column)
    assert (np.diff(snapped) >= 0).all()
    assert len(np.unique(snapped)) > 500
    assert len(np.unique(snapped[-MIN_ANONYMOUS_ROWS:])) == 1
