"""Resolution of a cell that has several numeric readings, from the cell and the training data."""

from dataclasses import dataclass
from math import nan

import numpy as np

from resample_kit.io.cells import cell_to_text
from resample_kit.io.numbers import OPPOSITE_MARK, Unit, parse_number
from resample_kit.schema.columns import FactorizedColumn, format_examples
from resample_kit.schema.context import ParseContext
from resample_kit.schema.datetimes import SECONDS_PER_DAY, parse_time
from resample_kit.schema.numbers import get_unit_symbol, is_compatible_unit
from resample_kit.schema.value_range import ValueRange

# Both exceed the logarithm of any distance.
IMPLAUSIBLE_PENALTY, FRACTION_PENALTY = 1e4, 1e3


@dataclass(frozen=True, kw_only=True)
class NumberResolver:
    """Parses the unique cells of a column, given its properties in training."""

    name: str
    is_integer: bool
    decimal_mark: str
    unit: Unit
    value_range: ValueRange
    context: ParseContext

    def may_reinterpret(self, values: np.ndarray) -> bool:
        """Return whether unformatted strings with these `values` may need the other mark."""
        if self.context.decimal_mark:
            return False
        # Only a cell with three decimals, such as 1.234, has two readings.
        candidates = values[(self._compute_penalties(values) > 0) & (np.abs(values) < 1000)]
        return bool((np.round(candidates, 3) == candidates).any())

    def parse_quantities(self, factorized: FactorizedColumn) -> np.ndarray:
        """Return the value of each unique cell, or NaN."""
        mark, training_symbol = self.context.decimal_mark, get_unit_symbol(self.unit)
        cell_count = len(factorized.uniques)
        values, other_mark_values = np.full((2, cell_count), nan)
        factors = np.ones(cell_count)
        has_training_mark, has_new_unit = np.zeros((2, cell_count), bool)
        for index, cell in enumerate(factorized.uniques):
            value, unit = parse_number(cell, mark or self.decimal_mark)
            symbol = get_unit_symbol(unit)
            # A workbook displays 12.5% and stores 0.125, and users also omit the percent sign.
            if {symbol, training_symbol} == {"%", ""}:
                factors[index] = 0.01 if symbol else 100
            elif not is_compatible_unit(unit, self.unit):
                if training_symbol:
                    continue
                has_new_unit[index] = True
            values[index] = value
            if not mark and isinstance(cell, str | bytes):
                other_value = parse_number(cell, OPPOSITE_MARK[self.decimal_mark]).value
                if other_value != value:
                    other_mark_values[index] = other_value
                    has_training_mark[index] = self.decimal_mark in cell_to_text(cell)

        is_rescaled = factors != 1
        if is_rescaled.any() or not np.isnan(other_mark_values).all():
            readings = np.array([values, other_mark_values])
            with np.errstate(over="ignore"):
                rescaled = np.where(is_rescaled, np.round(readings * factors, 12), readings)
            # 45% is 45 rather than 0.45, if most training values were above 1.
            prefers_unscaled = not training_symbol and self.value_range.median_magnitude > 1
            readings = np.vstack([readings, rescaled] if prefers_unscaled else [rescaled, readings])
            has_training_format = has_training_mark & ~is_rescaled
            values = self._select_readings(readings, factorized, is_rescaled, has_training_format)
        if has_new_unit.any():
            values[has_new_unit & ~self.value_range.is_plausible(values)] = nan
            self._report_new_units(factorized, has_new_unit & ~np.isnan(values))
        return values

    def parse_durations(self, factorized: FactorizedColumn) -> np.ndarray:
        """Return the seconds of each unique cell. A number is a fraction of a day, or seconds."""
        seconds = np.array([parse_time(cell) for cell in factorized.uniques], float)
        quantities = (parse_number(cell, self.decimal_mark) for cell in factorized.uniques)
        numbers = np.array([nan if any(unit) else value for value, unit in quantities], float)
        readings = np.array([np.round(numbers * SECONDS_PER_DAY), numbers])
        readings[~self.value_range.is_plausible(readings)] = nan
        is_number = np.isnan(seconds)
        values = self._select_readings(readings, factorized, is_number, ~is_number)
        return np.where(is_number, values, seconds)

    def _select_readings(
        self,
        readings: np.ndarray,
        factorized: FactorizedColumn,
        is_rescaled: np.ndarray,
        has_training_format: np.ndarray,
    ) -> np.ndarray:
        """Return the first of each cell's `readings` that match training best, and report ties."""
        penalties = self._compute_penalties(readings)
        # If no reading of a percentage is plausible, the nearest one is selected.
        distances = np.maximum(self.value_range.low - readings, readings - self.value_range.high)
        is_distant = is_rescaled & (penalties == IMPLAUSIBLE_PENALTY)
        costs = penalties + np.where(is_distant, np.log1p(distances.clip(0, 1e99)), 0)
        choices = np.where(np.isnan(readings), np.inf, costs).argmin(axis=0)
        cell_indices = np.arange(len(choices))
        values, min_penalties = readings[choices, cell_indices], penalties[choices, cell_indices]
        is_other = ~np.isnan(readings) & (readings != values)
        is_tied = is_other & (penalties == min_penalties) & (penalties < IMPLAUSIBLE_PENALTY)
        is_reported = np.where(has_training_format, choices > 0, is_tied.any(axis=0))
        if is_reported.any():
            index = is_reported.argmax()
            other = readings[np.where(is_other, penalties, np.inf)[:, index].argmin(), index]
            self.context.add_cell_count(
                "ambiguous-values",
                self.name,
                factorized.counts[is_reported].sum(),
                f"ambiguous cell(s): {format_examples([factorized.uniques[index]])} is parsed as "
                f"{values[index]:g}, not {other:g}. To remove the ambiguity, use the format of "
                "the training data.",
            )
        return values

    def _compute_penalties(self, values: np.ndarray) -> np.ndarray:
        is_fraction = self.is_integer & (values > np.floor(values))
        penalties = np.where(is_fraction, FRACTION_PENALTY, 0.0)
        return np.where(self.value_range.is_plausible(values), penalties, IMPLAUSIBLE_PENALTY)

    def _report_new_units(self, factorized: FactorizedColumn, has_new_unit: np.ndarray) -> None:
        if has_new_unit.any():
            symbol = get_unit_symbol(parse_number(factorized.uniques[has_new_unit][0]).unit)
            description = f"cell(s) with a unit, such as {symbol!r}, but had no unit in training."
            count = factorized.counts[has_new_unit].sum()
            self.context.add_cell_count("unexpected-unit", self.name, count, description)
