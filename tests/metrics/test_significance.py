import numpy as np
import pytest
from scipy.stats import chi2_contingency

from resample_kit.metrics.significance import allocate_balanced_sizes, compare_proportions


def test_compare_proportions_matches_scipy_g_test():
    for counts in np.random.default_rng(0).integers(1, 60, (20, 2, 2)):
        size, other_size = counts.sum(axis=1)
        z = compare_proportions(counts[0, 0] / size, size, counts[1, 0] / other_size, other_size)
        assert z**2 == pytest.approx(chi2_contingency(counts, lambda_=0).statistic, abs=1e-9)


def test_balanced_sizes_allocate_remainder_to_large_strata():
    assert allocate_balanced_sizes(np.array([500, 3, 40, 0]), 63).tolist() == [30, 3, 30, 0]
    assert allocate_balanced_sizes(np.array([5, 3]), 100).tolist() == [5, 3]
