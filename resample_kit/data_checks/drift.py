"""A test for a change over time in the class rate, or in the features' effects on the label.

Comparing two validation scores requires many minority rows. This score test requires far fewer.
"""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from resample_kit.model_selection.dataset import Dataset
from resample_kit.schema.datetimes import SECONDS_PER_DAY
from resample_kit.schema.parsers import DatetimeParser

# The numbers of time blocks at which the class rate and the feature effects are tested.
RATE_BLOCK_COUNTS = (3, 10, 40)
EFFECT_BLOCK_COUNTS = (3, 8)
MIN_MINORITY_ROWS_PER_BLOCK = 5  # with fewer, the statistic is far from chi-squared
MAX_COLUMNS = 8
SIGNIFICANCE_LEVEL = 0.02  # for all tests combined, by the Bonferroni correction

SECONDS_PER_HOUR, SECONDS_PER_YEAR = 3_600, 365.25 * SECONDS_PER_DAY
# The period and the bin width of the hour of day, the day of week and the month, in seconds.
SEASONAL_CYCLES = (
    (SECONDS_PER_DAY, SECONDS_PER_HOUR),
    (7 * SECONDS_PER_DAY, SECONDS_PER_DAY),
    (SECONDS_PER_YEAR, SECONDS_PER_YEAR / 12),
)


def has_drift(dataset: Dataset, significance_level: float = SIGNIFICANCE_LEVEL) -> bool:
    """Return whether `dataset`, which must have `times`, changes significantly over time."""
    assert dataset.times is not None
    dataset = dataset.take(np.flatnonzero(np.isfinite(dataset.times)))
    assert dataset.times is not None
    is_minority = dataset.is_minority
    if not is_minority.any():
        return False
    residuals = is_minority - is_minority.mean()
    for bins in _compute_seasonal_bins(dataset):  # seasonality is not drift
        residuals = residuals - np.bincount(bins, residuals)[bins] / np.bincount(bins)[bins]
    rate_scores = residuals[:, None]
    effect_scores = rate_scores * _compute_predictive_components(dataset, residuals)

    time_quantiles = np.sort(dataset.times).searchsorted(dataset.times) / len(is_minority)
    minority_count = min(is_minority.sum(), (~is_minority).sum())
    max_block_count = max(2, minority_count // MIN_MINORITY_ROWS_PER_BLOCK)
    tests = (rate_scores, RATE_BLOCK_COUNTS), (effect_scores, EFFECT_BLOCK_COUNTS)
    p_values = []
    for scores, block_counts in tests:
        for block_count in block_counts:
            blocks = (time_quantiles * min(block_count, max_block_count)).astype(int)
            p_values.append(_compute_p_value(scores, blocks, dataset.split_groups))
    return min(p_values) < significance_level / len(p_values)


def _compute_seasonal_bins(dataset: Dataset) -> list[np.ndarray]:
    """Return each row's bin in each of the `SEASONAL_CYCLES` that the times span about twice."""
    parsers = {parser.name: parser for parser in dataset.schema.parsers}
    time_parser = parsers.get(dataset.time_column) if isinstance(dataset.time_column, str) else None
    if not isinstance(time_parser, DatetimeParser) or dataset.times is None:
        return []
    seconds = time_parser.origin + dataset.times * time_parser.step
    return [
        (seconds % period // bin_width).astype(int)
        for period, bin_width in SEASONAL_CYCLES
        if np.ptp(seconds) > 1.9 * period
    ]


def _compute_predictive_components(dataset: Dataset, residuals: np.ndarray) -> np.ndarray:
    """Return the principal components of the ranked features that best predict `residuals`."""
    is_tested = [parser.name != dataset.time_column for parser in dataset.schema.parsers]
    ranks = pd.DataFrame(dataset.values[:, is_tested]).rank(pct=True, na_option="top").to_numpy()
    ranks = ranks - ranks.mean(axis=0)
    correlations = np.abs(residuals @ ranks) / (np.linalg.norm(ranks, axis=0) + 1e-9)
    top_ranks = ranks[:, np.argsort(-correlations)[:MAX_COLUMNS]]
    components, singular_values, _ = np.linalg.svd(top_ranks, full_matrices=False)
    return components[:, singular_values > 0.1 * singular_values.max(initial=0)]


def _compute_p_value(scores: np.ndarray, blocks: np.ndarray, groups: np.ndarray) -> float:
    """Return the p-value for equal means of `scores`, of shape (rows, columns), in all `blocks`."""
    _, blocks = np.unique(blocks, return_inverse=True)
    if not blocks.max() or not scores.shape[1]:
        return 1.0
    centered_scores = pd.DataFrame(scores - scores.mean(axis=0))
    # The covariance is cluster-robust: the rows of a group in a block are one observation.
    group_sums = centered_scores.groupby([blocks, groups]).sum().to_numpy()
    precision = np.linalg.pinv(group_sums.T @ group_sums / len(scores), hermitian=True)
    block_sums = centered_scores.groupby(blocks).sum().to_numpy()
    statistic = ((block_sums @ precision * block_sums).sum(axis=1) / np.bincount(blocks)).sum()
    return float(chdtrc(blocks.max() * scores.shape[1], statistic))
