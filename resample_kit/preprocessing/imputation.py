"""Typical values, which replace missing values that training had too few of to learn from."""

from collections.abc import Callable

import numpy as np

from resample_kit.preprocessing.target_encoding import has_high_cardinality
from resample_kit.preprocessing.training_set import TrainingSet
from resample_kit.schema.anonymity import compute_grid
from resample_kit.schema.categorical import CategoricalParser
from resample_kit.schema.datetimes import SECONDS_PER_DAY
from resample_kit.schema.limits import MAX_ONE_HOT_CATEGORIES
from resample_kit.schema.parsed_table import UNSEEN_CODE
from resample_kit.schema.parsers import DatetimeParser, NumericParser
from resample_kit.schema.schema import Schema
from resample_kit.utils.sampling import sample_by_class

# Missing values are learned from if this many rows have them, so that some remain after a learner
# undersamples the majority, or if this many minority rows do. Otherwise LightGBM would score them
# as 0, and a forest as the minimum.
MIN_MISSING_ROWS, MIN_MISSING_FRACTION = 10, 0.002
MIN_MISSING_MINORITY_ROWS = 3
MAX_SAMPLE_ROWS_PER_CLASS = 2_000
BIN_COUNT = 12
CANDIDATE_COUNT = 31
TOLERATED_Z_SCORE = 2.0

type DatePartExtractor = Callable[[DatetimeParser, np.ndarray], np.ndarray]


def compute_fill_values(
    schema: Schema,
    training_set: TrainingSet,
    extract_date_parts: DatePartExtractor,
    feature_indices: list[int],
) -> np.ndarray:
    """Return the typical value of each feature, or NaN to leave its missing values as they are.

    That is the median or the most frequent category, unless the minority class is unusually rare or
    frequent there. In a high-cardinality column, a missing value is an unseen category. Features
    outside `feature_indices` get NaN.
    """
    y, values = training_set.y, training_set.rows.values
    class_counts = np.bincount(y)
    is_minority = y != class_counts.argmax()
    sample = sample_by_class(y, np.minimum(class_counts, MAX_SAMPLE_ROWS_PER_CLASS), seed=0)
    sample_sizes = np.bincount(y[sample], minlength=len(class_counts))
    sample_weight = class_counts[y[sample]] / sample_sizes[y[sample]]

    fill_values = np.full(len(schema.parsers), np.nan)
    for index in feature_indices:
        parser = schema.parsers[index]
        is_missing = np.isnan(values[:, index])
        is_present = ~is_missing[sample]
        if isinstance(parser, CategoricalParser):  # the data checks may mask a group column
            is_present &= values[sample, index] != UNSEEN_CODE
        if (
            can_learn_missing_values(is_missing, y)
            or has_high_cardinality(parser, MAX_ONE_HOT_CATEGORIES)
            or not is_present.any()
        ):
            continue
        rows = sample[is_present]
        selector = _TypicalValueSelector(is_minority[rows], sample_weight[is_present])
        if isinstance(parser, CategoricalParser):
            fill_values[index] = selector.select_category(values[rows, index])
        elif isinstance(parser, NumericParser):
            fill_values[index] = selector.select_number(values[rows, index])
        elif isinstance(parser, DatetimeParser):
            fill_values[index] = selector.select_date(
                parser, values[rows, index], extract_date_parts
            )
    return fill_values


def can_learn_missing_values(is_missing: np.ndarray, y: np.ndarray) -> bool:
    """Return whether enough training rows lack a value to learn what that means."""
    if not (missing_count := np.count_nonzero(is_missing)):
        return False
    minority_count = np.count_nonzero(y[is_missing] != np.bincount(y).argmax())
    min_count = max(MIN_MISSING_ROWS, MIN_MISSING_FRACTION * len(y))
    return bool(missing_count >= min_count or minority_count >= MIN_MISSING_MINORITY_ROWS)


class _TypicalValueSelector:
    """Selects the first candidate at which the minority fraction is close to the median row's."""

    def __init__(self, is_minority: np.ndarray, sample_weight: np.ndarray) -> None:
        self.is_minority, self.sample_weight = is_minority, sample_weight

    def select_category(self, codes: np.ndarray) -> float:
        bins = codes.astype(np.intp)
        candidates = np.argsort(-np.bincount(bins, self.sample_weight), kind="stable")
        return float(candidates[self._compute_bin_costs(bins)[candidates].argmin()])

    def select_number(self, column: np.ndarray) -> float:
        candidates = self._list_candidates(column)
        return float(candidates[self._compute_costs(column, candidates).argmin()])

    def select_date(
        self, parser: DatetimeParser, column: np.ndarray, extract_date_parts: DatePartExtractor
    ) -> float:
        """Return a typical hour on a day whose date, month and weekday are typical."""
        parts, candidates = extract_date_parts(parser, column), self._list_candidates(column)
        if parser.step < SECONDS_PER_DAY:
            hour = self.select_category(parts[:, 2]) + 0.5
            candidate_hours = extract_date_parts(parser, candidates)[:, 2]
            candidates = np.rint(candidates + (hour - candidate_hours) * 3600 / parser.step)
        costs = self._compute_costs(column, candidates)
        candidate_parts = extract_date_parts(parser, candidates)
        for part, candidate_part in zip(parts.T, candidate_parts.T, strict=True):
            costs += self._compute_costs(part, candidate_part)
        return float(candidates[costs.argmin()])

    def _list_candidates(self, column: np.ndarray) -> np.ndarray:
        """Return the grid points nearest to quantiles of `column`, from the median outward."""
        grid, quantiles = compute_grid(column), self._compute_quantiles(column, CANDIDATE_COUNT)
        order = np.abs(np.arange(CANDIDATE_COUNT) - CANDIDATE_COUNT // 2).argsort(kind="stable")
        return grid[((grid[:-1] + grid[1:]) / 2).searchsorted(quantiles[order])]

    def _compute_quantiles(self, column: np.ndarray, count: int) -> np.ndarray:
        order = column.argsort()
        cumulative_weights = self.sample_weight[order].cumsum()
        targets = np.arange(1, count + 1) / (count + 1) * cumulative_weights[-1]
        return column[order[cumulative_weights.searchsorted(targets)]]

    def _compute_costs(self, column: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Return the cost of the quantile bin of `column` that is nearest to each candidate."""
        centers = np.unique(self._compute_quantiles(column, BIN_COUNT))
        edges = (centers[:-1] + centers[1:]) / 2
        bin_costs = self._compute_bin_costs(edges.searchsorted(column))
        # Learners smooth over nearby values, so the adjacent bins count too.
        smoothed_costs = np.convolve(bin_costs, [0.25, 1, 0.25])[1:-1]
        return smoothed_costs[edges.searchsorted(candidates)]

    def _compute_bin_costs(self, bins: np.ndarray) -> np.ndarray:
        """Return how far each bin's minority fraction is from the median row's, beyond noise."""
        row_counts, weights = np.bincount(bins), np.bincount(bins, self.sample_weight)
        # The arcsine transform gives a fraction of n rows the standard error 1 / sqrt(n).
        fractions = np.bincount(bins, self.is_minority) / row_counts.clip(1)
        angles = 2 * np.arcsin(np.sqrt(fractions))
        order = angles.argsort(kind="stable")
        median = angles[order[weights[order].cumsum().searchsorted(weights.sum() / 2)]]
        excess = np.abs(angles - median) - TOLERATED_Z_SCORE / np.sqrt(row_counts.clip(1))
        return np.where(row_counts > 0, excess.clip(0), np.inf)
