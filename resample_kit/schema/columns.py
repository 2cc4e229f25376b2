"""Representations of one raw column."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from resample_kit.exceptions import format_values
from resample_kit.io.cells import clean_cell, is_missing, normalize_cell

# A column of very few rows is a list, because pandas' overhead would exceed the parsing time.
type Column = pd.Series | list[object]

HOMOGENEOUS_TYPES = ("string", "bytes", "integer", "floating", "boolean", "date", "empty")
MAX_EXAMPLE_COUNT = 3
MAX_EXAMPLE_LENGTH = 40
# A case variant below either limit counts as a typing error.
MIN_VARIANT_COUNT = 5
MIN_VARIANT_PERCENT = 5


def has_numeric_dtype(column: Column) -> bool:
    """Return whether `column` has an integer, floating-point or Boolean dtype."""
    return not isinstance(column, list) and column.dtype.kind in "biuf"


def to_arrow_strings(column: Column) -> pa.Array | None:
    """Return `column` as an Arrow string array, or None if it may contain other types."""
    if isinstance(column, list) or (
        column.dtype.kind not in "OU" or pd.api.types.infer_dtype(column) != "string"
    ):
        return None
    try:
        return pa.array(column, pa.large_string())
    except pa.ArrowException, UnicodeError:
        return None


def _is_factorizable(column: pd.Series) -> bool:
    """Return whether the cells of `column` are hashable, and equal only if they parse alike.

    True equals 1, and one instant in two time zones is equal too, but has two local hours.
    """
    if isinstance(column.dtype, pd.ArrowDtype):
        return not pa.types.is_nested(column.dtype.pyarrow_dtype)
    return column.dtype != object or pd.api.types.infer_dtype(column) in HOMOGENEOUS_TYPES


def count_non_missing(values: np.ndarray) -> int:
    return int(np.count_nonzero(values == values))  # NaN differs from itself


def format_examples(cells: Iterable[object]) -> str:
    """Return the first `cells`, truncated and quoted for a message."""
    truncated = (clean_cell(cell)[:MAX_EXAMPLE_LENGTH] for cell in cells)
    return format_values(truncated, max_count=MAX_EXAMPLE_COUNT)


@dataclass(frozen=True)
class InvalidValues:
    """The cells of a column that are not missing but could not be parsed."""

    row_count: int = 0
    examples: Sequence[object] = ()

    def get_valid_fraction(self, valid_count: int) -> float:
        """Return the fraction of the non-missing rows that `valid_count` parsed rows make up."""
        return valid_count / (valid_count + self.row_count) if valid_count else 0.0


@dataclass(frozen=True)
class FactorizedColumn:
    """A column as its unique cells and their counts, so that each cell is parsed only once."""

    uniques: np.ndarray
    counts: np.ndarray  # rows per element of `uniques`
    codes: np.ndarray  # per row, the index into `uniques`, or -1 for null
    is_declared: bool = False  # `uniques` are the categories of a categorical dtype: all literal

    @classmethod
    def from_column(cls, column: Column) -> FactorizedColumn:
        if isinstance(column, list):  # too short for deduplication to save time
            cells = np.fromiter(column, object, len(column))
            if all(type(cell) is str for cell in column):
                return cls(cells, np.ones(len(cells), int), np.arange(len(cells)))
            is_present = ~pd.isna(cells)
            codes = np.where(is_present, is_present.cumsum() - 1, -1)
            return cls(cells[is_present], np.ones(np.count_nonzero(is_present), int), codes)
        if _is_factorizable(column):
            codes, uniques = column.array.factorize()
        else:
            cells = column.to_numpy(object)
            keys = np.array([*map(repr, cells)], object)
            keys[pd.isna(cells)] = None
            codes = pd.factorize(keys)[0]
            unique_codes, first_rows = np.unique(codes, return_index=True)
            uniques = cells[first_rows[unique_codes >= 0]]
        counts = np.bincount(codes + 1, minlength=len(uniques) + 1)[1:]
        is_declared = isinstance(column.dtype, pd.CategoricalDtype)
        return cls(np.asarray(uniques.astype(object)), counts, codes, is_declared)

    def expand_to_rows(
        self, unique_values: np.ndarray | Sequence[float | None], null_value: float
    ) -> np.ndarray:
        """Return one value per row, given one per element of `uniques`."""
        return np.concatenate([np.asarray(unique_values), [null_value]]).take(self.codes)

    def group_spellings(
        self, get_key: Callable[[object], str] = normalize_cell
    ) -> dict[str, list[int]]:
        """Return the indices into `uniques` per key, most frequent first."""
        indices_by_key: dict[str, list[int]] = {}
        for index in np.argsort(-self.counts, kind="stable").tolist():
            indices_by_key.setdefault(get_key(self.uniques[index]), []).append(index)
        return indices_by_key

    def group_by_case(self, indices: list[int]) -> dict[str, list[int]]:
        """Return `indices`, which are the spellings of one value, grouped by letter case."""
        case_variants: dict[str, list[int]] = {}
        for index in indices:
            case_variants.setdefault(clean_cell(self.uniques[index]), []).append(index)
        return case_variants

    def has_frequent_variants(self, case_variants: dict[str, list[int]]) -> bool:
        """Return whether at least two of `case_variants` are too frequent to be typing errors."""
        counts = sorted(self.counts[indices].sum() for indices in case_variants.values())
        min_count = max(MIN_VARIANT_COUNT, sum(counts) * MIN_VARIANT_PERCENT / 100)
        return len(counts) > 1 and counts[-2] >= min_count

    def find_invalid_values(self, unique_values: np.ndarray) -> InvalidValues:
        """Return the cells that are not missing although their parsed value is NaN."""
        nan_indices = np.isnan(unique_values).nonzero()[0].tolist()
        indices = [index for index in nan_indices if not is_missing(self.uniques[index])]
        if not indices:
            return InvalidValues()
        # One more than is shown, so that `format_examples` can append an ellipsis.
        examples = self.uniques[indices[: MAX_EXAMPLE_COUNT + 1]].tolist()
        return InvalidValues(int(self.counts[indices].sum()), examples)
