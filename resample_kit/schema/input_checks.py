"""Checks of all rows to predict against the training data.

Every check is a function of counts, so neither row order nor batch boundaries affect it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple, cast

import numpy as np

from resample_kit.diagnostics import Diagnostic, merge_batch_diagnostics
from resample_kit.exceptions import InputError, format_values
from resample_kit.schema.categorical import CategoricalParser
from resample_kit.schema.context import ParseContext, make_count_diagnostic
from resample_kit.schema.limits import MAX_ONE_HOT_CATEGORIES
from resample_kit.schema.parsed_table import UNSEEN_CODE, ParsedTable
from resample_kit.schema.parsers import (
    ColumnParser,
    NumericParser,
    check_invalid_fraction,
    is_time_column,
)
from resample_kit.schema.value_range import MIN_VALUE_COUNT
from resample_kit.utils.threads import iter_slices

MIN_ROWS_TO_REJECT = 5
# A column is rejected if more than this fraction of it is further out than this many range widths.
REJECTION_FRACTION = 0.9
REJECTION_DISTANCE = 50
# An all-missing column is reported if its probability under the training data is below this.
ALL_MISSING_SIGNIFICANCE = 0.01
MAX_BLOCK_ROWS = 8192  # that are counted at a time, so that they stay in the CPU cache


class _Counts(NamedTuple):
    """The number of values of one feature that meet each condition."""

    present: int
    unseen: int
    implausible: int  # outside the training range by more than its tolerance
    outlying: int  # outside it by more than its width
    extreme: int  # outside it by more than `REJECTION_DISTANCE` widths
    nonzero: int
    too_small: int  # nonzero, and of a much smaller magnitude than the training median
    too_large: int


@dataclass(frozen=True)
class TrainingBounds:
    """The value ranges of all features as arrays, with NaN for a feature that is not checked."""

    lower: np.ndarray  # (3, 1, features): the limits of `implausible`, `outlying` and `extreme`
    upper: np.ndarray
    min_magnitude: np.ndarray
    max_magnitude: np.ndarray

    @classmethod
    def from_parsers(cls, parsers: Sequence[ColumnParser]) -> TrainingBounds:
        lower, upper = np.full((2, 3, 1, len(parsers)), np.nan)
        min_magnitude, max_magnitude = np.full((2, len(parsers)), np.nan)
        for index, parser in enumerate(parsers):
            if not isinstance(parser, NumericParser):
                continue
            value_range = parser.value_range
            # A constant column has no effect on predictions.
            if 0 < (width := value_range.high - value_range.low) < inf:
                margins = width * np.array([value_range.tolerance, 1, REJECTION_DISTANCE])
                lower[:, 0, index] = value_range.low - margins
                upper[:, 0, index] = value_range.high + margins
                if median := value_range.median_magnitude:
                    min_magnitude[index] = median / value_range.max_scale_ratio
                    max_magnitude[index] = median * value_range.max_scale_ratio
        return cls(lower, upper, min_magnitude, max_magnitude)

    def count_values(self, values: np.ndarray) -> np.ndarray:
        """Return the fields of `_Counts` for each feature, with shape (fields, features)."""
        magnitudes = np.abs(values)
        is_nonzero = magnitudes > 0
        masks = [
            magnitudes >= 0,
            values == UNSEEN_CODE,
            *(
                (values < low) | (values > high)
                for low, high in zip(self.lower, self.upper, strict=True)
            ),
            is_nonzero,
            is_nonzero & (magnitudes < self.min_magnitude),
            magnitudes > self.max_magnitude,
        ]
        packed_masks = np.packbits([mask.T for mask in masks], axis=2)  # faster to sum than bytes
        return np.bitwise_count(packed_masks).sum(axis=2, dtype=np.int64)


class InputChecker:
    """Accumulates the parsed batches of one input, and checks them together."""

    def __init__(
        self,
        parsers: Sequence[ColumnParser],
        bounds: TrainingBounds,
        missing_fractions: Mapping[str, float],
    ) -> None:
        self._parsers, self._bounds, self._missing_fractions = parsers, bounds, missing_fractions
        self._row_count = 0
        self._counts = np.zeros((len(_Counts._fields), len(parsers)), np.int64)
        self._minima, self._maxima = np.full((2, len(parsers)), np.nan)
        self._diagnostics: list[Diagnostic] = []

    def add_batch(self, table: ParsedTable) -> None:
        self._row_count += len(table)
        self._diagnostics += table.diagnostics
        for block in iter_slices(len(table), MAX_BLOCK_ROWS):
            values = table.values[block]
            self._counts += self._bounds.count_values(values)
            self._minima = np.fmin(self._minima, np.fmin.reduce(values))
            self._maxima = np.fmax(self._maxima, np.fmax.reduce(values))

    def check_rows(self) -> list[Diagnostic]:
        """Return all diagnostics. Raise `InputError` if the predictions would be meaningless."""
        context = ParseContext(diagnostics=_merge_diagnostics(self._diagnostics))
        if not self._row_count:
            return context.diagnostics
        invalid_diagnostics = {
            diagnostic.column: diagnostic
            for diagnostic in context.diagnostics
            if diagnostic.code == "invalid-values"
        }
        reported_names = invalid_diagnostics.keys() | {
            diagnostic.column
            for diagnostic in context.diagnostics
            if diagnostic.code == "non-finite-values"
        }
        unusable_names = []
        for index, counts in enumerate(map(_Counts._make, self._counts.T.tolist())):
            parser = self._parsers[index]
            if parser.name in invalid_diagnostics:
                check_invalid_fraction(invalid_diagnostics[parser.name], counts.present)
            if isinstance(parser, NumericParser):
                self._check_range(index, parser, counts, context)
            if not counts.present:
                probability = self._missing_fractions.get(parser.name, 1.0) ** self._row_count
                if probability < ALL_MISSING_SIGNIFICANCE and not is_time_column(parser):
                    predicate = "has only missing values in these rows, unlike in training."
                    context.add_diagnostic("all-missing", parser.name, predicate)
                    unusable_names.append(parser.name)
            elif counts.unseen == counts.present and _is_low_cardinality(parser):
                unusable_names.append(parser.name)
            if (
                0 < counts.present < self._row_count
                and self._missing_fractions.get(parser.name) == 0
                and parser.name not in reported_names
            ):
                description = "missing value(s), but had none in training."
                missing_count = self._row_count - counts.present
                context.add_cell_count("first-missing", parser.name, missing_count, description)
        if self._row_count >= MIN_ROWS_TO_REJECT and len(unusable_names) > len(self._parsers) / 2:
            raise InputError(
                "Most of the columns that the model uses have only missing values or unseen "
                f"categories: {format_values(unusable_names)}. Check that these are the correct "
                "rows, in the format of the training data."
            )
        return list(dict.fromkeys(context.diagnostics))

    def _check_range(
        self, index: int, parser: NumericParser, counts: _Counts, context: ParseContext
    ) -> None:
        is_displaced = counts.present >= MIN_VALUE_COUNT and counts.implausible > counts.present / 2
        is_rescaled = (
            counts.nonzero >= MIN_VALUE_COUNT
            and max(counts.too_small, counts.too_large) > counts.nonzero / 2
        )
        if not (counts.outlying or is_displaced or is_rescaled):
            return
        name, value_range = parser.name, parser.value_range
        comparison = (
            f"it ranges from {self._minima[index]:.6g} to {self._maxima[index]:.6g} in these rows, "
            f"and was between {value_range.low:.6g} and {value_range.high:.6g} in training"
        )
        if is_displaced and counts.extreme > REJECTION_FRACTION * counts.present:
            raise InputError(
                f"Column {name!r} is far outside its training range: {comparison}. "
                "Check its unit and its decimal mark, and that it is the correct column."
            )
        if counts.outlying:
            description = f"value(s) far outside its range: {comparison}."
            context.add_cell_count("out-of-range", name, counts.outlying, description)
        else:
            context.add_diagnostic("scale-mismatch", name, f"may be in another unit: {comparison}.")


def _merge_diagnostics(diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    """Return one diagnostic per code and column. Cell counts are summed."""
    counted: dict[tuple[str, str | None], list[Diagnostic]] = {}
    others = []
    for diagnostic in diagnostics:
        if "cell_count" in diagnostic.values:
            counted.setdefault((diagnostic.code, diagnostic.column), []).append(diagnostic)
        else:
            others.append(diagnostic)
    return merge_batch_diagnostics(others) + [
        make_count_diagnostic(
            code,
            column,
            sum(cast(int, diagnostic.values["cell_count"]) for diagnostic in group),
            str(group[0].values["description"]),
        )
        for (code, column), group in counted.items()
    ]


def _is_low_cardinality(parser: ColumnParser) -> bool:
    """Return whether `parser` is categorical, with few enough categories that they should recur."""
    return (
        isinstance(parser, CategoricalParser)
        and parser.category_count <= MAX_ONE_HOT_CATEGORIES
        and not parser.is_id
    )
