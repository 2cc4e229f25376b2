"""The summary that `evaluate` prints."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import astuple
from pathlib import Path
from typing import Any

lazy from rich.table import Table

from resample_kit.cli.terminal import make_console, make_table
from resample_kit.report.decision_summary import format_cost
from resample_kit.utils.text import escape_unprintable
lazy from resample_kit.metrics.scorecard import Scorecard
lazy from resample_kit.monitoring.evaluation import EvaluationReport

type TableRecord = dict[str, Any]  # a row of one of the report's data frames, with None for NaN

MAX_DISPLAYED_ROWS = 10  # of the drift table and of the table of weak subgroups
SUBGROUP_METRICS = ("recall", "precision", "roc-auc", "flag-rate")
LOSS_METRICS = ("brier", "cost")
UNDIRECTED_METRICS = ("flag-rate", "calibration-slope", "calibration-intercept")
METRIC_LABELS = {"recall": "recall (sensitivity)", "precision": "precision (ppv)"}


def print_evaluation(report: EvaluationReport, positive_label: str, other_run: Path | None) -> None:
    console = make_console()
    console.print(escape_unprintable(report.verdict), style="bold", soft_wrap=True)
    console.print(
        f"{report.rows:,} rows, {report.labelled:,} of them labeled; "
        f"{report.flag_rate:.1%} are predicted as {escape_unprintable(positive_label)}."
    )
    if report.cost:
        console.print(format_cost(report.cost, "these"), soft_wrap=True)
    if report.difference is not None:
        title = escape_unprintable(f"This model minus {other_run}, with paired 95% intervals")
        if report.difference:
            console.print("", title, _make_difference_table(report.difference), sep="\n")
        else:
            console.print("Comparing the models requires both positive and negative rows.")
    for title, table in _iter_sections(report):
        console.print("", title, table, sep="\n")


def _iter_sections(report: EvaluationReport) -> Iterator[tuple[str, Table]]:
    """Yield the title and the table of each section that has rows."""
    content = report.to_dict()
    if scores := content["scores"]:
        yield "Scores, with 95% intervals", _make_score_table(scores)
    if calibration := content["calibration"]:
        yield "Calibration", _make_calibration_table(calibration)

    subgroups_by_column = defaultdict(list)
    for record in content["subgroups"] or []:
        subgroups_by_column[record["column"]].append(record)
    for column, records in subgroups_by_column.items():
        yield f"By {escape_unprintable(column)}", _make_subgroup_table(column, records)
    if weak_subgroups := content["weak_subgroups"]:
        title = _format_title("Subgroups with significantly lower scores", len(weak_subgroups))
        yield title, _make_weak_subgroup_table(weak_subgroups[:MAX_DISPLAYED_ROWS])

    drifted_classes = [
        record | {"column": "(class)", "value": record["class"]}
        for record in content["classes"] or []
        if record["drifted"]
    ]
    if drift := drifted_classes + (content["drift"] or []):
        yield _format_title("Drift", len(drift)), _make_drift_table(drift[:MAX_DISPLAYED_ROWS])


def _make_score_table(records: list[TableRecord]) -> Table:
    rows = [
        (
            METRIC_LABELS.get(record["metric"], record["metric"]),
            _format_observed(record),
            _format_expected(record),
            "degraded" if record["fell"] else "",
        )
        for record in records
    ]
    return make_table(["Metric", "Observed", "Expected", ""], rows)


def _make_difference_table(differences: Scorecard) -> Table:
    rows = []
    for name, difference in differences.items():
        finding = ""
        if name not in UNDIRECTED_METRICS and (difference.low > 0 or difference.high < 0):
            finding = "better" if (difference.low > 0) != (name in LOSS_METRICS) else "worse"
        estimate, low, high = (
            f"{value:+z,.{2 if name == 'cost' else 4}f}" for value in astuple(difference)
        )
        rows.append((METRIC_LABELS.get(name, name), f"{estimate} ({low} to {high})", finding))
    return make_table(["Metric", "Difference", ""], rows)


def _make_calibration_table(records: list[TableRecord]) -> Table:
    rows = [
        (
            f"{record['from']:.3f} to {record['to']:.3f}",
            f"{record['rows']:,}",
            f"{record['predicted']:.3f}",
            _format_interval(record["observed"], record["low"], record["high"], digits=3),
        )
        for record in records
    ]
    return make_table(["Probability", "Rows", "Predicted", "Observed"], rows)


def _make_subgroup_table(column: str, records: list[TableRecord]) -> Table:
    """Pivot `records`, one per subgroup and metric, into one row per subgroup."""
    scores_by_subgroup: dict[tuple[str, int], dict[str, str]] = defaultdict(dict)
    for record in records:
        scores = scores_by_subgroup[record["value"], record["rows"]]
        scores[record["measure"]] = _format_observed(record, digits=2)
    rows = [
        (value, f"{row_count:,}", *(scores.get(metric, "") for metric in SUBGROUP_METRICS))
        for (value, row_count), scores in scores_by_subgroup.items()
    ]
    return make_table([column, "Rows", *SUBGROUP_METRICS], rows)


def _make_weak_subgroup_table(records: list[TableRecord]) -> Table:
    rows = [
        (
            record["column"],
            record["value"],
            f"{record['rows']:,}",
            record["measure"],
            _format_observed(record, digits=2),
            f"{record['overall']:.2f}",
            _format_expected(record, digits=2),
            "degraded" if record["new"] else "",
        )
        for record in records
    ]
    headings = ["Column", "Value", "Rows", "Metric", "Observed", "Overall", "Expected", ""]
    return make_table(headings, rows)


def _make_drift_table(records: list[TableRecord]) -> Table:
    rows = [
        (record["column"], record["value"], f"{record['share']:.1%}", f"{record['before']:.1%}")
        for record in records
    ]
    return make_table(["Column", "Value", "In these rows", "In training"], rows)


def _format_title(title: str, row_count: int) -> str:
    if row_count <= MAX_DISPLAYED_ROWS:
        return title
    return f"{title} (the first {MAX_DISPLAYED_ROWS} of {row_count}; --json has all)"


def _format_observed(record: TableRecord, digits: int = 3) -> str:
    return _format_interval(record["estimate"], record["low"], record["high"], digits)


def _format_expected(record: TableRecord, digits: int = 3) -> str:
    low, high = record.get("promised_low"), record.get("promised_high")  # absent for subgroups
    return _format_interval(record["promised"], low, high, digits)


def _format_interval(
    estimate: float | None, low: float | None, high: float | None, digits: int
) -> str:
    if estimate is None:
        return ""
    if low is None:
        return f"{estimate:.{digits}f}"
    return f"{estimate:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"
