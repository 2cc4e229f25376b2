"""Successive halving over folds (Jamieson and Talwalkar, 2016), for trials that are costly."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

RUNG_FRACTIONS = (0.2, 0.4)  # the fractions of the folds after which a trial may be pruned
MAX_UNPRUNED_COST = 4_000  # in rows times declared cost
MIN_PROMOTION_FRACTION = 0.03

type PruningThresholds = tuple[tuple[int, float], ...]  # (rung, interim score to exceed)


def compute_promotion_fraction(cost: float, row_count: int, column_count: int) -> float:
    """Return the fraction of the trials at a rung that continue.

    It is 1 for cheap trials, where evaluating a fold costs less than proposing a trial.
    """
    trial_cost = cost * row_count * (1 + column_count / 20)
    return float(np.clip(MAX_UNPRUNED_COST / trial_cost, MIN_PROMOTION_FRACTION, 1))


@dataclass
class Pruner:
    """A trial continues only while it is among the best of its bracket, such as one sampler's."""

    n_folds: int
    _history: dict[str, list[Mapping[int, float]]] = field(
        default_factory=lambda: defaultdict(list)
    )

    @property
    def rungs(self) -> list[int]:
        rungs = {max(1, round(fraction * self.n_folds)) for fraction in RUNG_FRACTIONS}
        return sorted(rungs - {self.n_folds})

    def compute_thresholds(self, bracket: str, promotion_fraction: float) -> PruningThresholds:
        """Return the interim score to exceed at each rung, given the recorded trials."""
        if promotion_fraction >= 1:
            return ()
        thresholds = []
        for rung in (0, *self.rungs):
            scores = np.array([values[rung] for values in self._history[bracket] if rung in values])
            scores = scores[np.isfinite(scores)]
            if len(scores):
                threshold = np.quantile(scores, 1 - promotion_fraction, method="higher")
                thresholds.append((rung, float(threshold)))
                promotion_fraction = promotion_fraction**0.5  # the promoted trials differ less
        return tuple(thresholds)

    def record_trial(self, bracket: str, intermediate_values: Mapping[int, float]) -> None:
        self._history[bracket].append(intermediate_values)
