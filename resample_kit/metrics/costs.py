"""The total misclassification cost of binary predictions."""

from dataclasses import dataclass

import numpy as np

from resample_kit.metrics.binary import sum_per_replicate
from resample_kit.metrics.bootstrap import Bootstrap
from resample_kit.metrics.out_of_fold import OutOfFoldTargets
from resample_kit.metrics.predictions import Predictions
from resample_kit.metrics.scoring import BootstrapWeights, Metric


@dataclass(frozen=True)
class CostSummary:
    """The total cost of a rule's errors, beside that of the two constant rules.

    Attributes
    ----------
    total : float
        The sum of the costs of the false negatives and the false positives.
    low, high : float or None
        Its 95% interval, for as many new rows. None if all rows have the same label.
    flag_none, flag_all : float
        The total cost of predicting every row negative, and of predicting every row positive.
    rows : float
        The number of rows, or the total weight, that the sums are over.
    """

    total: float
    low: float | None
    high: float | None
    flag_none: float
    flag_all: float
    rows: float


@dataclass(frozen=True, eq=False)
class TotalCost(Metric):
    """The weighted sum of `error_costs` over the misclassified rows. Lower is better."""

    error_costs: np.ndarray  # the cost of misclassifying each row

    @classmethod
    def from_error_costs(cls, error_costs: np.ndarray) -> TotalCost:
        return cls("cost", positive_class=1, is_balanced=False, error_costs=error_costs)

    def score_replicates(
        self, targets: OutOfFoldTargets, predictions: Predictions, bootstrap: BootstrapWeights
    ) -> np.ndarray:
        weight = targets.sample_weight
        losses = weight * self.error_costs * (predictions.y_pred != targets.y)
        totals = sum_per_replicate(losses, bootstrap)
        # A few expensive errors can dominate the total and yet be absent from a sample, so the
        # pseudo-count of an error has the cost-weighted mean cost of its class.
        for code in np.unique(targets.y):
            in_class = targets.y == code
            costs = self.error_costs[in_class]
            mean_cost = np.average(costs, weights=weight[in_class] * costs + 1e-300)
            totals += mean_cost * bootstrap.pseudo_counts[:, code, 1 - code]
        return totals * weight.sum() / sum_per_replicate(weight, bootstrap)


def summarize_costs(
    targets: OutOfFoldTargets,
    predictions: Predictions,
    error_costs: np.ndarray,
    width_factor: float,
) -> CostSummary:
    """Return the costs of `predictions` of binary `targets`, in which 1 is the positive class."""
    metric, low, high = TotalCost.from_error_costs(error_costs), None, None
    if targets.y.min() < targets.y.max():
        interval = Bootstrap(targets, metric, seed=0).estimate_score(predictions, width_factor)
        low, high = interval.low, interval.high
    flag_all, flag_none = np.bincount(targets.y, targets.sample_weight * error_costs, 2).tolist()
    total, row_count = metric.score(targets, predictions), float(targets.sample_weight.sum())
    return CostSummary(total, low, high, flag_none, flag_all, row_count)
