"""Inference of one column's type, which also fits its parser and parses its cells."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from math import isnan, isqrt

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from resample_kit.diagnostics import format_option
from resample_kit.exceptions import InputError
from resample_kit.io.cells import DEFAULT_SAMPLE_SIZE, cell_to_text, is_missing, sample_cells
from resample_kit.io.numbers import (
    MAX_EXACT_INTEGER,
    are_integers,
    find_equivalent_spellings,
    has_numeric_codes,
)
from resample_kit.schema.categorical import CategoricalParser
from resample_kit.schema.column_types import DATE_TYPES, EXCLUDED_TYPES
from resample_kit.schema.columns import (
    FactorizedColumn,
    count_non_missing,
    format_examples,
    has_numeric_dtype,
    to_arrow_strings,
)
from resample_kit.schema.context import ParseContext
from resample_kit.schema.datetime_fitting import DatetimeFitter
from resample_kit.schema.datetimes import matches_date_pattern, parse_durations, parse_time
from resample_kit.schema.identifiers import (
    MIN_ID_UNIQUE_FRACTION,
    has_alphanumeric_codes,
    has_id_name,
    is_code_column,
    is_numeric_id,
)
from resample_kit.schema.limits import MAX_ONE_HOT_CATEGORIES
from resample_kit.schema.numbers import ParsedNumbers, parse_numbers
from resample_kit.schema.numeric_dates import detect_number_format
from resample_kit.schema.parsers import (
    DEFAULT_MAX_MAGNITUDE,
    ColumnParser,
    CoordinateParser,
    DurationParser,
    NumericParser,
    TextParser,
    check_invalid_fraction,
    mask_extreme_values,
)
from resample_kit.schema.points import looks_like_point
from resample_kit.schema.text import has_repeating_parts, is_free_text
from resample_kit.schema.value_range import ValueRange

# The fractions of the sampled non-missing cells at which parsing as that type is attempted.
MIN_TEMPORAL_FRACTION = 0.75
MIN_POINT_FRACTION = 0.75
MIN_NUMERIC_FRACTION = 0.3
MIN_UNIQUE_COUNT_FOR_TEXT_OR_ID = 8


@dataclass(frozen=True)
class FittedColumn:
    """A column's type and, unless the type is excluded, each feature's parser and values."""

    column_type: str
    features: Sequence[tuple[ColumnParser, np.ndarray]] = ()
    sparse_block: csr_matrix | None = None


def looks_like_dates(column: pd.Series) -> bool:
    """Return whether most cells in a sample of `column` have the form of a date."""
    if column.dtype.kind == "M":
        return True
    return _estimate_matching_fraction(column, matches_date_pattern) >= MIN_TEMPORAL_FRACTION


def looks_like_durations(column: pd.Series) -> bool:
    """Return whether most cells in a sample of `column` are times of day or durations."""
    fraction = _estimate_matching_fraction(column, lambda cell: not isnan(parse_time(cell)))
    return fraction >= MIN_TEMPORAL_FRACTION


def looks_like_points(column: pd.Series) -> bool:
    """Return whether most cells in a sample of `column` are pairs of coordinates."""
    return _estimate_matching_fraction(column, looks_like_point) >= MIN_POINT_FRACTION


def estimate_numeric_fraction(column: pd.Series) -> float:
    """Return the fraction of numbers among the non-missing cells in a sample of `column`."""
    parsed = parse_numbers(_sample_column(column).tolist())
    return parsed.invalid.get_valid_fraction(count_non_missing(parsed.values))


def _estimate_matching_fraction(column: pd.Series, predicate: Callable[[object], bool]) -> float:
    factorized = FactorizedColumn.from_column(_sample_column(column))
    is_match = np.array([predicate(cell) for cell in factorized.uniques], bool)
    invalid = factorized.find_invalid_values(np.where(is_match, 0.0, np.nan))
    return invalid.get_valid_fraction(factorized.counts[is_match].sum())


def _sample_column(column: pd.Series) -> pd.Series:
    """Return a sample of `column` that includes non-missing cells if there are any."""
    sample = sample_cells(column)
    if len(sample) == len(column) or not all(map(is_missing, sample.dropna())):
        return sample
    return sample_cells(column.dropna().drop_duplicates())


@dataclass(frozen=True)
class ColumnTypeInferrer:
    """Infers the type of `column`, one of the columns of `frame`, unless it is specified."""

    name: str
    column: pd.Series
    frame: pd.DataFrame
    context: ParseContext
    specified_type: str | None

    def fit_transform(self) -> FittedColumn:
        """Return the column's type, its parser, and the values that this parser gives it."""
        column, specified_type = self.column, self.specified_type
        if specified_type in EXCLUDED_TYPES:
            return FittedColumn(specified_type)
        if specified_type == "text":
            return self._fit_text()
        if specified_type in ("flag", "category"):
            return self._fit_categorical(as_boolean=specified_type == "flag")
        if column.dtype.kind == "M":
            return self._fit_datetimes()
        if specified_type in DATE_TYPES:
            number_format = None
            if estimate_numeric_fraction(column) >= MIN_TEMPORAL_FRACTION:
                values = parse_numbers(column, self.context.decimal_mark).values
                number_format = detect_number_format(self.name, values, is_date=True)
            return self._fit_datetimes(number_format)
        if specified_type == "point":
            return self._fit_points()
        if has_numeric_dtype(column):
            return self._infer_from_numbers()
        if not specified_type and looks_like_dates(column):
            return self._fit_datetimes()
        if not specified_type and pd.api.types.infer_dtype(column) in ("categorical", "boolean"):
            return self._infer_from_strings()
        if not specified_type and looks_like_points(column):
            return self._fit_points()
        if looks_like_durations(column):
            return self._fit_numeric(parse_durations(column), DurationParser)
        if specified_type or estimate_numeric_fraction(column) >= MIN_NUMERIC_FRACTION:
            return self._infer_from_numbers()
        return self._infer_from_strings()

    def _infer_from_numbers(self) -> FittedColumn:
        """Fit a column of numerals, which may be quantities, codes, dates or identifiers."""
        parsed = parse_numbers(self.column, self.context.decimal_mark)
        is_unitless = not self.specified_type and not any(parsed.unit)
        is_mostly_valid = parsed.invalid.row_count < len(parsed.values) / 4
        if (
            is_unitless
            and is_mostly_valid
            and (number_format := detect_number_format(self.name, parsed.values))
        ):
            if number_format != "compact":
                description = (
                    "a spreadsheet's serial dates" if number_format == "serial" else "Unix time"
                )
                self._add_diagnostic(
                    "serial-dates",
                    f"is parsed as {description}. "
                    f"If the values are quantities: {self._format_type_option('number')}",
                )
            return self._fit_datetimes(number_format)
        if (
            not self.specified_type
            and (reason := self._find_non_numeric_reason(parsed)) is not None
        ):
            return self._infer_from_strings(reason)
        if set(parsed.ambiguous_cell) & set(self.context.ambiguous_marks):
            option = format_option(
                "--decimal . or --decimal ,", "read_table(..., decimal='.'), or ','"
            )
            raise InputError(
                f"In column {self.name!r}, {parsed.ambiguous_cell.strip()!r} may contain a decimal "
                "mark or a thousands separator, and no other value determines which. "
                f"Specify the decimal mark: {option}"
            )
        if self.specified_type:
            return self._fit_numeric(parsed)
        values = parsed.values
        if not are_integers(values):
            return self._fit_numeric(parsed)
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        is_plain = not parsed.invalid.row_count and not any(parsed.unit)
        if is_plain and -1 <= low <= high <= 1 and (low >= 0 or values.all()):  # 0/1 or -1/1
            return self._fit_categorical(as_boolean=True)
        if is_numeric_id(self.name, values, self.frame):
            return self._exclude_as_id(alternative_type="whole")
        if is_code_column(self.name, values):
            return self._fit_categorical()
        return self._fit_numeric(parsed)

    def _find_non_numeric_reason(self, parsed: ParsedNumbers) -> str | None:
        """Return why the numerals are not quantities ("" if not worth reporting), or None."""
        column, values = self.column, parsed.values
        if has_numeric_dtype(column):
            is_inexact = column.dtype.kind in "iu" and (np.abs(values) >= MAX_EXACT_INTEGER).any()
            return "" if is_inexact else None
        strings = to_arrow_strings(column)
        if strings is None:
            strings = to_arrow_strings(column.map(cell_to_text, na_action="ignore"))
        if strings is not None and has_numeric_codes(strings, values):
            return "has codes, with leading zeros or too many digits for quantities"
        if parsed.invalid.row_count and has_alphanumeric_codes(column):
            return "has codes that consist of letters and digits"
        # Invalid cells are typing errors among many distinct numbers, and otherwise categories
        # such as "5 or more".
        sample = sample_cells(column)
        unique_count, invalid_count = sample.nunique(), parsed.invalid.row_count
        valid_fraction = parsed.invalid.get_valid_fraction(count_non_missing(values))
        min_valid_fraction = 0.75 if unique_count > 12 or invalid_count <= 2 else 0.95
        if invalid_count and valid_fraction < min_valid_fraction:
            return "mixes numbers with other values"
        if any(parsed.unit) and unique_count <= 5 and column.nunique() <= 5:
            return ""  # such as "36 months" and "60 months"
        if strings is None or are_integers(values):
            return None
        if spellings := find_equivalent_spellings(strings, sample.tolist(), parsed.decimal_mark):
            reason = f"has both {' and '.join(spellings)}"
            if column.nunique() <= MAX_ONE_HOT_CATEGORIES:
                return reason
            self._add_diagnostic(
                "ambiguous-spellings",
                f"{reason}, which are parsed as the same number. "
                f"If they are codes: {self._format_type_option('category')}",
            )
        return None

    def _infer_from_strings(self, non_numeric_reason: str = "") -> FittedColumn:
        """Fit a column of strings, which may be free text, identifiers or categories."""
        row_count = len(self.column)
        # If a tenth of the rows were duplicates, a sample of this size would contain 180 of them.
        factorized = FactorizedColumn.from_column(sample_cells(self.column, 60 * isqrt(row_count)))
        has_duplicates = len(factorized.uniques) < factorized.counts.sum() - 10
        if has_duplicates and len(factorized.codes) < row_count:
            factorized = FactorizedColumn.from_column(self.column)
        top_indices = np.argsort(-factorized.counts, kind="stable")[:DEFAULT_SAMPLE_SIZE].tolist()
        missing_indices = [index for index in top_indices if is_missing(factorized.uniques[index])]
        unique_count = len(factorized.uniques) - len(missing_indices)
        value_count = factorized.counts.sum() - factorized.counts[missing_indices].sum()
        if unique_count >= MIN_UNIQUE_COUNT_FOR_TEXT_OR_ID:
            is_id = unique_count >= MIN_ID_UNIQUE_FRACTION * value_count
            uniques = factorized.uniques
            if not has_id_name(self.name) and is_free_text(
                self.name, uniques, unique_count, value_count
            ):
                return self._fit_text()
            is_mostly_unique = unique_count > max(MAX_ONE_HOT_CATEGORIES, value_count / 2)
            if (
                is_mostly_unique
                and not non_numeric_reason
                and has_repeating_parts(self.name, uniques)
            ):
                return self._fit_text(is_id)
            if is_id:
                return self._exclude_as_id(alternative_type="category")
        if non_numeric_reason:
            self._add_diagnostic(
                "numeric-codes",
                f"{non_numeric_reason}, so it is treated as a category. "
                f"If it is numeric: {self._format_type_option('number')}",
            )
        return self._fit_categorical(factorized if len(factorized.codes) == row_count else None)

    def _fit_text(self, is_id: bool = False) -> FittedColumn:
        parser = TextParser(self.name, is_id=is_id)
        row_indices, counts = parser.parse(self.column)
        return FittedColumn("text", [(parser, row_indices)], counts)

    def _fit_points(self) -> FittedColumn:
        features = []
        for axis in range(2):
            parser = CoordinateParser(self.name, is_integer=False, axis=axis)
            values = parser.parse(self.column, self.context)
            if not count_non_missing(values):
                raise self._make_no_valid_values_error("points", self.column.dropna()[:4])
            features.append((replace(parser, value_range=ValueRange.from_values(values)), values))
        return FittedColumn("point", features)

    def _fit_numeric(
        self, parsed: ParsedNumbers, parser_class: type[NumericParser] = NumericParser
    ) -> FittedColumn:
        expected_type = "times" if parser_class is DurationParser else "numbers"
        if parsed.invalid.row_count and not count_non_missing(parsed.values):
            raise self._make_no_valid_values_error(expected_type, parsed.invalid.examples)
        context = replace(self.context, diagnostics=[])
        values = mask_extreme_values(self.name, parsed.values, DEFAULT_MAX_MAGNITUDE, context)
        if not count_non_missing(values):
            return self._exclude_as_empty()
        is_integer = self.specified_type == "whole" if self.specified_type else are_integers(values)
        parser = parser_class(
            name=self.name,
            # Synthetic rows must be representable in an integer dtype, whatever the column type.
            is_integer=is_integer or self.column.dtype.kind in "biu",
            decimal_mark=parsed.decimal_mark,
            unit=parsed.unit,
            value_range=ValueRange.from_values(values),
        )
        if not has_numeric_dtype(self.column) and (
            parsed.invalid.row_count
            or parsed.has_mixed_units
            or parser.make_resolver(context).may_reinterpret(values)
        ):
            # Such cells depend on the fitted range. Training and prediction must agree on them.
            context.diagnostics.clear()
            values = parser.parse(self.column, context)
        self._add_parser_diagnostics(context, values)
        return FittedColumn("whole" if is_integer else "number", [(parser, values)])

    def _fit_datetimes(self, number_format: str | None = None) -> FittedColumn:
        type_suffix = (self.specified_type or "").partition("-")[2]
        specified_order = self.context.date_order or type_suffix or None
        if self.column.dtype.kind == "M":
            specified_order = None
        fitter = DatetimeFitter(
            self.name, self.column, self.context, specified_order, number_format
        )
        parsed, date_order = fitter.parse_column()
        valid_count = count_non_missing(parsed.seconds)
        if not self.specified_type and parsed.invalid.row_count > valid_count:
            return self._infer_from_strings()  # the cells only have the form of dates
        if not valid_count:
            if parsed.invalid.row_count:
                raise self._make_no_valid_values_error("dates", parsed.invalid.examples)
            return self._exclude_as_empty()
        if not date_order:
            fitter.check_date_order(parsed)
        context = replace(self.context, diagnostics=[])
        parser, values = fitter.fit_parser(parsed, date_order, context)
        self._add_parser_diagnostics(context, values)
        needs_suffix = date_order and [*parsed.order_evidence] != [date_order]
        return FittedColumn(f"date-{date_order}" if needs_suffix else "date", [(parser, values)])

    def _fit_categorical(
        self, factorized: FactorizedColumn | None = None, as_boolean: bool = False
    ) -> FittedColumn:
        factorized = factorized or FactorizedColumn.from_column(self.column)
        parser = CategoricalParser.fit(self.name, factorized, self.context, as_boolean)
        if not parser.category_count:
            return self._exclude_as_empty()
        if self.specified_type == "flag" and parser.category_count > 2:
            raise InputError(
                f"Column {self.name!r} cannot be a flag: it has {parser.category_count:,} values. "
                f"Use {self._format_type_option('category')}"
            )
        column_type = self.specified_type or ("flag" if parser.is_boolean else "category")
        values = parser.parse_factorized(factorized, ParseContext())
        return FittedColumn(column_type, [(parser, values)])

    def _add_parser_diagnostics(self, context: ParseContext, values: np.ndarray) -> None:
        """Record the diagnostics of `context`. Raise `InputError` if most cells are invalid."""
        for diagnostic in context.diagnostics:
            if diagnostic.code == "invalid-values":
                check_invalid_fraction(diagnostic, count_non_missing(values))
            if diagnostic.code != "distant-dates":
                self.context.diagnostics.append(diagnostic)

    def _exclude_as_id(self, alternative_type: str) -> FittedColumn:
        self._add_diagnostic(
            "id-column",
            "is an id or a row number and is excluded. "
            f"To use it: {self._format_type_option(alternative_type)}",
        )
        return FittedColumn("id")

    def _exclude_as_empty(self) -> FittedColumn:
        self._add_diagnostic("empty-column", "is empty and is excluded.")
        return FittedColumn("ignored")

    def _make_no_valid_values_error(
        self, expected_type: str, examples: Iterable[object]
    ) -> InputError:
        return InputError(
            f"Column {self.name!r} contains no valid {expected_type} "
            f"({format_examples(examples)}). Specify another column type, or exclude "
            f"it with {self._format_type_option('ignored')}"
        )

    def _format_type_option(self, column_type: str) -> str:
        """Return the option that gives this column the type `column_type`."""
        assignment = f"{self.name}={column_type}"
        return format_option(
            f"--kind {assignment if self.name.isidentifier() else repr(assignment)}",
            f"kinds={{{self.name!r}: {column_type!r}}}",
        )

    def _add_diagnostic(self, code: str, predicate: str) -> None:
        self.context.add_diagnostic(code, self.name, predicate)
