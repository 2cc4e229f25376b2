"""The sentences about a decision rule that the terminal output and the report share."""

import shlex
from collections.abc import Collection, Mapping, Sequence

from resample_kit.results.run_result import CostTotals, DataSummary, RunResult
from resample_kit.thresholds.objective import format_cli_option
from resample_kit.utils.text import truncate_text
lazy from resample_kit.metrics.costs import CostSummary

MIN_EVENTS_PER_PARAMETER = 10  # the customary minimum for a regression


def format_positive(result: RunResult) -> str:
    data = result.data
    return format_positive_classes(data.positive_classes or [data.positive], data.classes)


def format_positive_classes(positive_labels: Sequence[str], labels: Collection[str]) -> str:
    """Return the only positive label, or a phrase for all labels except the negative one."""
    if len(positive_labels) == 1:
        return truncate_text(positive_labels[0])
    [negative_label] = (label for label in labels if label not in positive_labels)
    return f"any class but {truncate_text(negative_label)}"


def format_rule_options(rule: Mapping[str, object]) -> str:
    """Return the command-line options that select `rule`."""
    arguments = []
    for name, value in rule.items():
        arguments += [format_cli_option(name), value if isinstance(value, str) else f"{value:g}"]
    return shlex.join(arguments)


def list_sample_size_notes(data: DataSummary) -> list[str]:
    """Return a note if there are few events per parameter, and otherwise an empty list."""
    positive_count = sum(data.classes[label] for label in data.positive_classes or [data.positive])
    event_count = min(positive_count, data.rows - positive_count)
    if not data.parameters or event_count >= MIN_EVENTS_PER_PARAMETER * data.parameters:
        return []
    return [
        f"There are only {event_count / data.parameters:.2g} events per parameter ({event_count:,} "
        f"for {data.parameters:,}), so effects and calibration are uncertain. Validate the model "
        "on independent rows."
    ]


def format_cost(cost: CostSummary | CostTotals, rows_description: str) -> str:
    interval = ""
    if cost.low is not None and cost.high is not None:
        interval = f" (95% interval {_format_amount(cost.low)} to {_format_amount(cost.high)})"
    return (
        f"The total cost on {rows_description} rows is {_format_amount(cost.total)}{interval}, "
        f"against {_format_amount(cost.flag_none)} for flagging none and "
        f"{_format_amount(cost.flag_all)} for flagging all."
    )


def _format_amount(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 100 else f"{amount:.3g}"
