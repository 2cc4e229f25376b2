"""The sections of a result that depend on the model's decision rule."""

from dataclasses import asdict, replace

import numpy as np

from resample_kit.metrics.binary import binarize_one_vs_rest, estimate_metrics, get_report_metric
from resample_kit.metrics.bootstrap import CV_WIDTH_FACTOR, Bootstrap
from resample_kit.metrics.costs import summarize_costs
from resample_kit.metrics.out_of_fold import OutOfFoldTargets
from resample_kit.metrics.predictions import Predictions
from resample_kit.metrics.scoring import (
    POSITIVE_CLASS_METRICS,
    compute_confusion_matrices,
    compute_precisions,
    compute_recalls,
    get_metric,
)
from resample_kit.model import Model
from resample_kit.results.run_result import (
    ClassScores,
    CostTotals,
    Interval,
    OperatingPointSummary,
    PeriodScores,
    RunResult,
    WeakSubgroup,
)
from resample_kit.schema.parsed_table import ParsedTable
from resample_kit.thresholds.operating_points import OperatingPoint

PROBABILITY_METRICS = ("brier", "calibration-slope", "calibration-intercept")


def add_positive_class_scores(
    result: RunResult, model: Model, targets: OutOfFoldTargets, predictions: Predictions
) -> RunResult:
    """Return `result` with the sections that depend on the positive classes but on no threshold."""
    binary_auc, positive_mask = get_metric("roc-auc", 1), model.rule.positive_mask
    auc = binary_auc.score(*binarize_one_vs_rest(targets, predictions, positive_mask))
    sample = model.get_out_of_fold()
    targets, predictions = binarize_one_vs_rest(sample.targets, sample.predictions, positive_mask)
    bootstrap = Bootstrap(targets, binary_auc, seed=0)
    estimates = estimate_metrics(bootstrap, predictions, PROBABILITY_METRICS, CV_WIDTH_FACTOR)
    probabilities = {
        name: Interval(**asdict(estimate)) if estimate else None
        for name, estimate in estimates.items()
    }
    if (score := result.score).metric == "roc-auc":  # the headline has this quantity's interval
        probabilities["roc-auc"] = Interval(score.estimate, score.low, score.high)
    else:
        # The AUC of rounded log-odds has the same bootstrap variance, and is much faster.
        rounded = replace(predictions, log_probabilities=predictions.log_probabilities.round(1))
        replicates = binary_auc.score_replicates(targets, rounded, bootstrap.weights)
        replicates = (replicates + auc - binary_auc.score(targets, rounded)).clip(0, 1)
        estimate = bootstrap.compute_interval(auc, replicates, CV_WIDTH_FACTOR)
        probabilities["roc-auc"] = Interval(**asdict(estimate))
    return replace(
        result,
        probabilities=probabilities,
        operating_points=list(map(summarize_operating_point, model.list_operating_points())),
        data=replace(
            result.data,
            positive=str(model.classes[model.rule.positive_class]),
            positive_classes=[str(label) for label in model.positive_classes_],
        ),
    )


def add_rule_performance(
    result: RunResult,
    model: Model,
    targets: OutOfFoldTargets,
    predictions: Predictions,
    table: ParsedTable | None = None,
) -> RunResult:
    """Return `result` with every section that depends on the rule recomputed, except `score`.

    A rule with cost columns requires `table`, the features of these rows.
    """
    rule, point, cost = model.rule, model.operating_point(), None
    binary = binarize_one_vs_rest(targets, predictions, rule.positive_mask)
    if rule.minimizes_cost:
        error_costs = rule.compute_error_costs(targets.y, table)
        cost = CostTotals(**asdict(summarize_costs(*binary, error_costs, CV_WIDTH_FACTOR)))
    confusion_matrices = compute_confusion_matrices(targets, predictions)
    [recalls] = compute_recalls(confusion_matrices)
    [precisions] = compute_precisions(confusion_matrices)
    return replace(
        result,
        threshold=model.threshold_,
        rule=point.rule,
        operating_point=summarize_operating_point(point),
        cost=cost,
        rule_notices=[diagnostic.message for diagnostic in model.rule.diagnose_objective()],
        metrics={
            "g-mean": get_metric("g-mean", rule.positive_class).score(targets, predictions),
            **{name: get_metric(name, 1).score(*binary) for name in POSITIVE_CLASS_METRICS},
        },
        per_class={
            str(label): ClassScores(float(recall), float(precision))
            for label, recall, precision in zip(model.classes, recalls, precisions, strict=True)
        },
        confusion=np.rint(confusion_matrices[0]).astype(int).tolist(),
        weak_subgroups=_list_weak_subgroups(model),
        periods=_score_periods(model, targets, predictions) if targets.is_time_ordered else [],
    )


def summarize_operating_point(point: OperatingPoint) -> OperatingPointSummary:
    return OperatingPointSummary.from_json(asdict(point))


def _list_weak_subgroups(model: Model) -> list[WeakSubgroup] | None:
    if (table := model.weak_subgroups_) is None:
        return None
    return [WeakSubgroup.from_json(row) for row in table.to_dict("records")]


def _score_periods(
    model: Model, targets: OutOfFoldTargets, predictions: Predictions
) -> list[PeriodScores]:
    metrics = [
        get_report_metric(name, 1) for name in ("base-rate", "flag-rate", "recall", "precision")
    ]
    periods = []
    for fold_index in np.unique(targets.fold_index):
        in_fold = targets.fold_index == fold_index
        fold_targets, fold_predictions = targets.take(in_fold), predictions.take(in_fold)
        binary = binarize_one_vs_rest(fold_targets, fold_predictions, model.rule.positive_mask)
        scores = {metric.name: metric.score(*binary) for metric in metrics}
        scores["score"] = model.metric.score(fold_targets, fold_predictions)
        content = {name: score if np.isfinite(score) else None for name, score in scores.items()}
        content |= {"fold": int(fold_index), "rows": int(in_fold.sum())}
        periods.append(PeriodScores.from_json(content))
    return periods
