"""Screening for possible group columns. It rejects most columns without fitting a model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from resample_kit.data_checks.column_names import (
    has_time_word,
    is_group_name,
    is_study_subject_name,
)
from resample_kit.data_checks.continuous_columns import make_sample_slice
from resample_kit.data_checks.time_candidates import find_time_like_columns
from resample_kit.model_selection.dataset import Dataset
from resample_kit.model_selection.groups import find_placeholder_rows
from resample_kit.schema.categorical import CategoricalParser
from resample_kit.schema.limits import MAX_ONE_HOT_CATEGORIES
from resample_kit.schema.parsers import DatetimeParser, NumericParser, TextParser

MAX_GROUP_CANDIDATES = 2  # each costs several fits of the proxy model
MAX_SCREENING_ROWS = 300_000
MIN_GROUPS = 20  # a column with fewer repeated values is an ordinary categorical feature
MIN_GROUPS_WITH_GROUP_NAME = 6  # the same limit, if the column's name suggests a group
TREND_BIN_COUNT = 16

# Thresholds on the intraclass correlation (ICC) of the label:
MIN_LABEL_ICC = 0.05
MIN_NUMERIC_LABEL_ICC = 0.25  # a numeric column needs more evidence than a categorical one
STRONG_LABEL_ICC = 0.6
# Thresholds on the sum of the other features' squared ICCs, or how well they identify a group:
MIN_FEATURE_ICC, STRONG_FEATURE_ICC = 0.04, 2.0
MIN_Z_SCORE = 3.5  # for a significant ICC

# The evidence that new rows have new groups, in log-odds.
NEUTRAL_GROUP_SIZE, LOG_SIZE_WEIGHT = 12, -1.5  # categories are large, and subjects are small
SUBJECT_NAME_WEIGHT = 4.0
ID_NAME_WEIGHT, ID_NAME_LABEL_ICC_WEIGHT = -0.5, 4.0  # a merchant has an effect, a case has a label
FEATURE_ICC_WEIGHT = 2.0
CONTIGUITY_WEIGHT = 0.5  # weak, since a table may be sorted by a category too
NUMERIC_WEIGHT = -1.5
# Below this, a column is an ordinary feature, unless its groups nearly determine the label.
MIN_LOG_ODDS = -1.0


@dataclass(frozen=True)
class GroupCandidate:
    name: str
    label_icc: float
    has_strong_evidence: bool  # the labels in a group are correlated, and it is identifiable
    keep_feature: bool  # a numeric or text column is informative for new groups too
    expects_new_groups: bool


def find_group_candidates(dataset: Dataset) -> list[GroupCandidate]:
    """Return the columns whose groups have correlated labels or are identifiable by features."""
    _, indices = np.unique(dataset.duplicate_codes, return_index=True)
    if len(indices) > MAX_SCREENING_ROWS:
        rng = np.random.default_rng(0)
        indices = np.sort(rng.choice(indices, MAX_SCREENING_ROWS, replace=False))
    is_minority = dataset.is_minority[indices].astype(float)
    parsers = dataset.schema.parsers
    numeric_names = {parser.name for parser in parsers if isinstance(parser, NumericParser)}
    names = [
        parser.name
        for parser in parsers
        if isinstance(parser, CategoricalParser | TextParser | NumericParser)
    ]
    names += [name for name in dataset.excluded_columns if not has_time_word(name)]
    time_like_names = find_time_like_columns(dataset)
    candidates = []
    for name in names:
        if name in time_like_names:
            continue
        is_numeric = name in numeric_names and not is_group_name(name)
        if candidate := _screen_column(dataset, name, indices, is_minority, is_numeric=is_numeric):
            candidates.append(candidate)
    candidates.sort(
        key=lambda item: (not item.expects_new_groups, item.keep_feature, -item.label_icc)
    )
    return candidates[:MAX_GROUP_CANDIDATES]


def _screen_column(
    dataset: Dataset, name: str, indices: np.ndarray, is_minority: np.ndarray, *, is_numeric: bool
) -> GroupCandidate | None:
    """Return the candidate for column `name`, from the rows at `indices`, or None if rejected."""
    has_group_name, column = is_group_name(name), dataset.get_column(name)[indices]
    groups, _ = pd.factorize(column)
    min_groups = MIN_GROUPS_WITH_GROUP_NAME if has_group_name else MIN_GROUPS
    if np.count_nonzero(np.bincount(groups + 1)[1:] > 1) < min_groups:
        return None
    groups[find_placeholder_rows(column)] = -1
    group_sizes = np.bincount(groups + 1)[1:]
    if np.count_nonzero(group_sizes > 1) < min_groups - 1:
        return None

    labels = _remove_trend(is_minority, column) if is_numeric else is_minority
    label_icc, is_significant = _compute_icc(labels, groups)
    min_label_icc = MIN_LABEL_ICC
    if is_numeric:  # a few ties among measurements explain little of the label
        min_label_icc = MIN_NUMERIC_LABEL_ICC * len(groups) / group_sizes[group_sizes > 1].sum()
    is_correlated = is_significant and label_icc > min_label_icc
    if not (is_correlated or has_group_name):
        return None
    feature_icc = _measure_identifiability(dataset, name, indices, groups)
    is_identifiable = feature_icc > MIN_FEATURE_ICC
    if not (is_correlated or is_identifiable):
        return None

    mean_size = group_sizes @ group_sizes / group_sizes.sum()  # of a row's group
    grouped_codes = groups[groups >= 0]
    log_odds = (
        LOG_SIZE_WEIGHT * np.log(mean_size / NEUTRAL_GROUP_SIZE)
        + SUBJECT_NAME_WEIGHT * is_study_subject_name(name)
        + has_group_name * (ID_NAME_WEIGHT + ID_NAME_LABEL_ICC_WEIGHT * max(label_icc, 0))
        + FEATURE_ICC_WEIGHT * min(feature_icc, STRONG_FEATURE_ICC)
        + CONTIGUITY_WEIGHT * np.mean(grouped_codes[1:] == grouped_codes[:-1])
        + NUMERIC_WEIGHT * is_numeric
    )
    is_decisive = is_correlated and label_icc > STRONG_LABEL_ICC
    is_scale = is_numeric and len(group_sizes) <= MAX_ONE_HOT_CATEGORIES  # such as an hour or a day
    if log_odds < MIN_LOG_ODDS and (is_scale or not is_decisive):
        return None
    return GroupCandidate(
        name=name,
        label_icc=label_icc,
        has_strong_evidence=not is_numeric and is_correlated and (is_decisive or log_odds >= 0),
        keep_feature=is_numeric or dataset.schema.column_types[name] == "text",
        expects_new_groups=bool(log_odds >= 0) and name not in dataset.declared_features,
    )


def _measure_identifiability(
    dataset: Dataset, name: str, indices: np.ndarray, groups: np.ndarray
) -> float:
    """Return the sum of the squared ICCs within `groups` of the other ordered features.

    A feature that is constant within groups is skipped, since a category has such attributes too.
    The sum stops once it exceeds `STRONG_FEATURE_ICC`.
    """
    indices, groups = indices[groups >= 0], groups[groups >= 0]
    representatives = np.zeros(groups.max() + 1, dtype=np.intp)
    representatives[groups] = np.arange(len(groups))
    icc_sum = 0.0
    for parser, values in zip(dataset.schema.parsers, dataset.values.T, strict=True):
        if icc_sum > STRONG_FEATURE_ICC:
            break
        if parser.name == name or not isinstance(parser, NumericParser | DatetimeParser):
            continue
        column = np.nan_to_num(values[indices], nan=-np.inf)
        if (column != column[representatives[groups]]).any():
            ranks = np.sort(column[make_sample_slice(len(column))]).searchsorted(column)
            icc, is_significant = _compute_icc(ranks.astype(float), groups)
            icc_sum += icc**2 if is_significant else 0.0
    return icc_sum


def _compute_icc(values: np.ndarray, groups: np.ndarray) -> tuple[float, bool]:
    """Return `(icc, is_significant)` for `values` within `groups`, in which -1 is missing."""
    group_sizes = np.bincount(groups + 1)
    is_in_repeated_group = (groups >= 0) & (group_sizes[groups + 1] > 1)
    values, groups = values[is_in_repeated_group], groups[is_in_repeated_group] + 1
    values = values - values.mean()
    other_row_counts = group_sizes[groups] - 1
    leave_one_out_means = (np.bincount(groups, values)[groups] - values) / other_row_counts
    icc = values @ leave_one_out_means / (values @ values + 1e-12)
    standard_error = np.sqrt(2 * np.sum(1 / other_row_counts)) / len(values)
    return float(icc), bool(icc > MIN_Z_SCORE * standard_error)


def _remove_trend(labels: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Return `labels` minus their mean per quantile bin of `column`, which is a numeric effect."""
    sample_values = np.sort(column[make_sample_slice(len(column))])
    bins = sample_values[:: len(sample_values) // TREND_BIN_COUNT + 1].searchsorted(column)
    return labels - np.bincount(bins, labels)[bins] / np.bincount(bins)[bins]
