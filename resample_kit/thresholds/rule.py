"""The decision rule, which maps class probabilities to a predicted class."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from resample_kit.diagnostics import Diagnostic
from resample_kit.metrics.margins import softmax
from resample_kit.metrics.out_of_fold import OutOfFoldTargets
from resample_kit.metrics.predictions import Predictions
from resample_kit.metrics.scoring import ConfusionMetric, Metric
from resample_kit.metrics.soft_labels import compute_soft_labels, score_soft_labels
from resample_kit.schema.parsed_table import ParsedTable
from resample_kit.schema.schema import Schema
from resample_kit.stored import Stored
from resample_kit.thresholds.costs import RowCosts
from resample_kit.thresholds.objective import ThresholdObjective

THRESHOLDS_PER_CLASS = 40
MAX_TUNED_CLASS_WEIGHTS = 10  # with more classes, only the positive class's weight is tuned


@dataclass(frozen=True)
class DecisionRule(Stored):
    """Decides whether a row is positive, and predicts the weighted argmax of that side's classes.

    A row is positive if its probability is above `threshold`, or if that has the lower expected
    cost under `costs`. With neither, the argmax is over all classes.
    """

    positive_class: int
    threshold: float | None
    class_weights: np.ndarray  # (classes, 1)
    objective: ThresholdObjective | None = None  # None: maximize the tuned metric
    nearest_attainable: float | None = None  # set only if `objective` is unattainable
    negative_class: int | None = None  # if set, every other class is positive
    costs: RowCosts | None = None

    @property
    def positive_mask(self) -> np.ndarray:
        """Whether each class is positive."""
        codes = np.arange(len(self.class_weights))
        if self.negative_class is None:
            return codes == self.positive_class
        return codes != self.negative_class

    @property
    def minimizes_cost(self) -> bool:
        return self.objective is not None and self.objective.criterion == "miss_cost"

    @property
    def is_validated(self) -> bool:
        """Whether the model's out-of-fold classes describe this rule."""
        return self.costs is None or self.costs.is_validated

    def sum_positive_probabilities(self, probabilities: np.ndarray) -> np.ndarray:
        return np.minimum(probabilities[self.positive_mask].sum(axis=0), 1)

    def predict_classes(
        self, probabilities: np.ndarray, table: ParsedTable | None = None
    ) -> np.ndarray:
        """Return class codes for `probabilities` (classes, rows). Only `costs` reads `table`."""
        weighted = probabilities * self.class_weights
        if self.costs is not None:
            assert table is not None
            is_positive = self.compute_savings(probabilities, table) > 0
        elif self.threshold is not None:
            is_positive = self.sum_positive_probabilities(probabilities) > self.threshold
        else:
            return weighted.argmax(axis=0)
        return np.where(self.positive_mask[:, None] == is_positive, weighted, -1).argmax(axis=0)

    def make_predictions(
        self, log_probabilities: np.ndarray, table: ParsedTable | None = None
    ) -> Predictions:
        y_pred = self.predict_classes(softmax(log_probabilities), table)
        return Predictions(y_pred, log_probabilities)

    def compute_savings(self, probabilities: np.ndarray, table: ParsedTable) -> np.ndarray:
        """Return the expected saving of predicting each row positive. It requires `costs`."""
        assert self.costs is not None
        return self.costs.compute_savings(self.sum_positive_probabilities(probabilities), table)

    def compute_error_costs(self, y: np.ndarray, table: ParsedTable | None) -> np.ndarray:
        """Return the cost of misclassifying each row. It requires `minimizes_cost`."""
        assert self.objective is not None
        if self.costs is None:
            miss, false_alarm = self.objective.value, self.objective.false_alarm_cost
            return np.where(self.positive_mask[y], miss, false_alarm)
        assert table is not None
        return np.where(
            self.positive_mask[y],
            self.costs.miss.read_values(table),
            self.costs.false_alarm.read_values(table),
        )

    def diagnose_costs(self, table: ParsedTable, schema: Schema) -> list[Diagnostic]:
        return [] if self.costs is None else self.costs.diagnose_values(table, schema)

    def diagnose_objective(self) -> list[Diagnostic]:
        """Return a diagnostic if `objective` is unattainable, and otherwise an empty list."""
        if self.objective is None or self.nearest_attainable is None:
            return []
        is_due_to_ties = self.objective.criterion == "flag_rate"
        cause = ", because many rows have the same probability" if is_due_to_ties else ""
        message = (
            f"{str(self.objective).capitalize()} is not attainable{cause}. "
            f"The model uses the nearest attainable value, about {self.nearest_attainable:.2f}."
        )
        values = {"nearest_attainable": self.nearest_attainable}
        return [Diagnostic("unattainable-objective", message, values=values)]


def fit_decision_rule(
    metric: Metric, targets: OutOfFoldTargets, log_probabilities: np.ndarray
) -> DecisionRule:
    """Return the rule that maximizes `metric`, given calibrated out-of-fold probabilities.

    For a balanced metric the optimum is known: weight each class by its inverse frequency, which
    for two classes is a threshold at the base rate. For other metrics the search starts from that
    rule, and ties go to the candidate closest to it.
    """
    metric, probabilities = metric.decision_metric, softmax(log_probabilities)
    n_classes, positive_class = len(probabilities), metric.positive_class
    class_totals = np.bincount(targets.y, targets.sample_weight, n_classes)
    balanced_weights = (class_totals.sum() / class_totals)[:, None]
    base_rate = 1 / balanced_weights[positive_class, 0]
    threshold = float(base_rate) if n_classes == 2 else None
    rule = DecisionRule(positive_class, threshold, balanced_weights)
    if metric.is_balanced:
        return rule
    score_rule = _make_rule_scorer(metric, targets, log_probabilities, probabilities)

    if n_classes == 2:
        grid = _make_threshold_grid(probabilities[positive_class], targets.y == positive_class)
        thresholds = sorted({base_rate, *grid.tolist()}, key=lambda value: abs(value - base_rate))
        return max((replace(rule, threshold=value) for value in thresholds), key=score_rule)

    exponents = sorted(np.linspace(-0.5, 2, 26), key=lambda exponent: abs(exponent - 1))
    candidates = (balanced_weights**exponent for exponent in exponents)
    rule = max((replace(rule, class_weights=weights) for weights in candidates), key=score_rule)
    factors = np.exp(sorted([-30, *np.linspace(-3, 3, 19), 30], key=abs))
    for code in range(n_classes) if n_classes <= MAX_TUNED_CLASS_WEIGHTS else [positive_class]:
        class_mask = np.arange(n_classes)[:, None] == code
        candidates = (rule.class_weights * np.where(class_mask, factor, 1) for factor in factors)
        rule = max((replace(rule, class_weights=weights) for weights in candidates), key=score_rule)
    return rule


def _make_threshold_grid(probabilities: np.ndarray, is_positive: np.ndarray) -> np.ndarray:
    """Return thresholds from 0 to 1, with as many quantiles of positive rows as of negative."""
    fractions = np.linspace(0, 1, THRESHOLDS_PER_CLASS)
    positive_quantiles = np.quantile(probabilities[is_positive], fractions)
    negative_quantiles = np.quantile(probabilities[~is_positive], fractions)
    return np.unique(np.concatenate([[0.0, 0.5, 1.0], positive_quantiles, negative_quantiles]))


def _make_rule_scorer(
    metric: Metric,
    targets: OutOfFoldTargets,
    log_probabilities: np.ndarray,
    probabilities: np.ndarray,
) -> Callable[[DecisionRule], float]:
    """Return a function that scores a rule, on soft labels for a `ConfusionMetric`."""
    if not isinstance(metric, ConfusionMetric):
        return lambda rule: metric.score(
            targets, Predictions(rule.predict_classes(probabilities), log_probabilities)
        )
    soft_labels = compute_soft_labels(targets, probabilities)
    return lambda rule: score_soft_labels(metric, soft_labels, rule.predict_classes(probabilities))
