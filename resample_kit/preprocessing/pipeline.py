"""The fitted feature transformers, and the matrices ("views") that they produce for learners.

| View | Used by | Columns |
|---|---|---|
| matrix | distance-based learners; the default | finite, standardized and one-hot values |
| codes | deep trees | raw values, category codes and counts, date parts, text scores, arithmetic |
| trees | other trees | those of `codes`, and target encodings |
| sparse | linear models | one-hot categories and pairs, piecewise-linear ranks, TF-IDF |
| columns | additive models | parsed values with NaN, date parts, text scores |
| raw | a user's pipeline | the table's own, unparsed |
"""

from bisect import bisect_left
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_matrix, hstack

from resample_kit.preprocessing.arithmetic import ArithmeticFeature, select_arithmetic_features
from resample_kit.preprocessing.imputation import compute_fill_values
from resample_kit.preprocessing.matrix_encoder import MatrixEncoder
from resample_kit.preprocessing.screening import find_weakest_features
from resample_kit.preprocessing.target_encoding import (
    CategoryFeatures,
    OrderedTargetEncoder,
    has_high_cardinality,
)
from resample_kit.preprocessing.tfidf import TextFeatures, TfidfEncoder
from resample_kit.preprocessing.training_set import TrainingSet
from resample_kit.schema.anonymity import snap_to_grid
from resample_kit.schema.categorical import CategoricalParser
from resample_kit.schema.datetimes import SECONDS_PER_DAY
from resample_kit.schema.limits import MAX_ONE_HOT_CATEGORIES
from resample_kit.schema.parsed_table import ParsedTable
from resample_kit.schema.parsers import DatetimeParser, NumericParser
from resample_kit.schema.raw_layout import build_sparse_input, convert_frame
from resample_kit.schema.schema import Schema
from resample_kit.stored import Stored

View = Literal["matrix", "codes", "trees", "sparse", "columns", "raw"]

KNOT_COUNT = 7
MIN_CYCLIC_STD = 0.35  # half the standard deviation of a sine over a full period


@dataclass
class FeaturePipeline(Stored):
    """Transforms a `ParsedTable` into `FeatureMatrices`."""

    schema: Schema

    # Set by `fit_transform`.
    excluded_indices: list[int] = field(default_factory=list)  # used only by the `matrix` view
    fill_values: np.ndarray | None = None  # per feature: the substitute for NaN, which may be NaN
    matrix_encoder: MatrixEncoder | None = None
    target_encoder: OrderedTargetEncoder = field(default_factory=OrderedTargetEncoder)
    text_encoders: list[TfidfEncoder] = field(default_factory=list)
    arithmetic_features: list[ArithmeticFeature] = field(default_factory=list)
    knots: list[np.ndarray] = field(default_factory=list)  # quantiles of each ordinal feature
    derived_scaling: np.ndarray | None = None  # (2, derived features): mean, standard deviation

    # Constants that affect predictions are fields, so that a stored model keeps its values.
    max_one_hot_categories: int = MAX_ONE_HOT_CATEGORIES
    pair_scale: float = 0.6  # pair columns are numerous, so they are regularized more strongly
    term_scale: float = 2.0
    rank_scale: float = 3.0
    date_periods: tuple[int, ...] = (12, 7, 24, 31)  # month, weekday, hour, day of the month
    min_month_span: int = 365 * SECONDS_PER_DAY  # below it, the month only restates the date

    def fit_transform(
        self,
        training_set: TrainingSet,
        views: Collection[View],
        *,
        max_numeric_features: int | None = None,
        test_rows: ParsedTable | None = None,
    ) -> FeatureMatrices:
        """Fit what `views` need, and return the training matrices.

        All features that depend on the labels are cross-fitted. If `test_rows` is given, the
        pipeline must transform no other rows and must not be stored: it computes no fill value
        that they do not need, and does not round the training values.
        """
        if max_numeric_features and set(views) != {"matrix"}:
            weakest = find_weakest_features(self.schema, training_set, max_numeric_features)
            self.excluded_indices = weakest
        used_indices = np.delete(np.arange(len(self.schema.parsers)), self.excluded_indices)
        filled_indices = np.arange(len(self.schema.parsers)) if "matrix" in views else used_indices
        if test_rows is not None:
            tables = training_set.rows, test_rows
            has_missing = np.any([np.isnan(table.values).any(axis=0) for table in tables], axis=0)
            filled_indices = filled_indices[has_missing[filled_indices]]
        extract_date_parts = partial(_extract_date_parts, min_month_span=self.min_month_span)
        self.fill_values = compute_fill_values(
            self.schema, training_set, extract_date_parts, filled_indices.tolist()
        )
        rows = self._fill_missing_values(training_set.rows)
        training_set = replace(training_set, rows=rows)
        if "matrix" in views:
            self.matrix_encoder = MatrixEncoder(self.schema).fit(rows.values)
        category_features = self.target_encoder.fit_transform(
            self.schema,
            training_set,
            used_indices.tolist(),
            high_cardinality_only=set(views) == {"matrix"},
        )
        self.text_encoders = [TfidfEncoder(index) for index in rows.sparse_blocks]
        text_features = [encoder.fit_transform(training_set) for encoder in self.text_encoders]
        if "codes" in views or "trees" in views:
            self.arithmetic_features = select_arithmetic_features(
                self.schema, training_set, self.raw_indices
            )
        is_snapped = test_rows is None
        matrices = FeatureMatrices(self, rows, category_features, text_features, is_snapped)
        if "sparse" in views:
            self.knots = [
                _compute_knots(column, is_snapped) for column in matrices.ordinal_features.T
            ]
        if "matrix" in views:
            cyclic_count = 2 * matrices.date_parts.shape[1]
            self.derived_scaling = _compute_scaling(matrices.derived_features, cyclic_count)
        return matrices

    def _fill_missing_values(self, rows: ParsedTable) -> ParsedTable:
        if self.fill_values is None:
            return rows
        is_filled = np.isnan(rows.values) & ~np.isnan(self.fill_values)
        if not is_filled.any():
            return rows
        return replace(rows, values=np.where(is_filled, self.fill_values, rows.values))

    def transform(self, rows: ParsedTable) -> FeatureMatrices:
        rows = self._fill_missing_values(rows)
        category_features = self.target_encoder.transform(rows)
        text_features = [encoder.transform(rows) for encoder in self.text_encoders]
        return FeatureMatrices(self, rows, category_features, text_features)

    def select_views(self, views: Collection[View]) -> Self:
        """Return a copy without the state that only other views use, which can be most of it."""
        target_encoder = replace(self.target_encoder)
        if "trees" not in views and "sparse" not in views:
            target_encoder.pair_vocabularies = []
        uses_encodings = "trees" in views or "matrix" in views
        encoding_count = len(target_encoder.vocabularies) if uses_encodings else 0
        target_encoder.encodings = target_encoder.encodings[:encoding_count]
        matrix_encoder = self.matrix_encoder if "matrix" in views else None
        return replace(
            self,
            matrix_encoder=matrix_encoder and matrix_encoder.drop_inlier_bounds(),
            target_encoder=target_encoder,
            knots=self.knots if "sparse" in views else [],
            derived_scaling=self.derived_scaling if "matrix" in views else None,
        )

    @cached_property
    def raw_indices(self) -> list[int]:
        """The features whose values are used directly: not text, the time column or weak ones."""
        indices = [
            index
            for index, parser in enumerate(self.schema.parsers)
            if isinstance(parser, NumericParser | CategoricalParser)
            or (isinstance(parser, DatetimeParser) and not parser.cyclic_only)
        ]
        return sorted(set(indices) - set(self.excluded_indices))

    @property
    def categorical_sources(self) -> dict[int, int]:
        """The feature index of each categorical column, by the index of its vocabulary."""
        return {
            vocabulary_index: source_index
            for vocabulary_index, vocabulary in enumerate(self.target_encoder.column_vocabularies)
            for source_index in vocabulary.source_indices
            if isinstance(self.schema.parsers[source_index], CategoricalParser)
        }

    @property
    def nominal_columns(self) -> list[int]:
        """The columns of the `columns` view that hold the codes of more than two categories."""
        return [
            column
            for column, index in enumerate(self.raw_indices)
            if has_high_cardinality(self.schema.parsers[index], 2)
        ]

    @property
    def categorical_columns(self) -> list[int]:
        """The columns of the `codes` and `trees` views that hold category codes."""
        return [bisect_left(self.raw_indices, index) for index in self.categorical_sources.values()]


class _SparseEntry(NamedTuple):
    """One stored value per row of the `sparse` view."""

    values: np.ndarray | float
    columns: np.ndarray  # relative to the first column of the current block
    block_width: int  # 0 if the next entry belongs to the same block


@dataclass
class FeatureMatrices:
    """The views of `rows`. Each is computed on first access."""

    pipeline: FeaturePipeline
    rows: ParsedTable
    category_features: CategoryFeatures
    text_features: list[TextFeatures]
    # Trees store the range of each feature and thresholds between its values, so the `codes` of
    # a stored model's training rows are snapped to round numbers.
    is_snapped: bool = False

    def __getitem__(self, view: View) -> Any:
        return getattr(self, view)

    def transform_resampled(self, values: np.ndarray, donor_indices: np.ndarray) -> FeatureMatrices:
        """Return the views of resampled `values`.

        Label-dependent features are copied from the donor rows, so they remain cross-fitted.
        """
        resampled = self.pipeline.transform(ParsedTable(values, self.rows.sparse_blocks))
        encodings = [encoding[donor_indices] for encoding in self.category_features.encodings]
        return replace(
            resampled,
            is_snapped=self.is_snapped,
            category_features=replace(resampled.category_features, encodings=encodings),
            text_features=[
                TextFeatures(text.tfidf, donor_text.scores[donor_indices])
                for text, donor_text in zip(
                    resampled.text_features, self.text_features, strict=True
                )
            ],
        )

    def append_derived_features(
        self, encoded: np.ndarray, donor_indices: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """Return the `matrix` view of `encoded` rows, with the derived features of their donors."""
        if not self.derived_features.shape[1]:
            return encoded
        assert self.pipeline.derived_scaling is not None
        mean, std = self.pipeline.derived_scaling
        return np.hstack([encoded, (self.derived_features[donor_indices] - mean) / std])

    # Intermediate features.

    @cached_property
    def encoded(self) -> np.ndarray:
        """The input of samplers."""
        assert self.pipeline.matrix_encoder is not None
        return self.pipeline.matrix_encoder.transform(self.rows.values)

    @property
    def text_scores(self) -> list[np.ndarray]:
        return [text.scores for text in self.text_features]

    @cached_property
    def date_parts(self) -> np.ndarray:
        """The month, weekday, hour and day of the month of each datetime feature, zero-based."""
        blocks = [np.empty((len(self.rows), 0))]
        for parser, column in zip(self.pipeline.schema.parsers, self.rows.values.T, strict=True):
            if isinstance(parser, DatetimeParser):
                blocks.append(_extract_date_parts(parser, column, self.pipeline.min_month_span))
        return np.hstack(blocks)

    @cached_property
    def arithmetic(self) -> list[np.ndarray]:
        """One column, of shape (rows, 1), per arithmetic feature."""
        features = self.pipeline.arithmetic_features
        return [feature.compute_values(self.rows.values)[:, None] for feature in features]

    @cached_property
    def ordinal_features(self) -> np.ndarray:
        """The raw features that are not categorical, followed by the date parts."""
        indices = np.delete(self.pipeline.raw_indices, self.pipeline.categorical_columns)
        return np.hstack([self.rows.values[:, indices.astype(np.intp)], self.date_parts])

    @cached_property
    def derived_features(self) -> np.ndarray:
        """What `encoded` omits: high-cardinality categories, text, and cyclic date features."""
        pipeline = self.pipeline
        encodings = [
            self.category_features.encodings[vocabulary_index]
            for vocabulary_index, source_index in pipeline.categorical_sources.items()
            if has_high_cardinality(
                pipeline.schema.parsers[source_index], pipeline.max_one_hot_categories
            )
        ]
        periods = np.resize(pipeline.date_periods, self.date_parts.shape[1])
        angles = 2 * np.pi * self.date_parts / periods
        blocks = [*encodings, *self.text_scores, np.sin(angles), np.cos(angles)]
        return np.nan_to_num(np.hstack(blocks))

    # Views.

    @property
    def raw(self) -> Any:
        """A new copy on each access, since a pipeline may modify its input."""
        schema = self.pipeline.schema
        if schema.dense_column_indices is not None:
            return build_sparse_input(self.rows, schema.parsers, schema.dense_column_indices)
        assert schema.raw_layout is not None
        assert self.rows.raw is not None
        return convert_frame(self.rows.raw, schema.raw_layout.container)

    @cached_property
    def matrix(self) -> np.ndarray:
        return self.append_derived_features(self.encoded)

    @cached_property
    def columns(self) -> np.ndarray:
        values = self.rows.values[:, self.pipeline.raw_indices]
        for column, index in zip(values.T, self.pipeline.raw_indices, strict=True):
            parser = self.pipeline.schema.parsers[index]
            if isinstance(parser, CategoricalParser) and parser.category_count <= 2:
                column[column < 0] = np.nan  # a binary feature is numeric, so unseen is missing
        return np.hstack([values, self.date_parts, *self.text_scores])

    @cached_property
    def codes(self) -> np.ndarray:
        pipeline, category_codes = self.pipeline, self.category_features.codes
        values = self.rows.values[:, pipeline.raw_indices]
        for vocabulary_index, column in zip(
            pipeline.categorical_sources, pipeline.categorical_columns, strict=True
        ):
            values[:, column] = category_codes[vocabulary_index]
        counts = [
            vocabulary.counts[category_codes[index], None]
            for index, vocabulary in enumerate(pipeline.target_encoder.column_vocabularies)
            if vocabulary.size > pipeline.max_one_hot_categories
        ]
        blocks = [values, self.date_parts, *counts, *self.text_scores, *self.arithmetic]
        codes = np.hstack(blocks, dtype=np.float32)
        if self.is_snapped:
            for column in np.delete(np.arange(codes.shape[1]), pipeline.categorical_columns):
                codes[:, column] = snap_to_grid(codes[:, column])
        return codes

    @cached_property
    def trees(self) -> np.ndarray:
        return np.hstack([self.codes, *self.category_features.encodings])

    @cached_property
    def sparse(self) -> csr_matrix:
        pipeline, row_count = self.pipeline, len(self.rows)
        entry_count = len(pipeline.target_encoder.vocabularies)
        entry_count += sum(3 if len(knots) > 2 else 1 for knots in pipeline.knots)
        data = np.empty((row_count, entry_count), dtype=np.float32)
        columns = np.empty(data.shape, dtype=np.int32)
        column_count = 0
        for index, entry in enumerate(self._iter_sparse_entries()):
            data[:, index], columns[:, index] = entry.values, entry.columns + column_count
            column_count += entry.block_width
        indptr = np.arange(row_count + 1) * entry_count
        tabular = csr_matrix((data.ravel(), columns.ravel(), indptr), (row_count, column_count))
        terms = [pipeline.term_scale * text.tfidf for text in self.text_features]
        return hstack([tabular, *terms], "csr") if terms else tabular

    def _iter_sparse_entries(self) -> Iterator[_SparseEntry]:
        """Yield the entries one at a time, to limit peak memory."""
        pipeline = self.pipeline
        vocabularies = pipeline.target_encoder.vocabularies
        for vocabulary, codes in zip(vocabularies, self.category_features.codes, strict=True):
            scale = 1.0 if len(vocabulary.source_indices) == 1 else pipeline.pair_scale
            yield _SparseEntry(scale, codes, vocabulary.size)
        for knots, column in zip(pipeline.knots, self.ordinal_features.T, strict=True):
            yield from _encode_piecewise_linear(column, knots, pipeline.rank_scale)


def _extract_date_parts(
    parser: DatetimeParser, column: np.ndarray, min_month_span: int
) -> np.ndarray:
    seconds = parser.origin + column * parser.step
    day_numbers = np.nan_to_num(seconds // SECONDS_PER_DAY).astype(np.int64)
    days = day_numbers.astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    month = months.astype(np.int64) % 12
    weekday = (day_numbers + 3) % 7  # 1970-01-01 was a Thursday
    hour = seconds % SECONDS_PER_DAY / 3600
    parts = np.column_stack([part.astype(float) for part in (month, weekday, hour, days - months)])
    if parser.cyclic_only and parser.value_range.high - parser.value_range.low < min_month_span:
        parts[:, 0] = 0
    parts[np.isnan(column)] = np.nan
    return parts


def _compute_scaling(features: np.ndarray, cyclic_count: int) -> np.ndarray:
    """Return the mean and standard deviation of each column of `features`.

    The last `cyclic_count` columns are sines and cosines. Their standard deviation has a lower
    bound, because after training on one month the next would be far from every training row.
    """
    std = features.std(axis=0)
    min_std = np.repeat([0, MIN_CYCLIC_STD], [len(std) - cyclic_count, cyclic_count])
    std = np.where(std > 1e-6, np.maximum(std, min_std), np.inf)  # a constant column scales to 0
    return np.array([features.mean(axis=0), std])


def _compute_knots(column: np.ndarray, is_snapped: bool) -> np.ndarray:
    sample = column[:: len(column) // 20_000 + 1]
    sample = snap_to_grid(sample) if is_snapped else sample
    sample = sample[~np.isnan(sample)]
    if not len(sample):
        return np.zeros(1)
    knots = np.unique(np.quantile(sample, np.linspace(0.005, 0.995, KNOT_COUNT)))
    return knots if len(knots) > 1 else np.unique([sample.min(), sample.max()])


def _encode_piecewise_linear(
    column: np.ndarray, knots: np.ndarray, rank_scale: float
) -> list[_SparseEntry]:
    """Return a linear term in the rank or a missing indicator, then a linear spline basis."""
    is_missing, knot_count = np.isnan(column), len(knots)
    filled_column = np.where(is_missing, knots[0], column)
    rank = np.interp(filled_column, knots, np.arange(knot_count))
    if knot_count <= 2:
        return [_SparseEntry(np.where(is_missing, 1.0, rank), is_missing, 2)]
    lower_knot = np.minimum(rank.astype(np.int32), knot_count - 2)
    fraction = rank - lower_knot
    linear_term = np.where(is_missing, 1.0, rank_scale * (rank / (knot_count - 1) - 0.5))
    return [
        _SparseEntry(linear_term, is_missing, 2),
        _SparseEntry((1 - fraction) * ~is_missing, lower_knot, 0),
        _SparseEntry(fraction, lower_knot + 1, knot_count),
    ]
