"""The objective that a decision rule is tuned for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from resample_kit.diagnostics import format_option
from resample_kit.exceptions import InputError
from resample_kit.stored import Stored

# Each criterion, with the format string that describes its value.
CRITERIA = {
    "recall": "a recall of {:g}",
    "precision": "a precision of {:g}",
    "flag_rate": "a flag rate of {:g}",
    "miss_cost": "a false negative that costs as much as {:g} false positives",
    "threshold": "a threshold of {:g}",
    "metric": "the best {}",
}
COST_NAMES = ("miss_cost", "false_alarm_cost")


@dataclass(frozen=True)
class ThresholdObjective(Stored):
    """A criterion and its target value, such as a recall of 0.9."""

    criterion: str  # a key of `CRITERIA`
    value: Any  # a float; for "metric" a name or a scorer; for "miss_cost" also a column name
    false_alarm_cost: float | str = 1.0  # a number or a column name, for "miss_cost" only

    @classmethod
    def from_rule(cls, rule: Mapping[str, object]) -> ThresholdObjective:
        """Return the validated objective of a user's `rule`, such as `{"recall": 0.9}`."""
        if isinstance(rule, Mapping) and rule and set(rule) <= set(COST_NAMES):
            return cls(
                "miss_cost", *(_validate_cost(name, rule.get(name, 1)) for name in COST_NAMES)
            )
        if not isinstance(rule, Mapping) or len(rule) != 1 or next(iter(rule)) not in CRITERIA:
            is_mapping = isinstance(rule, Mapping)
            received = ", ".join(map(_format_criterion, rule)) if is_mapping else repr(rule)
            example = format_option("--recall 0.9", "dict(recall=0.9)")
            raise InputError(
                f"A rule must be exactly one of {', '.join(map(_format_criterion, CRITERIA))}, "
                f"such as {example}; got {received or 'none'}. "
                f"Only {' and '.join(map(_format_criterion, COST_NAMES))} can be combined."
            )
        ((criterion, value),) = rule.items()
        if criterion == "metric":
            if not isinstance(value, str) and not callable(value):
                raise InputError(f"metric must be a metric's name or a scorer; got {value!r}.")
            return cls(criterion, value)
        number = _convert_to_float(value)
        if criterion == "threshold":
            is_valid, expected = 0 <= number <= 1, "a probability from 0 to 1"
        else:
            is_valid = 0 < number <= 1
            expected = "a fraction above 0 and at most 1, such as 0.9 for 90%"
        if not is_valid:
            raise InputError(f"{_format_criterion(criterion)} must be {expected}; got {value!r}.")
        return cls(criterion, number)

    def to_rule(self) -> dict[str, Any]:
        """Return the inverse of `from_rule`."""
        if self.false_alarm_cost == 1:
            return {self.criterion: self.value}
        return dict(zip(COST_NAMES, (self.value, self.false_alarm_cost), strict=True))

    @property
    def cost_ratio(self) -> float:
        """The cost of a false negative in false positives. It requires constant costs."""
        return float(self.value) / float(self.false_alarm_cost)

    @property
    def cost_columns(self) -> list[str]:
        costs = (self.value, self.false_alarm_cost) if self.criterion == "miss_cost" else ()
        return [cost for cost in costs if isinstance(cost, str)]

    def __str__(self) -> str:
        if self.cost_columns or self.false_alarm_cost != 1:
            miss, false_alarm = (
                repr(cost) if isinstance(cost, str) else f"{cost:g}"
                for cost in (self.value, self.false_alarm_cost)
            )
            return f"a cost of {miss} per false negative and {false_alarm} per false positive"
        return CRITERIA[self.criterion].format(self.value)


def _validate_cost(name: str, value: object) -> float | str:
    if isinstance(value, str) and value:
        return value
    if not 0 < (number := _convert_to_float(value)) < math.inf:
        raise InputError(
            f"{_format_criterion(name)} must be a number above 0, such as 10, or the name of a "
            f"column; got {value!r}."
        )
    return number


def _convert_to_float(value: object) -> float:
    """Return NaN if `value` is not a number."""
    return float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan


def format_cli_option(criterion: str) -> str:
    """Return the command-line option of `criterion`, such as "--flag-rate"."""
    return "--" + criterion.replace("_", "-")


def _format_criterion(criterion: object) -> str:
    return format_option(format_cli_option(str(criterion)), str(criterion))
