"""Parsing of the time column and the group column, which determine how rows are split."""

from dataclasses import replace

import numpy as np

from resample_kit.exceptions import InputError
from resample_kit.schema.columns import FactorizedColumn
from resample_kit.schema.context import ParseContext
from resample_kit.schema.frames import to_series
from resample_kit.schema.inference import (
    ColumnTypeInferrer,
    estimate_numeric_fraction,
    looks_like_dates,
    looks_like_durations,
)
from resample_kit.schema.parsers import DatetimeParser


def parse_time_column(values: object) -> np.ndarray:
    """Return one number per row that increases with time, given dates or numbers in any format."""
    column = to_series(values, "The time column")
    name = "time" if column.name is None else str(column.name)
    times = np.full(len(column), np.nan)
    is_date = looks_like_dates(column)
    if is_date or looks_like_durations(column) or estimate_numeric_fraction(column) >= 0.5:
        context, column_type = ParseContext.from_attrs(column), "date" if is_date else "number"
        inferrer = ColumnTypeInferrer(name, column, column.to_frame(), context, column_type)
        for parser, parsed_values in inferrer.fit_transform().features:
            times = parsed_values
            if isinstance(parser, DatetimeParser):
                # Clock times in several zones are not in chronological order.
                times = replace(parser, utc_offset=0.0, time_zone=None).parse(column, context)
    if len(invalid_rows := np.flatnonzero(np.isnan(times))):
        first_row = invalid_rows[0]
        raise InputError(
            f"The time column {name!r} needs a date or a number in every row, but "
            f"{len(invalid_rows):,} row(s) have none. The first is data row {first_row + 1}, with "
            f"{str(column.iloc[first_row])!r}. Fill in or remove those rows."
        )
    return times


def encode_groups(values: object) -> np.ndarray:
    """Return a group code per row, ignoring case and spacing. Each empty cell is its own group."""
    factorized = FactorizedColumn.from_column(to_series(values, "groups"))
    groups = [indices for key, indices in sorted(factorized.group_spellings().items()) if key]
    unique_codes = np.full(len(factorized.uniques), -1)
    for code, indices in enumerate(groups):
        unique_codes[indices] = code
    codes = factorized.expand_to_rows(unique_codes, -1)
    is_empty = codes < 0
    codes[is_empty] = len(groups) + np.arange(np.count_nonzero(is_empty))
    return codes
