"""Misclassification costs that vary by row, because they are read from a feature."""

from dataclasses import dataclass

import numpy as np

from resample_kit.diagnostics import Diagnostic, format_option
from resample_kit.exceptions import InputError, make_unknown_name_error
from resample_kit.schema.frames import match_column_names
from resample_kit.schema.parsed_table import ParsedTable
from resample_kit.schema.parsers import NumericParser
from resample_kit.schema.schema import Schema
from resample_kit.stored import Stored
from resample_kit.thresholds.objective import ThresholdObjective

UNVALIDATED_COSTS_MESSAGE = (
    "The performance of this rule is not known, because a model stores no row's costs. Evaluate "
    "it on labeled rows, or tune again with this rule, which resumes the search in a run directory."
)


@dataclass(frozen=True)
class Cost(Stored):
    """The cost of one type of error: the feature at `feature_index`, or else `value`."""

    value: float  # for a feature, it replaces a missing value
    feature_index: int | None = None

    @classmethod
    def from_argument(cls, cost: float | str, schema: Schema, typical_rows: np.ndarray) -> Cost:
        """Resolve a number or a column name. The median of `typical_rows` imputes the column."""
        if not isinstance(cost, str):
            return cls(cost)
        index = _find_numeric_feature(cost, schema)
        column = typical_rows[:, index]
        observed = column[~np.isnan(column)]
        return cls(max(float(np.median(observed)), 0.0) if len(observed) else 0.0, index)

    def read_values(self, table: ParsedTable) -> np.ndarray:
        """Return each row's cost. A negative value counts as zero."""
        if self.feature_index is None:
            return np.full(len(table), self.value)
        return np.nan_to_num(table.values[:, self.feature_index], nan=self.value).clip(0)


@dataclass(frozen=True)
class RowCosts(Stored):
    """The costs of a false negative and of a false positive, at least one of them a feature."""

    miss: Cost
    false_alarm: Cost
    # Whether the model's out-of-fold classes were predicted with these costs. That requires the
    # training table, since a model stores no row's feature values.
    is_validated: bool = False

    @classmethod
    def from_objective(
        cls, objective: ThresholdObjective, schema: Schema, typical_rows: np.ndarray
    ) -> RowCosts:
        return cls(
            Cost.from_argument(objective.value, schema, typical_rows),
            Cost.from_argument(objective.false_alarm_cost, schema, typical_rows),
        )

    def compute_savings(self, probabilities: np.ndarray, table: ParsedTable) -> np.ndarray:
        """Return the expected cost of predicting each row negative, minus that of positive."""
        miss, false_alarm = self.miss.read_values(table), self.false_alarm.read_values(table)
        return probabilities * miss - (1 - probabilities) * false_alarm

    def diagnose_values(self, table: ParsedTable, schema: Schema) -> list[Diagnostic]:
        """Return a diagnostic for each cost column that has missing or negative values."""
        diagnostics = []
        for cost in (self.miss, self.false_alarm):
            if cost.feature_index is None:
                continue
            name = schema.parsers[cost.feature_index].name
            if not (table.values[:, cost.feature_index] >= 0).all():
                message = (
                    f"The cost column {name!r} has missing or negative values. A missing cost "
                    f"counts as {cost.value:g}, the training median, and a negative one as 0."
                )
                diagnostics.append(Diagnostic("invalid-costs", message, name))
        return diagnostics


def check_cost_columns(objective: ThresholdObjective, schema: Schema, table: ParsedTable) -> None:
    """Raise `InputError` unless each cost column is a numeric feature that is mostly positive."""
    for name in objective.cost_columns:
        values = table.values[:, _find_numeric_feature(name, schema)]
        if np.count_nonzero(values > 0) <= np.count_nonzero(values < 0):
            raise InputError(
                f"The cost column {name!r} has at least as many negative values as positive ones. "
                "Give each cost as a positive amount."
            )


def _find_numeric_feature(name: str, schema: Schema) -> int:
    column = match_column_names(schema.column_types, [name]).get(name)
    if column is None:
        raise make_unknown_name_error("cost column", name, schema.column_types)
    for index, parser in enumerate(schema.parsers):
        if parser.name == column and isinstance(parser, NumericParser):
            return index
    kind_option = format_option(f"--kind {column}=number", f"kinds={{{column!r}: 'number'}}")
    raise InputError(
        f"A cost column must be a numeric feature, but the type of {column!r} is "
        f"{schema.column_types[str(column)]!r}. Tune with {kind_option}, or give a constant cost."
    )
