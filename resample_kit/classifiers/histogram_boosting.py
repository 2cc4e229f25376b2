"""scikit-learn's histogram gradient boosting, with faster weighted binning."""

from typing import Self

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.utils.class_weight import compute_sample_weight

from resample_kit.stored import Stored


class PrebinnedBoosting(Stored, HistGradientBoostingClassifier):
    """Avoids scikit-learn's weighted binning, which can take 90% of the fit time.

    Each training value is first rounded to the nearest weighted quantile of its column. The bin
    edges then lie midway between those quantiles, so prediction needs no rounding.
    """

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        if self.class_weight is not None or sample_weight is not None:
            weights = compute_sample_weight(self.class_weight, y)
            weights *= 1 if sample_weight is None else sample_weight
            columns = [_round_to_quantiles(column, weights, self.max_bins) for column in X.T]
            X = np.column_stack(columns)
        return super().fit(X, y, sample_weight)


def _round_to_quantiles(column: np.ndarray, weights: np.ndarray, max_bins: int) -> np.ndarray:
    if len(np.unique(column)) <= max_bins:
        return column
    fractions = (np.arange(max_bins) + 0.5) / max_bins
    quantiles = np.unique(np.quantile(column, fractions, weights=weights, method="inverted_cdf"))
    return quantiles[np.searchsorted((quantiles[:-1] + quantiles[1:]) / 2, column)]
