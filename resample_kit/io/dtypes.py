"""Lossless conversion of string columns to numeric dtypes.

This does not determine a column's type: a schema infers the same from numbers and from strings.
"""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from resample_kit.io.cells import is_missing, normalize_cell, sample_cells
from resample_kit.io.numbers import (
    NO_UNIT,
    are_integers,
    find_ambiguous_number,
    find_equivalent_spellings,
    has_numeric_codes,
    parse_number,
    parse_plain_floats,
)

SAMPLE_SIZE = 100  # cells of a column, and columns of a table
MAX_SINGLE_THREAD_ROWS = 10_000

type NumericArray = np.ndarray | pd.api.extensions.ExtensionArray


def convert_to_frame(
    table: pa.Table, decimal_mark: str | None, ambiguous_marks: str, string_columns: Collection[str]
) -> pd.DataFrame:
    """Return a table of strings as a frame, converting numeric columns but `string_columns`."""
    string_names = set(map(normalize_cell, string_columns))

    def convert_column(name: str, strings: pa.ChunkedArray) -> NumericArray | None:
        if normalize_cell(name) in string_names:
            return None
        return convert_to_numbers(strings, decimal_mark, ambiguous_marks)

    names = table.column_names
    thread_count = pa.cpu_count() if len(table) > MAX_SINGLE_THREAD_ROWS else 1
    with ThreadPoolExecutor(thread_count) as executor:
        converted = executor.map(convert_column, names, table.columns)
        columns = {
            name: strings.to_pandas() if numbers is None else numbers
            for name, strings, numbers in zip(names, table.columns, converted, strict=True)
        }
    return pd.DataFrame(columns, copy=False)


def convert_to_numbers(
    strings: pa.ChunkedArray, decimal_mark: str | None, ambiguous_marks: str = ""
) -> NumericArray | None:
    """Return `strings` as numbers, or None if the conversion could lose information."""
    sample, mark = sample_strings(strings), decimal_mark or "."
    if not _are_unitless_numbers(sample[:10], mark):
        return None
    if not decimal_mark and set(find_ambiguous_number(sample)) & set(ambiguous_marks):
        return None
    values = parse_plain_floats(strings, mark)
    if values is None and (values := _parse_formatted_floats(strings, decimal_mark)) is None:
        return None
    is_nan = np.isnan(values)
    if (
        is_nan.all()
        or has_numeric_codes(strings, values)
        or find_equivalent_spellings(strings, sample, mark)
    ):
        return None
    if not are_integers(values) or any(mark in cell and not is_missing(cell) for cell in sample):
        return np.require(values, requirements="W")
    return pd.array(values, "Int64") if is_nan.any() else values.astype(np.int64)


def sample_strings(strings: pa.ChunkedArray) -> list[str]:
    # From one chunk only, because `take` on several chunks first copies all of them.
    return sample_cells(max(strings.chunks, key=len), SAMPLE_SIZE).drop_null().to_pylist()


def _parse_formatted_floats(
    strings: pa.ChunkedArray, decimal_mark: str | None
) -> np.ndarray | None:
    """Return the floats of a column with thousands separators or uncommon missing-value tokens."""
    uniques = pc.unique(strings).drop_null()
    cells = uniques.to_pylist()
    is_ordinal = len(cells) <= 10 and "none" in map(normalize_cell, cells)  # None, 1 and 2
    # Without the file's mark, the schema decides how to parse 1,234, and 1.234 beside 2,5.
    has_commas = not decimal_mark and any("," in cell for cell in cells)
    is_ambiguous = has_commas and find_ambiguous_number(cells)
    mark = decimal_mark or "."
    if is_ordinal or is_ambiguous or not _are_unitless_numbers(cells, mark):
        return None
    numbers = pa.array([parse_number(cell, mark).value for cell in cells], pa.float64())
    return numbers.take(pc.index_in(strings, uniques)).to_numpy()


def _are_unitless_numbers(cells: list[str], decimal_mark: str) -> bool:
    """Return whether each of `cells` is a number without a unit, or is missing."""
    for cell in cells:
        value, unit = parse_number(cell, decimal_mark)
        if unit != NO_UNIT or (np.isnan(value) and not is_missing(cell)):
            return False
    return True
