"""The converters of the feature transformers. Each mirrors its namesake in `preprocessing`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from resample_kit.deployment.expressions import (
    Expression,
    apply_operator,
    clip_value,
    compute_log,
    fill_missing,
    interpolate_value,
    is_missing,
    look_up_value,
    select_where,
    sum_terms,
)
from resample_kit.deployment.inputs import replace_missing
from resample_kit.deployment.training_values import TrainingValues
from resample_kit.exceptions import InputError
from resample_kit.preprocessing.arithmetic import MAX_MAGNITUDE, ArithmeticFeature
from resample_kit.preprocessing.matrix_encoder import MatrixEncoder
from resample_kit.preprocessing.pipeline import FeaturePipeline, View
from resample_kit.preprocessing.target_encoding import Vocabulary, has_high_cardinality
from resample_kit.schema.categorical import CategoricalParser
from resample_kit.schema.datetimes import SECONDS_PER_DAY
from resample_kit.schema.parsed_table import UNSEEN_CODE, ParsedTable
from resample_kit.schema.parsers import DatetimeParser


@dataclass
class FeatureExpressions:
    """The counterpart of `FeatureMatrices`, with one expression per column."""

    pipeline: FeaturePipeline
    parsed_values: list[Expression]  # one per feature
    training_values: TrainingValues

    @cached_property
    def values(self) -> list[Expression]:
        parsers, fill_values = self.pipeline.schema.parsers, self.pipeline.fill_values
        if fill_values is None:
            return self.parsed_values
        return list(map(replace_missing, parsers, self.parsed_values, fill_values, strict=True))

    def get_view(self, view: View) -> list[Expression]:
        """Return the columns of a dense view."""
        columns = getattr(self, view)
        self._check_width(view, len(columns))
        return columns

    def _check_width(self, view: View, width: int) -> None:
        """Refuse a view with features that have no converter."""
        rows = ParsedTable(np.zeros((1, len(self.values))))
        if self.pipeline.transform(rows)[view].shape[1] != width:
            raise InputError(f"Cannot export the features of view {view!r}. Export to model.zip.")

    @cached_property
    def category_codes(self) -> list[Expression]:
        encoder, column_codes, sizes = self.pipeline.target_encoder, {}, {}
        for vocabulary in encoder.column_vocabularies:
            (index,) = vocabulary.source_indices
            column_codes[index] = self._convert_vocabulary(vocabulary, index)
            sizes[index] = vocabulary.size
        codes = list(column_codes.values())
        for vocabulary in encoder.pair_vocabularies:
            first, second = vocabulary.source_indices
            first_codes, second_codes = np.divmod(vocabulary.values, 2**32)
            keys = first_codes * sizes[second] + second_codes  # exact as floats
            key = column_codes[first] * sizes[second] + column_codes[second]
            codes.append(look_up_value(key, keys, np.arange(len(keys)), len(keys)))
        return codes

    def _convert_vocabulary(self, vocabulary: Vocabulary, index: int) -> Expression:
        keys, default = vocabulary.values, len(vocabulary.values)
        missing_code = vocabulary.transform(np.array([np.inf]))[0]  # its key for a missing value
        if vocabulary.is_hashed:
            keys, fill_values = (
                self.training_values.list_parsed_values(index),
                self.pipeline.fill_values,
            )
            if fill_values is not None:
                keys = np.union1d(keys, fill_values[index])
        keys = keys[np.isfinite(keys)]
        codes = vocabulary.transform(keys)
        if vocabulary.is_hashed:
            self.training_values.record_disclosure(
                self.pipeline.schema.parsers[index].name,
                matched_count=int(np.sum(codes < default)),
                required_count=default - int(missing_code < default),
            )
        return look_up_value(self.values[index], keys, codes, default, missing_code)

    @cached_property
    def encodings(self) -> list[list[Expression]]:
        return [
            [_index_array(column, self.category_codes[index]) for column in table.T]
            for index, table in enumerate(self.pipeline.target_encoder.encodings)
        ]

    @cached_property
    def date_parts(self) -> list[Expression]:
        return [
            part
            for parser, value in zip(self.pipeline.schema.parsers, self.values, strict=True)
            if isinstance(parser, DatetimeParser)
            for part in _convert_date_parts(parser, value, self.pipeline.min_month_span)
        ]

    @cached_property
    def ordinal_features(self) -> list[Expression]:
        indices = np.delete(self.pipeline.raw_indices, self.pipeline.categorical_columns)
        return [*(self.values[int(index)] for index in indices), *self.date_parts]

    @cached_property
    def derived_features(self) -> list[Expression]:
        pipeline = self.pipeline
        features = [
            encoding
            for vocabulary_index, source_index in pipeline.categorical_sources.items()
            if has_high_cardinality(
                pipeline.schema.parsers[source_index], pipeline.max_one_hot_categories
            )
            for encoding in self.encodings[vocabulary_index]
        ]
        periods = np.resize(pipeline.date_periods, len(self.date_parts))
        for phase in (0, np.pi / 2):  # older runtimes have no float64 cosine
            for part, period in zip(self.date_parts, periods, strict=True):
                angle = part * (2 * np.pi / period) + phase
                features.append(fill_missing(apply_operator("Sin", angle), 0.0))
        return features

    @cached_property
    def matrix(self) -> list[Expression]:
        encoder, scaling = self.pipeline.matrix_encoder, self.pipeline.derived_scaling
        assert encoder is not None
        columns = _convert_matrix_encoder(encoder, self.values)
        for index, feature in enumerate(self.derived_features):
            assert scaling is not None
            mean, std = scaling[:, index]
            columns.append((feature - mean) * (1 / std))
        return columns

    @cached_property
    def columns(self) -> list[Expression]:
        columns = []
        for index in self.pipeline.raw_indices:
            parser, value = self.pipeline.schema.parsers[index], self.values[index]
            is_binary = isinstance(parser, CategoricalParser) and parser.category_count <= 2
            columns.append(look_up_value(value, [0, 1], [0, 1], np.nan) if is_binary else value)
        return [*columns, *self.date_parts]

    @cached_property
    def codes(self) -> list[Expression]:
        pipeline = self.pipeline
        values = [self.values[index] for index in pipeline.raw_indices]
        for vocabulary_index, column in zip(
            pipeline.categorical_sources, pipeline.categorical_columns, strict=True
        ):
            values[column] = self.category_codes[vocabulary_index]
        counts = [
            _index_array(vocabulary.counts, self.category_codes[index])
            for index, vocabulary in enumerate(pipeline.target_encoder.column_vocabularies)
            if vocabulary.size > pipeline.max_one_hot_categories
        ]
        arithmetic = [
            _convert_arithmetic(feature, self.values) for feature in pipeline.arithmetic_features
        ]
        columns = [*values, *self.date_parts, *counts, *arithmetic]
        return [apply_operator("float32", column) for column in columns]

    @cached_property
    def trees(self) -> list[Expression]:
        return [*self.codes, *(column for columns in self.encodings for column in columns)]

    def multiply_sparse_view(self, coefficients: np.ndarray) -> Expression:
        """Return the `sparse` view times `coefficients`, with one term per block of columns."""
        pipeline, terms, start = self.pipeline, [], 0
        vocabularies = pipeline.target_encoder.vocabularies
        for vocabulary, codes in zip(vocabularies, self.category_codes, strict=True):
            scale = 1.0 if len(vocabulary.source_indices) == 1 else pipeline.pair_scale
            terms.append(_index_array(scale * coefficients[start:][: vocabulary.size], codes))
            start += vocabulary.size
        for knots, column in zip(pipeline.knots, self.ordinal_features, strict=True):
            slope, missing_value = coefficients[start : start + 2]
            ranks, start = np.arange(len(knots)), start + 2
            knot_values = slope * ranks
            if len(knots) > 2:
                knot_values = slope * pipeline.rank_scale * (ranks / ranks[-1] - 0.5)
                knot_values += coefficients[start:][: len(knots)]
                start += len(knots)
            terms.append(interpolate_value(column, knots, knot_values, missing_value))
        self._check_width("sparse", start)
        return sum_terms(terms)


def _index_array(array: np.ndarray, codes: Expression) -> Expression:
    return look_up_value(codes, np.arange(len(array)), array, array[-1])


def _convert_arithmetic(feature: ArithmeticFeature, values: list[Expression]) -> Expression:
    left, right = values[feature.left_index], values[feature.right_index] * feature.right_scale
    result = left - right if feature.operation == "difference" else left / right
    return select_where(abs(result) < MAX_MAGNITUDE, result, np.nan)


def _convert_date_parts(
    parser: DatetimeParser, value: Expression, min_month_span: int
) -> list[Expression]:
    """Return the date parts by Hinnant's `civil_from_days`, whose years start in March."""
    seconds = value * parser.step + parser.origin
    days = seconds // SECONDS_PER_DAY
    day_of_era = (days + 719_468) % 146_097
    year = (day_of_era - day_of_era // 1_460 + day_of_era // 36_524 - day_of_era // 146_096) // 365
    day_of_year = day_of_era - (year * 365 + year // 4 - year // 100)
    months_since_march = (day_of_year * 5 + 2) // 153
    month = (months_since_march + 2) % 12
    if parser.cyclic_only and parser.value_range.high - parser.value_range.low < min_month_span:
        month *= 0
    hour = (seconds - days * SECONDS_PER_DAY) / 3600
    return [month, (days + 3) % 7, hour, day_of_year - (months_since_march * 153 + 2) // 5]


def _convert_matrix_encoder(encoder: MatrixEncoder, values: list[Expression]) -> list[Expression]:
    columns = [
        _convert_scalar(encoder, column, values[index])
        for column, index in enumerate(encoder.scalar_indices)
    ]
    for index, code in zip(encoder.category_sources, encoder.category_codes, strict=True):
        columns.append(look_up_value(values[index], [code], [1.0]))
    return columns + [select_where(is_missing(values[i]), 1, 0) for i in encoder.missing_indices]


def _convert_scalar(encoder: MatrixEncoder, column: int, value: Expression) -> Expression:
    fill_value, scale = encoder.fill_values[column], encoder.scale[column]
    if encoder.is_binary[column]:
        return look_up_value(value, [UNSEEN_CODE, 0, 1], [fill_value, 0, 1], fill_value)
    value = fill_missing(value, fill_value)
    clipped = clip_value(value, encoder.linear_min[column], encoder.linear_max[column])
    compressed = compute_log(compute_log(abs(value - clipped) * scale + 1) + 1)
    sign = select_where(value < clipped, -1, 1)
    return (clipped - encoder.center[column]) * scale + sign * compressed
