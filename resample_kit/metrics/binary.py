"""One-vs-rest metrics that are reported, in addition to those that a search can optimize."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from resample_kit.metrics.bootstrap import SCORE_BOUNDS, Bootstrap, Estimate
from resample_kit.metrics.out_of_fold import OutOfFoldTargets
from resample_kit.metrics.predictions import Predictions
from resample_kit.metrics.scoring import (
    BootstrapWeights,
    ConfusionMetric,
    Metric,
    compute_precisions,
    compute_recalls,
    get_metric,
)

MAX_LOG_ODDS = 20.0  # larger values are rounding error, and would dominate a regression

type PositiveClasses = int | np.ndarray  # one class code, or a Boolean mask over the classes


def compute_log_odds(predictions: Predictions, positive: PositiveClasses) -> np.ndarray:
    """Return each row's log-odds of the `positive` classes against all others."""
    scores = predictions.log_probabilities.astype(float)
    positive_scores, other_scores = np.atleast_2d(scores[positive]), np.delete(scores, positive, 0)
    return np.logaddexp.reduce(positive_scores) - np.logaddexp.reduce(other_scores)


def binarize_predictions(predictions: Predictions, positive: PositiveClasses) -> Predictions:
    """Return `predictions` with the `positive` classes as 1 and all other classes as 0."""
    log_odds = compute_log_odds(predictions, positive)
    y_pred = _binarize_codes(predictions.y_pred, positive)
    return Predictions(y_pred, np.stack([np.zeros_like(log_odds), log_odds]))


def binarize_one_vs_rest(
    targets: OutOfFoldTargets, predictions: Predictions, positive: PositiveClasses
) -> tuple[OutOfFoldTargets, Predictions]:
    """Return `targets` and `predictions` with the `positive` classes as 1 and the others as 0."""
    binary_targets = replace(targets, y=_binarize_codes(targets.y, positive))
    return binary_targets, binarize_predictions(predictions, positive)


def _binarize_codes(codes: np.ndarray, positive: PositiveClasses) -> np.ndarray:
    return (positive[codes] if isinstance(positive, np.ndarray) else codes == positive).astype(int)


class BrierScore(Metric):
    """The mean squared error of the positive class's probability. Lower is better."""

    def score_replicates(
        self, targets: OutOfFoldTargets, predictions: Predictions, bootstrap: BootstrapWeights
    ) -> np.ndarray:
        errors = predictions.probabilities[self.positive_class] - (targets.y == self.positive_class)
        squared_error = sum_per_replicate(targets.sample_weight * errors**2, bootstrap)
        return squared_error / sum_per_replicate(targets.sample_weight, bootstrap)


class CalibrationSlope(Metric):
    """The slope of a logistic regression of the outcome on the predicted log-odds (Cox, 1958).

    Below 1, the probabilities are too extreme. It is NaN if the classes are perfectly separated.
    """

    def score_replicates(
        self, targets: OutOfFoldTargets, predictions: Predictions, bootstrap: BootstrapWeights
    ) -> np.ndarray:
        log_odds = compute_log_odds(predictions, self.positive_class)
        log_odds = log_odds.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)
        is_positive, sample_weight = targets.y == self.positive_class, targets.sample_weight
        undefined = np.full(len(bootstrap.weights), np.nan)
        positives, negatives = log_odds[is_positive], log_odds[~is_positive]
        if not len(positives) or not len(negatives):
            return undefined
        if positives.min() >= negatives.max() or positives.max() <= negatives.min():
            return undefined
        design = np.stack([log_odds - log_odds.mean(), np.ones_like(log_odds)])
        coefficients = np.zeros(2)
        for _ in range(50):  # Newton's method, which does not overshoot when started at zero
            probability = expit(coefficients @ design)
            hessian = (design * (sample_weight * probability * (1 - probability))) @ design.T
            gradients = design * (sample_weight * (is_positive - probability))
            influence = np.linalg.pinv(hessian) @ gradients
            if abs(step := influence.sum(axis=1)).max() < 1e-6:
                # One more step under each replicate's weights approximates a full refit.
                return coefficients[0] + sum_per_replicate(influence[0], bootstrap)
            coefficients += step
        return undefined


class CalibrationIntercept(Metric):
    """The constant that, added to the log-odds, makes the mean probability equal the base rate.

    It is also called calibration-in-the-large. Below 0, the probabilities are too high.
    """

    def score_replicates(
        self, targets: OutOfFoldTargets, predictions: Predictions, bootstrap: BootstrapWeights
    ) -> np.ndarray:
        log_odds = compute_log_odds(predictions, self.positive_class)
        log_odds = log_odds.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)
        is_positive, sample_weight = targets.y == self.positive_class, targets.sample_weight
        if not np.bincount(is_positive, sample_weight, 2).all():
            return np.full(len(bootstrap.weights), np.nan)

        def compute_residuals(intercept: float) -> np.ndarray:
            return sample_weight * (is_positive - expit(log_odds + intercept))

        limit = 4 * MAX_LOG_ODDS
        intercept = brentq(lambda value: compute_residuals(value).sum(), -limit, limit)
        information = sample_weight @ (expit(log_odds + intercept) * expit(-log_odds - intercept))
        return intercept + sum_per_replicate(compute_residuals(intercept), bootstrap) / information


def sum_per_replicate(values: np.ndarray, bootstrap: BootstrapWeights) -> np.ndarray:
    """Return the sum of `values` under the weights of each replicate."""
    bucket_count = bootstrap.weights.shape[1]
    return bootstrap.weights @ np.bincount(bootstrap.bucket_index, values, bucket_count)


def _compute_recall(matrices: np.ndarray, positive_class: int) -> np.ndarray:
    return compute_recalls(matrices)[:, positive_class]


def _compute_precision(matrices: np.ndarray, positive_class: int) -> np.ndarray:
    return compute_precisions(matrices)[:, positive_class]


def _compute_specificity(matrices: np.ndarray, positive_class: int) -> np.ndarray:
    return _compute_recall(matrices, 1 - positive_class)


def _compute_negative_predictive_value(matrices: np.ndarray, positive_class: int) -> np.ndarray:
    return _compute_precision(matrices, 1 - positive_class)


def _compute_predicted_positive_rate(matrices: np.ndarray, positive_class: int) -> np.ndarray:
    return matrices[:, :, positive_class].sum(axis=1) / matrices.sum(axis=(1, 2))


def _compute_base_rate(matrices: np.ndarray, positive_class: int) -> np.ndarray:
    return matrices[:, positive_class].sum(axis=1) / matrices.sum(axis=(1, 2))


# "specificity" and "npv" require binary predictions.
CONFUSION_FORMULAS = {
    "recall": _compute_recall,
    "precision": _compute_precision,
    "specificity": _compute_specificity,
    "npv": _compute_negative_predictive_value,
    "flag-rate": _compute_predicted_positive_rate,
    "base-rate": _compute_base_rate,
}
_PROBABILITY_METRICS = {
    "brier": BrierScore,
    "calibration-slope": CalibrationSlope,
    "calibration-intercept": CalibrationIntercept,
}


def get_report_metric(name: str, positive_class: int) -> Metric:
    """Return the metric `name`: one of this module's, or one of `METRIC_NAMES`."""
    if name in CONFUSION_FORMULAS:
        formula = CONFUSION_FORMULAS[name]
        return ConfusionMetric(name, positive_class, is_balanced=False, formula=formula)
    if name in _PROBABILITY_METRICS:
        return _PROBABILITY_METRICS[name](name, positive_class, is_balanced=False)
    return get_metric(name, positive_class)


def estimate_metrics(
    bootstrap: Bootstrap, predictions: Predictions, names: Iterable[str], width_factor: float = 1.0
) -> dict[str, Estimate | None]:
    """Return each metric in `names` from the same replicates, or None where it is undefined."""
    estimates: dict[str, Estimate | None] = {}
    for name in names:
        metric = get_report_metric(name, bootstrap.metric.positive_class)
        if not np.isfinite(score := metric.score(bootstrap.targets, predictions)):
            estimates[name] = None
            continue
        replicates = metric.score_replicates(bootstrap.targets, predictions, bootstrap.weights)
        bounds = () if isinstance(metric, CalibrationSlope | CalibrationIntercept) else SCORE_BOUNDS
        estimates[name] = bootstrap.compute_interval(score, replicates, width_factor, bounds)
    return estimates
