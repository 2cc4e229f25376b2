"""Differences and ratios of two columns, which trees and additive models can only approximate."""

from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np

from resample_kit.preprocessing.training_set import TrainingSet
from resample_kit.schema.categorical import CategoricalParser
from resample_kit.schema.parsers import DatetimeParser, NumericParser
from resample_kit.schema.schema import Schema
from resample_kit.stored import Stored
from resample_kit.utils.sampling import sample_by_class

MAX_FEATURES = 4
MAX_OPERANDS = 10  # the columns that are tested in pairs
MAX_SAMPLE_ROWS = 5_000
BIN_COUNT = 16
MIN_DISTINCT_BINS = 4  # an operand with fewer is a flag or a small count
MIN_Z_SCORE = 6.0  # of the chi-squared statistic; chance alone reaches it in 0.2% of fits
MAX_MAGNITUDE = 1e30  # within the range of float32


@dataclass(frozen=True)
class ArithmeticFeature(Stored):
    """`left - right_scale * right` or `left / right`. A result that is not finite is missing."""

    operation: Literal["difference", "ratio"]
    left_index: int  # of a feature in the schema
    right_index: int
    right_scale: float = 1.0  # converts between two datetime resolutions

    def compute_values(self, values: np.ndarray) -> np.ndarray:
        left, right = values[:, self.left_index], self.right_scale * values[:, self.right_index]
        with np.errstate(all="ignore"):
            result = left - right if self.operation == "difference" else left / right
        return np.where(np.abs(result) < MAX_MAGNITUDE, result, np.nan)


def select_arithmetic_features(
    schema: Schema, training_set: TrainingSet, feature_indices: list[int]
) -> list[ArithmeticFeature]:
    """Return the features that explain the most of what an additive model leaves unexplained."""
    operands = [
        index
        for index in feature_indices
        if not isinstance(schema.parsers[index], CategoricalParser)
    ]
    if len(operands) < 2:
        return []
    class_counts = np.bincount(training_set.y)
    sizes = np.minimum(class_counts, MAX_SAMPLE_ROWS // len(class_counts) + 1)
    rows = sample_by_class(training_set.y, sizes, seed=0)
    values = training_set.rows.values[rows]
    indicators = training_set.y[rows] == training_set.encoded_classes[:, None]
    residuals = indicators - indicators.mean(axis=1, keepdims=True)

    bins = {index: _assign_bins(values[:, index]) for index in operands}
    operands = [
        index
        for index in operands
        if np.count_nonzero(np.bincount(bins[index])) >= MIN_DISTINCT_BINS
    ]
    # Dates rank first, since an interval can be predictive although neither of its ends is.
    operands.sort(
        key=lambda index: (
            isinstance(schema.parsers[index], NumericParser),
            -_compute_z_score(bins[index], residuals),
        )
    )
    operands = operands[:MAX_OPERANDS]
    for index in 2 * operands:  # backfitting
        _remove_effect(bins[index], residuals)

    candidates = {
        feature: _assign_bins(feature.compute_values(values))
        for left, right in combinations(sorted(operands), 2)
        for feature in _list_operations(schema, left, right)
    }
    selected: list[ArithmeticFeature] = []
    while len(selected) < MAX_FEATURES:
        scores = {key: _compute_z_score(codes, residuals) for key, codes in candidates.items()}
        candidates = {key: candidates[key] for key in scores if scores[key] > MIN_Z_SCORE}
        if not candidates:
            break
        selected.append(max(candidates, key=scores.__getitem__))
        _remove_effect(candidates.pop(selected[-1]), residuals)
    return selected


def _list_operations(schema: Schema, left: int, right: int) -> list[ArithmeticFeature]:
    match schema.parsers[left], schema.parsers[right]:
        case DatetimeParser(step=left_step), DatetimeParser(step=right_step):
            return [ArithmeticFeature("difference", left, right, right_step / left_step)]
        case NumericParser(), NumericParser():
            return [
                ArithmeticFeature("difference", left, right),
                ArithmeticFeature("ratio", left, right),
            ]
    return []


def _assign_bins(column: np.ndarray) -> np.ndarray:
    """Return the quantile bin of each value. Missing values get the highest bin."""
    edges = np.sort(column)[np.arange(1, BIN_COUNT) * len(column) // BIN_COUNT]
    bins = (column > edges[:, None]).sum(axis=0, dtype=np.uint8)
    return np.where(np.isnan(column), BIN_COUNT, bins).astype(np.intp)


def _compute_z_score(bins: np.ndarray, residuals: np.ndarray) -> float:
    """Return the standardized chi-squared statistic of the mean residuals of the `bins`."""
    statistic = sum(
        (np.bincount(bins, row) ** 2 / (np.bincount(bins, row**2) + 1)).sum() for row in residuals
    )
    degrees = BIN_COUNT * len(residuals)
    return float((statistic - degrees) / np.sqrt(2 * degrees))


def _remove_effect(bins: np.ndarray, residuals: np.ndarray) -> None:
    """Subtract each bin's mean from `residuals`, of shape (classes, rows), in place."""
    sizes = np.bincount(bins).clip(1)
    for row in residuals:
        row -= (np.bincount(bins, row) / sizes)[bins]
