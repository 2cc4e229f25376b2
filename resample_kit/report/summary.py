"""The sentences about a result that the terminal output and the report share."""

from resample_kit.exceptions import format_values
from resample_kit.report.decision_summary import format_positive, format_rule_options
from resample_kit.results.run_result import (
    BestSampler,
    Interval,
    OperatingPointSummary,
    RunResult,
    ScoreSummary,
    WeakSubgroup,
)
from resample_kit.thresholds.objective import ThresholdObjective
from resample_kit.utils.text import truncate_text

MAX_TOP_COLUMNS = 4
POINT_COUNT_HEADINGS = ("predicted positive", "true positive", "false negative")


def format_headline(score: ScoreSummary) -> str:
    method = ", by nested cross-validation" if score.is_nested else ""
    return (
        f"Expect {score.metric} {score.estimate:.3f} on new data "
        f"(95% interval {score.low:.3f} to {score.high:.3f}{method})."
    )


def get_caveats(result: RunResult) -> list[str]:
    """Return the messages of the data checks that qualify the estimate."""
    findings = result.findings
    estimates = " and ".join(
        f"{item.estimate:.3f} ({item.low:.3f} to {item.high:.3f}) on {item.rows}"
        for item in findings.scenarios
    )
    scenarios = estimates and f"The model serves both: expect {result.score.metric} {estimates}."
    return [message for message in (findings.split, scenarios, *findings.leaks) if message]


def list_notices(result: RunResult) -> list[str]:
    """Return every message about the data and about the reliability of `result`."""
    notices = [*result.notices, *get_caveats(result), *result.rule_notices]
    if result.keeps_rows:
        notices.append(format_row_retention(result))
    if result.trials.stopped == "interrupt":
        notices.append("The search was interrupted. This is the best result so far.")
    return notices


def format_row_retention(result: RunResult) -> str:
    if result.keeps_rows:
        return (
            f"The model contains training rows, in {' and '.join(result.keeps_rows)}. "
            "Protect it as you would the training data."
        )
    if columns := result.per_value_columns:
        names = format_values(columns, max_count=len(columns))
        return f"It stores a statistic per value of {names}."
    return "It contains no training rows."


def format_sampler_headline(result: RunResult) -> str:
    """Return which sampler is best, for which classifier, and what it should score."""
    sampler, classifier = result.sampler, truncate_text(result.compared_on)
    headline = f"Best sampler for {classifier}: {truncate_text(sampler.name)}."
    if (estimate := sampler.estimate) is None:
        return headline
    return (
        f"{headline} With it, expect {result.score.metric} {estimate.estimate:.3f} on new data "
        f"(95% interval {estimate.low:.3f} to {estimate.high:.3f})."
    )


def list_sampler_details(sampler: BestSampler) -> list[str]:
    """Return the scores of the alternatives to `sampler`, and what it does to the real rows."""
    sentences = []
    if estimate := sampler.estimate:
        alternatives = {"default SMOTE": estimate.smote, "a moved threshold": estimate.threshold}
        sentences += [
            f"With {name} instead, expect {score.estimate:.3f} ({score.low:.3f} to "
            f"{score.high:.3f})."
            for name, score in alternatives.items()
            if score
        ]
    if sampler.name == "distillation":
        sentences.append(
            "It drops all real rows, and returns synthetic ones that a teacher model labels. "
            "Use them only for training."
        )
    elif sampler.drops_rows:
        sentences.append("It drops some of the real rows.")
    return sentences


def format_decision(result: RunResult) -> str:
    point, objective_clause = result.operating_point, ""
    rule = point.rule if point else result.rule
    if rule and "threshold" not in rule:
        objective = ThresholdObjective.from_rule(rule)
        if objective.cost_columns:
            return (
                f"The model predicts {format_positive(result)} where that has the lower expected "
                f"cost, given {objective}."
            )
        relation = "the nearest to" if point and not point.reached else "chosen for"
        objective_clause = f", {relation} {objective}"
    if result.threshold is None:
        return f"The model predicts the most probable class under class weights{objective_clause}."
    return (
        f"The model predicts {format_positive(result)} when its probability is above "
        f"the threshold {format_threshold(result.threshold)}{objective_clause}."
    )


def format_counts(result: RunResult) -> str:
    """Return the expected counts of `result.operating_point`, which must not be None."""
    assert result.operating_point is not None
    counts = result.operating_point.per_1000
    weighting = " (by weight)" if result.data.weighted else ""
    return (
        f"Of 1,000 rows{weighting}, about {format_count(counts.predicted_positives)} are predicted "
        f"as {format_positive(result)}, with {format_count(counts.true_positives)} "
        f"true positives and {format_count(counts.false_negatives)} false negatives."
    )


def get_top_columns(result: RunResult) -> list[str]:
    """Return the columns whose importance is significantly positive, the most important first."""
    columns = [importance.column for importance in result.importances or [] if importance.low > 0]
    return columns[:MAX_TOP_COLUMNS]


def format_weak_subgroup(subgroup: WeakSubgroup) -> str:
    return (
        f"{subgroup.measure} is {format_interval(subgroup)} where {truncate_text(subgroup.column)} "
        f"is {truncate_text(subgroup.value)}, against {subgroup.overall:.2f} overall"
    )


def list_operating_points(result: RunResult) -> list[OperatingPointSummary]:
    """Return the model's operating point and the alternatives, by increasing positive rate."""
    if (current_point := result.operating_point) is None:
        return result.operating_points
    alternatives = [point for point in result.operating_points if point.rule != current_point.rule]
    return sorted(
        [current_point, *alternatives], key=lambda point: point.per_1000.predicted_positives
    )


def format_point_cells(point: OperatingPointSummary) -> list[str]:
    """Return the threshold, recall and precision, then the counts of `POINT_COUNT_HEADINGS`."""
    return [
        format_threshold(point.threshold),
        format_interval(point.recall),
        format_interval(point.precision),
        format_count(point.per_1000.predicted_positives),
        format_count(point.per_1000.true_positives),
        format_count(point.per_1000.false_negatives),
    ]


def format_rule_option(point: OperatingPointSummary) -> str:
    return format_rule_options(point.rule)


def format_interval(interval: Interval | WeakSubgroup) -> str:
    return f"{interval.estimate:.2f} ({interval.low:.2f} to {interval.high:.2f})"


def format_count(count: float) -> str:
    """Round `count` to an integer, or to two significant digits if it is below 5."""
    return f"{count:,.0f}" if count >= 5 else f"{count:.2g}"


def format_threshold(threshold: float | None) -> str:
    """Return `threshold` with enough digits to distinguish it from both 0 and 1."""
    if threshold is None:
        return "-"
    digit_count = 6 if threshold > 0.995 else 3
    return f"{threshold:.{digit_count}g}"
