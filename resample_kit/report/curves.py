"""The charts of a model's out-of-fold predictions."""

from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd

from resample_kit.metrics.binary import binarize_one_vs_rest, get_report_metric
from resample_kit.metrics.out_of_fold import OutOfFoldTargets
from resample_kit.metrics.scorecard import compute_calibration_table
from resample_kit.model import Model
from resample_kit.report.chart import DASH_PATTERNS, DASHED, SOLID, Axis, Chart, Series
from resample_kit.report.decision_summary import format_positive_classes
from resample_kit.report.style import BLUE, GRAY, PALETTE, TEXT_COLOR, VERMILION
from resample_kit.results.run_result import RunResult
from resample_kit.utils.text import truncate_text

MIN_BINS, MAX_BINS, POSITIVES_PER_BIN = 4, 10, 15  # of a calibration curve
MIN_AXIS_PROBABILITY = 1e-7
MAX_LABEL_LENGTH = 24

DIAGONAL = Series("", [0, 1], [0, 1], GRAY, stroke_width=1)

_make_square_chart = partial(Chart, width=240, height=240)


def make_curve_charts(model: Model) -> list[Chart]:
    """Return one-vs-rest ROC, precision-recall and calibration charts.

    They show the positive classes and, with more than two classes, the least frequent single ones.
    """
    out_of_fold = model.get_out_of_fold()
    roc, precision_recall, calibration = [DIAGONAL], [], []
    rule_points = []
    for (label, mask), color, dash_pattern in zip(
        _list_class_masks(model), PALETTE, DASH_PATTERNS, strict=False
    ):
        make_line = partial(Series, label, color=color, dash_pattern=dash_pattern)
        targets, predictions = binarize_one_vs_rest(
            out_of_fold.targets, out_of_fold.predictions, mask
        )
        probabilities = predictions.probabilities[1]
        _, true_positives, false_positives = _count_by_threshold(
            targets.y == 1, probabilities, targets.sample_weight
        )
        recall = true_positives / true_positives[-1]
        precision = true_positives / (true_positives + false_positives)
        false_positive_rate = false_positives / false_positives[-1]
        roc.append(make_line(np.append(0, false_positive_rate), np.append(0, recall)))
        # Linear interpolation between thresholds is not attainable, so this is a step function.
        step_recall = np.append(0, np.repeat(recall, 2)[:-1])
        precision_recall.append(make_line(step_recall, np.repeat(precision, 2)))
        calibration.append((make_line([], []), _bin_probabilities(targets, probabilities)))
        names = "specificity", "recall", "precision"
        rule_points.append(
            [get_report_metric(name, 1).score(targets, predictions) for name in names]
        )

    make_point = partial(Series, "the model's rule", color=TEXT_COLOR, marker="dot", stroke_width=7)
    specificities, recalls, precisions = np.transpose(rule_points)
    roc.append(make_point(1 - specificities, recalls))
    precision_recall.append(make_point(recalls, precisions))
    return [
        _make_square_chart("ROC", Axis("false positive rate"), Axis("recall (sensitivity)"), roc),
        _make_square_chart(
            "Precision and recall", Axis("recall"), Axis("precision"), precision_recall
        ),
        _make_calibration_chart(calibration),
    ]


def _list_class_masks(model: Model) -> list[tuple[str, np.ndarray]]:
    """Return the label and the mask of the positive classes, and of each other curve."""
    targets, labels = model.get_out_of_fold().targets, [str(label) for label in model.classes]
    positive_mask = model.rule.positive_mask
    curves = [(format_positive_classes([*compress(labels, positive_mask)], labels), positive_mask)]
    for code in np.argsort(np.bincount(targets.y, targets.sample_weight), kind="stable"):
        mask = np.arange(len(labels)) == code
        if (mask != positive_mask).any() and (mask == positive_mask).any():  # not the same curve
            curves.append((labels[code], mask))
    return [(truncate_text(label, MAX_LABEL_LENGTH), mask) for label, mask in curves]


def _bin_probabilities(targets: OutOfFoldTargets, probabilities: np.ndarray) -> pd.DataFrame:
    """Return a calibration table whose bins have enough positive rows to be informative."""
    bin_count = min(max(targets.y.sum() // POSITIVES_PER_BIN, MIN_BINS), MAX_BINS)
    return compute_calibration_table(
        targets,
        probabilities,
        sampling_weight=np.ones(len(probabilities)),
        width_factor=1.0,
        bin_count=bin_count,
    )


def _make_calibration_chart(curves: list[tuple[Series, pd.DataFrame]]) -> Chart:
    """Return a log-log chart, on which low probabilities do not collapse into one corner.

    The first curve has intervals. An observed fraction of zero is drawn on the axis.
    """
    tables = pd.concat([table for _, table in curves])
    values = tables[["predicted", "observed"]].to_numpy()
    minimum = max(values[values > 0].min() / 2, MIN_AXIS_PROBABILITY)
    low = 10.0 ** np.floor(np.log10(minimum))
    high = 10.0 ** np.ceil(np.log10(max(tables[["predicted", "high"]].max(axis=None), 2 * low)))
    series = [replace(DIAGONAL, x=[low, high], y=[low, high])]
    first_line, first_table = curves[0]
    for x, *y in first_table[["predicted", "low", "high"]].to_numpy().clip(low, high):
        series.append(Series("", [x, x], y, first_line.color, stroke_width=1, opacity=0.6))
    for style, table in curves:
        x, y = table[["predicted", "observed"]].to_numpy().clip(low, high).T
        line = replace(style, x=x, y=y)
        series += [line, replace(line, label="", marker="dot", stroke_width=6, dash_pattern=SOLID)]
    x_axis, y_axis = (
        Axis(label, low, high, is_log=True, has_minor_ticks=False)
        for label in ("predicted probability", "observed fraction")
    )
    return _make_square_chart("Calibration", x_axis, y_axis, series)


def make_net_benefit_chart(model: Model) -> Chart:
    """Return the decision curve (Vickers and Elkin, 2006), on a log scale for low base rates."""
    out_of_fold, rule = model.get_out_of_fold(), model.rule
    targets = out_of_fold.targets
    probabilities, true_positives, false_positives = _count_by_threshold(
        rule.positive_mask[targets.y],
        rule.sum_positive_probabilities(out_of_fold.predictions.probabilities),
        1000 * targets.sample_weight / targets.sample_weight.sum(),
    )
    true_positives, false_positives = np.append(0, true_positives), np.append(0, false_positives)
    positive_total, negative_total = true_positives[-1], false_positives[-1]

    def compute_net_benefit(thresholds: np.ndarray) -> np.ndarray:
        indices = np.searchsorted(-probabilities, -thresholds)
        return true_positives[indices] - false_positives[indices] * thresholds / (1 - thresholds)

    thresholds = np.geomspace(min(positive_total / 10_000, 0.01), 0.9, 200)
    all_positive_benefit = positive_total - negative_total * thresholds / (1 - thresholds)
    series = [
        Series("all negative", thresholds[[0, -1]], [0, 0], GRAY),
        Series("all positive", thresholds, all_positive_benefit, VERMILION, dash_pattern=DASHED),
        Series("the model", thresholds, compute_net_benefit(thresholds), BLUE),
    ]
    if model.threshold_ is not None and thresholds[0] <= model.threshold_ <= thresholds[-1]:
        x = np.array([model.threshold_])
        y = compute_net_benefit(x)
        series.append(Series("its threshold", x, y, TEXT_COLOR, marker="dot", stroke_width=7))
    x_axis = Axis("threshold", thresholds[0], 0.95, is_log=True)
    y_axis = Axis("net benefit per 1,000 rows", -0.15 * positive_total, 1.05 * positive_total)
    return Chart("Net benefit", x_axis, y_axis, series)


def make_period_charts(result: RunResult) -> list[Chart]:
    """Return the score and the base rate by period, if the rows were split by time."""
    x_axis = Axis("period", 0.5, len(result.periods) + 0.5, has_integer_ticks=True)
    charts = []
    for title, values in (
        (result.score.metric, [period.score for period in result.periods]),
        ("base rate", [period.base_rate for period in result.periods]),
    ):
        x = [number for number, value in enumerate(values, start=1) if value is not None]
        y = [value for value in values if value is not None]
        if len(y) > 1:
            line = Series("", x, y, BLUE)
            series = [line, replace(line, marker="dot", stroke_width=7)]
            y_axis = Axis.from_values(truncate_text(title, MAX_LABEL_LENGTH), [0, *y])
            charts.append(Chart(f"{title} by period", x_axis, y_axis, series, height=160))
    return charts


def _count_by_threshold(
    is_positive: np.ndarray, probabilities: np.ndarray, sample_weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the distinct probabilities in descending order, and cumulative weights at each.

    The weights are those of the true positives and of the false positives.
    """
    negated_thresholds, indices = np.unique(-probabilities, return_inverse=True)
    true_positives = np.bincount(indices, sample_weight * is_positive).cumsum()
    false_positives = np.bincount(indices, sample_weight * ~is_positive).cumsum()
    return -negated_thresholds, true_positives, false_positives
