"""The objective that steers the sampler search and selects its best trial.

With few minority rows, the cross-validated metric changes by a whole row's recall when one
prediction flips, and the best of many trials is mostly selected by noise. Soft labels, which blend
each label with the teacher's out-of-fold probabilities, lower that variance.
"""

from dataclasses import dataclass

import numpy as np

from resample_kit.ensemble.selection import GreedyEnsembleSelector
from resample_kit.metrics.margins import softmax
from resample_kit.metrics.out_of_fold import OutOfFoldTargets
from resample_kit.metrics.predictions import Predictions
from resample_kit.metrics.scoring import ConfusionMetric, Metric
from resample_kit.metrics.soft_labels import compute_soft_labels, score_soft_labels

MIN_LABEL_WEIGHT = 0.5


@dataclass(frozen=True)
class SamplerObjective:
    metric: Metric
    targets: OutOfFoldTargets
    soft_labels: np.ndarray | None = None  # (classes, rows), weighted; None scores the labels

    @classmethod
    def from_margins(
        cls, metric: Metric, targets: OutOfFoldTargets, margins: np.ndarray
    ) -> SamplerObjective:
        """Soften the labels by the best calibrated blend of the out-of-fold `margins`.

        The blend includes the classifier itself, which may be better than the teacher.
        """
        selector = GreedyEnsembleSelector(margins, targets)
        weights = selector.fit_weights(range(len(margins)), len(margins))
        probabilities = softmax(weights.combine_margins(margins[weights.member_indices]))
        return cls(metric, targets, compute_soft_labels(targets, probabilities, MIN_LABEL_WEIGHT))

    def take(self, rows: np.ndarray) -> SamplerObjective:
        soft_labels = None if self.soft_labels is None else self.soft_labels[:, rows]
        return SamplerObjective(self.metric, self.targets.take(rows), soft_labels)

    def score(self, predictions: Predictions) -> float:
        if self.soft_labels is None or not isinstance(self.metric, ConfusionMetric):
            return self.metric.score(self.targets, predictions)
        return score_soft_labels(self.metric, self.soft_labels, predictions.y_pred)
