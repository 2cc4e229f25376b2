"""Fitted column parsers. Each converts cells to numbers, and numbers back to cells."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from math import nan
from typing import cast

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import HashingVectorizer

from resample_kit.diagnostics import Diagnostic, format_option
from resample_kit.exceptions import InputError
from resample_kit.io.cells import (
    DEFAULT_MISSING_TOKENS,
    cell_to_text,
    is_missing,
    normalize_cell,
    sample_cells,
)
from resample_kit.io.numbers import NO_UNIT, Unit, parse_number
from resample_kit.schema.categorical import CategoricalParser
from resample_kit.schema.columns import (
    Column,
    FactorizedColumn,
    InvalidValues,
    format_examples,
    has_numeric_dtype,
)
from resample_kit.schema.context import ParseContext
from resample_kit.schema.datetime_formatting import format_datetimes, format_durations
from resample_kit.schema.datetimes import (
    SECONDS_PER_DAY,
    ParsedDatetimes,
    parse_datetimes,
    parse_durations,
)
from resample_kit.schema.numbers import get_unit_symbol, parse_plain_numbers
from resample_kit.schema.numeric_dates import (
    convert_numbers,
    convert_to_numbers,
)
from resample_kit.schema.points import format_points, parse_coordinate
from resample_kit.schema.readings import NumberResolver
from resample_kit.schema.text import TOKEN_PATTERN
from resample_kit.schema.time_zones import convert_to_training_zone
from resample_kit.schema.value_range import ValueRange
from resample_kit.stored import Stored

# Larger values are sentinels for missing data, and are close to overflowing float32.
DEFAULT_MAX_MAGNITUDE = 1e37
MIN_INVALID_ROWS_TO_REJECT = 5
DISTANT_DATE_YEARS = 10

type FormattedCells = Sequence[object] | np.ndarray | pd.Index


@dataclass(frozen=True)
class NumericParser(Stored):
    """Parses numbers. The training unit and range resolve an ambiguous cell."""

    name: str
    is_integer: bool
    decimal_mark: str = "."
    unit: Unit = NO_UNIT
    value_range: ValueRange = field(default_factory=ValueRange)
    max_magnitude: float = DEFAULT_MAX_MAGNITUDE  # a larger value is missing

    def parse(self, column: Column, context: ParseContext) -> np.ndarray:
        """Return one float per row, with NaN for a missing or invalid cell."""
        values = self._parse_cells(column, context)
        return mask_extreme_values(self.name, values, self.max_magnitude, context)

    def make_resolver(self, context: ParseContext) -> NumberResolver:
        return NumberResolver(
            name=self.name,
            is_integer=self.is_integer,
            decimal_mark=self.decimal_mark,
            unit=self.unit,
            value_range=self.value_range,
            context=context,
        )

    def format_cells(self, values: np.ndarray, template: pd.Series) -> FormattedCells:
        """Return `values` with the type and the format of the cells in `template`."""
        if has_numeric_dtype(template):
            return values
        examples = _sample_examples(template)
        if all(isinstance(cell, str | bytes) for cell in examples):
            return _match_string_type([self._format_number(value) for value in values], examples[0])
        if isinstance(examples[0], Decimal):
            scale = max(0, -int(examples[0].as_tuple().exponent))
            return [Decimal(f"{Decimal(repr(value)):.{scale}f}") for value in values.tolist()]
        return [int(value) for value in values] if self.is_integer else values

    def _parse_cells(self, column: Column, context: ParseContext) -> np.ndarray:
        if get_unit_symbol(self.unit) != "%":
            values = parse_plain_numbers(column, context.decimal_mark or self.decimal_mark)
            if values is not None and (
                isinstance(column, list)
                or has_numeric_dtype(column)
                or not self.make_resolver(context).may_reinterpret(values)
            ):
                return values
        factorized = FactorizedColumn.from_column(column)
        values = self.make_resolver(context).parse_quantities(factorized)
        return _expand_and_report(self.name, factorized, values, "numbers", context)

    def _format_number(self, value: float) -> str:
        digits = np.format_float_positional(abs(value), trim="-").replace(".", self.decimal_mark)
        prefix, suffix = self.unit
        return f"{'-' if value < 0 else ''}{prefix}{digits}{suffix}"


class DurationParser(NumericParser):
    """Parses times of day and durations, to seconds."""

    def format_cells(self, values: np.ndarray, template: pd.Series) -> FormattedCells:
        if template.dtype.kind == "m":
            return pd.to_timedelta(values, unit="s")
        examples = _sample_examples(template)
        return _match_string_type(format_durations(values, examples), examples[0])

    def _parse_cells(self, column: Column, context: ParseContext) -> np.ndarray:
        if not (parsed := parse_durations(column)).invalid.row_count:
            return parsed.values
        factorized = FactorizedColumn.from_column(column)
        values = self.make_resolver(context).parse_durations(factorized)
        return _expand_and_report(self.name, factorized, values, "times", context)


@dataclass(frozen=True)
class CoordinateParser(NumericParser):
    """Parses one coordinate of a point. A column of points has two parsers with the same name."""

    axis: int = 0

    def format_cells(self, values: np.ndarray, template: pd.Series) -> FormattedCells:
        """Return `values`, of shape (rows, 2), as points in the format of those in `template`."""
        examples = _sample_examples(template)
        return _match_string_type(format_points(values, examples), examples[0])

    def _parse_cells(self, column: Column, context: ParseContext) -> np.ndarray:
        factorized = FactorizedColumn.from_column(column)
        values = np.array([parse_coordinate(cell, self.axis) for cell in factorized.uniques], float)
        context = ParseContext() if self.axis else context  # report each invalid cell once
        return _expand_and_report(self.name, factorized, values, "points", context)


@dataclass(frozen=True)
class DatetimeParser(Stored):
    """Parses local clock times to steps since `origin`, so that integers have their resolution."""

    name: str
    origin: float  # in seconds since 1970; nonzero if the dates have one time of day
    step: int  # in seconds
    date_order: str | None
    century_start_year: int = 1969  # the earliest year that two digits can denote
    value_range: ValueRange = field(default_factory=ValueRange)  # in seconds
    cyclic_only: bool = False  # a split's time column: the hour and weekday recur, the date doesn't
    # A number in another format is accepted as a date if it is this close to `value_range`.
    max_serial_distance_years: float = 30.0
    number_format: str | None = None  # one of `NUMBER_FORMATS`, if training had numbers
    utc_offset: float | None = None  # in seconds, if training had one time zone
    time_zone: str | None = None  # its IANA name, if known
    is_integer = True

    def parse(self, column: Column, context: ParseContext) -> np.ndarray:
        """Return the steps since `origin` per row, with NaN for a missing or invalid cell."""
        file_order = context.date_order or context.detected_date_orders.get(self.name)
        parsed = parse_datetimes(
            column,
            date_order=file_order or self.date_order,
            is_order_strict=bool(context.date_order),
            century_start_year=self.century_start_year,
            convert_numbers=self._convert_numbers,
        )
        if not context.date_order:
            self._check_date_order(parsed, file_order, context)
        report_invalid_values(self.name, parsed.invalid, "dates", context)
        seconds = self.convert_to_local_seconds(parsed, context)
        if not self.cyclic_only:
            context.add_cell_count(
                "distant-dates",
                self.name,
                int((self._compute_distance_years(seconds) > DISTANT_DATE_YEARS).sum()),
                f"date(s) more than {DISTANT_DATE_YEARS} years outside the training range.",
            )
        return self.convert_to_steps(seconds)

    def convert_to_local_seconds(
        self, parsed: ParsedDatetimes, context: ParseContext
    ) -> np.ndarray:
        if self.utc_offset is None:
            return parsed.seconds
        seconds, foreign_count = convert_to_training_zone(parsed, self.utc_offset, self.time_zone)
        description = "timestamp(s) in another time zone than in training. Their own hour is used."
        context.add_cell_count("time-zone-mismatch", self.name, foreign_count, description)
        return seconds

    def convert_to_steps(self, seconds: np.ndarray) -> np.ndarray:
        return (seconds - self.origin) / self.step

    def format_cells(self, values: np.ndarray, template: pd.Series) -> FormattedCells:
        """Return `values` with the type and the format of the cells in `template`."""
        seconds = self.origin + values * self.step
        examples = _sample_examples(template)
        example = examples[0]
        if self.number_format:
            largest = np.nanmax([parse_number(cell).value for cell in examples])
            numbers = convert_to_numbers(seconds, self.number_format, largest)
            is_integer = not (numbers % 1).any()
            return NumericParser(self.name, is_integer).format_cells(numbers, template)
        if not all(isinstance(cell, date) for cell in examples):
            texts = format_datetimes(seconds, examples, self.date_order or "dmy")
            return _match_string_type(texts, example)
        timestamps = pd.DatetimeIndex(seconds.astype(np.int64).astype("datetime64[s]"))
        if not isinstance(example, datetime):
            return timestamps.date
        return timestamps.tz_localize(example.tzinfo, ambiguous=True, nonexistent="shift_forward")

    def _check_date_order(
        self, parsed: ParsedDatetimes, file_order: str | None, context: ParseContext
    ) -> None:
        if not (date_order := file_order or self.date_order):
            check_date_ambiguity(self.name, parsed, "read_table(..., date_order='dmy'), or 'mdy'")
        elif date_order != self.date_order:
            predicate = f"is parsed with date order {date_order}, which was detected in the file."
            context.add_diagnostic("date-order-mismatch", self.name, predicate)
        if date_order and parsed.order_evidence.keys() - {date_order}:
            option = format_option("--date-order", "read_table(..., date_order=...)")
            predicate = (
                f"has dates that are invalid in the order {date_order}, which are parsed in the "
                f"other order. If that is the order of all its dates, specify it with {option}."
            )
            context.add_diagnostic("mixed-date-orders", self.name, predicate)

    def _convert_numbers(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return convert_numbers(
            numbers,
            self.number_format,
            self._compute_distance_years,
            self.max_serial_distance_years,
        )

    def _compute_distance_years(self, seconds: np.ndarray) -> np.ndarray:
        distances = np.maximum(self.value_range.low - seconds, seconds - self.value_range.high)
        return distances / (365 * SECONDS_PER_DAY)


@dataclass(frozen=True)
class TextParser(Stored):
    """Parses free text to hashed n-gram counts. It stores no vocabulary."""

    name: str
    ngram_range: tuple[int, int] = (1, 2)
    token_pattern: str = TOKEN_PATTERN
    feature_count: int = 2**20
    lowercase: bool = True
    missing_tokens: tuple[str, ...] = DEFAULT_MISSING_TOKENS
    max_missing_length: int = 11  # a longer cell is not compared with `missing_tokens`
    is_id: bool = False  # the cells also identify their rows, as e-mail addresses do
    is_integer = True

    def parse(self, column: Column) -> tuple[np.ndarray, csr_matrix]:
        """Return `(row_indices, counts)`: each row's index into `counts`, or NaN if missing."""
        factorized = FactorizedColumn.from_column(column)
        texts = [cell_to_text(cell) for cell in factorized.uniques]
        indices = [np.nan if self._is_missing(text) else index for index, text in enumerate(texts)]
        vectorizer = HashingVectorizer(
            ngram_range=self.ngram_range,
            token_pattern=self.token_pattern,
            n_features=self.feature_count,
            lowercase=self.lowercase,
            alternate_sign=False,
            norm=None,
            dtype=np.float32,
        )
        return factorized.expand_to_rows(indices, np.nan), vectorizer.transform(texts or [""])

    def format_cells(self, values: np.ndarray, template: pd.Series) -> FormattedCells:
        """Return the cells of `template` that the row indices in `values` refer to."""
        return FactorizedColumn.from_column(template).uniques[values.astype(int)]

    def _is_missing(self, text: str) -> bool:
        return len(text) <= self.max_missing_length and normalize_cell(text) in self.missing_tokens


@dataclass(frozen=True)
class SparseMatrixParser(Stored):
    """Represents all columns of a wide sparse matrix. Its values are row indices into it."""

    name: str
    column_count: int
    is_integer = True


ColumnParser = NumericParser | DatetimeParser | CategoricalParser | TextParser | SparseMatrixParser


def is_time_column(parser: ColumnParser) -> bool:
    return isinstance(parser, DatetimeParser) and parser.cyclic_only


def mask_extreme_values(
    name: str, values: np.ndarray, max_magnitude: float, context: ParseContext
) -> np.ndarray:
    """Return `values` with NaN for those above `max_magnitude`, and report them."""
    if len(values) == 1 and not abs(values.item()) > max_magnitude:  # the fast path for one row
        return values
    is_extreme = np.abs(values) > max_magnitude
    if not (extreme_count := np.count_nonzero(is_extreme)):
        return values
    description = (
        f"value(s) that are infinite or exceed {max_magnitude:g} in magnitude, which are treated "
        "as missing."
    )
    context.add_cell_count("non-finite-values", name, int(extreme_count), description)
    return np.where(is_extreme, nan, values)


def report_invalid_values(
    name: str, invalid: InvalidValues, expected_type: str, context: ParseContext
) -> None:
    if invalid.row_count:
        examples = format_examples(invalid.examples)
        description = f"cell(s) that are not {expected_type}, and so are missing ({examples})."
        context.add_cell_count("invalid-values", name, invalid.row_count, description)


def check_invalid_fraction(diagnostic: Diagnostic, valid_count: int) -> None:
    """Raise `InputError` if the invalid cells that `diagnostic` counts outnumber the valid ones."""
    invalid_count = cast(int, diagnostic.values["cell_count"])
    if invalid_count >= max(MIN_INVALID_ROWS_TO_REJECT, valid_count + 1):
        raise InputError(
            f"{diagnostic} That is most of its cells. Check that it is the correct column, "
            "in the format of the training data."
        )


def check_date_ambiguity(name: str, parsed: ParsedDatetimes, python_option: str) -> None:
    """Raise `InputError` if `parsed` has a date whose value depends on the date order."""
    if parsed.ambiguous_date:
        option = format_option("--date-order dmy or --date-order mdy", python_option)
        raise InputError(
            f"Column {name!r} has dates such as {parsed.ambiguous_date!r}, in which the day or the "
            f"month may be first. Specify the date order with {option}."
        )


def _expand_and_report(
    name: str,
    factorized: FactorizedColumn,
    unique_values: np.ndarray,
    expected_type: str,
    context: ParseContext,
) -> np.ndarray:
    """Return one value per row, and report the cells that could not be parsed."""
    invalid = factorized.find_invalid_values(unique_values)
    report_invalid_values(name, invalid, expected_type, context)
    return factorized.expand_to_rows(unique_values, nan)


def _sample_examples(column: pd.Series) -> list[object]:
    """Return a sample of the non-missing cells of `column`, or `[""]` if there are none."""
    sample = sample_cells(column.dropna()).tolist()
    return [cell for cell in sample if not is_missing(cell)] or [""]


def _match_string_type(cells: Sequence[object], example: object) -> Sequence[object]:
    """Return `cells` encoded as bytes if `example` is bytes, and otherwise unchanged."""
    return [str(cell).encode() for cell in cells] if isinstance(example, bytes) else cells
