"""Codes, counts and target encodings of categories, category-like numbers and texts, and pairs."""

from dataclasses import dataclass, field, replace
from hashlib import blake2b
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd

from resample_kit.preprocessing.training_set import PARTITION_COUNT, TrainingSet
from resample_kit.schema.categorical import CategoricalParser
from resample_kit.schema.limits import MAX_ONE_HOT_CATEGORIES
from resample_kit.schema.parsed_table import ParsedTable
from resample_kit.schema.parsers import ColumnParser, DatetimeParser, NumericParser, TextParser
from resample_kit.schema.schema import Schema
from resample_kit.stored import Stored

# The columns tested in pairs are the categorical ones of highest cardinality, then numeric ones.
MAX_PAIR_CANDIDATES = 9
MAX_CATEGORICAL_PAIR_CANDIDATES = 6
MAX_PAIRS = 10
MIN_DISPERSION = 2.0  # the z-score above which a numeric column or a pair is treated as categorical
TREND_BIN_COUNT = 16
PRIOR_WEIGHT = 10  # shrinkage toward the overall class frequency, in rows


@dataclass(frozen=True)
class Vocabulary(Stored):
    """The values that occur more than once in a column or pair. All others get the last code.

    A value that occurs once is uninformative, and storing it could identify a training row.
    """

    source_indices: tuple[int, ...]  # of one feature, or of two
    values: np.ndarray  # sorted
    counts: np.ndarray  # indexed by code
    is_hashed: bool = False  # `values` are hashes of numbers, which may be identifiers

    @classmethod
    def fit_transform(
        cls, source_indices: tuple[int, ...], column: np.ndarray
    ) -> tuple[Self, np.ndarray]:
        """Return the vocabulary of `column`, and the code of each of its values."""
        value_indices, values = pd.factorize(column, sort=True)
        counts = np.bincount(value_indices)
        is_repeated = counts > 1
        codes = np.where(is_repeated, np.cumsum(is_repeated) - 1, is_repeated.sum())
        code_counts = np.append(counts[is_repeated], 0).astype(np.float32)
        vocabulary = cls(source_indices, values[is_repeated], code_counts)
        return vocabulary, codes.astype(np.int32)[value_indices]

    def anonymize(self, codes: np.ndarray, *, hash_values: bool) -> tuple[Self, np.ndarray]:
        """Return a copy with counts rounded down to powers of two, and `codes` translated to it."""
        counts = np.where(self.counts > 0, 2 ** np.floor(np.log2(self.counts.clip(1))), 0)
        if not hash_values:
            return replace(self, counts=counts), codes
        hashes = _hash_numbers(self.values)
        order = np.append(hashes.argsort(), len(hashes))
        vocabulary = replace(self, values=np.sort(hashes), counts=counts[order], is_hashed=True)
        return vocabulary, order.argsort().astype(np.int32)[codes]

    def transform(self, column: np.ndarray) -> np.ndarray:
        if self.is_hashed:
            value_indices, values = pd.factorize(column)
            column = _hash_numbers(values)[value_indices]
        codes = self.values.searchsorted(column)
        return np.where(self.values.take(codes, mode="clip") == column, codes, len(self.values))

    @property
    def size(self) -> int:
        """The number of codes."""
        return len(self.counts)


@dataclass(frozen=True)
class CategoryFeatures:
    """The result of an `OrderedTargetEncoder`, in the order of its vocabularies."""

    codes: list[np.ndarray]  # each (rows,)
    encodings: list[np.ndarray]  # each (rows, encoded classes)


@dataclass(frozen=True)
class _CodedColumn:
    vocabulary: Vocabulary
    codes: np.ndarray
    is_categorical: bool  # False for a numeric column whose effect is only a trend


@dataclass
class OrderedTargetEncoder(Stored):
    """Encodes a value as the difference between its shrunken class frequency and the overall one.

    A training row is encoded from earlier partitions only, as in CatBoost (Prokhorenkova et al.,
    2018). scikit-learn's TargetEncoder uses all other partitions, so a tree that also sees the
    category can infer the labels of the row's partition. It also ignores weights and time order.

    The stored tables determine no exact label count: each encoding omits one random row of its
    value, and the row counts are rounded.
    """

    column_vocabularies: list[Vocabulary] = field(default_factory=list)
    pair_vocabularies: list[Vocabulary] = field(default_factory=list)
    # One (codes, encoded classes) array per vocabulary, or none if no learner uses them.
    encodings: list[np.ndarray] = field(default_factory=list)

    @property
    def vocabularies(self) -> list[Vocabulary]:
        return self.column_vocabularies + self.pair_vocabularies

    def fit_transform(
        self,
        schema: Schema,
        training_set: TrainingSet,
        feature_indices: list[int],
        *,
        high_cardinality_only: bool,
    ) -> CategoryFeatures:
        """Fit on `feature_indices` of `training_set`, and return its cross-fitted features.

        With `high_cardinality_only`, only categorical columns that are not one-hot encoded get a
        vocabulary.
        """
        target = (training_set.y == training_set.encoded_classes[0]).astype(float)
        columns = {}
        for index in feature_indices:
            parser = schema.parsers[index]
            if not high_cardinality_only or has_high_cardinality(parser, MAX_ONE_HOT_CATEGORIES):
                values = _get_keys(training_set.rows, index)
                if column := _encode_column(index, parser, values, target):
                    columns[index] = column
        pairs = [] if high_cardinality_only else _select_pairs(columns, target)

        self.column_vocabularies, self.pair_vocabularies, column_codes = [], [], {}
        for index, column in columns.items():
            if column.is_categorical or any(index in pair for pair in pairs):
                is_numeric = not isinstance(schema.parsers[index], CategoricalParser)
                vocabulary, column_codes[index] = column.vocabulary.anonymize(
                    column.codes, hash_values=is_numeric
                )
                self.column_vocabularies.append(vocabulary)
        codes = list(column_codes.values())
        for first, second in pairs:
            combined = _combine_codes(column_codes[first], column_codes[second])
            vocabulary, pair_codes = Vocabulary.fit_transform((first, second), combined)
            vocabulary, pair_codes = vocabulary.anonymize(pair_codes, hash_values=False)
            self.pair_vocabularies.append(vocabulary)
            codes.append(pair_codes)

        self.encodings, row_encodings = [], []
        for vocabulary, row_codes in zip(self.vocabularies, codes, strict=True):
            encodings = _compute_cumulative_encodings(row_codes, vocabulary.size, training_set)
            self.encodings.append(encodings[-1].copy())
            row_encodings.append(encodings[training_set.partition, row_codes])
        return CategoryFeatures(codes, row_encodings)

    def transform(self, rows: ParsedTable) -> CategoryFeatures:
        column_codes = {}
        for vocabulary in self.column_vocabularies:
            (index,) = vocabulary.source_indices
            column_codes[index] = vocabulary.transform(_replace_missing(_get_keys(rows, index)))
        codes = list(column_codes.values())
        for vocabulary in self.pair_vocabularies:
            first, second = vocabulary.source_indices
            combined = _combine_codes(column_codes[first], column_codes[second])
            codes.append(vocabulary.transform(combined))
        encodings = [table[codes[index]] for index, table in enumerate(self.encodings)]
        return CategoryFeatures(codes, encodings)


def has_high_cardinality(parser: ColumnParser, max_categories: int) -> bool:
    return isinstance(parser, CategoricalParser) and parser.category_count > max_categories


def _get_keys(rows: ParsedTable, index: int) -> np.ndarray:
    """Return the values of feature `index`. A text is represented by a checksum of its terms."""
    values = rows.values[:, index]
    if index not in rows.sparse_blocks:
        return values
    is_present, keys = ~np.isnan(values), values.copy()
    block_rows, text_codes = np.unique(values[is_present].astype(np.intp), return_inverse=True)
    term_counts = rows.sparse_blocks[index][block_rows].astype(float)
    term_counts.data *= (term_counts.indices + 1.0) ** 2
    keys[is_present] = np.ravel(term_counts.sum(axis=1))[text_codes]
    return keys


def _encode_column(
    index: int, parser: ColumnParser, values: np.ndarray, target: np.ndarray
) -> _CodedColumn | None:
    """Return the coded column, or None if its values do not repeat enough to need a vocabulary."""
    if has_high_cardinality(parser, 2):
        vocabulary, codes = Vocabulary.fit_transform((index,), _replace_missing(values))
        return _CodedColumn(vocabulary, codes, is_categorical=True) if vocabulary.size > 1 else None
    is_numeric = isinstance(parser, NumericParser) or (
        isinstance(parser, DatetimeParser) and not parser.cyclic_only
    )
    is_text = isinstance(parser, TextParser)
    if (is_numeric or is_text) and _has_repeated_values(values):
        vocabulary, codes = Vocabulary.fit_transform((index,), _replace_missing(values))
        if vocabulary.size > MAX_ONE_HOT_CATEGORIES and vocabulary.counts.sum() > len(codes) / 2:
            is_categorical = is_text or _has_value_effect(vocabulary, codes, target)
            return _CodedColumn(vocabulary, codes, is_categorical)
    return None


def _compute_cumulative_encodings(
    codes: np.ndarray, code_count: int, training_set: TrainingSet
) -> np.ndarray:
    """Return encodings of shape (partitions + 1, codes, encoded classes).

    Entry `p` is computed from the partitions before `p`, and the last entry, which is
    stored, from all rows but one of each code.
    """
    bins = (training_set.partition + 1) * code_count + codes
    sample_weight = training_set.sample_weight
    if sample_weight is None:
        sample_weight = np.ones(len(codes))
    is_sampled = _omit_one_row_per_code(codes)

    def accumulate_weights(weights: np.ndarray) -> np.ndarray:
        sums = np.bincount(bins, weights, (PARTITION_COUNT + 1) * code_count)
        cumulative_sums = sums.reshape(-1, code_count).cumsum(axis=0)
        cumulative_sums[-1] = np.bincount(codes, weights * is_sampled, code_count)
        return cumulative_sums

    totals, class_encodings = accumulate_weights(sample_weight), []
    for class_code in training_set.encoded_classes:
        class_totals = accumulate_weights(sample_weight * (training_set.y == class_code))
        prior = (class_totals.sum(1, keepdims=True) + 1) / (totals.sum(1, keepdims=True) + 2)
        class_encodings.append((class_totals - prior * totals) / (totals + PRIOR_WEIGHT))
    encodings = np.stack(class_encodings, axis=-1, dtype=np.float32)
    encodings[:, -1] = 0.0  # the code of values that are unseen or occurred once
    return encodings


def _omit_one_row_per_code(codes: np.ndarray) -> np.ndarray:
    """Return a row mask that is false for one random row of each code."""
    priorities = np.random.default_rng(0).random(len(codes))
    max_priorities = np.zeros(codes.max() + 1)
    np.maximum.at(max_priorities, codes, priorities)
    return priorities < max_priorities[codes]


def _hash_numbers(values: np.ndarray) -> np.ndarray:
    content = (values + 0.0).astype("<f8").tobytes()  # adding 0 turns -0.0 into 0.0
    digests = (
        blake2b(content[start : start + 8], digest_size=8).digest()
        for start in range(0, len(content), 8)
    )
    return np.frombuffer(b"".join(digests), "<u8")


def _replace_missing(column: np.ndarray) -> np.ndarray:
    """Return `column` with NaN replaced by infinity, which no parsed value equals."""
    return np.where(np.isnan(column), np.inf, column)


def _combine_codes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first.astype(np.int64) << 32 | second


def _has_repeated_values(column: np.ndarray) -> bool:
    """Test a sample for duplicates, which avoids factorizing most continuous columns."""
    sample = column[:: len(column) // 3_000 + 1]
    return len(pd.unique(sample)) < 0.98 * len(sample)


def _has_value_effect(vocabulary: Vocabulary, codes: np.ndarray, target: np.ndarray) -> bool:
    """Return whether a numeric column's exact value predicts `target` beyond its binned trend."""
    code_bins = np.cumsum(vocabulary.counts) * TREND_BIN_COUNT // (len(codes) + 1)
    bins = code_bins.astype(int)[codes]
    bin_sizes = np.bincount(bins)[bins]
    residuals = target - np.bincount(bins, target)[bins] / bin_sizes
    is_repeated = codes < vocabulary.size - 1
    leverage = 1 / bin_sizes[is_repeated]
    dispersion = _compute_dispersion(codes[is_repeated], residuals[is_repeated], leverage)
    return dispersion > MIN_DISPERSION


def _list_pair_candidates(columns: dict[int, _CodedColumn], row_count: int) -> list[int]:
    """Return the indices of the `columns` to test in pairs."""
    by_cardinality = sorted(columns, key=lambda index: -columns[index].vocabulary.size)
    categorical = [index for index in by_cardinality if columns[index].is_categorical]
    numeric = [
        index
        for index in by_cardinality
        if not columns[index].is_categorical and 10 * columns[index].vocabulary.size < row_count
    ]
    return (categorical[:MAX_CATEGORICAL_PAIR_CANDIDATES] + numeric)[:MAX_PAIR_CANDIDATES]


def _select_pairs(columns: dict[int, _CodedColumn], target: np.ndarray) -> list[tuple[int, int]]:
    """Return the pairs of `columns` with the strongest interaction effect on `target`."""
    codes = {index: columns[index].codes for index in _list_pair_candidates(columns, len(target))}
    leverage = {
        index: 1 / (np.bincount(column_codes) + PRIOR_WEIGHT)[column_codes]
        for index, column_codes in codes.items()
    }

    def remove_main_effect(index: int, residuals: np.ndarray) -> np.ndarray:
        return residuals - np.bincount(codes[index], residuals)[codes[index]] * leverage[index]

    dispersions = {}
    for first, second in combinations(codes, 2):
        pair_codes, _ = pd.factorize(_combine_codes(codes[first], codes[second]))
        # Skip a pair in which one column nearly determines the other.
        if pair_codes.max() > 1.1 * max(codes[first].max(), codes[second].max()):
            residuals = remove_main_effect(first, target - target.mean())
            residuals = remove_main_effect(second, residuals)
            pair_leverage = leverage[first] + leverage[second]
            dispersions[first, second] = _compute_dispersion(pair_codes, residuals, pair_leverage)
    ranked = sorted(dispersions, key=lambda pair: -dispersions[pair])
    return [pair for pair in ranked if dispersions[pair] > MIN_DISPERSION][:MAX_PAIRS]


def _compute_dispersion(codes: np.ndarray, residuals: np.ndarray, leverage: np.ndarray) -> float:
    """Return the z-score of the covariance between the `residuals` of rows that share a code.

    Subtracting a fitted mean correlates residuals negatively; `leverage` corrects for that.
    """
    squares = residuals**2
    sums = np.bincount(codes, residuals)
    square_sums = np.bincount(codes, squares)
    fourth_power_sums = np.bincount(codes, squares**2)
    correction = (np.bincount(codes)[codes] - 1) @ (squares * leverage)
    covariance = (sums**2 - square_sums).sum() + correction
    variance = 2 * abs(square_sums**2 - fourth_power_sums).sum()
    return float(covariance / np.sqrt(variance + 1e-12))
