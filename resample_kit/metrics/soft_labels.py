"""Soft labels, which lower the variance of a score on few minority rows."""

import numpy as np

from resample_kit.metrics.out_of_fold import OutOfFoldTargets
from resample_kit.metrics.scoring import ConfusionMetric

# The minority row count at which the labels have as much weight as the predicted probabilities.
PRIOR_ROW_COUNT = 100


def compute_soft_labels(
    targets: OutOfFoldTargets, probabilities: np.ndarray, min_label_weight: float = 0.0
) -> np.ndarray:
    """Return a weighted mean of the labels and `probabilities`, times the sample weights."""
    minority_count = int(np.bincount(targets.y).min())
    label_weight = max(minority_count / (minority_count + PRIOR_ROW_COUNT), min_label_weight)
    indicators = targets.y == np.arange(len(probabilities))[:, None]
    return targets.sample_weight * (label_weight * indicators + (1 - label_weight) * probabilities)


def score_soft_labels(
    metric: ConfusionMetric, soft_labels: np.ndarray, y_pred: np.ndarray
) -> float:
    """Return `metric` of `y_pred` against `soft_labels`, of shape (classes, rows)."""
    confusion_matrix = soft_labels @ (y_pred[:, None] == np.arange(len(soft_labels)))
    return float(metric.formula(confusion_matrix[None], metric.positive_class)[0])
