"""The expected performance of a decision rule on new rows, and of alternative rules."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from resample_kit.metrics.binary import CONFUSION_FORMULAS, binarize_one_vs_rest, get_report_metric
from resample_kit.metrics.bootstrap import CV_WIDTH_FACTOR, Bootstrap, Estimate
from resample_kit.metrics.predictions import Predictions
from resample_kit.metrics.scoring import (
    DECISION_METRICS,
    BootstrapWeights,
    compute_confusion_matrices,
    get_scoring_name,
)
from resample_kit.thresholds.objective import ThresholdObjective
from resample_kit.thresholds.rule import DecisionRule
from resample_kit.thresholds.tuner import CrossValidatedTuner, ThresholdTuner

ALTERNATIVE_OBJECTIVES = {
    "recall": (0.5, 0.8, 0.9, 0.95),
    "precision": (0.5, 0.9),
    "flag_rate": (0.01, 0.05, 0.2),
    "miss_cost": (10.0,),
}
RATE_NAMES = ("recall", "precision", "flag_rate", "specificity", "npv")
# The sample variance of a few folds often reaches this multiple of its expectation by chance.
# Time-ordered folds get no such tolerance.
FOLD_VARIANCE_TOLERANCE = 3.0


@dataclass(frozen=True, kw_only=True)
class OperatingPoint:
    """A decision rule, and its expected performance for the positive class on new rows.

    Attributes
    ----------
    rule : dict
        The criterion and its value, as keyword arguments of `Model.with_rule`.
    reached : bool
        False if the target is unattainable, so that the nearest attainable value is used.
    threshold : float or None
        The probability above which the positive class is predicted. None if the rule weights more
        than two classes, or reads its costs from a column.
    recall, specificity, precision, npv, flag_rate : Estimate
        The recall (sensitivity), the specificity, the precision (positive predictive value), the
        negative predictive value and the fraction of rows predicted positive, with 95% intervals.
    per_1000 : dict
        Per 1,000 rows: the predicted positives (`flagged`), the true positives (`right`) and the
        false negatives (`missed`). They are weighted if the rows have weights.
    """

    rule: dict[str, float | str]
    reached: bool
    threshold: float | None
    recall: Estimate
    specificity: Estimate
    precision: Estimate
    npv: Estimate
    flag_rate: Estimate
    per_1000: dict[str, float]


def estimate_operating_point(tuner: ThresholdTuner) -> OperatingPoint:
    """Return the operating point of `tuner.current_rule`."""
    estimator = _OperatingPointEstimator(tuner)
    return estimator.estimate_point(tuner.current_rule, tuner.out_of_fold.predictions)


def list_alternative_points(tuner: ThresholdTuner) -> list[OperatingPoint]:
    """Return the attainable `ALTERNATIVE_OBJECTIVES`, in descending order of threshold."""
    cross_validated, estimator = CrossValidatedTuner(tuner), _OperatingPointEstimator(tuner)
    points = []
    for criterion, values in ALTERNATIVE_OBJECTIVES.items():
        for value in values:
            objective = ThresholdObjective(criterion, value)
            rule = tuner.fit_rule(objective)
            if rule.nearest_attainable is None:
                predictions = cross_validated.predict_out_of_fold(objective)
                points.append(estimator.estimate_point(rule, predictions))
    return sorted(points, key=lambda point: -(point.threshold or 0))


def convert_points_to_frame(points: list[OperatingPoint]) -> pd.DataFrame:
    """Return a data frame with a row for each of `points`."""
    records = []
    for point in points:
        (criterion, value), *_ = point.rule.items()
        record = {"rule": criterion, "value": value, "threshold": point.threshold}
        for name in RATE_NAMES:
            score: Estimate = getattr(point, name)
            record |= {name: score.estimate, f"{name}_low": score.low, f"{name}_high": score.high}
        record |= {f"{name}_per_1000": count for name, count in point.per_1000.items()}
        records.append(record)
    return pd.DataFrame(records)


class _OperatingPointEstimator:
    """Scores predicted classes of a tuner's out-of-fold rows, on shared bootstrap replicates."""

    def __init__(self, tuner: ThresholdTuner) -> None:
        out_of_fold = tuner.out_of_fold
        self.threshold_curve = tuner.threshold_curve
        name = get_scoring_name(tuner.scoring)
        self.default_objective = ThresholdObjective("metric", DECISION_METRICS.get(name, name))
        self.targets, self.predictions = binarize_one_vs_rest(
            out_of_fold.targets, out_of_fold.predictions, tuner.current_rule.positive_mask
        )
        self.bootstrap = Bootstrap(self.targets, get_report_metric("recall", 1), seed=0)
        # One replicate per fold, which has only the rows of that fold.
        folds, fold_codes = np.unique(self.targets.fold_index, return_inverse=True)
        self.fold_weights = BootstrapWeights(fold_codes, np.eye(len(folds)), np.zeros(1))

    def estimate_point(self, rule: DecisionRule, predictions: Predictions) -> OperatingPoint:
        """Return the operating point of `rule`, given its cross-validated `predictions`."""
        y_pred = rule.positive_mask[predictions.y_pred].astype(int)
        binary, weights = replace(self.predictions, y_pred=y_pred), self.bootstrap.weights
        fold_matrices = compute_confusion_matrices(self.targets, binary, self.fold_weights)
        replicate_matrices = (
            compute_confusion_matrices(self.targets, binary, weights) + weights.pseudo_counts
        )
        final_matrix = fold_matrices.sum(axis=0)
        if self.threshold_curve is not None and rule.threshold is not None:
            final_matrix = self.threshold_curve.compute_confusion_matrix(rule.threshold)
        rates = {
            name: self._estimate_metric(
                name.replace("_", "-"), fold_matrices, replicate_matrices, final_matrix
            )
            for name in RATE_NAMES
        }
        per_1000 = 1000 * fold_matrices.sum(axis=0) / fold_matrices.sum()
        (_, false_positives), (false_negatives, true_positives) = per_1000
        objective = rule.objective or self.default_objective
        return OperatingPoint(
            rule=objective.to_rule(),
            reached=rule.nearest_attainable is None,
            threshold=rule.threshold,
            **rates,
            per_1000={
                "flagged": float(false_positives + true_positives),
                "right": float(true_positives),
                "missed": float(false_negatives),
            },
        )

    def _estimate_metric(
        self,
        name: str,
        fold_matrices: np.ndarray,
        replicate_matrices: np.ndarray,
        final_matrix: np.ndarray,
    ) -> Estimate:
        """Return the pooled score, with a bootstrap interval that is widened by two terms.

        One is the between-fold variance in excess of sampling error: each fold has its own model
        and threshold, and the final model is one more such draw. The other is the distance to the
        score of `final_matrix`, the confusion matrix at the final model's threshold.
        """
        formula = CONFUSION_FORMULAS[name]
        score = float(formula(fold_matrices.sum(axis=0)[None], 1)[0])
        replicates = formula(replicate_matrices, 1)
        interval = self.bootstrap.compute_interval(score, replicates, CV_WIDTH_FACTOR)
        required_counts = {
            "recall": fold_matrices[:, 1],
            "precision": fold_matrices[:, :, 1],
            "specificity": fold_matrices[:, 0],
            "npv": fold_matrices[:, :, 0],
            "flag-rate": fold_matrices[:, 0],
        }
        fold_scores = formula(fold_matrices[required_counts[name].any(axis=1)], 1)
        tolerance = 1 if self.targets.is_time_ordered else FOLD_VARIANCE_TOLERANCE
        sampling_variance = len(fold_scores) * replicates.var() * tolerance
        excess_variance = 0.0
        if len(fold_scores) > 1:
            excess_variance = max(fold_scores.var(ddof=1) - sampling_variance, 0.0)
        bias = float(formula(final_matrix[None], 1)[0]) - score
        extra_half_width = 2 * np.sqrt(excess_variance + bias**2)
        low = score - np.hypot(score - interval.low, extra_half_width)
        high = score + np.hypot(interval.high - score, extra_half_width)
        return Estimate(score, max(float(low), 0.0), min(float(high), 1.0))
