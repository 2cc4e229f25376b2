"""The column types of a table, and the fitted parsers that convert its cells to numbers."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeIs

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix, issparse, sparray, spmatrix

from resample_kit.diagnostics import Diagnostic
from resample_kit.exceptions import InputError, format_values, make_unknown_name_error
from resample_kit.schema.column_types import COLUMN_TYPES, EXCLUDED_TYPES
from resample_kit.schema.columns import Column
from resample_kit.schema.context import ParseContext
from resample_kit.schema.frames import (
    are_default_names,
    are_unnamed,
    find_column,
    locate_columns,
    match_column_names,
    to_frame,
    to_records,
)
from resample_kit.schema.inference import ColumnTypeInferrer
from resample_kit.schema.input_checks import InputChecker, TrainingBounds
from resample_kit.schema.limits import check_table_size
from resample_kit.schema.parsed_table import ParsedTable
from resample_kit.schema.parsers import (
    DEFAULT_MAX_MAGNITUDE,
    ColumnParser,
    DatetimeParser,
    NumericParser,
    SparseMatrixParser,
    TextParser,
    is_time_column,
)
from resample_kit.schema.raw_layout import RawLayout
from resample_kit.stored import Stored

MAX_LIST_ROWS = 4  # an input with up to this many rows is parsed from lists, without pandas
MAX_DENSE_COLUMNS = 100  # of a sparse matrix


@dataclass(frozen=True)
class Schema(Stored):
    """The type of every column, and one parser per feature. It does not depend on the target."""

    column_types: dict[str, str]
    parsers: list[ColumnParser]
    # For a sparse matrix, the columns that have a `NumericParser`. None for any other input.
    dense_column_indices: np.ndarray | None = None
    missing_fractions: dict[str, float] = field(default_factory=dict)  # by column name
    max_sparse_magnitude: float = DEFAULT_MAX_MAGNITUDE  # a larger entry is missing
    raw_layout: RawLayout | None = None  # set if the classifier takes the unparsed columns

    @classmethod
    def fit_transform[Label: Hashable](
        cls, X: object, column_types: Mapping[Label, str] | None = None
    ) -> tuple[Schema, ParsedTable]:
        """Return the schema of `X` and the parsed `X`, whose diagnostics describe the inference.

        The columns in `column_types` get the given type, and the other types are inferred. The
        values equal those of `schema.transform(X)`.
        """
        if _is_sparse(X):
            schema = cls._fit_sparse(csr_matrix(X), (column_types or {}).values())
            return schema, replace(schema.parse_batch(X), diagnostics=[])
        frame = to_frame(X)
        if not len(frame):
            raise InputError("The table has no rows.")
        specified_types = _resolve_column_types(frame, column_types or {})
        excluded_count = sum(name in EXCLUDED_TYPES for name in specified_types.values())
        max_feature_count = frame.shape[1] - excluded_count
        check_table_size(len(frame), max_feature_count)

        schema, context, sparse_blocks = cls({}, []), ParseContext.from_attrs(frame), {}
        # In column-major order, the unused last columns are never written and take no memory.
        values = np.empty((len(frame), max_feature_count), order="F")
        for label, column in frame.items():
            name = str(label)
            inferrer = ColumnTypeInferrer(name, column, frame, context, specified_types.get(label))
            fitted = inferrer.fit_transform()
            schema.column_types[name] = fitted.column_type
            for parser, feature_values in fitted.features:
                if (feature_index := len(schema.parsers)) == values.shape[1]:  # after a point
                    values = np.pad(values, [(0, 0), (0, 8)])
                values[:, feature_index] = feature_values
                if fitted.sparse_block is not None:
                    sparse_blocks[feature_index] = fitted.sparse_block
                schema.parsers.append(parser)
                schema.missing_fractions[name] = float(np.isnan(feature_values).mean())
        if not schema.parsers:
            messages = [diagnostic.message for diagnostic in context.diagnostics[:5]]
            raise InputError(" ".join(["No feature column remains.", *messages]))
        values = values[:, : len(schema.parsers)]
        return schema, ParsedTable(values, sparse_blocks, context.diagnostics)

    @classmethod
    def _fit_sparse(cls, matrix: csr_matrix, specified_types: Iterable[str]) -> Schema:
        if set(specified_types) - {"number"}:
            raise InputError("A sparse matrix contains only numbers. Do not pass kinds for it.")
        if not all(matrix.shape):
            raise InputError(f"X has no rows or no columns: its shape is {matrix.shape}.")
        row_count, column_count = matrix.shape
        nonzero_counts = np.bincount(matrix.indices[matrix.data != 0], minlength=column_count)
        dense_indices = np.sort(np.argsort(-nonzero_counts, kind="stable")[:MAX_DENSE_COLUMNS])
        check_table_size(row_count, len(dense_indices))
        parsers: list[ColumnParser] = [
            NumericParser(f"column_{index + 1}", is_integer=False) for index in dense_indices
        ]
        if column_count > len(dense_indices):
            parsers.append(SparseMatrixParser("sparse columns", column_count))
        return cls({parser.name: "number" for parser in parsers}, parsers, dense_indices)

    def transform(self, X: object) -> ParsedTable:
        """Return the parsed `X`. Raise `InputError` if predictions for it would be meaningless."""
        table, checker = self.parse_batch(X), self.make_checker()
        checker.add_batch(table)
        return replace(table, diagnostics=checker.check_rows())

    def parse_batch(self, X: object) -> ParsedTable:
        """Return the parsed `X`, cell by cell. Add each batch of an input to one `InputChecker`."""
        if self.dense_column_indices is not None:
            return self._transform_sparse(X, self.dense_column_indices)
        context, sparse_blocks = ParseContext.from_attrs(X), {}
        row_count, columns = self._select_columns(X, context)
        self._report_decimal_mark(context)
        values = np.empty((row_count, len(self.parsers)), order="F")
        for index, (parser, column) in enumerate(zip(self.parsers, columns, strict=True)):
            if column is None:
                values[:, index] = np.nan
            elif isinstance(parser, TextParser):
                values[:, index], sparse_blocks[index] = parser.parse(column)
            elif not isinstance(parser, SparseMatrixParser):
                values[:, index] = parser.parse(column, context)
        raw = None
        if self.raw_layout:
            frame = to_frame(X.toarray() if _is_sparse(X) else X)
            labels = self.locate_columns(frame.columns)
            raw = self.raw_layout.conform_frame(frame, labels, self.parsers, values)
        return ParsedTable(values, sparse_blocks, context.diagnostics, raw)

    def make_checker(self) -> InputChecker:
        return InputChecker(self.parsers, self._training_bounds, self.missing_fractions)

    @cached_property
    def _training_bounds(self) -> TrainingBounds:
        return TrainingBounds.from_parsers(self.parsers)

    def _report_decimal_mark(self, context: ParseContext) -> None:
        if context.is_decimal_mark_detected and any(
            type(parser) is NumericParser and parser.decimal_mark != context.decimal_mark
            for parser in self.parsers
        ):
            message = (
                f"The decimal mark {context.decimal_mark!r} was detected in the file, and differs "
                "from that of the training data."
            )
            context.diagnostics.append(Diagnostic("decimal-mark-mismatch", message))

    def locate_columns(
        self, columns: Iterable[Hashable], require_exact_width: bool = False
    ) -> dict[str, Hashable]:
        """Return the label in `columns` per training column. The time column may be absent."""
        optional_names = [parser.name for parser in self.parsers if is_time_column(parser)]
        return locate_columns(columns, self.column_types, optional_names, require_exact_width)

    def drop_column(self, name: str) -> tuple[Schema, list[int]]:
        """Return the schema that ignores the column `name`, and the remaining feature indices."""
        indices = [index for index, parser in enumerate(self.parsers) if parser.name != name]
        if not indices:
            raise InputError(f"No feature column remains other than {name!r}.")
        parsers = [self.parsers[index] for index in indices]
        column_types = self.column_types | {name: "ignored"}
        return replace(self, column_types=column_types, parsers=parsers), indices

    def mark_time_column(self, name: str) -> tuple[Schema, list[int]]:
        """Return as `drop_column` does, but keep a date for its cyclic parts, such as the hour."""
        if not self.column_types[name].startswith("date"):
            return self.drop_column(name)
        parsers = [
            replace(parser, cyclic_only=True)
            if isinstance(parser, DatetimeParser) and parser.name == name
            else parser
            for parser in self.parsers
        ]
        return replace(self, parsers=parsers), list(range(len(parsers)))

    def _select_columns(
        self, X: object, context: ParseContext
    ) -> tuple[int, Iterator[Column | None]]:
        """Return the row count and each parser's column, with None for an absent time column."""
        row_count, table = self._to_column_mapping(X)
        labels = self.locate_columns(table, isinstance(X, np.ndarray | list | tuple))
        if (
            are_default_names(self.column_types)
            and not are_unnamed(list(table))
            and not any(name in table for name in labels)
        ):
            message = (
                f"The model's columns have no names, so {format_values(table, max_count=3)} are "
                "matched by position. If those names are a data row, read the file without a "
                "header."
            )
            context.diagnostics.append(Diagnostic("positional-columns", message))
        for parser in self.parsers:
            if parser.name not in labels:
                context.add_diagnostic(
                    "missing-time-column",
                    parser.name,
                    "is absent, so the predictions do not use its hour and weekday.",
                )
        return row_count, (
            table[labels[parser.name]] if parser.name in labels else None for parser in self.parsers
        )

    def _to_column_mapping(self, X: object) -> tuple[int, pd.DataFrame | dict[Hashable, Column]]:
        """Return the row count of `X`, and its columns by label."""
        if (records := to_records(X)) is not None and len(records) <= MAX_LIST_ROWS:
            labels = dict.fromkeys(label for record in records for label in record)
            return len(records), {label: [row.get(label) for row in records] for label in labels}
        if _is_sparse(X):
            if X.shape[1] > len(self.column_types):  # checked before the dense array is allocated
                raise InputError(
                    f"X has {X.shape[1]} features, but {len(self.column_types)} are expected."
                )
            X = X.toarray()
        frame = to_frame(X)
        if len(frame) > MAX_LIST_ROWS:
            return len(frame), frame
        return len(frame), dict(zip(frame.columns, frame.to_numpy(object).T.tolist(), strict=True))

    def _transform_sparse(self, X: object, dense_indices: np.ndarray) -> ParsedTable:
        last_parser, dense_count = self.parsers[-1], len(dense_indices)
        column_count = (
            last_parser.column_count if isinstance(last_parser, SparseMatrixParser) else dense_count
        )
        try:
            matrix = csr_matrix(X, dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError("X must be a matrix of numbers, as it was in training.") from error
        if matrix.shape[1] != column_count:
            raise InputError(f"X has {matrix.shape[1]} features, but {column_count} are expected.")
        values = np.empty((matrix.shape[0], len(self.parsers)), order="F")
        values[:, :dense_count] = matrix[:, dense_indices].toarray()
        diagnostics = []
        if (is_invalid := ~(np.abs(matrix.data) <= self.max_sparse_magnitude)).any():
            message = (
                f"X has {is_invalid.sum():,} value(s) that are missing, are infinite or exceed "
                f"{self.max_sparse_magnitude:g} in magnitude."
            )
            diagnostics.append(Diagnostic("non-finite-values", message))
            values[np.abs(values) > self.max_sparse_magnitude] = np.nan
            matrix = matrix.copy()
            matrix.data[is_invalid] = 0
        if not isinstance(last_parser, SparseMatrixParser):
            return ParsedTable(values, {}, diagnostics)
        values[:, -1] = np.arange(len(values))
        return ParsedTable(values, {dense_count: matrix}, diagnostics)


def _is_sparse(X: object) -> TypeIs[sparray | spmatrix]:
    return issparse(X)


def _resolve_column_types[Label: Hashable](
    frame: pd.DataFrame, column_types: Mapping[Label, str]
) -> dict[Hashable, str]:
    """Return the validated `column_types`, keyed by the column labels of `frame`."""
    for column_type in column_types.values():
        if column_type not in COLUMN_TYPES:
            raise make_unknown_name_error("column type", str(column_type), COLUMN_TYPES)
    labels = match_column_names(frame, [str(name) for name in column_types])
    return {
        labels[str(name)] if str(name) in labels else find_column(frame, name): column_type
        for name, column_type in column_types.items()
    }
