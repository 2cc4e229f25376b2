"""Tuning a decision rule for an objective, on out-of-fold probabilities."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from resample_kit.diagnostics import format_option
from resample_kit.exceptions import InputError
from resample_kit.metrics.binary import binarize_one_vs_rest
from resample_kit.metrics.out_of_fold import OutOfFoldPredictions, iter_selection_splits
from resample_kit.metrics.predictions import Predictions
from resample_kit.metrics.scoring import POSITIVE_CLASS_METRICS, Metric, Scoring, resolve_metric
from resample_kit.thresholds.curve import ThresholdCurve
from resample_kit.thresholds.objective import ThresholdObjective
from resample_kit.thresholds.rule import DecisionRule, fit_decision_rule

OBJECTIVE_TOLERANCE = 0.01  # an objective that is missed by more is reported as unattainable


@dataclass(frozen=True, kw_only=True)
class ThresholdTuner:
    """Fits decision rules to `out_of_fold`."""

    classes: np.ndarray
    scoring: Scoring  # the metric that the model was tuned for
    current_rule: DecisionRule
    out_of_fold: OutOfFoldPredictions
    threshold_curve: ThresholdCurve | None = None  # None: computed from `out_of_fold`

    def fit_rule(self, objective: ThresholdObjective) -> DecisionRule:
        """Return the rule that meets `objective`, or else comes closest to it.

        For an objective with cost columns, the caller sets the rule's `costs`.
        """
        if objective.criterion == "metric":
            metric = resolve_metric(objective.value, self.classes, self.current_rule.positive_class)
            objective = ThresholdObjective("metric", metric.decision_metric.name)
            return replace(self._maximize_metric(metric), objective=objective)
        threshold, nearest_attainable = None, None
        if not objective.cost_columns:
            threshold, nearest_attainable = self._find_threshold(objective)
        return replace(
            self._base_rule,
            threshold=threshold,
            objective=objective,
            nearest_attainable=nearest_attainable,
            costs=None,
        )

    def _find_threshold(self, objective: ThresholdObjective) -> tuple[float, float | None]:
        """Return the threshold, and the nearest attainable value if `objective` is not met."""
        target = objective.value
        match objective.criterion:
            case "threshold":
                return target, None
            case "miss_cost":
                return self._curve.find_threshold_for_cost(objective.cost_ratio), None
            case "flag_rate":
                threshold, attained = self._curve.find_threshold_for_positive_rate(target)
                error = abs(attained - target)
            case "recall":
                threshold, attained = self._curve.find_threshold_for_recall(target)
                error = target - attained
            case _:
                threshold, attained = self._curve.find_threshold_for_precision(target)
                error = target - attained
        return threshold, attained if error > OBJECTIVE_TOLERANCE else None

    def _maximize_metric(self, metric: Metric) -> DecisionRule:
        targets, predictions = self.out_of_fold.targets, self.out_of_fold.predictions
        negative_class = self.current_rule.negative_class
        if negative_class is None or metric.name not in POSITIVE_CLASS_METRICS:
            rule = fit_decision_rule(metric, targets, predictions.log_probabilities)
            return replace(rule, negative_class=negative_class)
        positive_mask = self.current_rule.positive_mask
        targets, predictions = binarize_one_vs_rest(targets, predictions, positive_mask)
        binary_metric = replace(metric, positive_class=1)
        binary_rule = fit_decision_rule(binary_metric, targets, predictions.log_probabilities)
        return replace(self._base_rule, threshold=binary_rule.threshold)

    @cached_property
    def _curve(self) -> ThresholdCurve:
        return self.threshold_curve or ThresholdCurve.from_predictions(
            self.out_of_fold.targets, self.out_of_fold.predictions, self.current_rule.positive_mask
        )

    @cached_property
    def _base_rule(self) -> DecisionRule:
        """The rule whose class weights select a class on each side of the threshold."""
        if len(self.classes) == 2:
            return self.current_rule
        metric = resolve_metric(self.scoring, self.classes, self.current_rule.positive_class)
        return self._maximize_metric(metric)


class CrossValidatedTuner:
    """Predicts each split of the out-of-fold rows with a rule that was fitted without it.

    Tuning a rule is fitting too, so its scores on the rows that it was tuned on are optimistic.
    """

    def __init__(self, tuner: ThresholdTuner) -> None:
        out_of_fold, targets = tuner.out_of_fold, tuner.out_of_fold.targets
        self._predictions = out_of_fold.predictions
        self._splits: list[tuple[ThresholdTuner, np.ndarray]] = []

        def add_split(training_rows: OutOfFoldPredictions, test_indices: np.ndarray) -> None:
            split_tuner = replace(tuner, out_of_fold=training_rows, threshold_curve=None)
            self._splits.append((split_tuner, test_indices))

        is_untested = np.ones(len(targets.y), dtype=bool)
        for train_indices, test_indices in iter_selection_splits(targets):
            if not (targets.is_time_ordered and len(train_indices) == len(targets.y)):
                add_split(out_of_fold.take(train_indices), test_indices)
                is_untested[test_indices] = False
        # The first period has no earlier one to tune on, so its rule uses only its probabilities.
        for fold in np.unique(targets.fold_index[is_untested]):
            test_indices = np.flatnonzero(is_untested & (targets.fold_index == fold))
            add_split(_simulate_labels(out_of_fold.take(test_indices)), test_indices)

    def predict_out_of_fold(self, objective: ThresholdObjective) -> Predictions:
        """Return the out-of-fold probabilities, with the classes predicted for `objective`."""
        y_pred = np.empty_like(self._predictions.y_pred)
        for tuner, test_indices in self._splits:
            probabilities = self._predictions.take(test_indices).probabilities
            y_pred[test_indices] = tuner.fit_rule(objective).predict_classes(probabilities)
        return replace(self._predictions, y_pred=y_pred)


def _simulate_labels(out_of_fold: OutOfFoldPredictions) -> OutOfFoldPredictions:
    """Return each row twice, with labels drawn from its probabilities, and with every class."""
    probabilities = np.tile(out_of_fold.predictions.probabilities, 2)
    uniform = np.random.default_rng(0).random(probabilities.shape[1])
    y = (probabilities.cumsum(axis=0)[:-1] < uniform).sum(axis=0)
    absent_classes = np.setdiff1d(np.arange(len(probabilities)), y)
    indices = np.append(np.arange(len(y)), probabilities[absent_classes].argmax(axis=1))
    simulated = out_of_fold.take(indices % len(out_of_fold.targets.y))
    return replace(simulated, targets=replace(simulated.targets, y=np.append(y, absent_classes)))


def derive_rule_without_data(rule: DecisionRule, objective: ThresholdObjective) -> DecisionRule:
    """Return `rule` with the threshold that `objective` implies for calibrated probabilities."""
    match objective.criterion:
        case "threshold":
            return replace(rule, threshold=objective.value, objective=objective)
        case "miss_cost" if not objective.cost_columns:
            return replace(rule, threshold=1 / (1 + objective.cost_ratio), objective=objective)
    raise make_missing_out_of_fold_error()


def make_missing_out_of_fold_error() -> InputError:
    options = format_option(
        "--threshold or a constant --miss-cost", "a threshold or a constant miss_cost"
    )
    return InputError(
        "This requires out-of-fold predictions, and the model stores none. "
        f"Tune again, or give {options}."
    )
