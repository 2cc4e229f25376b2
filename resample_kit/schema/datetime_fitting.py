"""Fitting of a `DatetimeParser`: the date order, century, number format, zone and resolution."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from resample_kit.diagnostics import format_option
from resample_kit.exceptions import InputError
from resample_kit.io.cells import sample_cells
from resample_kit.schema.context import ParseContext
from resample_kit.schema.datetimes import (
    SECONDS_PER_DAY,
    ParsedDatetimes,
    get_current_year,
    get_year,
    parse_datetimes,
)
from resample_kit.schema.frames import tokenize_name
from resample_kit.schema.numeric_dates import convert_numbers
from resample_kit.schema.parsers import DatetimeParser, check_date_ambiguity
from resample_kit.schema.time_zones import detect_time_zone
from resample_kit.schema.value_range import ValueRange

BIRTH_TOKENS = {"birth", "born", "dob", "birthday", "birthdate"}


@dataclass(frozen=True)
class DatetimeFitter:
    name: str
    column: pd.Series
    context: ParseContext
    specified_order: str | None
    number_format: str | None

    def parse_column(self) -> tuple[ParsedDatetimes, str | None]:
        """Return the parsed column and its date order, which is None if no cell determines it."""
        date_order = self.specified_order or self.context.detected_date_orders.get(self.name)
        # The order of a sample is nearly always that of the column, which is then parsed once.
        initial_order = date_order or _get_sole_order(self._parse(sample_cells(self.column), None))
        parsed = self._parse(self.column, initial_order)
        date_order = date_order or _get_sole_order(parsed)
        is_in_past = parsed.has_two_digit_years and (
            not BIRTH_TOKENS.isdisjoint(tokenize_name(self.name))
            or get_year(np.fmin.reduce(parsed.seconds, initial=4e9)) < get_current_year() - 40
        )
        if is_in_past or date_order != initial_order:
            parsed = self._parse(self.column, date_order, is_in_past)
        return parsed, date_order

    def check_date_order(self, parsed: ParsedDatetimes) -> None:
        """Raise `InputError` if the column needs a date order, given that it has none."""
        python_option = f"kinds={{{self.name!r}: 'date-dmy'}}, or 'date-mdy'"
        if evidence := parsed.order_evidence:
            option = format_option("--date-order dmy or --date-order mdy", python_option)
            raise InputError(
                f"Column {self.name!r} has the day first in {evidence['dmy']!r} and the month "
                f"first in {evidence['mdy']!r}. Specify the date order with {option}."
            )
        check_date_ambiguity(self.name, parsed, python_option)

    def fit_parser(
        self, parsed: ParsedDatetimes, date_order: str | None, context: ParseContext
    ) -> tuple[DatetimeParser, np.ndarray]:
        """Return the parser for `parsed`, which has a valid date, and the column's values."""
        seconds = parsed.seconds[~np.isnan(parsed.seconds)]
        current_year = get_current_year()
        first_year = get_year(seconds.min())
        last_year = min(get_year(seconds.max()), current_year + 20)
        if parsed.has_two_digit_years and not 1969 <= first_year <= last_year <= current_year:
            predicate = f"has two-digit years, which are parsed as {first_year} to {last_year}."
            context.add_diagnostic("two-digit-years", self.name, predicate)
        step = next((step for step in (SECONDS_PER_DAY, 60) if not np.ptp(seconds % step)), 1)
        utc_offset, time_zone = detect_time_zone(self.column, parsed)
        parser = DatetimeParser(
            name=self.name,
            origin=float(seconds[0] % step) if step > 1 else 0.0,
            step=step,
            date_order=date_order,
            century_start_year=max(first_year - 10, last_year - 99),
            value_range=ValueRange.from_values(seconds),
            number_format=self.number_format,
            utc_offset=utc_offset,
            time_zone=time_zone,
        )
        has_other_order = parsed.order_evidence.keys() - {date_order}
        if (
            parsed.has_two_digit_years
            or parsed.invalid.row_count
            or has_other_order
            or self.number_format
        ):
            # Such cells depend on the fitted range. Training and prediction must agree on them.
            return parser, parser.parse(self.column, context)
        return parser, parser.convert_to_steps(parsed.seconds)

    def _parse(
        self, column: pd.Series, date_order: str | None, is_in_past: bool = False
    ) -> ParsedDatetimes:
        """Parse `column`. Two-digit years are up to 20 years ahead, unless `is_in_past`."""
        return parse_datetimes(
            column,
            date_order=date_order,
            is_order_strict=bool(self.context.date_order),
            century_start_year=get_current_year() - (99 if is_in_past else 79),
            convert_numbers=partial(convert_numbers, training_format=self.number_format),
        )


def _get_sole_order(parsed: ParsedDatetimes) -> str | None:
    return next(iter(parsed.order_evidence)) if len(parsed.order_evidence) == 1 else None
