"""Screening for columns that may hold the time at which each row was recorded."""

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from resample_kit.data_checks.column_names import (
    has_time_word,
    is_attribute_date_name,
    is_time_name,
)
from resample_kit.data_checks.continuous_columns import make_sample_slice
from resample_kit.model_selection.dataset import Dataset
from resample_kit.model_selection.times import is_mostly_sorted
from resample_kit.schema.frames import tokenize_name
from resample_kit.schema.parsers import DatetimeParser, NumericParser

MAX_TIME_CANDIDATES = 2  # each costs several fits of the proxy model
MAX_RANK_CORRELATION = 0.99  # two columns with a higher one define the same order
CYCLE_LENGTHS = {"hour": 24, "day": 31, "month": 12, "quarter": 4}
MIN_YEAR, MAX_YEAR = 1900, 2100
# The ranges of yyyymm, yyyymmdd, and Unix time in seconds and in milliseconds.
TIMESTAMP_RANGES = ((1900e2, 2100e2), (1900e4, 2100e4), (6e8, 4e9), (6e11, 4e12))

# The evidence that new rows are later than the training rows, in log-odds.
TIME_NAME_WEIGHT = 0.5
TIMESTAMP_WEIGHT = 1.5
SORTED_WEIGHT = 2.0
SORTED_TIMESTAMP_WEIGHT = 3.0  # in addition: a log of events outweighs any trend
TREND_WEIGHT = -6.0  # a strong monotonic effect is typical of a feature, such as a car's year
MAX_TREND_ROWS = 100_000


def find_time_candidates(dataset: Dataset) -> list[str]:
    """Return the names of the likeliest time columns: sorted columns first, then dates."""
    date_names = get_date_columns(dataset)
    names = find_time_like_columns(dataset)
    names.sort(
        key=lambda name: (not is_mostly_sorted(dataset.get_column(name)), name not in date_names)
    )
    if len(names) > 1:  # a date and a numeric encoding of that date are one candidate
        pair = pd.DataFrame({name: dataset.get_column(name) for name in names[:2]}, copy=False)
        if pair[make_sample_slice(len(pair))].corr("spearman").iloc[0, 1] > MAX_RANK_CORRELATION:
            del names[1]
    return names[:MAX_TIME_CANDIDATES]


def get_date_columns(dataset: Dataset) -> list[str]:
    return [parser.name for parser in dataset.schema.parsers if isinstance(parser, DatetimeParser)]


def find_time_like_columns(dataset: Dataset) -> list[str]:
    """Return the names of all columns that could be the time column."""
    parsers, date_names = dataset.schema.parsers, get_date_columns(dataset)
    numeric_names = [parser.name for parser in parsers if isinstance(parser, NumericParser)]
    return [
        name
        for name in (
            *date_names,
            *filter(has_time_word, [*numeric_names, *dataset.excluded_columns]),
        )
        if not is_attribute_date_name(name)
        and np.nanmin(column := dataset.get_column(name)) < np.nanmax(column)
        and (name in date_names or _is_numeric_timestamp(name, column))
    ]


def is_timestamp_column(dataset: Dataset, name: str) -> bool:
    """Return whether the values of column `name` are dates, in any representation."""
    return name in get_date_columns(dataset) or _is_in_timestamp_range(dataset.get_column(name))


def compute_later_log_odds(dataset: Dataset, name: str) -> float:
    """Return the log-odds that new rows are beyond the range of column `name`, and not within."""
    if name in dataset.declared_features:
        return -np.inf
    column = dataset.get_column(name)
    is_timestamp, is_sorted = is_timestamp_column(dataset, name), is_mostly_sorted(column)
    rows = np.flatnonzero(~np.isnan(column))
    rows = rows[:: len(rows) // MAX_TREND_ROWS + 1]
    return (
        TIME_NAME_WEIGHT * is_time_name(name)
        + TIMESTAMP_WEIGHT * is_timestamp
        + SORTED_WEIGHT * is_sorted
        + SORTED_TIMESTAMP_WEIGHT * (is_timestamp and is_sorted)
        + TREND_WEIGHT * _compute_somers_d(column[rows], dataset.is_minority[rows]) ** 2
    )


def _compute_somers_d(values: np.ndarray, is_minority: np.ndarray) -> float:
    """Return `2 * AUC - 1` of `values` as a score of the minority rows."""
    if is_minority.all() or not is_minority.any():
        return 0.0
    ranks = rankdata(values)
    return float(2 * (ranks[is_minority].mean() - ranks[~is_minority].mean()) / len(ranks))


def _is_in_timestamp_range(values: np.ndarray) -> bool:
    minimum, maximum = np.nanmin(values), np.nanmax(values)
    return any(low <= minimum and maximum <= high for low, high in TIMESTAMP_RANGES)


def _is_numeric_timestamp(name: str, column: np.ndarray) -> bool:
    """Return whether `column` holds points in time, rather than a duration or an hour of day."""
    sample_values = np.sort(column[make_sample_slice(len(column))])
    sample_values = sample_values[~np.isnan(sample_values)]
    if not len(sample_values):
        return False
    minimum, maximum = sample_values[0], sample_values[-1]
    if minimum == maximum:
        return False
    if _is_in_timestamp_range(sample_values) or is_mostly_sorted(column):
        return True
    # `year` may be the time of the observation, but `model_year` is an attribute of a car.
    if not is_time_name(name):
        return False
    is_year = minimum >= MIN_YEAR and maximum <= MAX_YEAR
    cycle_length = max((CYCLE_LENGTHS.get(word, 0) for word in tokenize_name(name)), default=0)
    is_symmetric = 0.35 < (np.median(sample_values) - minimum) / (maximum - minimum) < 0.65
    return bool(is_year or (maximum > cycle_length and is_symmetric))
