"""Parsing a column of numbers that share one decimal mark and one unit."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from math import isnan, nan

import numpy as np
import pandas as pd

from resample_kit.io.cells import sample_cells
from resample_kit.io.numbers import (
    CURRENCY_REGEX,
    NO_UNIT,
    Unit,
    detect_decimal_mark,
    find_ambiguous_number,
    parse_number,
    parse_plain_floats,
)
from resample_kit.schema.columns import (
    Column,
    FactorizedColumn,
    InvalidValues,
    has_numeric_dtype,
    to_arrow_strings,
)

# A number that has one value under both decimal marks, which excludes 1.234.
PLAIN_PATTERN = re.compile(r"-?\d+(?:\.(?:\d{1,2}|\d{4,}))?", re.ASCII)


@dataclass(frozen=True)
class ParsedNumbers:
    values: np.ndarray  # per row
    decimal_mark: str = "."
    unit: Unit = NO_UNIT
    ambiguous_cell: str = ""  # a cell that has another value under the other decimal mark
    invalid: InvalidValues = field(default_factory=InvalidValues)
    has_mixed_units: bool = False


def parse_plain_numbers(column: Column, decimal_mark: str) -> np.ndarray | None:
    """Return `column` as floats, or None unless it consists of unformatted numbers."""
    if isinstance(column, list):
        is_numeric = all(
            type(cell) in (int, float) or (type(cell) is str and PLAIN_PATTERN.fullmatch(cell))
            for cell in column
        )
        return np.array(column, float) if is_numeric else None
    if has_numeric_dtype(column):
        return _to_floats(column)
    strings = to_arrow_strings(column)
    return None if strings is None else parse_plain_floats(strings, decimal_mark)


def parse_numbers(column: Column, decimal_mark: str | None = None) -> ParsedNumbers:
    """Parse a training column, in its most frequent unit. Cells in other units are invalid.

    The decimal mark defaults to that of most cells.
    """
    sample = [] if has_numeric_dtype(column) else sample_cells(pd.Series(column)).tolist()
    mark = decimal_mark or detect_decimal_mark(sample)
    is_mark_known = mark or not find_ambiguous_number(sample)
    if is_mark_known and (values := parse_plain_numbers(column, mark or ".")) is not None:
        return ParsedNumbers(values, mark or ".")

    factorized = FactorizedColumn.from_column(column)
    mark = decimal_mark or detect_decimal_mark(factorized.uniques)
    quantities = [parse_number(cell, mark or ".") for cell in factorized.uniques]
    unit_counts: Counter[Unit] = Counter()
    for (value, unit), count in zip(quantities, factorized.counts.tolist(), strict=True):
        if not isnan(value):
            unit_counts[unit] += count
    modal_unit = max(unit_counts, key=unit_counts.__getitem__, default=NO_UNIT)
    valid_units = {unit for unit in unit_counts if is_compatible_unit(unit, modal_unit)}
    values = np.array([value if unit in valid_units else nan for value, unit in quantities], float)
    return ParsedNumbers(
        values=factorized.expand_to_rows(values, nan),
        decimal_mark=mark or ".",
        unit=modal_unit,
        ambiguous_cell="" if mark else find_ambiguous_number(factorized.uniques),
        invalid=factorized.find_invalid_values(values),
        has_mixed_units=len(unit_counts) > 1,
    )


@lru_cache(maxsize=256)
def get_unit_symbol(unit: Unit) -> str:
    return "".join(unit).strip().casefold()


def is_currency(unit: Unit) -> bool:
    return re.fullmatch(CURRENCY_REGEX, "".join(unit).strip()) is not None


@lru_cache(maxsize=256)
def is_compatible_unit(unit: Unit, expected_unit: Unit) -> bool:
    """Return whether `unit` is `expected_unit`, is empty, or is a currency where none is expected.

    500 g is not 500 kg, but either may be written as 500, and 500 may be written as $500.
    """
    if get_unit_symbol(unit) in ("", get_unit_symbol(expected_unit)):
        return True
    return not any(expected_unit) and is_currency(unit)


def _to_floats(column: pd.Series) -> np.ndarray:
    if isinstance(column.dtype, np.dtype):
        return column.to_numpy(dtype=float)
    return column.to_numpy(dtype=float, na_value=nan)
