"""Expected recall, precision and predicted-positive rate as functions of the threshold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from resample_kit.metrics.binary import PositiveClasses, binarize_one_vs_rest
from resample_kit.metrics.out_of_fold import OutOfFoldTargets
from resample_kit.metrics.predictions import Predictions
from resample_kit.stored import Stored
from resample_kit.thresholds.recalibration import recalibrate_probabilities

MIN_PREDICTED_POSITIVES = 5  # the precision of fewer out-of-fold rows is too noisy to use


@dataclass(frozen=True)
class ThresholdCurve(Stored):
    """Out-of-fold rows in descending order of probability, for evaluating every threshold.

    Rows with equal probabilities have the same dense rank. `thresholds[j]` predicts the first `j`
    ranks positive, so the thresholds descend from no predicted positives to all rows.
    """

    log_odds: np.ndarray  # of each row, descending
    is_positive: np.ndarray
    sample_weight: np.ndarray

    @classmethod
    def from_predictions(
        cls, targets: OutOfFoldTargets, predictions: Predictions, positive: PositiveClasses
    ) -> ThresholdCurve:
        targets, predictions = binarize_one_vs_rest(targets, predictions, positive)
        log_odds = predictions.log_probabilities[1].astype(np.float32)
        order = np.argsort(-log_odds, kind="stable")
        order = order[targets.sample_weight[order] > 0]
        sample_weight = targets.sample_weight[order].astype(np.float32)
        return cls(log_odds[order], targets.y[order] == 1, sample_weight)

    def find_threshold_for_positive_rate(self, target_rate: float) -> tuple[float, float]:
        """Return `(threshold, rate)` for the predicted-positive rate closest to `target_rate`."""
        rates = self.predicted_positives / self.predicted_positives[-1]
        return self._find_threshold(target_rate, rates, is_lower_bound=False)

    def find_threshold_for_recall(self, min_recall: float) -> tuple[float, float]:
        """Return `(threshold, recall)` for the highest threshold that reaches `min_recall`."""
        return self._find_threshold(min_recall, self.recalls, is_lower_bound=True)

    def find_threshold_for_precision(self, min_precision: float) -> tuple[float, float]:
        """Return `(threshold, precision)` for the lowest threshold that reaches `min_precision`.

        If there is none, return the threshold with the highest precision.
        """
        start = int(self.rank_counts.cumsum().searchsorted(MIN_PREDICTED_POSITIVES)) + 1
        start = min(start, len(self.rank_counts))
        precisions = self.expected_true_positives[start:] / self.predicted_positives[start:]
        index = np.flatnonzero(precisions >= min(min_precision, precisions.max()))[-1]
        return float(self.thresholds[start + index]), float(precisions[index])

    def find_threshold_for_cost(self, false_negative_cost: float) -> float:
        """Return the threshold of minimum expected cost, where a false positive costs 1.

        For calibrated probabilities it is `1 / (1 + false_negative_cost)` (Elkan, 2001).
        """
        false_positives = self.predicted_positives - self.expected_true_positives
        savings = false_negative_cost * self.expected_true_positives - false_positives
        return float(self.thresholds[savings.argmax()])

    def compute_confusion_matrix(self, threshold: float) -> np.ndarray:
        """Return the weighted 2-by-2 confusion matrix of these rows at `threshold`."""
        y_pred = expit(self.log_odds, dtype=float) > threshold
        return np.bincount(2 * self.is_positive + y_pred, self.sample_weight, 4).reshape(2, 2)

    @cached_property
    def ranks(self) -> np.ndarray:
        """The dense rank of each row, from 0."""
        return np.append(0, (np.diff(self.log_odds) < 0).cumsum())

    @cached_property
    def rank_counts(self) -> np.ndarray:
        """The number of rows of each rank."""
        return np.bincount(self.ranks)

    @cached_property
    def thresholds(self) -> np.ndarray:
        probabilities = expit(self.log_odds[self.rank_counts.cumsum() - 1], dtype=float)
        return np.append((np.append(1.0, probabilities[:-1]) + probabilities) / 2, 0.0)

    @cached_property
    def predicted_positives(self) -> np.ndarray:
        """The total weight of the rows above each threshold."""
        return self._sum_above_thresholds(self.sample_weight)

    @cached_property
    def expected_true_positives(self) -> np.ndarray:
        """The positive weight above each threshold, from probabilities rather than noisy labels."""
        probabilities = recalibrate_probabilities(
            self.log_odds, self.is_positive, self.sample_weight
        )
        return self._sum_above_thresholds(self.sample_weight * probabilities)

    @cached_property
    def recalls(self) -> np.ndarray:
        """The expected recall on new rows at each threshold.

        For any model, a fraction i / (n + 1) of new positive rows scores above the i-th of n
        positive rows. Between those points, and beyond the last, the recall is interpolated in
        proportion to `expected_true_positives`.
        """
        weight = self.sample_weight[self.is_positive].astype(float)
        positive_ranks, inverse, counts = np.unique(
            self.ranks[self.is_positive], return_inverse=True, return_counts=True
        )
        totals = np.bincount(inverse, weight)
        new_row_weight = weight @ weight / weight.sum()
        upper_ends, half_row_weights = totals.cumsum() + new_row_weight / 2, totals / counts / 2
        knot_recalls = np.column_stack(
            [upper_ends - totals + half_row_weights, upper_ends - half_row_weights]
        ) / (weight.sum() + new_row_weight)
        true_positives = self.expected_true_positives
        before, after = true_positives[positive_ranks], true_positives[positive_ranks + 1]
        half_steps = (after - before) / self.rank_counts[positive_ranks] / 2
        knots = np.column_stack([before + half_steps, after - half_steps])
        return np.interp(
            true_positives,
            np.r_[0, knots.ravel(), true_positives[-1]],
            np.r_[0, knot_recalls.ravel(), 1],
        )

    def _sum_above_thresholds(self, values: np.ndarray) -> np.ndarray:
        return np.append(0.0, np.bincount(self.ranks, values).cumsum())

    def _find_threshold(
        self, target: float, values: np.ndarray, is_lower_bound: bool
    ) -> tuple[float, float]:
        """Return `(threshold, value)` where the ascending `values` cross `target`."""
        if target >= 1:
            return 0.0, 1.0
        index = int(values.searchsorted(target))
        if self.rank_counts[index - 1] == 1:
            return float(np.interp(target, values, self.thresholds)), target
        # New rows will be tied at this probability too, and no threshold separates them.
        is_previous_closer = target - values[index - 1] < values[index] - target
        if is_previous_closer and not is_lower_bound and index > 1:
            index -= 1
        return float(self.thresholds[index]), float(values[index])
