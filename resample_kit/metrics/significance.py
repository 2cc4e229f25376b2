"""Significance tests and intervals for rows that are weighted and may be correlated."""

import numpy as np
from scipy.special import xlogy

type SampleSize = np.ndarray | float  # an effective number of independent rows


def compute_placement_values(
    scores: np.ndarray, is_positive: np.ndarray, sample_weight: np.ndarray
) -> np.ndarray:
    """Return the fraction of the opposite class that each row is correctly ordered against.

    Their mean within either class is the AUC (DeLong et al., 1988).
    """
    unique_scores, ranks = np.unique(scores, return_inverse=True)
    positives = np.bincount(ranks, sample_weight * is_positive, len(unique_scores))
    negatives = np.bincount(ranks, sample_weight * ~is_positive, len(unique_scores))
    negatives_below, positives_below = compute_mid_cdf(negatives), compute_mid_cdf(positives)
    return np.where(is_positive, negatives_below[ranks], 1 - positives_below[ranks])


def compute_mid_cdf(histogram: np.ndarray) -> np.ndarray:
    """Return the fraction of weight below each bin of the last axis, counting ties as half."""
    return (histogram.cumsum(axis=-1) - histogram / 2) / histogram.sum(axis=-1, keepdims=True)


def compute_design_effect(
    values: np.ndarray, sample_weight: np.ndarray, groups: np.ndarray
) -> float:
    """Return the factor by which correlation within `groups` inflates the variance of the mean."""
    deviations = sample_weight * (values - np.average(values, weights=sample_weight))
    group_sums = np.bincount(groups, deviations)
    return max(1.0, float(group_sums @ group_sums / (deviations @ deviations + 1e-300)))


def compare_proportions(
    proportion: np.ndarray, size: SampleSize, other_proportion: np.ndarray, other_size: SampleSize
) -> np.ndarray:
    """Return the z-score of `proportion` minus `other_proportion`.

    It is the signed root of a G-test with Yates's correction. Unlike the normal approximation, it
    is accurate in the far tail, where the critical value lies after a multiple-testing correction.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        pooled = (proportion * size + other_proportion * other_size) / (size + other_size)
        excess = size * (proportion - pooled)
        excess = np.sign(excess) * np.maximum(abs(excess) - 0.5, 0)
        deviance = 0.0
        for count, sign in ((size, 1), (other_size, -1)):
            for expected, residual in ((count * pooled, excess), (count * (1 - pooled), -excess)):
                deviance += 2 * xlogy(expected + sign * residual, 1 + sign * residual / expected)
        return np.nan_to_num(np.sign(excess) * np.sqrt(np.maximum(deviance, 0)))


def compute_wilson_interval(
    proportion: np.ndarray | float, size: SampleSize
) -> tuple[np.ndarray, np.ndarray]:
    """Return the 95% Wilson interval of a `proportion` of `size` independent rows."""
    shrinkage = 1.96**2 / size
    variance = proportion * (1 - proportion)
    variance = np.maximum(variance, 0)
    squared_half_width = shrinkage * variance + shrinkage**2 / 4
    half_width = np.sqrt(squared_half_width)
    center = proportion + shrinkage / 2
    return (center - half_width) / (1 + shrinkage), (center + half_width) / (1 + shrinkage)


def allocate_balanced_sizes(counts: np.ndarray, total: int) -> np.ndarray:
    """Return a sample size per stratum: as equal as `counts` allow, and at most `total` in all."""
    sorted_counts = np.sort(counts)
    limits = (total - (sorted_counts.cumsum() - sorted_counts)) // np.arange(len(counts), 0, -1)
    return np.minimum(counts, limits.max())
