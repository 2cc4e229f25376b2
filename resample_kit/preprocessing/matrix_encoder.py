"""Conversion between parsed values and the numeric matrix that samplers and classifiers take."""

from copy import copy
from typing import Literal, NamedTuple, Self

import numpy as np

from resample_kit.schema.anonymity import compute_covering_range
from resample_kit.schema.categorical import CategoricalParser
from resample_kit.schema.limits import MAX_ONE_HOT_CATEGORIES
from resample_kit.schema.parsed_table import UNSEEN_CODE
from resample_kit.schema.parsers import ColumnParser, DatetimeParser, NumericParser
from resample_kit.schema.schema import Schema
from resample_kit.stored import Stored
from resample_kit.utils.threads import iter_slices, map_slices_in_threads

type _Encoding = Literal["float", "integer", "binary", "one-hot", "high-cardinality", "none"]

# A high-cardinality feature gets columns only for categories frequent enough to affect distances.
MAX_FREQUENT_CATEGORIES = 8
MIN_CATEGORY_FREQUENCY = 0.02

# A column's core is the shortest range that contains this fraction of its distinct values. Counting
# distinct values excludes a sentinel however frequent it is, and suits a column of mostly zeros.
CORE_FRACTION = 0.8
# A value is an outlier if its distance to the previous sorted value exceeds this multiple of the
# range of the preceding values. A long tail does not qualify: compressing long tails as well cost
# kNN and SVM up to 0.015 of AUC.
OUTLIER_SPACING_FACTOR = 5


class MatrixEncoder(Stored):
    """Standardizes, imputes and one-hot encodes, using only the rows that it was fitted on.

    The matrix has the scalar features (numeric, datetime and binary) in table order, then the
    one-hot columns, then a missing indicator for each feature that had missing values.

    Scalars are standardized without their outliers, which are compressed monotonically to a few
    standard deviations beyond the inliers.

    Missing values, outliers, high-cardinality categories and text cannot be interpolated. A
    synthetic row inherits them from an original row, its donor.

    Attributes named `*_indices` and `*_sources` hold feature indices; `outlier_columns` and
    `bounded_columns` hold matrix columns.
    """

    def __init__(self, schema: Schema) -> None:
        encodings = np.array([_choose_encoding(parser) for parser in schema.parsers])
        self.scalar_indices = np.flatnonzero(np.isin(encodings, ["float", "integer", "binary"]))
        self.is_binary = encodings[self.scalar_indices] == "binary"
        self.is_integer = encodings[self.scalar_indices] != "float"
        self.one_hot_indices = np.flatnonzero(encodings == "one-hot")
        self.high_cardinality_indices = np.flatnonzero(encodings == "high-cardinality")
        self.has_unencoded_features = bool(np.isin(encodings, ["high-cardinality", "none"]).any())
        self.encoded_indices = np.flatnonzero(encodings != "none")
        self.table_columns = list(schema.column_types)
        self.feature_names = [parser.name for parser in schema.parsers]

    def fit(self, values: np.ndarray) -> Self:
        self._fit_scalars(values)
        return self.fit_layout(values)

    def fit_layout(self, values: np.ndarray) -> Self:
        """Select the one-hot and indicator columns, which determines `column_count`."""
        categories = [
            (index, code)
            for indices, frequent_only in (
                (self.one_hot_indices, False),
                (self.high_cardinality_indices, True),
            )
            for index in indices
            for code in _select_categories(values[:, index], frequent_only)
        ]
        self.category_sources, self.category_codes = np.array(categories, np.intp).reshape(-1, 2).T
        has_missing = np.isnan(values).any(axis=0)
        self.missing_indices = np.intersect1d(self.encoded_indices, np.flatnonzero(has_missing))
        # Samplers need one column, even if every feature is text.
        self.column_count = max(1, len(self.source_indices))
        return self

    def fit_transform(self, values: np.ndarray) -> np.ndarray:
        return self.fit(values).transform(values)

    def drop_inlier_bounds(self) -> Self:
        """Return a copy for prediction only. The bounds that `project` uses are values of rows."""
        encoder = copy(self)
        encoder.inlier_min, encoder.inlier_max = self.linear_min, self.linear_max
        return encoder

    def _fit_scalars(self, values: np.ndarray) -> None:
        def summarize_columns(columns: slice) -> list[_ColumnSummary]:
            return [_summarize_column(values[:, index]) for index in self.scalar_indices[columns]]

        scalar_count = len(self.scalar_indices)
        blocks = map_slices_in_threads(
            summarize_columns, scalar_count, operation_count=10 * len(values) * scalar_count
        )
        summaries = np.array([summary for block in blocks for summary in block])
        (
            self.fill_values,
            std,
            self.inlier_min,
            self.inlier_max,
            self.linear_min,
            self.linear_max,
            has_outliers,
        ) = summaries.reshape(-1, len(_ColumnSummary._fields)).T.copy()
        self.center, self.scale = self.fill_values.copy(), 1 / np.where(std > 0, std, 1.0)
        self.center[self.is_binary], self.scale[self.is_binary] = 0.0, 1.0
        self.linear_min[self.is_binary], self.linear_max[self.is_binary] = 0.0, 1.0
        self.outlier_columns = np.flatnonzero(has_outliers)
        self.bounded_columns = np.union1d(np.flatnonzero(self.is_integer), self.outlier_columns)

    @property
    def source_indices(self) -> np.ndarray:
        """The feature index of each matrix column."""
        return np.concatenate([self.scalar_indices, self.category_sources, self.missing_indices])

    @property
    def categorical_indices(self) -> np.ndarray:
        """The indices of the binary and categorical features."""
        binary_indices = self.scalar_indices[self.is_binary]
        return np.concatenate([binary_indices, self.one_hot_indices, self.high_cardinality_indices])

    @property
    def needs_donors(self) -> bool:
        """Whether a synthetic row inherits any value from its donor."""
        inherited_count = len(self.missing_indices) + len(self.outlier_columns)
        return self.has_unencoded_features or inherited_count > 0

    @property
    def needs_projection(self) -> bool:
        """Whether `project` can change a row: an unbounded float column accepts any value."""
        return len(self.bounded_columns) > 0 or self.column_count > len(self.scalar_indices)

    def transform(self, values: np.ndarray) -> np.ndarray:
        matrix = np.zeros((len(values), self.column_count))
        for rows in iter_slices(len(values), 2**19 // self.column_count):  # fits the CPU cache
            self._encode_rows(values[rows], matrix[rows])
        return matrix

    def _encode_rows(self, values: np.ndarray, output: np.ndarray) -> None:
        start = len(self.scalar_indices)
        stop = start + len(self.category_sources)
        output[:, :start] = self._standardize_scalars(values[:, self.scalar_indices])
        output[:, start:stop] = values[:, self.category_sources] == self.category_codes
        self.get_missing_indicators(output)[:] = np.isnan(values[:, self.missing_indices])

    def get_missing_indicators(self, matrix: np.ndarray) -> np.ndarray:
        """Return a view of the missing-indicator columns of `matrix`."""
        return matrix[:, self.column_count - len(self.missing_indices) :]

    def _standardize_scalars(self, scalars: np.ndarray) -> np.ndarray:
        """Return `scalars` imputed and standardized. The argument is overwritten."""
        is_unknown = np.isnan(scalars) | (self.is_binary & (scalars == UNSEEN_CODE))
        np.copyto(scalars, self.fill_values, where=is_unknown)
        scaled = scalars.clip(self.linear_min, self.linear_max)
        excess = np.subtract(scalars, scaled, out=scalars)
        scaled -= self.center
        scaled *= self.scale
        if excess.any():
            rows, columns = np.nonzero(excess)
            # Two logarithms map 1e9 standard deviations to 3, and 1e37 to 4.5.
            compressed = np.log1p(np.log1p(np.abs(excess[rows, columns]) * self.scale[columns]))
            scaled[rows, columns] += np.copysign(compressed, excess[rows, columns])
        return scaled

    def project(self, matrix: np.ndarray, donor_rows: np.ndarray) -> np.ndarray:
        """Replace each row of `matrix` in place by a nearby valid row. `donor_rows` are encoded."""
        if len(bounded := self.bounded_columns):
            values = self._decode_bounded_columns(matrix)
            matrix[:, bounded] = (values - self.center[bounded]) * self.scale[bounded]
        rows = np.arange(len(matrix))
        for _, columns in self._list_one_hot_blocks():
            # The donor's category breaks ties, such as between two rows with a missing value.
            selected = (matrix[:, columns] + 1e-9 * donor_rows[:, columns]).argmax(axis=1)
            matrix[:, columns] = 0.0
            matrix[rows, columns.start + selected] = 1.0
        if self.needs_donors:
            np.copyto(matrix, donor_rows, where=self._find_inherited_cells(matrix, donor_rows))
        return matrix

    def _find_inherited_cells(self, matrix: np.ndarray, donor_rows: np.ndarray) -> np.ndarray:
        """Return the mask of the cells of `matrix` that are copied from `donor_rows`."""
        sources = self.source_indices
        is_inherited = np.ones(donor_rows.shape, dtype=bool)
        is_missing = np.zeros((len(donor_rows), sources.max(initial=0) + 1), dtype=bool)
        # A value interpolated with an imputed one is not a valid value either.
        indicators = self.get_missing_indicators(matrix).clip(0)
        donor_indicators = self.get_missing_indicators(donor_rows)
        is_missing[:, self.missing_indices] = donor_indicators + indicators > 0.01
        one_hot_count = np.count_nonzero(np.isin(self.category_sources, self.one_hot_indices))
        interpolated = slice(len(self.scalar_indices) + one_hot_count)
        is_inherited[:, interpolated] = is_missing[:, sources[interpolated]]
        columns = self.outlier_columns
        bounds = np.array([self.inlier_min, self.inlier_max]) - self.center
        low, high = bounds[:, columns] * self.scale[columns]
        is_inherited[:, columns] |= (donor_rows[:, columns] < low) | (donor_rows[:, columns] > high)
        return is_inherited

    def inverse_transform(self, matrix: np.ndarray, donor_values: np.ndarray) -> np.ndarray:
        """Return the parsed values of a projected `matrix`. `donor_values` are parsed values."""
        scaled = matrix[:, : len(self.scalar_indices)]
        scalars = scaled / self.scale + self.center
        scalars[:, self.bounded_columns] = self._decode_bounded_columns(matrix) + 0.0  # no -0.0
        # A value equal to the donor's is restored exactly, including an outlier or a zero.
        donor_scalars = donor_values[:, self.scalar_indices]
        equals_donor = np.abs(scaled - self._standardize_scalars(donor_scalars.copy())) < 1e-12
        np.copyto(scalars, donor_scalars, where=equals_donor)
        values = np.array(donor_values)
        values[:, self.scalar_indices] = scalars
        for index, columns in self._list_one_hot_blocks():
            offset = columns.start - len(self.scalar_indices)
            values[:, index] = self.category_codes[offset + matrix[:, columns].argmax(axis=1)]
        values[np.isnan(donor_values)] = np.nan
        return values

    def _decode_bounded_columns(self, matrix: np.ndarray) -> np.ndarray:
        """Return the bounded columns unscaled, clipped to the inliers, and rounded if integer."""
        columns = self.bounded_columns
        values = matrix[:, columns] / self.scale[columns]
        values += self.center[columns]
        values.clip(self.inlier_min[columns], self.inlier_max[columns], out=values)
        return np.rint(values, out=values, where=self.is_integer[columns])

    def _list_one_hot_blocks(self) -> list[tuple[int, slice]]:
        """Return the feature index and the matrix columns of each fully one-hot encoded feature."""
        indices, starts, counts = np.unique(
            self.category_sources, return_index=True, return_counts=True
        )
        starts += len(self.scalar_indices)
        return [
            (index, slice(start, start + count))
            for index, start, count in zip(indices.tolist(), starts, counts, strict=True)
            if index in self.one_hot_indices
        ]


def _choose_encoding(parser: ColumnParser) -> _Encoding:
    if isinstance(parser, CategoricalParser):
        if parser.category_count <= 2:
            return "binary"
        return "one-hot" if parser.category_count <= MAX_ONE_HOT_CATEGORIES else "high-cardinality"
    if isinstance(parser, NumericParser) or (
        isinstance(parser, DatetimeParser) and not parser.cyclic_only
    ):
        return "integer" if parser.is_integer else "float"
    return "none"


def _select_categories(codes: np.ndarray, frequent_only: bool) -> np.ndarray:
    """Return the category codes that get a column, most frequent first."""
    counts = np.bincount(codes[codes >= 0].astype(np.intp))
    ranked = np.argsort(-counts, kind="stable")
    if not frequent_only:
        return ranked[counts[ranked] > 0]
    ranked = ranked[:MAX_FREQUENT_CATEGORIES]
    return ranked[counts[ranked] > MIN_CATEGORY_FREQUENCY * len(codes)]


class _ColumnSummary(NamedTuple):
    """Statistics of a column's inliers."""

    mean: float = 0.0
    std: float = 0.0
    inlier_min: float = 0.0
    inlier_max: float = 0.0
    linear_min: float = 0.0  # scaling is linear between these two
    linear_max: float = 0.0
    has_outliers: bool = False


def _summarize_column(column: np.ndarray) -> _ColumnSummary:
    values = np.sort(column)
    values = values[: values.searchsorted(np.nan)]
    if not len(values):
        return _ColumnSummary()
    is_distinct = np.append(True, np.diff(values) > 0)
    low, high = _find_inlier_range(values[is_distinct])
    inliers = values[values.searchsorted(low) : values.searchsorted(high, "right")]
    rounded_low, rounded_high = compute_covering_range(inliers)
    margin = OUTLIER_SPACING_FACTOR * (rounded_high - rounded_low)
    return _ColumnSummary(
        # Rounding would give a constant column a tiny deviation, which scaling would magnify.
        mean=inliers.mean() if low < high else low,
        std=inliers.std() if high - low > 1e-150 else 0.0,
        inlier_min=low,
        inlier_max=high,
        linear_min=rounded_low if values[0] < low else rounded_low - margin,
        linear_max=rounded_high if values[-1] > high else rounded_high + margin,
        has_outliers=len(inliers) < len(values),
    )


def _find_inlier_range(distinct_values: np.ndarray) -> tuple[float, float]:
    """Return the core of the sorted `distinct_values`, extended up to the first outliers."""
    core_size = max(1, int(CORE_FRACTION * (len(distinct_values) - 1)))
    if len(distinct_values) <= core_size + 1:
        return distinct_values[0], distinct_values[-1]
    start = (distinct_values[core_size:] - distinct_values[:-core_size]).argmin()
    low = -_find_last_inlier(-distinct_values[start + core_size :: -1], core_size)
    return low, _find_last_inlier(distinct_values[start:], core_size)


def _find_last_inlier(ascending_values: np.ndarray, core_size: int) -> float:
    tail = ascending_values[core_size:]
    precedes_outlier = np.diff(tail) > OUTLIER_SPACING_FACTOR * (tail[:-1] - ascending_values[0])
    return tail[precedes_outlier.argmax() if precedes_outlier.any() else -1]
