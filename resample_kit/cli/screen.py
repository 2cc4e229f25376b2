"""The summaries that `tune` and `decide` print."""

import shlex
from collections import defaultdict
from pathlib import Path

from resample_kit.cli.terminal import make_console, make_table
from resample_kit.report import decision_summary, summary
from resample_kit.results.run_result import DataSummary, RunResult, TrialSummary
from resample_kit.utils.text import escape_unprintable, format_params, truncate_text
lazy from resample_kit.plugins.specs import NO_RESAMPLING
lazy from resample_kit.runs.layout import ESTIMATOR_FILE, MODEL_FILE, REPORT_FILE, SAMPLER_FILE

MAX_COLUMN_NAMES = 4  # per column type
MAX_CLASS_NAMES = 8
MAX_WEAK_SUBGROUPS = 2
STOP_REASON_SUFFIXES = {
    "timeout": ", until the time limit",
    "interrupt": ", until Ctrl-C",
    None: "",
}


def print_run_summary(result: RunResult, data_path: Path, run_directory: Path) -> None:
    """Print the data, the samplers' scores, the best sampler, the model and the next commands."""
    _print_lines(*_format_data(result.data, data_path))
    _print_lines(*(f"Note: {notice}" for notice in result.notices), style="yellow")
    _print_lines("", _format_search(result))
    headings = ["sampler", "trials", "default", "tuned", "parameters"]
    make_console().print(make_table(headings, _build_sampler_rows(result)))
    _print_lines(*_format_failures(result))
    _print_lines(summary.format_sampler_headline(result), style="bold")
    _print_lines(*_format_sampler_details(result), "", _format_model(result))
    _print_expected_performance(result)
    if columns := summary.get_top_columns(result):
        _print_lines(f"  Most important columns: {', '.join(map(truncate_text, columns))}.")
    for subgroup in (result.weak_subgroups or [])[:MAX_WEAK_SUBGROUPS]:
        _print_lines(f"  Weak subgroup: {summary.format_weak_subgroup(subgroup)}.", style="yellow")
    _print_lines("", *_format_next_steps(run_directory))


def print_rule_update(result: RunResult, run_directory: Path) -> None:
    """Print the new decision rule, with its expected performance if that is known."""
    if result.operating_point:
        _print_expected_performance(result)
    else:
        _print_lines(summary.format_decision(result))
        _print_lines(*result.rule_notices, style="yellow")
    files = "the model and the result"
    if _has_report(run_directory):
        files = "the model, the result and the report"
    _print_lines(f"Updated {files} in {run_directory}.")


def print_operating_points(result: RunResult, run_directory: Path) -> None:
    """Print the current operating point and the alternatives to it."""
    rows = []
    for point in summary.list_operating_points(result):
        suffix = " (current)" if point is result.operating_point else ""
        rows.append(
            [summary.format_rule_option(point) + suffix, *summary.format_point_cells(point)]
        )
    _print_lines(
        f"Expected performance for {decision_summary.format_positive(result)} on new data, "
        "with 95% intervals.",
        "TP, FP and FN are the true positives, false positives and false negatives per 1,000 rows.",
    )
    headings = ["rule", "threshold", "recall", "precision", "TP + FP", "TP", "FN"]
    make_console().print(make_table(headings, rows))
    _print_lines(
        "Nothing was changed. To apply one of these rules, or any other value:",
        f"  resample-kit decide {shlex.quote(str(run_directory))} --recall 0.9",
    )


def _print_lines(*lines: str, style: str | None = None) -> None:
    console = make_console()
    for line in lines:
        console.print(escape_unprintable(line), style=style, soft_wrap=True)


def _print_expected_performance(result: RunResult) -> None:
    point = result.operating_point
    assert point is not None
    _print_lines(summary.format_headline(result.score), style="bold")
    _print_lines(*(f"  {caveat}" for caveat in summary.get_caveats(result)), style="yellow")
    _print_lines(f"  {summary.format_decision(result)}")
    _print_lines(*(f"  {notice}" for notice in result.rule_notices), style="yellow")
    _print_lines(
        f"  {summary.format_counts(result)}",
        f"  Recall (sensitivity) is {summary.format_interval(point.recall)} and precision is "
        f"{summary.format_interval(point.precision)}. AUC is {result.metrics['roc-auc']:.3f}.",
    )
    if point.specificity and point.npv:
        _print_lines(
            f"  Specificity is {summary.format_interval(point.specificity)} and the negative "
            f"predictive value is {summary.format_interval(point.npv)}."
        )
    if result.cost:
        _print_lines(f"  {decision_summary.format_cost(result.cost, 'the held-out')}")
    for note in decision_summary.list_sample_size_notes(result.data):
        _print_lines(f"  {note}", style="yellow")


def _format_data(data: DataSummary, path: Path) -> list[str]:
    names_by_type = defaultdict(list)
    for name, column_type in data.columns.items():
        names_by_type[column_type].append(name)
    class_sizes = [
        f"{label} {row_count:,} ({row_count / data.rows:.1%})"
        for label, row_count in data.classes.items()
    ]
    classes = _join_truncated(class_sizes, MAX_CLASS_NAMES)
    return [
        f"{path}: {data.rows:,} rows. Target {data.target}: {classes}",
        *(
            f"  {column_type} ({len(names)}): {_join_truncated(names, MAX_COLUMN_NAMES)}"
            for column_type, names in names_by_type.items()
        ),
    ]


def _format_search(result: RunResult) -> str:
    trials, data = result.trials, result.data
    folds = "folds of a sample" if data.rows_searched < data.rows else f"{data.folds} folds"
    return (
        f"Samplers with {result.compared_on}, by {result.score.metric}: {trials.total} trials on "
        f"{folds} ({data.split}){STOP_REASON_SUFFIXES[trials.stopped]}."
    )


def _build_sampler_rows(result: RunResult) -> list[list[object]]:
    """Return one row per sampler. The alternatives to resampling follow `none`, as baselines."""
    rows: list[list[object]] = []
    for name, sampler in result.samplers.items():
        default_score, tuned_score = _format_score(sampler.default), _format_score(sampler.tuned)
        if name == NO_RESAMPLING:
            rows.append([name, "", default_score, "", ""])
            rows += [
                [f"{name}, {method}", "", "", f"{score:.3f}", ""]
                for method, score in result.alternatives.items()
            ]
        else:
            params = format_params(sampler.tuned.sampler_params) if sampler.tuned else ""
            rows.append([name, sampler.trials, default_score, tuned_score, params])
    return rows


def _format_failures(result: RunResult) -> list[str]:
    """Return a line per sampler that had failed trials, with its most frequent error."""
    return [
        f"{name} failed in {sum(failures.values())} trial(s): {next(iter(failures))}"
        for name, sampler in result.samplers.items()
        if (failures := sampler.failures)
    ]


def _format_sampler_details(result: RunResult) -> list[str]:
    best = result.sampler
    lines = [f"  {' '.join(summary.list_sampler_details(best))}", f"  {result.verdict}"]
    if best.python:
        import_statement, constructor_call = best.python
        lines += [
            f"  {import_statement}  # to precede the classifier, after encoding and scaling",
            f"  sampler = {constructor_call}",
        ]
    return lines


def _format_model(result: RunResult) -> str:
    weights: dict[str, float] = defaultdict(float)
    for member in result.members:
        suffix = " (resamples internally)" if member.imbalance == "resampling" else ""
        weights[member.label + suffix] += member.weight
    members = ", ".join(f"{weight:.0%} {label}" for label, weight in weights.items())
    assert result.model_bytes is not None  # the run has been exported
    megabytes = result.model_bytes / 1e6
    return f"Model: {members}. {megabytes:.2g} MB. {summary.format_row_retention(result)}"


def _format_next_steps(run_directory: Path) -> list[str]:
    quoted_directory = shlex.quote(str(run_directory))
    commands = {
        f"decide {quoted_directory}": "change the decision threshold",
        f"predict {quoted_directory} new.csv -o list.csv": "a class and a probability per row",
        f"evaluate {quoted_directory} later.csv": "check performance and drift",
    }
    width = max(map(len, commands))
    report = f", with {REPORT_FILE}" if _has_report(run_directory) else ""
    estimator_path = run_directory / ESTIMATOR_FILE
    estimator_line = (
        f"  pipeline = joblib.load({str(estimator_path)!r})  # the classifier with the sampler"
    )
    model_path, sampler_path = str(run_directory / MODEL_FILE), str(run_directory / SAMPLER_FILE)
    return [
        f"Saved in {run_directory}{report}. Next:",
        *(
            f"  resample-kit {command:{width}}  # {purpose}"
            for command, purpose in commands.items()
        ),
        "  import joblib  # or in Python",
        f"  model = joblib.load({model_path!r})",
        f"  X_resampled, y_resampled = joblib.load({sampler_path!r}).fit_resample(X, y)",
        *([estimator_line] if estimator_path.exists() else []),
    ]


def _has_report(run_directory: Path) -> bool:
    return (run_directory / REPORT_FILE).exists()


def _format_score(trial: TrialSummary | None) -> str:
    return f"{trial.score:.3f}" if trial else "-"


def _join_truncated(items: list[str], max_count: int) -> str:
    return ", ".join(items[:max_count]) + (", ..." if len(items) > max_count else "")
