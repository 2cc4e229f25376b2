"""Two ensembles in one model: one for known values of a column, and one for new values."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from resample_kit.ensemble.ensemble import Ensemble
from resample_kit.schema.parsed_table import ParsedTable
from resample_kit.stored import Stored

# The odd multiplier of Fibonacci hashing: 2**64 divided by the golden ratio.
HASH_MULTIPLIER = 0x9E3779B97F4A7C15


@dataclass(frozen=True, kw_only=True)
class Router(Stored):
    """Assigns each row to one of two ensembles, by whether its value of one feature is new.

    A group is new unless its hash is in `known_hashes`. A time is new if it exceeds `max_value`,
    and a missing time goes to the primary ensemble.
    """

    feature_index: int
    known_hashes: np.ndarray | None = None
    max_value: float | None = None
    is_primary_for_new_values: bool
    # The ensemble for new values was fitted with the feature missing in every row.
    masks_new_values: bool = False

    def select_alternative(self, column: np.ndarray) -> np.ndarray:
        """Return the mask of the values of the feature that go to the alternative ensemble."""
        if self.known_hashes is not None:
            is_known = np.isin(hash_values(column), self.known_hashes)
            return is_known == self.is_primary_for_new_values
        assert self.max_value is not None
        if self.is_primary_for_new_values:
            return column <= self.max_value
        return column > self.max_value


@dataclass(frozen=True, kw_only=True)
class RoutedEnsemble(Ensemble):
    """The primary ensemble, which leaves to `alternative` the rows that `router` selects.

    Each was selected and calibrated on folds whose test rows resemble the rows that it receives.
    """

    alternative: Ensemble
    router: Router

    @classmethod
    def from_ensembles(cls, primary: Ensemble, alternative: Ensemble, router: Router) -> Self:
        state = {field.name: getattr(primary, field.name) for field in fields(Ensemble)}
        return cls(**state, alternative=alternative, router=router)

    def predict_log_probabilities(self, rows: ParsedTable) -> np.ndarray:
        router = self.router
        is_alternative = router.select_alternative(rows.values[:, router.feature_index])
        log_probabilities = np.empty((max(2, len(self.weights.intercept)), len(rows)))
        routes = (
            (super().predict_log_probabilities, ~is_alternative, router.is_primary_for_new_values),
            (
                self.alternative.predict_log_probabilities,
                is_alternative,
                not router.is_primary_for_new_values,
            ),
        )
        for predict, mask, is_for_new_values in routes:
            if mask.any():
                subset = rows.take(mask)
                if is_for_new_values and router.masks_new_values:
                    subset.values[:, router.feature_index] = np.nan
                log_probabilities[:, mask] = predict(subset)
        return log_probabilities


def hash_values(values: np.ndarray) -> np.ndarray:
    """Return a 32-bit hash per value, so that a stored router has no identifier in clear."""
    bits = (values.astype(np.float64) + 0.0).view(np.uint64)  # adding 0.0 turns -0.0 into 0.0
    return ((bits ^ (bits >> 32)) * np.uint64(HASH_MULTIPLIER) >> 32).astype(np.uint32)
