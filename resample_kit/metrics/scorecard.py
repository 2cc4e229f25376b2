"""All reported metrics of a set of predictions with their intervals, and a calibration table."""

import numpy as np
import pandas as pd

from resample_kit.metrics.binary import PositiveClasses, binarize_one_vs_rest, estimate_metrics
from resample_kit.metrics.bootstrap import Bootstrap, Estimate
from resample_kit.metrics.out_of_fold import OutOfFoldTargets
from resample_kit.metrics.predictions import Predictions
from resample_kit.metrics.scoring import Metric, get_metric
from resample_kit.metrics.significance import compute_wilson_interval

ONE_VS_REST_METRICS = (
    *("f1", "roc-auc", "average-precision", "recall", "precision"),
    *("flag-rate", "base-rate", "brier", "calibration-slope"),
    *("calibration-intercept", "specificity", "npv"),
)
RULE_INDEPENDENT_METRICS = (
    *("roc-auc", "average-precision", "base-rate"),
    *("brier", "calibration-slope", "calibration-intercept"),
)
CALIBRATION_BIN_COUNT = 5
CALIBRATION_COLUMNS = ["from", "to", "rows", "predicted", "observed", "low", "high"]

type Scorecard = dict[str, Estimate]


def list_all_class_metrics(
    targets: OutOfFoldTargets, predictions: Predictions, tuned_metric: Metric
) -> list[Metric]:
    """Return the reported metrics that are not one-vs-rest. They require rows of every class."""
    if len(np.unique(targets.y)) < len(predictions.log_probabilities):
        return []
    g_mean = get_metric("g-mean", tuned_metric.positive_class)
    metrics = {"g-mean": g_mean, tuned_metric.name: tuned_metric}
    return [metric for name, metric in metrics.items() if name not in ONE_VS_REST_METRICS]


def compute_scorecard(
    targets: OutOfFoldTargets,
    predictions: Predictions,
    tuned_metric: Metric,
    width_factor: float,
    positive: PositiveClasses,
) -> Scorecard:
    """Return each metric that is defined on these rows, with `tuned_metric` first."""
    estimates: dict[str, Estimate | None] = {tuned_metric.name: None}
    for metric in list_all_class_metrics(targets, predictions, tuned_metric):
        bootstrap = Bootstrap(targets, metric, seed=0)
        estimates[metric.name] = bootstrap.estimate_score(predictions, width_factor)
    targets, predictions = binarize_one_vs_rest(targets, predictions, positive)
    if targets.y.min() < targets.y.max():
        bootstrap = Bootstrap(targets, get_metric("roc-auc", 1), seed=0)
        estimates |= estimate_metrics(bootstrap, predictions, ONE_VS_REST_METRICS, width_factor)
    else:
        positive_rate = _estimate_proportion(predictions.y_pred, targets, width_factor)
        estimates["recall"] = positive_rate if targets.y.all() else None
        estimates["flag-rate"] = positive_rate
        estimates["base-rate"] = _estimate_proportion(targets.y, targets, width_factor)
    return {
        name: score for name, score in estimates.items() if score and np.isfinite(score.estimate)
    }


def compute_calibration_table(
    targets: OutOfFoldTargets,
    probabilities: np.ndarray,
    *,
    sampling_weight: np.ndarray,
    width_factor: float,
    bin_count: int = CALIBRATION_BIN_COUNT,
) -> pd.DataFrame:
    """Return the predicted and the observed fraction of positive rows per bin of `probabilities`.

    `targets` are binary. Every bin has about the same expected number of positive rows.
    """
    ranks = np.unique(probabilities, return_inverse=True)[1]
    expected_positives = np.bincount(ranks, targets.sample_weight * probabilities)
    midpoints = expected_positives.cumsum() - expected_positives / 2
    bin_indices = (midpoints * bin_count // (expected_positives.sum() + 1e-300))[ranks]
    records = []
    for bin_index in np.unique(bin_indices):
        mask = bin_indices == bin_index
        bin_targets, bin_probabilities = targets.take(mask), probabilities[mask]
        observed = _estimate_proportion(bin_targets.y, bin_targets, width_factor)
        records.append(
            {
                "from": bin_probabilities.min(),
                "to": bin_probabilities.max(),
                "rows": round(sampling_weight[mask].sum()),
                "predicted": np.average(bin_probabilities, weights=bin_targets.sample_weight),
                "observed": observed.estimate,
                "low": observed.low,
                "high": observed.high,
            }
        )
    return pd.DataFrame(records, columns=CALIBRATION_COLUMNS)


def _estimate_proportion(
    indicator: np.ndarray, targets: OutOfFoldTargets, width_factor: float
) -> Estimate:
    """Return the weighted mean of `indicator`. Its interval counts a group as one observation."""
    group_weights = np.bincount(targets.groups, targets.sample_weight)
    proportion = np.average(indicator, weights=targets.sample_weight)
    sample_size = group_weights.sum() ** 2 / (group_weights @ group_weights) / width_factor**2
    low, high = compute_wilson_interval(proportion, sample_size)
    return Estimate(float(proportion), max(float(low), 0.0), min(float(high), 1.0))
